# SPDX-License-Identifier: GPL-2.0
"""Run the trials given as JSON in argv[1]; see bench/trial.py for the fields.

Trial N leaves N.json in $VM_OUT, and its exact counts in N.counts.
"""

import json
import os
import sys
import time
from typing import Any

from . import damon, memsim, perf
from .hotset import Hotset
from .programs import Program

Json = dict[str, Any]


def wait(seconds: float, flush_tlb: bool) -> None:
    # QEMU's TLB can grow to cover any hot set, and a page in the TLB never has
    # its Accessed bit set again.  Each switch to this process flushes it.
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(0.001 if flush_tlb else left)


def watch(trial: Json, pid: int, name: str, hotset: Hotset | None) -> Json:
    """Monitor a process that is under load already."""
    if trial['counts']:
        memsim.start_counting(pid)
    kdamond = damon.start(trial['ops'], pid, trial['attrs'])
    result: Json = {}
    if trial['profile']:
        recorder = perf.start_profile(kdamond.pid())
    before, start = memsim.stats(), time.monotonic_ns()
    wait(trial['seconds'], trial['flush_tlb'])
    result.update(memsim.handler_cost(before), kdamond_ns=damon.cpu_ns(kdamond),
                  wall_ns=time.monotonic_ns() - start, stats=damon.stats(kdamond))
    memsim.stop_counting()
    if trial['snapshot']:
        with damon.tracing():
            result['regions'] = next(kdamond.snapshots())
    if hotset and trial['then']:
        result.update(follow(trial, kdamond, hotset))
    kdamond.state('off')
    if trial['profile']:
        result['profile'] = perf.finish_profile(recorder)
    if trial['counts']:
        memsim.save_counts(trial['counts'], f'{name}.counts')
    return result


def follow(trial: Json, kdamond: Any, hotset: Hotset) -> Json:
    """Change the workload, and record what comes of it."""
    def reading() -> Json:
        return {**memsim.handler_cost(before), 'kdamond_ns': damon.cpu_ns(kdamond),
                'time': time.monotonic() - start, **damon.stats(kdamond)}

    with damon.tracing() as trace:
        before = memsim.stats()
        truth = hotset.set(**trial['then'])
        start = time.monotonic()
        readings = [reading()]
        while readings[-1]['time'] < trial['then_seconds']:
            wait(trial['then_step'] or trial['then_seconds'], trial['flush_tlb'])
            readings.append(reading())
    return {'new_truth': truth, 'readings': readings, 'timeline': [
        (regions.time - start, regions) for regions in kdamond.parse(trace.lines())]}


def record(trial: Json) -> Json:
    """Send the samples through perf's own output path, without DAMON."""
    event = trial['perf']
    fields = sum(getattr(perf, field) for field in event['fields'])
    recorder = perf.Recorder('memsim', event['config'], fields,
                             freq=event['freq'])
    before = memsim.stats()
    time.sleep(trial['seconds'])
    result = memsim.handler_cost(before)
    recorder.finish()
    return result


def run(trials: list[Json]) -> None:
    """All trials have the same workload, which is set up once."""
    def save(name: str, result: Json) -> None:
        with open(f'{os.environ["VM_OUT"]}/{name}.json', 'w') as file:
            file.write(json.dumps(result))
        print(f'  {int(name) + 1}/{len(trials)} {trials[int(name)]["label"]}',
              file=sys.stderr)

    damon.write(f'{memsim.DEBUGFS}/timing', 1)
    workload = trials[0]['workload']
    if 'program' in workload:
        program = Program(workload['program'])
        time.sleep(0.2)
        for i, trial in enumerate(trials):
            result = watch(trial, program.pid, str(i), None)
            program.check()
            save(str(i), {**result, 'resident': program.resident()})
        program.close()
        return
    hotset = Hotset(workload)
    if workload['pages'] == 'thp' and hotset.huge_bytes() < workload['size']:
        raise SystemExit('the workload did not get its huge pages')
    for i, trial in enumerate(trials):
        truth = hotset.set(**trial['pattern'], paused=0)
        result = (record(trial) if trial['perf']
                  else watch(trial, hotset.pid, str(i), hotset))
        hotset.set(paused=1)
        save(str(i), {**result, 'truth': truth})
    hotset.close()


if __name__ == '__main__':
    run(json.loads(sys.argv[1]))
