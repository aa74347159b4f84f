# SPDX-License-Identifier: GPL-2.0
"""Run a command in a QEMU guest.

    from scripts import vm
    result = vm.run('uname -r > $VM_OUT/version', vm.Guest(cpus=4))
    result.status, result.stdout, result.files['version'], result.splats
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import debian, host, kernel, userland
from .host import Error

TIMED_OUT = 124  # as timeout(1)
DIED = 125  # the guest stopped before the command ended
STOP = threading.Event()  # ends the guests of other threads, which get no signal
TROUBLE = {TIMED_OUT: 'timed out', DIED: 'stopped early'}
OPTIONS = ('KERNEL', 'ARCH', 'CPUS', 'MEM', 'NODES', 'TIERS', 'ICOUNT', 'APPEND',
           'PLUGIN_ARGS', 'PLUGIN', 'TIMEOUT')
_SPLAT = re.compile(
    r'^.*(?:\bBUG:|\bWARNING:|\bOops\b|kernel BUG at|Kernel panic|UBSAN:|'
    r'general protection fault|INFO: task .* blocked|detected stall|'
    r'INFO: trying to register non-static key|NMI received for unknown|'
    r'new suspected memory leak).*', re.M)


@dataclass(frozen=True)
class _Machine:
    qemu: str
    package: str
    board: str
    cpu: str
    serial: str


_MACHINES = {
    'x86_64': _Machine('qemu-system-x86_64', 'qemu-system-x86', 'pc', 'qemu64',
                       'ttyS'),
    'arm64': _Machine('qemu-system-aarch64', 'qemu-system-arm',
                      'virt,gic-version=3', 'neoverse-n1', 'ttyAMA'),
}


@dataclass(frozen=True)
class Node:
    mem: str
    cpus: bool = True  # CPUs are spread over the nodes that have any
    slow: bool = False  # in the HMAT only: QEMU runs all memory at one speed


@dataclass(frozen=True)
class Guest:
    kernel: str = 'release'
    arch: str = 'x86_64'
    cpus: int | None = None  # 2, or 1 with icount
    mem: str = '2G'  # unless nodes gives the sizes
    nodes: int | Sequence[Node] = 1
    hmat: bool = False  # describe the nodes' speeds, so that they form tiers
    icount: bool = False
    append: str = ''
    plugin_args: str = ''
    plugin: bool = True  # False: a machine without memsim
    timeout: float | None = None  # seconds, boot included
    image: Path | None = None  # a kernel to boot in place of a test kernel


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    files: dict[str, bytes]  # what the command left in $VM_OUT
    log: Path  # the kernel's

    @property
    def dmesg(self) -> str:
        return self.log.read_text(errors='replace')

    @property
    def splats(self) -> list[str]:
        return _SPLAT.findall(self.dmesg)

    @property
    def trouble(self) -> str:
        """What went wrong with the guest itself, if anything."""
        found = [*self.splats[:5], *filter(None, [TROUBLE.get(self.status)])]
        return '\n'.join([*found, f'(kernel log: {self.log})']) if found else ''


def from_options(options: Mapping[str, str]) -> Guest:
    """The guest that make's variables describe."""
    def number(name: str, default: int) -> int:
        value = options.get(name) or str(default)
        if not value.isdecimal():
            raise Error(f'{name}={value}: expected a whole number')
        return int(value)

    guest = Guest(
        kernel=options.get('KERNEL') or Guest.kernel,
        arch=options.get('ARCH') or Guest.arch,
        cpus=number('CPUS', 0) if options.get('CPUS') else None,
        mem=options.get('MEM') or Guest.mem, nodes=number('NODES', 1),
        icount=bool(number('ICOUNT', 0)), append=options.get('APPEND', ''),
        plugin_args=options.get('PLUGIN_ARGS', ''),
        plugin=bool(number('PLUGIN', 1)), timeout=number('TIMEOUT', 0) or None)
    if not number('TIERS', 0):
        return guest
    half = f'{_mib(guest.mem) // 2}M'
    return replace(guest, hmat=True, nodes=[Node(half), Node(half, cpus=False, slow=True)])


def _mib(size: str) -> int:
    match = re.fullmatch(r'([1-9]\d*)([MG])', size.upper())
    if not match:
        raise Error(f'"{size}" is no memory size: write it as 512M or 4G')
    return int(match[1]) << (10 if match[2] == 'G' else 0)


def _topology(guest: Guest) -> list[str]:
    if isinstance(guest.nodes, int):
        if not 1 <= guest.nodes <= 8:
            raise Error('NODES must be from 1 to 8')
        nodes = [Node(f'{_mib(guest.mem) // guest.nodes}M')] * guest.nodes
    else:
        nodes = list(guest.nodes)
    cpus = (1 if guest.icount else 2) if guest.cpus is None else guest.cpus
    if not 1 <= cpus <= 16:
        raise Error('CPUS must be from 1 to 16')
    homes = [i for i, node in enumerate(nodes) if node.cpus][:cpus]
    if not homes:
        raise Error('at least one node must have CPUs')
    args = ['-machine', _MACHINES[guest.arch].board + ',hmat=on' * guest.hmat,
            '-smp', f'{cpus},sockets={cpus}',
            '-m', f'{sum(_mib(node.mem) for node in nodes)}M']
    if len(nodes) == 1 and not guest.hmat:
        return args
    for i, node in enumerate(nodes):
        own = ''.join(f',cpus={cpu}' for cpu in range(cpus)
                      if homes[cpu * len(homes) // cpus] == i)
        args += ['-object', f'memory-backend-ram,id=m{i},size={_mib(node.mem)}M',
                 '-numa', f'node,nodeid={i},memdev=m{i}{own}']
    for home in homes if guest.hmat else []:
        for i, node in enumerate(nodes):
            link = f'hmat-lb,initiator={home},target={i},hierarchy=memory'
            ns, gib = (400, 10) if node.slow else (100, 40)
            args += ['-numa', f'{link},data-type=access-latency,latency={ns}',
                     '-numa',
                     f'{link},data-type=access-bandwidth,bandwidth={gib}G']
    return args


def _option(path: Path) -> str:
    return str(path).replace(',', ',,')


def _memsim(guest: Guest, job: Path) -> list[str]:
    if not guest.plugin or guest.arch != 'x86_64':
        return []
    library = userland.plugin()
    with (job / 'shm').open('wb') as file:
        file.truncate(64 << 20)
    shm = _option(job / 'shm')
    extra = ''.join(f',{arg}' for arg in guest.plugin_args.split())
    return ['-object',
            f'memory-backend-file,id=shm,size=64M,share=on,mem-path={shm}',
            '-device', 'ivshmem-plain,memdev=shm',
            '-plugin', f'{_option(library)},shm={shm}{extra}']


def _prepare(guest: Guest, job: Path, log: Path) -> list[str]:
    """Build what is out of date, and return QEMU's command line."""
    linux = kernel.get(guest.kernel, guest.arch)
    if linux.arch == 'um':
        raise Error('KERNEL=um is for "make kunit" only')
    machine, programs = _MACHINES[guest.arch], userland.USERLANDS[guest.arch]
    topology = _topology(guest)
    with host.cache_lock():
        debian.need('guest')
        # QEMU 10 or later: older ones give plugins wrong physical addresses.
        qemu = debian.program('trixie', machine.package, machine.qemu,
                              '-L "$root"/usr/share/qemu -L "$root"/usr/share/seabios')
        image = guest.image or linux.build()
        programs.build()
        memsim = _memsim(guest, job)
    share = 'local,security_model=none,multidevs=remap'
    foreign = f'{share},path={_option(programs.root)},mount_tag=foreign,readonly=on'
    return [
        str(qemu), '-nodefaults', '-no-user-config', '-no-reboot',
        '-display', 'none', '-accel', 'tcg', '-cpu', machine.cpu, *topology,
        *(['-icount', 'shift=1,sleep=off'] if guest.icount else []), *memsim,
        '-virtfs', f'{share},path=/,mount_tag=host,readonly=on',
        '-virtfs', f'{share},path={_option(job)},mount_tag=job',
        *(['-virtfs', foreign] if programs.foreign else []),
        '-chardev', f'file,id=log,path={_option(log)}', '-serial', 'chardev:log',
        '-kernel', str(image), '-initrd', str(programs.initramfs), '-append',
        f'console={machine.serial}0 panic=-1 oops=panic printk.time=1 '
        + guest.append]


def _write_job(job: Path, command: str | None, arch: str) -> None:
    """The files that testbed/guest/init expects."""
    programs = userland.USERLANDS[arch]
    env = {'PATH': f'{programs.bin}:{programs.selftests}:'
                   '/usr/sbin:/usr/bin:/sbin:/bin',
           'HOME': '/root', 'PYTHONUNBUFFERED': '1',
           'TERM': os.environ.get('TERM', 'dumb'),
           'DAMON_SELFTESTS': str(programs.selftests),
           'DAMON_PERF_CACHE': str(host.CACHE), 'VM_OUT': '/run/vm/out',
           'DAMON_PERF_REPO': str(host.REPO)}
    if not programs.foreign:
        env['DAMON_PERF_HOOK'] = str(programs.bin / 'memsim-ctl')
    shell = ['bash', '--norc', '-i'] if command is None else [
        'bash', '-c', command]
    (job / 'run').write_text(
        f'cd {shlex.quote(os.getcwd())}\nexec ' + shlex.join(
            ['/usr/bin/env', '-i', *(f'{k}={v}' for k, v in env.items()),
             *shell]) + '\n')
    (job / 'out').mkdir()
    (job / 'stdout').touch()
    (job / 'stderr').touch()
    if command is None:
        (job / 'terminal').write_text(f'/dev/{_MACHINES[arch].serial}1')


def _wait(qemu: 'subprocess.Popen[bytes]', job: Path, timeout: float | None,
          echo: bool) -> bool:
    """Pass output on until QEMU ends; return False if time ran out first."""
    start = time.monotonic()
    with (job / 'stdout').open('rb') as out, (job / 'stderr').open('rb') as err:
        while True:
            ended = qemu.poll() is not None
            for source, sink in ((out, sys.stdout), (err, sys.stderr)) * echo:
                sink.flush()
                sink.buffer.write(source.read())
                sink.buffer.flush()
            if ended or STOP.is_set() or (timeout and time.monotonic() - start > timeout):
                return ended
            time.sleep(0.1)


def run(command: str | None, guest: Guest = Guest(), *, echo: bool = False,
        log: Path | None = None) -> Result:
    """Run a bash command as root in the current directory; None is a shell.

    With echo, its output is also passed on as it comes.
    """
    log = log or host.LOGS / f'guest-{os.getpid()}-{time.time_ns():x}.log'
    log.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='damon-vm-') as name:
        job = Path(name)
        args = _prepare(guest, job, log)
        _write_job(job, command, guest.arch)
        if command is None:
            args += ['-chardev', 'stdio,id=shell,signal=off',
                     '-serial', 'chardev:shell']
        with (job / 'qemu').open('wb') as messages, subprocess.Popen(
                args, stderr=messages,
                stdin=None if command is None else subprocess.DEVNULL,
                stdout=None if command is None else messages) as qemu:
            try:
                ended = _wait(qemu, job, guest.timeout, echo)
            finally:
                qemu.terminate()
                try:
                    qemu.wait(5)
                except subprocess.TimeoutExpired:
                    qemu.kill()

        def text(name: str) -> str:
            path = job / name
            return path.read_text(errors='replace') if path.exists() else ''

        if ended and qemu.returncode:
            raise Error(f'QEMU failed:\n{text("qemu").strip()}')
        if text('qemu'):
            with log.open('a') as file:
                file.write(f'QEMU said:\n{text("qemu")}')
        return Result(int(text('status') or DIED) if ended else TIMED_OUT,
                      text('stdout'), text('stderr'),
                      {str(p.relative_to(job / 'out')): p.read_bytes()
                       for p in (job / 'out').rglob('*') if p.is_file()}, log)
