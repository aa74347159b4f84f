# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks add to the selftests' driver of DAMON's sysfs."""

import bisect
import contextlib
import importlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

sys.path.append(os.environ['DAMON_SELFTESTS'])
driver, machine, files = (importlib.import_module(f'_damon_perf{part}')
                          for part in ('', '_machine', '_test'))
read, write = files.read, files.write

MAX_REGIONS = 1000


def figures(path: str) -> dict[str, int]:
    with open(path) as file:
        return {name: int(value) for name, value in map(str.split, file)}


def start(ops: str, pids: list[int], attrs: dict[str, Any]) -> Any:
    """A kdamond with DAMON's defaults.  `attrs` are files under monitoring_attrs/."""
    kdamond = driver.kdamond()
    kdamond.set_targets(ops, pids)
    for name, value in {'nr_regions/max': MAX_REGIONS, **attrs}.items():
        kdamond.set(f'monitoring_attrs/{name}',
                    machine.pmu_type(value) if name.endswith('/type') else value)
    kdamond.state('on')
    return kdamond


def cpu_ns(kdamond: Any) -> int:
    # The clock that clock_getcpuclockid(3) returns.
    return time.clock_gettime_ns(~kdamond.pid() << 3 | 2)


def stats(kdamond: Any) -> dict[str, int]:
    if kdamond.get(f'{driver.EVENTS}/nr_perf_events') == '0':
        return {}
    counts = kdamond.stats()
    if kdamond.error():
        raise SystemExit(f'The event failed: {kdamond.error()}')
    return {**counts, 'rate': kdamond.stat('rate'),
            **{name: int(kdamond.get(f'{driver.EVENTS}/{name}'))
               for name in ('overhead_bp', 'heat_bytes')}}


def prepare_traces() -> None:
    """This takes long enough to cool the workload, so it comes before the trials."""
    for event in 'damon_aggregated', 'damon_region_rate':
        trace = driver.Trace.of(event)
        write(f'{trace.dir}/events/damon/{event}/enable', 0)
        write(f'{trace.dir}/buffer_size_kb', 8192)
        write(f'{trace.dir}/trace_clock', 'mono')


@contextlib.contextmanager
def tracing(event: str, only: str = '0') -> Iterator[Any]:
    """A tracepoint costs kdamond time, so it is on only in here."""
    trace = driver.Trace.of(event)
    switch = f'{trace.dir}/events/damon/{event}/enable'
    write(f'{trace.dir}/events/damon/{event}/filter', only)
    write(switch, 1)
    trace.enable(True)
    yield trace
    write(switch, 0)


def regions(kdamond: Any, target: int = 0) -> Any:
    """Those of the next aggregation.  A thousand targets' would come faster than they are read."""
    with tracing('damon_aggregated', f'target_id == {target}'):
        return next(kdamond.snapshots(target))


@contextlib.contextmanager
def rated_regions(kdamond: Any, when: float, result: dict[str, Any]) -> Iterator[None]:
    """Sleep until `when`, run the body, and put the last regions before `when` in `result`.

    This script's own accesses swing the sampling period, and it takes the one
    CPU from the workload.  So it sleeps while the rates are made.
    """
    def last_lines(trace: Any, time_column: int) -> list[str]:
        lines = trace.lines()
        end = bisect.bisect(lines, when, key=lambda line: float(line.split()[time_column][:-1]))
        return list(lines[:end][-2 * MAX_REGIONS:])

    with tracing('damon_region_rate') as rates, tracing('damon_aggregated') as aggregated:
        time.sleep(when - time.monotonic())
        yield
    *_, result['regions'] = kdamond.parse(last_lines(aggregated, -7))
    rate = dict(line.split()[-2:] for line in last_lines(rates, -5))
    result['rates'] = [(start, end, int(rate[f'{start}-{end}:']))
                       for start, end, *_ in result['regions']]


def ranking(kdamond: Any) -> bytes:
    kdamond.state('update_ranking')
    with open(f'{files.KDAMONDS}/../rankings/0', 'rb') as file:
        return file.read()


def pagemap(pid: int, start: int, end: int) -> bytes:
    with open(f'/proc/{pid}/pagemap', 'rb') as file:
        return os.pread(file.fileno(), (end - start) >> 9, start >> 9)
