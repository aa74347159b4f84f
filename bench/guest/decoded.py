# SPDX-License-Identifier: GPL-2.0
"""The guest's side of bench/decoded.py.  argv[1] names a function and its argument, as JSON."""

import ctypes
import json
import mmap
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from . import damon
from .hotset import Hotset
from .trials import lean_path

Json = dict[str, Any]

SECONDS = 5
NS_PER_INSTRUCTION = 2  # with ICOUNT=1
_TIMER = {'perf_events/nr_perf_events': 1, 'perf_events/0/type': 'software',
          'perf_events/0/address': 'decoded', 'perf_events/0/exclude_kernel': 1}


def _at(freq: int) -> Json:
    return {**_TIMER, 'perf_events/0/freq': 1, 'perf_events/0/sample_freq': freq}


def patterns(plans: list[tuple[Json, list[Json]]]) -> list[Json]:
    """What "damo start --perf_event auto" makes of each workload's patterns."""
    damon.prepare_traces()
    results, path = [], lean_path()
    for workload, some in plans:
        hotset = Hotset(workload)
        for pattern in some:
            subprocess.run(['damo', 'start', '--perf_event', 'auto', str(hotset.pid)],
                           check=True, env={**os.environ, 'PATH': path})
            kdamond = damon.driver.Kdamond(0)
            truth = hotset.set(**pattern, paused=0)
            time.sleep(SECONDS)
            results.append({'regions': damon.regions(kdamond), 'truth': truth,
                            'stats': damon.stats(kdamond)})
            hotset.set(paused=1)
            kdamond.state('off')
        hotset.close()
    return results


def replay(plan: Json) -> int:
    """Give DAMON each list of offsets as page faults, and save its ranking.  Returns offset 0."""
    memory = mmap.mmap(-1, plan['size'] + plan['align'], mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    skip = -start % plan['align']
    for nr, offsets in enumerate(json.loads(Path(plan['offsets']).read_text())):
        kdamond = damon.driver.kdamond()
        kdamond.set_targets('fvaddr', [os.getpid()], [(start + skip, start + skip + plan['size'])])
        kdamond.set('monitoring_attrs/nr_regions/max', damon.MAX_REGIONS)
        kdamond.set_events(damon.machine.FAULTS)
        kdamond.state('on')
        began = time.monotonic()
        for i, offset in enumerate(offsets):
            if not i % 50:
                time.sleep(max(0, began + i * plan['period'] - time.monotonic()))
            if offset is not None:
                memory.madvise(mmap.MADV_DONTNEED, skip + offset & -mmap.PAGESIZE, mmap.PAGESIZE)
                memory[skip + offset] = 1
        Path(os.environ['VM_OUT'], f'{nr}.ranking').write_bytes(damon.ranking(kdamond))
        kdamond.state('off')
    return int(start + skip)


def instructions(programs: dict[str, list[str]]) -> dict[str, float]:
    """Those of DAMON's handler, which the overhead includes only under a budget."""
    results, freq = {}, 20000
    for name, command in programs.items():
        with subprocess.Popen(command, stdout=subprocess.PIPE) as program:
            assert program.stdout and program.stdout.readline()
            overheads = []
            for budget in 0, 10000:
                kdamond = damon.start('vaddr', [program.pid], {
                    **_at(freq), 'perf_events/interrupt_ns': 0, 'perf_events/budget_bp': budget})
                time.sleep(0.9)
                overheads.append(damon.stats(kdamond)['overhead_bp'])
                kdamond.state('off')
            program.kill()
        results[name] = (overheads[1] - overheads[0]) * 1e5 / freq / NS_PER_INSTRUCTION
    return results


def wakeups(_: None) -> dict[str, float]:
    """The interrupts a second of an idle CPU, beside the one that kdamond runs on."""
    def count() -> int:
        rows = map(str.split, damon.read('/proc/interrupts').splitlines())
        return sum(int(row[2]) for row in rows if row[0] in ('LOC:', 'CAL:', 'RES:'))

    os.sched_setaffinity(0, [0])
    results = {}
    settings: dict[str, Json] = {'Page tables': {}, '`freq=1000`': _at(1000),
                                 '`period=auto`': {**_TIMER, 'perf_events/rate_goal': 'auto'}}
    for name, attrs in settings.items():
        kdamond = damon.start('vaddr', [os.getpid()], attrs)
        os.sched_setaffinity(kdamond.pid(), [0])
        time.sleep(3)
        before = count()
        time.sleep(SECONDS)
        results[name] = (count() - before) / SECONDS
        kdamond.state('off')
    return results


if __name__ == '__main__':
    function, argument = json.loads(sys.argv[1])
    Path(os.environ['VM_OUT'], 'json').write_text(json.dumps(globals()[function](argument)))
