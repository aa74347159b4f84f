#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""damo on cgroups, and its answers to slips.  Guests with two nodes only; KTAP.

    test_services.py [CASE...]
"""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

from test_commands import (
    CONTEXT, FILE_TOOL, KDAMOND, KDAMONDS, MIB, PERF_TOOL, Kdamond, Regions, Target, counted,
    damo, hook, main, on_path, read, stock, wait_for)
from _damon_perf_machine import PAGE  # test_commands has set the path

ROOT = Path('/sys/fs/cgroup')
HOT = 4 * MIB, 2 * MIB
RATE = '--perf_event auto/freq=1000/'
DAMON_STAT = Path('/sys/module/damon_stat/parameters/enabled')


class Service:
    """A process in a cgroup of its own, which runs only inside `with`."""

    def __init__(self, name, pages='base'):
        self.dir = ROOT / name
        self.dir.mkdir()
        self.process = Target(pages, cgroup=self.dir)
        # It leaves damo most of the CPU, but must run in every aggregation to be seen.
        os.setpriority(os.PRIO_PROCESS, self.process.pid, 7)
        self.hot = set(self.process.frames(*HOT))

    def __enter__(self):
        self.process.do('load', *HOT)

    def __exit__(self, *_):
        self.process.do('idle')

    def remove(self):
        self.process.kill()
        wait_for('an empty cgroup', lambda: not read(self.dir / 'cgroup.procs'))
        self.dir.rmdir()


def enable_memory(name=''):
    (ROOT / name).mkdir(exist_ok=True)
    (ROOT / name / 'cgroup.subtree_control').write_text('+memory')


def report(options):
    return json.loads(damo(f'{options} --format json', ok=None).stdout)


def check_hotset(options, service, neighbour):
    """The hot pages are shared by two processes, in a cgroup below the monitored one."""
    for by, name in ('process', '[shared]'), ('cgroup', '/db/late'), ('node', 'node '):
        found = report(f'report hotset --share 80% --by {by} {options}')
        assert found['groups'][0]['name'].startswith(name), found['groups']
        assert abs(sum(g['bytes'] for g in found['groups']) - found['bytes']) < 9, found
    pages = {at for r in found['ranges'] for at in range(r['start'], r['end'], PAGE)}
    assert not pages & neighbour.hot, found
    assert len(pages & service.hot) > 0.9 * len(pages) > 0.5 * len(service.hot), found
    assert 16 * MIB <= found['monitored_bytes'] < 20 * MIB, found


def cgroup_live_and_recorded(_):
    def look():
        wait_for('recording', lambda: os.path.exists('db') and os.path.getsize('db'))
        services.append(Service('db/late', 'shared'))
        services[0].process.do('fork')
        with services[0], neighbour:
            wait_for('samples', lambda: counted('nr_credited', 5000))

    enable_memory()
    enable_memory('db')
    services, neighbour = [], Service('noisy')
    damo(f'record --cgroup /sys/fs/cgroup/db {RATE} --perf_path {PERF_TOOL} -s 20ms -a 400ms '
         '--do_record access -o db', ok=None, stop_after=look)
    service, = services

    damo(f'start --cgroup db {RATE}')
    with service, neighbour:
        wait_for('samples', lambda: counted('nr_credited', 5000))
        out = damo('report access --raw_number --json').stdout
        check_hotset('', service, neighbour)
        health = report('health')
        for command in 'health', 'report hotset --by process':
            print(re.sub('(?m)^', '# ', damo(command, ok=None).stdout.rstrip()))
    assert counted('nr_unmatched', 1000)
    regions = Regions(
        (int(r['start']), int(r['end']), r['events_per_sec'] / (int(r['end']) - int(r['start'])), 0)
        for r in json.loads(re.sub(r'(?<=\d),(?=\d)', '', out))[0]['snapshots'][0]['regions'])
    ours, theirs = (sum(regions.heat(at, PAGE) for at in sorted(each.hot)[::16])
                    for each in (service, neighbour))
    assert ours > 4 * theirs, (ours, theirs)
    monitor, = health['monitors']
    assert monitor['cgroup'] == '/db' and MIB < monitor['hot_sets'][1]['bytes'] < 3 * MIB, health

    service.remove()
    (ROOT / 'db').rmdir()
    wait_for('the end', lambda: not KDAMOND.running())
    result = damo('health', ok=False)
    assert result.returncode == 2 and 'no cgroup /db' in result.stdout, result
    check_hotset('--input db', service, neighbour)
    neighbour.remove()


def two_cgroups_tiered(_):
    def placed():
        tiers = {found['cgroup']: found['fast'] for found in map(
            json.loads, damo('report tier --format json').stdout.splitlines())}
        return all(tiers[name]['share'] > 0.8 and 0 < tiers[name]['bytes'] <= size * MIB
                   for name, size in sizes.items())

    def on_fast_node(service):
        return sum(int(n) for n in re.findall(r'(?m)^anon .*N1=(\d+)',
                                              read(service.dir / 'memory.numa_stat')))

    Path('/proc/sys/kernel/numa_balancing').write_text('0')
    enable_memory()
    sizes = {'/one': 3, '/two': 5}
    one, two, other = map(Service, ['one', 'two', 'other'])
    counters = []
    for name, size in sizes.items():
        damo(f'tier --cgroup {name} --fast_node 1 --fast_size {size}M {RATE}')
        counters.append(int(hook('stat', 'events')))
    assert counters[0] == counters[1] > 0, counters
    with one, two, other:
        wait_for('both hot sets on the fast node', placed)
    found = [on_fast_node(service) for service in (one, two, other)]
    assert MIB < found[0] <= 3 * MIB and MIB < found[1] <= 5 * MIB and not found[2], found

    one.remove()
    wait_for('the first to end', lambda: not KDAMOND.running())
    damo('report access')
    assert Kdamond(1).running()
    assert damo('health', ok=False).returncode == 2
    damo('stop --cgroup one')
    assert [m['cgroup'] for m in report('health')['monitors']] == ['/two']
    damo('stop')
    assert hook('stat', 'events') == '0'


def health_follows_the_sampler(work):
    def wait_code(code):
        wait_for(f'status {code}', lambda: damo('health', ok=None).returncode == code)

    os.setpriority(os.PRIO_PROCESS, work.pid, 19)
    damo(f'start --perf_event auto/freq=1000/ {work.target}')
    with work:
        wait_code(0)
        hook('error', 1)
        try:
            wait_code(2)
        finally:
            hook('error', 0)
        wait_code(0)
    damo('stop')
    wait_code(2)


def any_name_stays_text(_):
    """The first two print alike."""
    names = [os.fsdecode(name) for name in (
        b'a\xff', b'a\\xff', b'"} 1 #\r\x1b[2J\xe2\x80\xa8 $(reboot) %s ')]
    enable_memory()
    for name in names:
        (ROOT / name).mkdir()
        damo(['start', '--cgroup', name, '--perf_event', 'minor-faults'])
    damo(['stop', '--cgroup', names[2]])
    damo(['tier', '--cgroup', names[2], '--fast_node', '1', *RATE.split()])
    damo('report access')
    assert [m['cgroup'] for m in report('health')['monitors']] == ['/' + n for n in names]
    for command in 'health', 'report tier', 'report damon':
        assert damo(command, ok=None).stdout.replace('\n', '').isprintable(), command
    out = damo('health --format prometheus', ok=None).stdout
    Path(os.environ['VM_OUT'], 'names.prom').write_text(out)
    assert re.findall(r'(?m)^damon_monitor_health(.*) \d$', out) == [
        r'{cgroup="/a\\xff",kdamond="0"}', r'{cgroup="/a\\xff",kdamond="1"}',
        r'{cgroup="/\"} 1 #\\r\\x1b[2J\\u2028 $(reboot) %s "}'], out
    damo('stop')


def no_prompt_without_a_terminal(work):
    DAMON_STAT.write_text('Y')
    try:
        for command in 'perf_check', f'record {work.target}', f'start {work.target}':
            result = damo(command, ok=False)
            assert '--disable_modules' in result.stdout, result
        assert read(DAMON_STAT) == 'Y'
        damo(f'start --disable_modules {work.target}')
        assert read(DAMON_STAT) == 'N' and KDAMOND.running()
    finally:
        DAMON_STAT.write_text('N')
    KDAMOND.state('off')


def refusals_lose_nothing(work):
    damo(f'start --perf_event minor-faults {work.target}')
    assert 'already running' in damo('start --target_pid 1', ok=False).stdout
    damo('report access')
    assert read(CONTEXT / 'targets/0/pid_target') == str(work.pid)
    assert counted('nr_cpus', 1)
    Path('saved').write_text(damo('report damon --format json').stdout)
    KDAMOND.state('off')

    assert 'PMU' in damo(f'start --perf_event cycles {work.target}', ok=False).stdout
    out = damo('start --perf_event minor-faults --target_pid 4000000', ok=False).stdout
    assert 'no process 4000000' in out and 'PMU' not in out, out
    out = damo(f'start --perf_event faults/cpus=15/ {work.target}', ok=False).stdout
    assert 'cpus=15 does not fit' in out, out
    damo(f'start --kdamonds saved --target_pid {os.getpid()}')
    assert read(CONTEXT / 'targets/0/pid_target') == str(os.getpid())
    assert counted('nr_cpus', 1)
    KDAMOND.state('off')


def events_as_typed(work):
    hook('personality', 'pebs')
    try:
        damo(f'start --perf_event MEM-LOADS,Minor-Faults {work.target}')
        assert read(CONTEXT / 'monitoring_attrs/perf_events/nr_perf_events') == '2'
        with work:
            wait_for('samples', lambda: counted('nr_credited', 100))
        KDAMOND.state('off')
    finally:
        hook('personality', 'default')


def perf_resolves_a_model_s_event(work):
    def on_skylake():
        os.environ.update(PATH='/usr/bin:/bin', PERF_CPUID='GenuineIntel-6-55-4')

    hook('personality', 'pebs')
    try:
        damo(f'start --perf_event mem_inst_retired.all_loads {work.target}', prepare=on_skylake)
        assert int(read(CONTEXT / 'monitoring_attrs/perf_events/0/config'), 0) == 0x81d0
        with work:
            wait_for('samples', lambda: counted('nr_credited', 100))
        KDAMOND.state('off')
    finally:
        hook('personality', 'default')


def a_child_is_listed_once(_):
    """SIGTERM ends the record after several polls."""
    def targets():
        with contextlib.suppress(OSError):
            return [read(path) for path in CONTEXT.glob('targets/*/pid_target')]
        return []

    def watch():
        wait_for('the child', lambda: str(child) in targets())
        wait_for('snapshots', lambda: os.path.exists('job') and os.path.getsize('job'))
        for _ in range(25):
            KDAMOND.aggregations(1)
            seen.append(targets().count(str(child)))

    seen = []
    with subprocess.Popen(['/bin/sh', '-c', '/bin/sleep 999 & echo $!; wait'],
                          stdout=subprocess.PIPE) as script:
        child = int(script.stdout.readline())
        try:
            damo(f'record --perf_event minor-faults --perf_path {PERF_TOOL} --do_record access '
                 f'-o job {script.pid}', ok=None, stop_after=watch)
        finally:
            os.kill(child, 9)
    assert max(seen) == 1 and not KDAMOND.running(), seen
    with on_path(FILE_TOOL):
        out = damo('report wss --per_target --exclude_samples 0 --input job').stdout
    assert out.count('# avr:') == 2, out


def hide_new_files():
    new = {'cgroup_path', 'min_nr_kdamonds', 'rankings', 'tier', 'heat_bytes',
           'heat_max_bytes', 'rate_goal', 'effective_rate_goal', 'usable_rate'}
    listdir = os.listdir
    os.listdir = lambda path: [name for name in listdir(path) if name not in new]
    for name in 'isdir', 'isfile', 'exists':
        setattr(os.path, name, lambda path, test=getattr(os.path, name):
                os.path.basename(path) not in new and test(path))


def kernel_without_the_new_files(work):
    (KDAMONDS / 'nr_kdamonds').write_text('0')
    assert 'cannot monitor a cgroup' in damo('start --cgroup /', False, hide_new_files).stdout
    for command in (f'start --perf_event auto {work.target}', 'report access', 'report damon',
                    f'tune --aggr 200ms {work.target}', 'health',
                    'health --format prometheus', 'stop'):
        damo(command, prepare=hide_new_files)


def stock_damo_beside_a_cgroup(work):
    enable_memory()
    (ROOT / 'brief').mkdir()
    damo('start --cgroup brief --perf_event none')
    assert 'ops: paddr' in stock('report damon').stdout
    (ROOT / 'brief').rmdir()
    wait_for('the end', lambda: not KDAMOND.running())
    stock(f'start {work.target}')
    assert KDAMOND.running()
    KDAMOND.state('off')


CASES = [cgroup_live_and_recorded, two_cgroups_tiered, health_follows_the_sampler,
         any_name_stays_text, no_prompt_without_a_terminal, refusals_lose_nothing,
         events_as_typed, perf_resolves_a_model_s_event, a_child_is_listed_once,
         kernel_without_the_new_files, stock_damo_beside_a_cgroup]

if __name__ == '__main__':
    main(CASES)
