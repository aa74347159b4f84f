# SPDX-License-Identifier: GPL-2.0
"""Run "damo tier" on a scattered workload, and note where its pages are.

    python3 -m bench.guest.capacity JSON
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from . import damon
from .damon import driver, write
from .hotset import Hotset
from .tiering import FAST, counters, make_nonzero, nodes_of, set_numa_balancing
from .trials import lean_path


def keep_placement(hotset: Hotset, truth: dict[str, Any], name: str) -> None:
    """A byte for each page: 1 if it is on the fast node."""
    start, end = truth['map']
    nodes = nodes_of(hotset.pid, range(start, end, damon.machine.PAGE))
    Path(os.environ['VM_OUT'], name).write_bytes(
        nodes.tobytes()[::nodes.itemsize].translate(bytes(n == FAST for n in range(256))))


def state(kdamond: Any) -> dict[str, float]:
    row = {**counters(), 'kdamond_s': damon.cpu_ns(kdamond) / 1e9}
    kdamond.state('update_schemes_stats')
    return row | {path.name: int(path.read_text())
                  for path in Path(kdamond.ctx, 'schemes/0/tier/stats').iterdir()}


def main() -> None:
    case = json.loads(sys.argv[1])
    write('/proc/sys/vm/compaction_proactiveness', 0)
    set_numa_balancing(False, False)
    hotset = Hotset(case['mapping'])
    if case['mapping']['pages'] == 'thp':
        make_nonzero(hotset)
    truth = hotset.set(**case['pattern'])
    subprocess.run(['bash', '-c', case['command']], check=True, stdout=2,
                   env={**os.environ, 'PATH': lean_path(), 'PID': str(hotset.pid)})
    kdamond = driver.Kdamond(0)
    hotset.set(paused=0)
    rows = [state(kdamond)]
    since, began = 0, time.monotonic()
    for second, look, change in case['script']:
        time.sleep(max(0, began + second - since - time.monotonic()))
        rows.append(state(kdamond))
        if look:
            keep_placement(hotset, truth, str(second))
        if change:
            hotset.set(**change)
            since, began = second, time.monotonic()
    print(json.dumps({'truth': truth, 'rows': rows}))
    kdamond.state('off')


if __name__ == '__main__':
    main()
