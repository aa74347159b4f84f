# SPDX-License-Identifier: GPL-2.0

"""The machine around DAMON: its CPUs, its sampler, and processes to monitor.

An event is a dict of the files of a perf_events/<N>/ directory.

Real hardware cannot be told to break.  Where the sampler is emulated,
DAMON_PERF_HOOK may name a program that controls it.  The program exits with 4
for a request that it does not know; without it, such cases are skipped.

    personality NAME   behave as default, ibs, pebs, power, hybrid, counting
                       or aux
    pmus               print the names of the sampler's PMUs
    silent 0|1         keep the counters active, but count nothing
    mute 0|1           count, but deliver nothing
    error 0|1          put the counters into the error state
    unplug 0|1         unregister the PMU, or register it again
    guest 0|1          act as if user mode were a virtual machine
    kernel 0|1         act as if user mode were the kernel
    suspend 1          stop the counters that run now, as a suspend does
    page0 0|1          deliver some samples of physical page 0
    nest 0|1           raise NMIs inside damon_report_access()
    deny WHAT          have an LSM refuse perf's open, cpu, kernel or none
    stat NAME          print a count: delivered (samples), noaddr (those with
                       no address), page0, nested, bypassed (the overflow
                       handler), filtered (interrupts whose sample the driver
                       dropped), events (that exist now)
"""

import os
import signal

from _damon_perf_test import (
    HERE, Skip, check, check_eq, defer, errno_of, override, read, skip_at_end,
    write)

MIB = 1 << 20
PAGE = os.sysconf('SC_PAGE_SIZE')
PERF_TYPE_RAW = 4
IBS_L3_MISS_ONLY = 1 << 16
IBS_COUNT_OPS = 1 << 19
PMUS = '/sys/bus/event_source/devices'
CPU_DIR = '/sys/devices/system/cpu'
MAX_RATE = '/proc/sys/kernel/perf_event_max_sample_rate'
HOOK = os.environ.get('DAMON_PERF_HOOK')

# Where every perf_target has its memory, and the part that most cases use.
AREA = 0x40000000
SIZE = 16 * MIB
HOT = (4 * MIB, MIB)
OTHER = (12 * MIB, MIB)

FAULTS = dict(type=1, config=5, sample_period=1)
MAJOR_FAULTS = dict(FAULTS, config=6)
CPU_CLOCK = dict(type=1, config=0, freq=1, sample_freq=500)
CODE = dict(CPU_CLOCK, address='code')
CYCLES = dict(CODE, type=0, sample_freq=1000)

# Arm's PMUs give no data addresses.  There, sampler() takes code addresses, and
# a target that is told to access a range runs code in it.
BY_CODE = os.uname().machine == 'aarch64'


def parse_list(text):
    """Turn '0-2,5' into [0, 1, 2, 5]."""
    values = []
    for part in filter(None, text.split(',')):
        first, _, last = part.partition('-')
        values += range(int(first), int(last or first) + 1)
    return values


def online_cpus(at_least=1):
    cpus = parse_list(read(f'{CPU_DIR}/online'))
    if len(cpus) < at_least:
        raise Skip(f'needs {at_least} CPUs')
    return cpus


def keep_rate_limit():
    """perf lowers it when interrupts are slow, or else refuses the write."""
    defer(errno_of, write, MAX_RATE, read(MAX_RATE))


def set_online(cpu, online):
    write(f'{CPU_DIR}/cpu{cpu}/online', int(online))


def pluggable_cpu():
    """Return a CPU to play with.  It is online again after the case."""
    cpu = online_cpus(2)[-1]
    if not os.path.exists(f'{CPU_DIR}/cpu{cpu}/online'):
        raise Skip('needs CPU hotplug')
    defer(set_online, cpu, True)
    return cpu


def run(*argv):
    """Run a program, and return its exit status and its output."""
    out, child_out = os.pipe()
    pid = os.posix_spawnp(argv[0], [str(arg) for arg in argv], os.environ,
                          file_actions=[(os.POSIX_SPAWN_DUP2, child_out, 1)])
    os.close(child_out)
    with open(out, 'rb') as f:
        text = f.read().decode()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), text.strip()


def need_swap():
    """Use the machine's swap, or the scratch device in DAMON_PERF_SWAP."""
    if len(read('/proc/swaps').splitlines()) > 1:
        return
    device = os.environ.get('DAMON_PERF_SWAP')
    if not device:
        raise Skip('needs swap, or a device to overwrite in DAMON_PERF_SWAP')
    check_eq(run('mkswap', '-q', device, 40960)[0], 0, 'mkswap')
    check_eq(run('swapon', device)[0], 0, 'swapon')
    defer(run, 'swapoff', device)


def hook(*request):
    if not HOOK:
        raise Skip('needs control of the sampler (DAMON_PERF_HOOK)')
    status, text = run(HOOK, *request)
    if status == 4:
        raise Skip(f'the sampler cannot do {request}')
    check_eq(status, 0, f'exit status of the hook for {request}')
    return text


def switch_on(verb):
    """Make the sampler misbehave, at most for the rest of the case."""
    hook(verb, 1)
    defer(hook, verb, 0)


def sampler_stat(name):
    return int(hook('stat', name))


def check_no_counters():
    if HOOK:
        check_eq(sampler_stat('events'), 0, 'counters left')
    else:
        skip_at_end('ran, but only DAMON_PERF_HOOK can show a leaked counter')


def personality(name):
    """Set the sampler's personality for this case; return its PMUs' names."""
    hook('personality', name)
    defer(hook, 'personality', 'default')
    return hook('pmus').split()


def pmu_type(pmu):
    if not os.path.exists(f'{PMUS}/{pmu}'):
        raise Skip(f'no {pmu} PMU')
    return int(read(f'{PMUS}/{pmu}/type'))


def pmu_event(pmu, name=None):
    """Return a PMU's named event, or its event 0, at a moderate rate."""
    event = dict(type=pmu_type(pmu), config=0, freq=1, sample_freq=1000)
    terms = read(f'{PMUS}/{pmu}/events/{name}').split(',') if name else []
    for term in terms:
        key, _, value = term.partition('=')
        value = int(value or '1', 0)
        field, bits = read(f'{PMUS}/{pmu}/format/{key}').split(':')
        for i, bit in enumerate(parse_list(bits)):
            event[field] = event.get(field, 0) | (value >> i & 1) << bit
    precise = f'{PMUS}/{pmu}/caps/max_precise'
    if os.path.exists(precise):
        event['precise_ip'] = min(int(read(precise)), 1)
    elif event['type'] == PERF_TYPE_RAW:
        event['precise_ip'] = 1
    if name == 'mem-loads' and event['config'] == 0x1cd:
        # Some Intel cores have this one only in a group.  Take all loads.
        event.update(config=0x81d0, config1=0)
    return event


def sampler(kind='loads', pmus=None, **files):
    """Return an event that samples the addresses of 'loads' or 'stores'."""
    if BY_CODE and kind == 'loads' and files.get('freq', 1):
        return {**CYCLES, 'exclude_kernel': 1, **files}
    for pmu in pmus or sorted(os.listdir(PMUS)):
        if pmu == 'ibs_op':
            return dict(pmu_event(pmu), **files)
        for name in f'mem-{kind}', kind:
            if os.path.exists(f'{PMUS}/{pmu}/events/{name}'):
                return dict(pmu_event(pmu, name), **files)
    raise Skip(f'no PMU samples the addresses of {kind}')


def sampler_cpus():
    """Return the online CPUs that sampler() covers: hybrids have fewer."""
    for pmu in os.listdir(PMUS):
        if (pmu_type(pmu) == sampler()['type'] and
                os.path.exists(f'{PMUS}/{pmu}/cpus')):
            return sorted(set(parse_list(read(f'{PMUS}/{pmu}/cpus'))) &
                          set(online_cpus()))
    return online_cpus()


def has_core_pmu():
    return any(pmu_type(pmu) == PERF_TYPE_RAW or pmu.startswith('armv')
               for pmu in os.listdir(PMUS))


def source(name):
    """Return an event, and the perf_target command that makes it fire."""
    if name == 'code':
        return CYCLES if has_core_pmu() else CODE, 'execute'
    return (FAULTS, 'fault') if name == 'faults' else (sampler(), 'access')


class Target:
    """A perf_target process.  It ends with the case.

    Unless pages says how to fill all its memory, only HOT and OTHER have any.
    """

    def __init__(self, pages=None, size=SIZE, cpu=None, argv=None,
                 cgroup=None):
        usual = not pages and not argv
        child_in, self.commands = os.pipe()
        self.answers, child_out = os.pipe()
        argv = argv or [f'{HERE}/perf_target', str(size), pages or 'empty']
        if cgroup:
            # If the test joined it for a moment, it would be charged too.
            argv = ['/bin/sh', '-c', 'echo 0 >"$0" && exec "$@"',
                    f'{cgroup}/cgroup.procs', *argv]
        self.pid = self.child = os.posix_spawnp(
            argv[0], argv, os.environ, setpgroup=0,
            file_actions=[(os.POSIX_SPAWN_DUP2, child_in, 0),
                          (os.POSIX_SPAWN_DUP2, child_out, 1)])
        os.close(child_in)
        os.close(child_out)
        defer(self.kill)
        self._answer()
        for where in (HOT, OTHER) if usual else ():
            self.do('touch', *where)
        if cpu is not None:
            self.pin(cpu)

    def _answer(self):
        line = os.read(self.answers, 64)
        check(line, 'the target died')
        return int(line)

    def do(self, *command):
        """'access' makes what sampler() sees, and 'load' always loads."""
        if command[0] == 'load':
            command = 'access', *command[1:]
        elif BY_CODE and command[0] == 'access' and len(command) == 3:
            command = 'execute', *command[1:]
        os.write(self.commands, ' '.join(map(str, command)).encode() + b'\n')
        return self._answer()

    def pin(self, cpu):
        os.sched_setaffinity(self.pid, [cpu])

    def kill(self):
        if self.child:
            os.killpg(self.child, signal.SIGKILL)
            os.waitpid(self.child, 0)
            os.close(self.commands)
            os.close(self.answers)
            self.child = None

    def page_faults(self):
        fields = read(f'/proc/{self.pid}/stat').rpartition(')')[2].split()
        return int(fields[7]) + int(fields[9])

    def frame_at(self, address):
        return self.frames(address - AREA, PAGE)[0]

    def frames(self, offset, length):
        """Return the physical address of each page that is in memory."""
        fd = os.open(f'/proc/{self.pid}/pagemap', os.O_RDONLY)
        entries = os.pread(fd, length // PAGE * 8, (AREA + offset) // PAGE * 8)
        os.close(fd)
        return [(entry & (1 << 55) - 1) * PAGE
                for entry in memoryview(entries).cast('Q') if entry >> 63]


def busy_target(command='access', where=HOT, **kwargs):
    target = Target(**kwargs)
    target.do(command, *where)
    return target


def wide_target(size, command='load'):
    """A target that loads from all its memory, and so sets Accessed bits.

    A page in the TLB sets none, and QEMU's TLB grows to any size.  So the
    target shares a CPU with the test, and each switch between them flushes it.
    """
    cpus = os.sched_getaffinity(0)
    defer(os.sched_setaffinity, 0, cpus)
    os.sched_setaffinity(0, [min(cpus)])
    return busy_target(command, (0, size), pages='base', size=size)


def meminfo_bytes(path, name):
    return next((int(line.split()[1]) << 10 for line in read(path).splitlines()
                 if line.startswith(f'{name}:')), 0)


def huge_target(pages='thp', where=HOT, command='access', cgroup=None):
    """A busy target in huge pages, whose frames therefore lie in runs."""
    huge = meminfo_bytes('/proc/meminfo', 'Hugepagesize')
    size = max(SIZE, huge)
    if pages == 'hugetlb':
        path = '/proc/sys/vm/nr_hugepages'
        if not huge:
            raise Skip('needs hugetlb')
        wanted = int(read(path)) + size // huge
        override(path, wanted)
        if int(read(path)) < wanted:
            raise Skip('got no hugetlb pages')
    target = Target(pages, size, cgroup=cgroup)
    if pages == 'thp' and size > meminfo_bytes(
            f'/proc/{target.pid}/smaps_rollup', 'AnonHugePages'):
        raise Skip('got no transparent huge pages')
    target.do(command, *where)
    return target


def system_ram():
    """Return a range that holds all physical memory."""
    return 0, max(int(line.split()[0].split('-')[1], 16) + 1
                  for line in read('/proc/iomem').splitlines()
                  if line.endswith(': System RAM'))
