# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks add to the selftests' driver of DAMON's sysfs."""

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


def figures(path: str) -> dict[str, int]:
    with open(path) as file:
        return {name: int(value) for name, value in map(str.split, file)}


def start(ops: str, pid: int, attrs: dict[str, Any]) -> Any:
    """A kdamond with DAMON's defaults.  `attrs` are files under monitoring_attrs/."""
    kdamond = driver.kdamond()
    kdamond.set_targets(ops, [pid])
    for name, value in {'nr_regions/max': 1000, **attrs}.items():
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
            'overhead_bp': int(kdamond.get(f'{driver.EVENTS}/overhead_bp'))}


@contextlib.contextmanager
def tracing() -> Iterator[Any]:
    """The tracepoint costs kdamond time, so it is on only in here."""
    trace = driver.Trace.of('damon_aggregated')
    switch = f'{trace.dir}/events/damon/damon_aggregated/enable'
    write(f'{trace.dir}/buffer_size_kb', 8192)
    write(f'{trace.dir}/trace_clock', 'mono')
    write(switch, 1)
    trace.enable(True)
    yield trace
    write(switch, 0)
