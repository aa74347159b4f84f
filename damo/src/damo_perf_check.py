# SPDX-License-Identifier: GPL-2.0

"""
Check that DAMON finds known hot memory with this machine's sampler.
"""

from __future__ import annotations

import argparse
import bisect
import collections
import dataclasses
import os
import signal
import sys
import time
from typing import Any

import _damo_fmt_str
import _damo_perf_workload
import _damo_pmu
import _damon
import _damon_args
import _damon_perf_args
import _damon_perf_sysfs
import damo_report_pa_layout
import damo_start
from _damo_perf_workload import Workload
from _damon_perf import PerfEvents

min_accuracy = 0.8
max_lost = 0.01
min_size = 64 << 20
nr_snapshots = 3


class CheckError(Exception):
    pass


@dataclasses.dataclass
class Result:
    name: str
    accuracy: float
    speed: float
    perf: PerfEvents
    # Hot and cold small pages lie mixed in physical memory, where no region
    # can part them.
    accuracy_counts: bool = True

    def total(self, stat: str) -> int:
        return sum(event.stats[stat] for event in self.perf.events)

    def problems(self) -> list[str]:
        if not self.perf.events:
            return []
        found = [event.error for event in self.perf.events if event.error]
        if self.total('nr_samples') == 0:
            found.append('no sample arrived')
        elif self.total('nr_credited') == 0:
            found.append('no sample had an address in the monitored memory')
        elif self.accuracy_counts and self.accuracy < min_accuracy:
            found.append('accuracy is under %.0f %%' % (min_accuracy * 100))
        if self.total('nr_lost') > self.total('nr_samples') * max_lost:
            found.append('over %.0f %% of the samples were lost' %
                         (max_lost * 100))
        return ['%s: %s' % (self.name, problem) for problem in found]

    def to_str(self) -> str:
        lines = ['accuracy: %.1f %%%s' % (
                     self.accuracy * 100, '' if self.accuracy_counts
                     else ' (not judged: the workload got no huge pages)'),
                 'workload speed: %.1f %% of that without DAMON' %
                 (self.speed * 100)]
        if self.perf.events:
            lines.append(self.perf.to_str(raw=False))
        return '%s\n%s' % (
                self.name, _damo_fmt_str.indent_lines('\n'.join(lines), 4))


def accuracy_of(regions: list[tuple[int, int, int]],
                probes: list[tuple[int, bool]]) -> float:
    '''
    Take as much of the hottest-looking memory as is really hot, and return
    the share of it that is.  This needs no threshold.  regions are (start,
    end, nr_accesses), sorted.
    '''
    starts = [start for start, _, _ in regions]
    by_heat = collections.defaultdict(list)
    for address, hot in probes:
        idx = bisect.bisect_right(starts, address) - 1
        monitored = idx >= 0 and address < regions[idx][1]
        by_heat[regions[idx][2] if monitored else 0].append(hot)
    nr_hot = left = sum(hot for _, hot in probes)
    found = 0.0
    for _, group in sorted(by_heat.items(), reverse=True):
        taken = min(left, len(group))
        found += sum(group) * taken / len(group)
        left -= taken
    return found / max(nr_hot, 1)


def must(err: str | None) -> None:
    if err is not None:
        raise CheckError(err)


def speed_of(workload: Workload, seconds: float) -> float:
    start_time, start = time.monotonic(), workload.progress.value
    time.sleep(seconds)
    if not workload.alive():
        raise CheckError('the workload died; try a smaller --size')
    return (workload.progress.value - start) / (time.monotonic() - start_time)


def snapshot() -> list[tuple[int, int, int]]:
    must(_damon.update_schemes_tried_regions([0]))
    scheme = _damon.current_kdamonds()[0].contexts[0].schemes[0]
    return sorted((r.start, r.end, r.nr_accesses.samples)
                  for r in scheme.tried_regions)


def start_damon(ops: str, pid: int, perf: PerfEvents) -> None:
    if ops == 'paddr':
        target = _damon.DamonTarget(None, [_damon.DamonRegion(
            *damo_report_pa_layout.default_paddr_region())])
    else:
        target = _damon.DamonTarget(pid, [])
    must(_damon.stage_kdamonds([_damon.Kdamond(None, None, [_damon.DamonCtx(
        ops, [target], schemes=[_damon.Damos()], perf_events=perf)])]))
    err = _damon.turn_damon_on(['0'])
    must(err and _damon_perf_args.handle_failed_start(err))


def measure(ops: str, perf: PerfEvents, workload: Workload,
            seconds: float) -> Result:
    base_speed = speed_of(workload, seconds / 6)
    start_damon(ops, workload.pid, perf)
    try:
        speed = speed_of(workload, seconds * 2 / 3)
        sampled = PerfEvents()
        if perf.events:
            # Now, as snapshots add to the overhead.
            must(_damon_perf_sysfs.update_stats())
            sampled = _damon_perf_sysfs.perf_events_of(0)
        probes, huge = (workload.physical_probes() if ops == 'paddr'
                        else (workload.probes(), True))
        accuracy = 0.0
        for _ in range(nr_snapshots):
            time.sleep(seconds / 6 / nr_snapshots)
            accuracy += accuracy_of(snapshot(), probes) / nr_snapshots
    finally:
        _damon.turn_damon_off(['0'])
    return Result('%s, %s' % (ops, 'sampled' if perf.events else
                              'page table check (to compare)'),
                  accuracy, speed / base_speed if base_speed else 0, sampled,
                  huge)


def proc_field(path: str, *names: str) -> str:
    with open(path) as f:
        for line in f:
            name, _, value = line.partition(':')
            if name.strip() in names:
                return value.strip()
    return ''


def pr_machine() -> None:
    print('kernel: %s %s' % (os.uname().release, os.uname().machine))
    print('cpu: %s, %s online%s' % (
        proc_field('/proc/cpuinfo', 'model name', 'cpu', 'CPU part'),
        os.cpu_count(), ', in a virtual machine'
        if 'hypervisor' in proc_field('/proc/cpuinfo', 'flags') else ''))
    print('PMUs: %s' % ' '.join(pmu.name for pmu in _damo_pmu.all_pmus()
                                if not pmu.name.startswith('uncore')))


def perf_events_for(args: argparse.Namespace) -> PerfEvents:
    options = args.perf_options or []
    if all(field != 'events' for _, field, _ in options):
        options.append((None, 'events', 'auto'))
    # The kernel times its handlers only under a budget.
    args.perf_options = [(None, 'budget_bp', '100%'), *options]
    must(_damon_perf_args.check_kernel(args))
    settings, err = _damon_perf_args.settings_for(args)
    must(err)
    ctx: Any = _damon.DamonCtx()
    must(_damon_perf_args.apply(
        settings, [_damon.Kdamond(None, None, [ctx])], None))
    perf: PerfEvents = ctx.perf_events
    return perf


def check(args: argparse.Namespace) -> list[str]:
    '''Return the problems that were found.'''
    perf = perf_events_for(args)
    available = int(proc_field('/proc/meminfo', 'MemAvailable').split()[0])
    if args.size > available * 1024 // 2:
        raise CheckError('the workload would take over half of the available '
                         'memory; try a smaller --size')
    workload = Workload(args.size)
    print('workload: %s, of which %d scattered spots of 2 MiB are hot' % (
        _damo_fmt_str.format_sz(workload.size, False), len(workload.hot)))
    print('accuracy is the share of the hottest-looking memory that is hot; '
          'chance gives %.1f %%' % (100 / _damo_perf_workload.hot_one_in))

    problems = []
    orig_kdamonds: list[Any] = _damon.current_kdamonds()
    workload.start()
    try:
        while not speed_of(workload, 0.2):
            pass    # it is still touching its memory for the first time
        for ops, events in [('vaddr', perf), ('paddr', perf),
                            ('vaddr', PerfEvents())]:
            result = measure(ops, events, workload, args.seconds / 3)
            print(result.to_str(), flush=True)
            problems += result.problems()
    finally:
        workload.stop()
        err = _damon.stage_kdamonds(orig_kdamonds)
        if err is not None:
            print('failed restoring previous kdamonds setup (%s)' % err)
    return problems


def main(args: argparse.Namespace) -> None:
    _damon.ensure_root_and_initialized(args)
    if _damon.any_kdamond_running():
        print('DAMON is in use; \'damo stop\' it first')
        sys.exit(1)
    damo_start.handle_modules(args)
    for signum in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]:
        signal.signal(signum, lambda signum, _: sys.exit(128 + signum))

    pr_machine()
    try:
        problems = check(args)
    except CheckError as e:
        problems = [str(e)]
    print('verdict: %s' % ('FAIL' if problems else 'PASS'))
    for problem in problems:
        print('    %s' % problem)
    sys.exit(1 if problems else 0)


def size_of(text: str) -> int:
    try:
        size = int(_damo_fmt_str.text_to_bytes(text))
    except Exception:
        size = 0
    if size < min_size:
        raise argparse.ArgumentTypeError('expected a size of 64M or more')
    return size


def seconds_of(text: str) -> int:
    if not text.isdecimal() or int(text) < 3:
        raise argparse.ArgumentTypeError('expected a whole number, 3 or more')
    return int(text)


def set_argparser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--seconds', type=seconds_of, default=45,
                        metavar='<seconds>',
                        help='time to measure for (default: 45)')
    parser.add_argument('--size', type=size_of, default=512 << 20,
                        metavar='<bytes>',
                        help='memory of the workload (default: 512M)')
    _damon_perf_args.set_argparser(parser, hide_help=True)
    damo_start.set_modules_argparser(parser)
    _damon_args.add_interface_debug_args(parser)
