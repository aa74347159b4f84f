#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""damo's commands, patched and stock, on a real kernel.  Guests only; KTAP.

    test_commands.py [CASE...]
    test_commands.py stock_kernel     on a kernel without the series
"""

import contextlib
import importlib
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, os.environ['DAMON_SELFTESTS'])

from _damon_perf import EVENTS, Kdamond, Regions  # noqa: E402
from _damon_perf_machine import AREA, MIB, Target, hook  # noqa: E402
from _damon_perf_test import errno_of, read  # noqa: E402

KDAMOND = Kdamond(0)
KDAMONDS, CONTEXT = Path(KDAMOND.dir).parent, Path(KDAMOND.ctx)
PERF = CONTEXT / EVENTS
PATIENCE = 120  # seconds
FILE_TOOL, PERF_TOOL = shutil.which('file'), shutil.which('perf')


def trim_path():
    """damo runs git, file and perf if it finds them, which takes seconds."""
    tools = tempfile.mkdtemp()
    for name in 'which uname ps damo damo-stock'.split():
        os.symlink(shutil.which(name), f'{tools}/{name}')
    # damo pages long output even into a file.
    Path(tools, 'less').write_text('#!/bin/sh\nexec /bin/cat "$3"\n')
    Path(tools, 'less').chmod(0o755)
    os.environ['PATH'] = tools


def checked(result, ok):
    assert ok is None or (result.returncode == 0) == ok, result
    assert 'Traceback' not in result.stderr, result
    return result


def installed(program, args):
    return checked(subprocess.run([program, *args.split()], text=True,
                                  capture_output=True), True)


@contextlib.contextmanager
def on_path(tool):
    """damo asks file for a record's format, and records with perf."""
    link = Path(os.environ['PATH'], Path(tool).name)
    link.symlink_to(tool)
    try:
        yield
    finally:
        link.unlink()


def stock(args):
    return installed('damo-stock', args)


def damo(args, ok=True, prepare=lambda: None, stop_after=None):
    """Run patched damo in a fork, to pay for its imports only once."""
    main = importlib.import_module('damo').main
    importlib.import_module('_damo_sysinfo').get_sysinfo()

    def child():
        for fd, name in (1, 'stdout'), (2, 'stderr'):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), fd)
        sys.argv = ['damo', *(args.split() if isinstance(args, str) else args)]
        prepare()
        main()

    process = multiprocessing.get_context('fork').Process(target=child)
    process.start()
    if stop_after:
        try:
            stop_after()
        finally:
            process.terminate()
    process.join()
    return checked(subprocess.CompletedProcess(
        args, process.exitcode, Path('stdout').read_text(),
        Path('stderr').read_text()), ok)


def hide_perf_events():
    isdir, listdir = os.path.isdir, os.listdir
    os.path.isdir = lambda path: 'perf_events' not in str(path) and isdir(path)
    os.listdir = lambda path: [n for n in listdir(path) if n != 'perf_events']


def settings():
    """Without the files that only report."""
    return {str(path.relative_to(PERF)): read(path)
            for path in [*PERF.glob('*'), *PERF.glob('0/*')]
            if path.is_file() and path.name not in (
                'overhead_bp', 'heat_bytes', 'usable_rate', 'effective_rate_goal')}


def wait_for(what, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f'no {what}'
        time.sleep(0.2)


def counted(name, least):
    # damo record may be taking a ranking.
    assert errno_of(KDAMOND.state, 'update_perf_events_stats') in (None, 'EBUSY')
    return KDAMOND.stat(name) >= least


def running():
    return [k for k in map(Kdamond, range(int(read(KDAMONDS / 'nr_kdamonds')))) if k.running()]


def stop_all():
    for kdamond in running():
        errno_of(kdamond.state, 'off')  # it may just have ended


class Workload:
    """64 MiB, of which 4 MiB are hot.  It runs only inside `with`."""

    def __init__(self):
        self.process = Target('base', 64 * MIB)
        self.pid, self.map = self.process.pid, (AREA, AREA + 64 * MIB)
        self.target = f'--ops fvaddr --target_pid {self.pid} --regions {AREA}-{self.map[1]}'

    def __enter__(self):
        self.process.do('load', 20 * MIB, 4 * MIB)

    def __exit__(self, *_):
        self.process.do('idle')

    def assert_found(self, heats):
        """heats: (start, end, heat) of each piece of a picture."""
        regions = Regions((*piece, 0) for piece in heats)
        inside, total = regions.heat(AREA + 20 * MIB, 4 * MIB), regions.heat(AREA, 64 * MIB)
        assert 4 * inside > 64 * total * 0.7, heats

    def assert_hotset(self, options):
        report = json.loads(damo('report hotset --format json --share 80% '
                                 '--by mapping ' + options).stdout)
        self.assert_found([(r['start'], r['end'], 1) for r in report['ranges']])
        assert 2 << 20 < report['bytes'] < 5 << 20, report
        assert abs(report['share'] - 0.8) < 0.01, report
        assert report['groups'][0]['name'] == '[anon]', report
        return report


def start_auto(work):
    result = damo('start --perf_event auto/freq=1000,page_size,cpus=0-1/ '
                  '--perf_budget 90% --perf_heat_max_bytes 16M '
                  f'--sample 20ms --aggr 400ms {work.target}')
    assert re.search('auto chose .*memsim/mem-loads', result.stderr), result
    assert KDAMOND.running()
    with work:
        wait_for('samples', lambda: counted('nr_credited', 1000))


def report_damon(work):
    out = damo('report damon').stdout
    match = re.search(r'event 0: memsim/config=0x1,freq=1000,cpus=0-1,'
                      r'page_size/\n +samples: \S+ \(credited (\S+),.*\n'
                      r' +rate: \S+ Hz, on 2 CPUs.*\n +by page size: base [1-9]',
                      out)
    assert match and int(match[1].replace(',', '')) >= 1000, out
    assert 'budget: 90 %' in out, out
    assert re.search(r'limit: 16.000 MiB\s+heat memory: [1-9]', out), out


def report_access(work):
    before = settings()
    with work:
        out = damo('report access --raw_number --json').stdout
    regions = json.loads(re.sub(r'(?<=\d),(?=\d)', '', out))[0]['snapshots'][0]['regions']
    work.assert_found([(int(r['start']), int(r['end']),
                        int(r['nr_accesses']['samples'])) for r in regions])
    work.assert_found([(int(r['start']), int(r['end']),
                        r['events_per_sec'] / (int(r['end']) - int(r['start'])))
                       for r in regions])
    assert settings() == before and counted('nr_credited', 1000)


def hotset(work):
    """What is staged must be neither reported nor committed."""
    staged = CONTEXT / 'targets/0/pid_target'
    staged.write_text('1')
    try:
        with work:
            wait_for('samples', lambda: counted('nr_credited', 5000))
            report = work.assert_hotset('')
    finally:
        staged.write_text(str(work.pid))
    assert {r['pid'] for r in report['ranges']} == {work.pid}, report
    assert report['event'] == 'loads+stores', report
    assert not os.listdir(KDAMONDS.parent / 'rankings')


def tune(work):
    before = settings()
    damo(f'tune --perf_check_page_tables -s 50ms -a 1s -m 20 {work.target}')
    assert settings() == {**before, 'check_page_tables': 'Y'}
    assert read(CONTEXT / 'monitoring_attrs/intervals/aggr_us') == '1000000'


def refused_tune(work):
    before = settings()
    out = damo(f'tune --perf_event cycles {work.target}', ok=False).stdout
    assert re.search(r'perf event 0 \(cycles.*\): .*PMU', out), out
    assert settings() == before and KDAMOND.running()


def density_filter(work):
    """A stat scheme, filtered as the documented collapse scheme is."""
    def tried(low, high):
        damo(f'tune --sample 20ms --aggr 400ms {work.target} --damos_action stat '
             '--damos_access_rate 5% max '
             f'--damos_filter reject none hugepage_density {low} {high}')
        KDAMOND.state('update_schemes_tried_bytes')
        return int(read(CONTEXT / 'schemes/0/tried_regions/total_bytes'))

    with work:
        wait_for('dense memory', lambda: tried('50%', 'max') >= 2 << 20)
        wait_for('no sparse memory', lambda: not tried('0.01%', '10%'))
        wait_for('a density', lambda: re.search(
            r'"hugepage_density_bp": ([5-9]\d{3}|10000)\b',
            damo('report access --json').stdout))
    damo(f'tune --sample 50ms --aggr 1s {work.target}')


def rate_filter(work):
    def tried(low, high):
        damo(f'tune --sample 20ms --aggr 400ms {work.target} --damos_action stat '
             f'--damos_filter allow event_rate {low} {high}')
        KDAMOND.state('update_schemes_tried_bytes')
        return int(read(CONTEXT / 'schemes/0/tried_regions/total_bytes'))

    with work:
        wait_for('the hot 4 MiB', lambda: 3 << 20 < tried('10k', 'max') < 6 << 20)
    damo(f'tune --sample 50ms --aggr 1s {work.target}')


def refused_start(work):
    out = damo(f'start --perf_event cycles {work.target}', ok=False).stdout
    reason = KDAMOND.error()
    assert reason and reason in out and not KDAMOND.running(), out


def plain_start_inherits_nothing(work):
    (PERF / 'budget_bp').write_text('7')
    assert read(PERF / 'nr_perf_events') == '1'
    damo(f'start {work.target}')
    assert KDAMOND.running()
    assert settings() == {'nr_perf_events': '0', 'check_page_tables': 'N',
                          'budget_bp': '0', 'interrupt_ns': '2000',
                          'heat_max_bytes': '0', 'rate_goal': '0'}
    KDAMOND.state('off')


def record_and_heatmap(work):
    def some_are_recorded():
        # perf writes the file's first bytes once its events are open.
        wait_for('recording', lambda: os.path.exists('sampled') and
                 os.path.getsize('sampled'))
        with work:
            wait_for('samples', lambda: counted('nr_credited', 3000))

    # This personality has samples without an address.
    hook('personality', 'pebs')
    try:
        # The signal becomes its status, unless it lands inside one of stock
        # damo's bare except clauses, which swallow the handler's exit.
        result = damo(f'record --perf_event auto/freq=1000/ --perf_path {PERF_TOOL} '
                      f'-s 20ms -a 400ms --do_record access -o sampled {work.target}',
                      ok=None, stop_after=some_are_recorded)
    finally:
        hook('personality', 'default')
    assert 'signal 15 received' in result.stdout, result
    assert result.returncode in (0, 15), result
    assert 'auto chose Intel PEBS' in result.stderr, result
    assert re.search('warning: .* no usable address', result.stderr), result
    assert not KDAMOND.running()
    assert 'perf_events' in Path('sampled.kdamonds').read_text()
    start, end = work.map
    with on_path(FILE_TOOL):
        out = damo('report heatmap --input sampled --output raw --resol 2 64 '
                   f'--address_range {start} {end} --abs_addr').stdout
    pixels = [line.split() for line in out.splitlines()
              if re.fullmatch(r'[\d.]+\s+\d+\s+[\d.]+', line.strip())]
    work.assert_found([(int(addr), int(addr) + (end - start) // 64,
                        float(heat)) for _, addr, heat in pixels])
    work.assert_hotset('--input sampled')
    with on_path(FILE_TOOL):
        out = damo('report access --input sampled').stdout
    assert re.search(r'total rate: [1-9][\d,]* loads\+stores/s', out), out
    assert 'hz' not in out, out


def stock_damo_records(work):
    """Stock damo works here, and patched damo reads what it stores."""
    before = settings()
    stock(f'record --snapshot 1s 1 --perf_path {PERF_TOOL} --exclude_child_tasks '
          '--do_record access -o plain ongoing')
    assert settings() == before
    KDAMOND.state('off')
    with on_path(FILE_TOOL):
        out = damo('report access --input plain --raw_number --json').stdout
    snapshots = [s for record in json.loads(out) for s in record['snapshots']]
    assert [int(s['total_bytes']) for s in snapshots] == [64 << 20], out


def kernel_without_perf_events(work):
    (KDAMONDS / 'nr_kdamonds').write_text('0')
    out = damo(f'start --perf_event minor-faults {work.target}', False,
               hide_perf_events).stdout
    assert 'CONFIG_DAMON_PERF' in out, out
    damo(f'start {work.target}', prepare=hide_perf_events)
    assert KDAMOND.running()
    KDAMOND.state('off')


def stock_kernel(work):
    kernel_without_perf_events(work)
    assert not PERF.exists()
    damo(f'start {work.target}')
    damo(f'tune --aggr 200ms {work.target}')
    assert damo('report damon').stdout == stock('report damon').stdout
    assert 'total size: 64.000 MiB' in damo('report access').stdout
    assert 'CONFIG_DAMON_PERF' in damo('report hotset', ok=False).stderr
    assert 'damon_health 0' in damo('health --format prometheus').stdout
    damo('stop')
    assert 'CONFIG_DAMON_PERF' in damo('start --cgroup /', ok=False).stdout
    assert 'verdict: FAIL' in damo('perf_check', ok=False).stdout


def perf_check_passes(work, nr_events=2):
    (KDAMONDS / 'nr_kdamonds').write_text('0')
    out = installed('damo', 'perf_check --size 64M --seconds 12').stdout
    print(re.sub('(?m)^', '# ', out.rstrip()))
    assert 'verdict: PASS' in out and out.count('credited') == 2 * nr_events, out
    assert read(KDAMONDS / 'nr_kdamonds') == '0'


def perf_check_fails(work):
    hook('silent', 1)
    try:
        out = damo('perf_check --size 64M --seconds 3 --perf_event memsim/both/',
                   ok=False).stdout
    finally:
        hook('reset')
    assert re.search('(?s)verdict: FAIL.*no sample arrived', out), out


def tier(work):
    """Needs two nodes, and so has a guest of its own."""
    Path('/proc/sys/kernel/numa_balancing').write_text('0')
    out = damo('tier --fast_node 1 --fast_size 4M --perf_event auto/freq=1000/ '
               f'--target_pid {work.pid}').stdout
    assert 'fast node 1 and slow node 0' in out, out

    def placed():
        found = json.loads(damo('report tier --format json').stdout)['fast']
        return found['share'] > 0.8 and 0 < found['bytes'] <= 4 * MIB

    with work:
        wait_for('hot set on the fast node', placed)
        damo('report access')
        assert re.search(r'fast +1 ', damo('report tier').stdout)
    damo('stop')
    assert 'not running' in damo('report tier', ok=False).stderr


# Each goes on from the state that the one before it leaves.
CASES = [start_auto, report_damon, report_access, hotset, tune, refused_tune,
         density_filter, rate_filter, stock_damo_records, refused_start,
         plain_start_inherits_nothing, record_and_heatmap,
         kernel_without_perf_events]


def main(usual=CASES):
    if os.uname().nodename != 'guest':
        sys.exit('This takes DAMON over: run it with "make vm".')
    known = {**globals(), **{case.__name__: case for case in usual}}
    cases = [known[name] for name in sys.argv[1:]] or usual
    os.chdir(tempfile.mkdtemp())
    trim_path()
    sys.path.insert(0, os.environ['DAMON_PERF_CACHE'] + '/damo/src')
    del sys.modules['_damon_perf']  # damo has a module of that name too
    work = Workload()
    failed = False
    print(f'KTAP version 1\n1..{len(cases)}')
    for number, case in enumerate(cases, 1):
        start = time.monotonic()
        try:
            case(work)
            verdict = 'ok'
        except Exception:
            print(re.sub('(?m)^', '# ', traceback.format_exc().rstrip()))
            verdict, failed = 'not ok', True
            stop_all()
        print(f'# {time.monotonic() - start:.0f} s')
        print(f'{verdict} {number} {case.__name__}')
    sys.exit(failed)


if __name__ == '__main__':
    main()
