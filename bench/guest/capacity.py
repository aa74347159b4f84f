# SPDX-License-Identifier: GPL-2.0
"""Tier access_hotset's memory, and note where its pages are.  See bench/placement.py.

    python3 -m bench.guest.capacity JSON

Run N leaves its figures in $VM_OUT/N.json, and the page map after step S in N.S.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from . import damon, memsim, nodes
from .damon import write
from .hotset import Hotset
from .tiering import FAST, SLOW, counters, make_nonzero, set_numa_balancing

Json = dict[str, Any]

CGROUPS, CGROUP = '/sys/fs/cgroup', '/workload'


def state() -> Json:
    row: Json = {**counters(), 'kdamond_s': nodes.kdamond_seconds(),
                 'fast_free': nodes.meminfo(FAST, 'MemFree')}
    for kdamond in nodes.kdamonds()[:1]:
        for command in 'update_schemes_stats', 'update_tuned_intervals':
            kdamond.state(command)
        row['sample_us'] = int(kdamond.get('monitoring_attrs/intervals/sample_us'))
        row |= {path.name: int(path.read_text())
                for path in Path(kdamond.ctx, 'schemes/0/tier/stats').iterdir()}
    return row


def start_workload(run: Json) -> Hotset:
    """It has a cgroup to itself."""
    write(f'{CGROUPS}{CGROUP}/cgroup.procs', 0)
    hotset = Hotset(run['mapping'])
    write(f'{CGROUPS}/cgroup.procs', 0)
    if run['mapping']['pages'] == 'thp':
        make_nonzero(hotset)
    return hotset


def follow(run: Json) -> dict[str, bytes]:
    if run['room']:
        nodes.close_fast_node()
    hotset = start_workload(run)
    truth = hotset.set(**run['pattern'])
    total, free = (nodes.meminfo(FAST, name) for name in ('MemTotal', 'MemFree'))
    if run['command']:
        nodes.shell(run['command'], PID=hotset.pid, CGROUP=CGROUP, FAST_TOTAL=total,
                    FAST_USED=total - free)
    if run['room']:
        nodes.widen_fast_node(run['room'])
    set_numa_balancing(not run['command'], True)
    with memsim.Unseen() as unseen:
        rows, kept = [state()], {}
    hotset.set(paused=0)
    due = time.monotonic()
    # Nothing moves while a page map is read.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    for number, (seconds, change) in enumerate(run['steps']):
        if change:
            hotset.set(**change)
            due = time.monotonic()
        due += seconds
        time.sleep(max(0, due - time.monotonic()))
        with unseen:
            kept[str(number)] = damon.pagemap(hotset.pid, *truth['map'])
            rows.append(state())
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    nodes.stop()
    hotset.close()
    return {**kept, 'json': json.dumps({
        'truth': truth, 'rows': rows, 'slow': nodes.span(SLOW), 'free_at_start': free}).encode()}


def main() -> None:
    write('/proc/sys/vm/compaction_proactiveness', 0)
    write(f'{CGROUPS}/cgroup.subtree_control', '+memory')
    os.mkdir(CGROUPS + CGROUP)
    for number, run in enumerate(json.loads(sys.argv[1])):
        for name, data in follow(run).items():
            Path(os.environ['VM_OUT'], f'{number}.{name}').write_bytes(data)


if __name__ == '__main__':
    main()
