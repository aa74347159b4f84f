# SPDX-License-Identifier: GPL-2.0
"""Tier a real program in one way after another.  See bench/peers.py.

    python3 -m bench.guest.peers JSON

Run N leaves its figures in $VM_OUT/N.json, and its misses by physical page in N.misses.
"""

import array
import contextlib
import ctypes
import errno
import json
import os
import random
import sys
import time
from pathlib import Path
from typing import Any

from . import memsim, nodes
from .damon import driver, figures, read, write
from .programs import Program
from .tiering import FAST, PAGE, SLOW, SYS_MOVE_PAGES, libc, set_numa_balancing

Json = dict[str, Any]

MPOL_MF_MOVE_ALL = 4
# Some methods use the watermarks' pages, which on so small a node would be a sixth more.
LOW_WATERMARKS = {'/proc/sys/vm/min_free_kbytes': 2048, '/proc/sys/vm/watermark_boost_factor': 0}


def busy_ns() -> int:
    """The CPU time of all processes and kernel threads, and of the interrupts that hit them."""
    total = 0
    for pid in nodes.pids():
        with contextlib.suppress(OSError):
            total += time.clock_gettime_ns(~pid << 3 | 2)
    return total


def deal(pid: int, resident: list[int], size: int) -> None:
    """Fill the fast node with the same pages each time, which are chosen by chance.

    The program runs on, so the node may be full a little sooner.
    """
    nodes.empty_fast_node()
    count = (min(size - nodes.fast_used(), nodes.fast_room())) // PAGE
    pages = array.array('Q', sorted(random.Random(1).sample(resident, count)))
    status, to = (array.array('i', [FAST]) * count for _ in range(2))
    if libc.syscall(SYS_MOVE_PAGES, pid, ctypes.c_ulong(count), *(
            ctypes.c_void_p(each.buffer_info()[0]) for each in (pages, to, status)),
            MPOL_MF_MOVE_ALL) < 0:
        error = ctypes.get_errno()
        if error != errno.ENOMEM or nodes.fast_used() < 0.9 * size:
            raise OSError(error, 'move_pages')


def start_damon(options: Json) -> None:
    """The recipe of samples/damon/mtier.c, with goals that leave the node its watermarks."""
    total = nodes.meminfo(FAST, 'MemTotal')
    free_bp = (nodes.reserve() + nodes.HUGE // 2) * 10000 // total
    for kdamond, node in zip(driver.kdamonds(2), (SLOW, FAST)):
        promote = node == SLOW
        kdamond.set_targets('paddr', ranges=[nodes.span(node)])
        kdamond.set_scheme('migrate_hot' if promote else 'migrate_cold',
                           2**32 - 1 if promote else 0)
        attrs = {'nr_regions/max': 1000, 'nr_regions/min': options['min_regions'], **{
            f'intervals/intervals_goal/{name}': value for name, value in {
                'access_bp': options['access_bp'], 'aggrs': 3, 'min_sample_us': 5000,
                'max_sample_us': 10**7}.items()}}
        scheme = {
            'access_pattern/nr_accesses/min': int(promote), 'apply_interval_us': 10**6,
            'target_nid': FAST if promote else SLOW, 'quotas/bytes': options['quota'],
            'quotas/reset_interval_ms': 1000, 'quotas/goal_tuner': options['tuner'],
            'quotas/weights/nr_accesses_permil': 100, 'quotas/weights/age_permil': 100,
            'quotas/goals/nr_goals': 1, 'quotas/goals/0/nid': FAST,
            'quotas/goals/0/target_metric': f'node_mem_{"used" if promote else "free"}_bp',
            'quotas/goals/0/target_value': 10020 - free_bp if promote else free_bp,
            'ops_filters/nr_filters': 1, 'ops_filters/0/type': 'young',
            'ops_filters/0/matching': 'Y', 'ops_filters/0/allow': 'Y' if promote else 'N'}
        for directory, values in ('monitoring_attrs', attrs), ('schemes/0', scheme):
            for name, value in values.items():
                kdamond.set(f'{directory}/{name}', value)
        kdamond.state('on')


def start(run: Json, pid: int) -> None:
    if 'command' in run:
        nodes.shell(run['command'], PID=pid)
    elif 'damon' in run:
        start_damon(run['damon'])
    elif 'balancing' in run:
        for path, value in run['balancing'].items():
            write(path, value)
        set_numa_balancing(True, True)


def counts() -> Json:
    stats = memsim.stats()
    return {'accesses': stats['accesses'], 'samples': stats['delivered'],
            'migrated': figures('/proc/vmstat')['pgmigrate_success'] * PAGE}


def measure(run: Json, request: Json, pid: int) -> dict[str, bytes]:
    start(run, pid)
    time.sleep(request['warm_s'] if run else 0)
    memsim.warm_up(request['llc'])
    memsim.put('exact_reset', 1)
    memsim.put('exact_misses', 1)
    memsim.put('exact', 1)
    before = {**counts(), 'busy_ns': busy_ns(), 'seconds': time.monotonic()}
    time.sleep(request['seconds'])
    after = {'seconds': time.monotonic(), 'busy_ns': busy_ns(), **counts()}
    memsim.put('exact', 0)
    row = {name: after[name] - before[name] for name in after}
    row |= {'fast_used': nodes.fast_used(), 'slow_start': nodes.span(SLOW)[0]}
    nodes.stop()
    return {'misses': memsim.get('exact_phys'), 'json': json.dumps(row).encode()}


def main() -> None:
    request = json.loads(sys.argv[1])
    write('/proc/sys/vm/compaction_proactiveness', 0)
    usual = {path: read(path) for path in LOW_WATERMARKS}
    for path, low in LOW_WATERMARKS.items():
        write(path, low)
    nodes.close_fast_node()
    program = Program(request)
    resident = program.resident()
    size = len(resident) * PAGE // 4
    nodes.widen_fast_node(size)
    out = Path(os.environ['VM_OUT'])
    (out / 'size').write_text(str(size))
    for number, run in enumerate(request['runs']):
        if run.get('usual_watermarks'):
            for path, value in usual.items():
                write(path, value)
            nodes.widen_fast_node(size)
        deal(program.pid, resident, size)
        files = measure(run, request, program.pid)
        program.check()
        for name, data in files.items():
            (out / f'{number}.{name}').write_bytes(data)


if __name__ == '__main__':
    main()
