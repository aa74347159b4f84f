# SPDX-License-Identifier: GPL-2.0
"""Run a kdamond through sysfs, and read its regions from the tracepoint."""

import os
import time
from collections.abc import Iterator
from typing import Any

KDAMONDS = '/sys/kernel/mm/damon/admin/kdamonds'
TRACING = '/sys/kernel/tracing'
COUNTS = 'nr_samples', 'nr_credited', 'nr_lost', 'nr_unusable', 'nr_unmatched'


def read(path: str) -> str:
    with open(path) as file:
        return file.read().strip()


def write(path: str, value: object) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(fd, f'{value}\n'.encode())
    finally:
        os.close(fd)


def set_up_tracing() -> None:
    write(f'{TRACING}/buffer_size_kb', 8192)
    write(f'{TRACING}/trace_clock', 'mono')


def system_ram() -> list[tuple[int, int]]:
    ranges = [line.split()[0].split('-')
              for line in read('/proc/iomem').splitlines()
              if line.endswith(': System RAM') and not line.startswith(' ')]
    return [(int(start, 16), (int(end, 16) + 1) & ~4095)
            for start, end in ranges]


class Kdamond:
    """A started kdamond.  `attrs` are files under monitoring_attrs/."""

    def __init__(self, ops: str, pid: int, attrs: dict[str, Any]) -> None:
        write(f'{KDAMONDS}/nr_kdamonds', 1)
        self.state = f'{KDAMONDS}/0/state'
        context = f'{KDAMONDS}/0/contexts/0'
        self.events = f'{context}/monitoring_attrs/perf_events'
        self.sampled = 'perf_events/nr_perf_events' in attrs
        write(f'{KDAMONDS}/0/contexts/nr_contexts', 1)
        write(f'{context}/operations', ops)
        write(f'{context}/targets/nr_targets', 1)
        target = f'{context}/targets/0'
        if ops == 'paddr':
            ranges = system_ram()
            write(f'{target}/regions/nr_regions', len(ranges))
            for i, (start, end) in enumerate(ranges):
                write(f'{target}/regions/{i}/start', start)
                write(f'{target}/regions/{i}/end', end)
        else:
            write(f'{target}/pid_target', pid)
        for name, value in attrs.items():
            if name.endswith('/type'):
                value = pmu_type(value)
            write(f'{context}/monitoring_attrs/{name}', value)
        try:
            write(self.state, 'on')
        except OSError as error:
            why = read(f'{self.events}/0/error') if self.sampled else ''
            raise SystemExit(f'DAMON did not start: {error}. {why}')
        self.pid = int(read(f'{KDAMONDS}/0/pid'))

    def cpu_ns(self) -> int:
        # The clock that clock_getcpuclockid(3) returns.
        return time.clock_gettime_ns(~self.pid << 3 | 2)

    def stats(self) -> dict[str, int]:
        if not self.sampled:
            return {}
        write(self.state, 'update_perf_events_stats')
        error = read(f'{self.events}/0/error')
        if error:
            raise SystemExit(f'The event failed: {error}')
        stats = {name: int(read(f'{self.events}/0/stats/{name}'))
                 for name in (*COUNTS, 'rate')}
        stats['overhead_bp'] = int(read(f'{self.events}/overhead_bp'))
        return stats

    def trace(self, on: bool) -> None:
        event = f'{TRACING}/events/damon/damon_aggregated'
        if on:
            write(f'{TRACING}/trace', '')
        write(f'{event}/enable', int(on))

    def snapshot(self) -> list[list[int]]:
        """The regions of the next aggregation."""
        self.trace(True)
        regions = next(aggregations(wait=True))[1]
        self.trace(False)
        return regions

    def stop(self) -> None:
        write(self.state, 'off')


def pmu_type(name: str) -> int:
    return int(read(f'/sys/bus/event_source/devices/{name}/type'))


def aggregations(wait: bool) -> Iterator[tuple[float, list[list[int]]]]:
    """Each whole traced aggregation: time, and [start, end, nr_accesses, age]."""
    regions: list[list[int]] = []
    with open(f'{TRACING}/{"trace_pipe" if wait else "trace"}') as trace:
        for line in trace:
            if 'damon_aggregated:' not in line:
                continue
            when, _, _, total, span, nr_accesses, age = line.split()[-7:]
            start, end = map(int, span[:-1].split('-'))
            if regions and start < regions[-1][1]:
                regions = []
            regions.append([start, end, int(nr_accesses), int(age)])
            if len(regions) == int(total.split('=')[1]):
                yield float(when[:-1]), regions
                regions = []
