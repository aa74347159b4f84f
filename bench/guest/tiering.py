# SPDX-License-Identifier: GPL-2.0
"""Run a tiering case, and note each second where the workload's pages are.

    python3 -m bench.guest.tiering JSON
"""

import array
import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import Any

from . import memsim
from .damon import figures, files, machine, read, write
from .hotset import Hotset
from .trials import lean_path, wait

FAST, SLOW = 0, 1
PAGE = machine.PAGE
SYS_MOVE_PAGES = 279  # x86-64
# Between the exact counts, look at one page in this many.
GLANCE = 127

libc = ctypes.CDLL(None, use_errno=True)


def nodes_of(pid: int, addresses: Iterable[int]) -> 'array.array[int]':
    pages = array.array('Q', addresses)
    nodes = array.array('i', [-1]) * len(pages)
    if libc.syscall(SYS_MOVE_PAGES, pid, ctypes.c_ulong(len(pages)),
                    ctypes.c_void_p(pages.buffer_info()[0]), None,
                    ctypes.c_void_p(nodes.buffer_info()[0]), 0):
        raise OSError(ctypes.get_errno(), 'move_pages')
    return nodes


def bytes_on_fast(pid: int, ranges: list[list[int]], step: int) -> int:
    """Look at every step-th page, and scale up."""
    pages = array.array('Q')
    skip = 0  # carried over, or each range's first page would count too much
    for start, end, *_ in ranges:
        pages.extend(range(start + skip, end, step * PAGE))
        skip = (start + skip - end) % (step * PAGE)
    size = sum(end - start for start, end, *_ in ranges)
    return nodes_of(pid, pages).count(FAST) * size // len(pages)


def make_nonzero(hotset: Hotset) -> None:
    """A huge page that finds no room is split, and its pages of zeros vanish."""
    hotset.set(access='stores', hot=0, paused=0)
    time.sleep(0.4)  # a dozen or more stores for each page
    hotset.set(access='loads', paused=1)


def counters() -> dict[str, float]:
    ticks = [int(n) for n in read('/proc/stat').split(None, 8)[1:8]]
    sampler = memsim.stats()
    # Ticks never land in an NMI, so the sampler's time is added.
    kernel = ((ticks[2] + ticks[5] + ticks[6]) / os.sysconf('SC_CLK_TCK') +
              sampler['interrupt_ns'] / 1e9)
    return {'time': time.monotonic(), 'kernel_s': kernel,
            'samples': sampler['delivered'],
            'migrated': figures('/proc/vmstat')['pgmigrate_success'] * PAGE}


def watch(pid: int, hot: list[list[int]], seconds: int,
          flush_tlb: bool) -> list[Any]:
    first = counters()
    rows = []
    for second in range(1, seconds + 1):
        wait(first['time'] + second - time.monotonic(), flush_tlb)
        row: dict[str, float] = {
            name: round(value - first[name], 3)
            for name, value in counters().items()}
        row['hot_on_fast'] = bytes_on_fast(pid, hot, GLANCE)
        rows.append(row)
    return rows


def set_numa_balancing(on: bool, demote: bool) -> None:
    write('/sys/kernel/mm/numa/demotion_enabled', int(on and demote))
    write('/proc/sys/kernel/numa_balancing', 2 if on else 0)


def run_case(case: dict[str, Any]) -> dict[str, Any]:
    hotset = Hotset({'size': '1G', 'node': SLOW, 'pages': case['pages']})
    if case['pages'] == 'thp':
        make_nonzero(hotset)
    truth = hotset.set(**case['pattern'])
    result: dict[str, Any] = {'huge': hotset.huge_bytes(), 'phases': []}
    if bytes_on_fast(hotset.pid, [truth['map']], GLANCE):
        raise SystemExit('The workload did not start on the slow node')
    if case['command']:
        subprocess.run(['bash', '-c', case['command']], check=True, stdout=2,
                       env={**os.environ, 'PATH': lean_path(), 'PID': str(hotset.pid)})
    set_numa_balancing(not case['command'], len(case['seconds']) > 1)
    for phase, seconds in enumerate(case['seconds']):
        truth = hotset.set(move=1) if phase else hotset.set(paused=0)
        rows = watch(hotset.pid, truth['hot'], seconds, case['flush_tlb'])
        result['phases'].append(rows)
    set_numa_balancing(False, False)
    for index in range(int(read(f'{files.KDAMONDS}/nr_kdamonds'))):
        write(f'{files.KDAMONDS}/{index}/state', 'off')
    hotset.set(paused=1)
    hot = bytes_on_fast(hotset.pid, truth['hot'], 1)
    cold = bytes_on_fast(hotset.pid, [truth['map']], 1) - hot
    hotset.close()
    return {**result, 'hot_on_fast': hot, 'cold_on_fast': cold}


def main() -> None:
    # Its migrations would be counted as tiering's.
    write('/proc/sys/vm/compaction_proactiveness', 0)
    print(json.dumps(run_case(json.loads(sys.argv[1]))))


if __name__ == '__main__':
    main()
