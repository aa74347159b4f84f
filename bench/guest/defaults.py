# SPDX-License-Identifier: GPL-2.0
"""The guest's half of bench/defaults.py.  argv[1] names a function, and argv[2] its arguments."""

import json
import sys
import time
from typing import Any

from . import damon, memsim
from .damon import driver, machine

Json = dict[str, Any]
MIB = 1 << 20


def followers() -> list[Json]:
    """As `damo start --perf_event auto` sets them."""
    return [machine.sampler(kind, freq=0) for kind in ('loads', 'stores')]


def stage(events: list[Json], target: Any, goal: int | str) -> Any:
    kdamond = driver.kdamond().stage(events, target, ops='vaddr')
    kdamond.set('monitoring_attrs/nr_regions/max', damon.MAX_REGIONS)
    kdamond.set('monitoring_attrs/intervals/update_us', 10**6)
    kdamond.set(f'{driver.EVENTS}/rate_goal', goal)
    return kdamond


def rate(goal: int, loads: list[int], steps: int, step: float, idle: float) -> Json:
    """Usable samples a second after each change of load, and kdamond's cost with no load."""
    def usable() -> tuple[float, int]:
        stats = memsim.stats()
        return time.monotonic(), stats['delivered'] - stats['noaddr']

    def idle_cost(cpus: str) -> float:
        kdamond = stage([dict(event, cpus=cpus) for event in followers()], targets[0], 'auto')
        kdamond.state('on')
        time.sleep(1)
        before = damon.cpu_ns(kdamond)
        time.sleep(idle)
        spent = damon.cpu_ns(kdamond) - before
        kdamond.state('off')
        return spent / idle / 1e7

    targets = [machine.Target(cpu=cpu) for cpu in machine.online_cpus()]
    result: Json = {'idle': [idle_cost('1'), idle_cost('\n')], 'rates': []}
    kdamond = stage(followers(), targets[0], goal)
    kdamond.state('on')
    for load in loads:
        for i, target in enumerate(targets):
            target.do('steady', *machine.HOT, load >> min(i + 1, len(targets) - 1))
        rates, (then, before) = [], usable()
        for _ in range(steps):
            time.sleep(step)
            now, count = usable()
            rates.append((count - before) / (now - then))
            then, before = now, count
        result['rates'].append(rates)
    return {**result, 'nr_lost': damon.stats(kdamond)['nr_lost']}


def refaults(hot: int, warm: int, every: float, age: int, seconds: float) -> Json:
    """The MiB that are swapped in again under a pageout scheme."""
    def run(events: list[Json], young: bool = False) -> float:
        target = machine.Target('base', hot + warm)
        target.do('store', 0, hot + warm, machine.PAGE)  # pages of zeros would not go to swap
        kdamond = stage(events, target, 'auto')
        kdamond.set_scheme('pageout', max_accesses=0, min_age=age * 10)
        if young:
            kdamond.allow_young()
        before, end = damon.figures('/proc/vmstat')['pswpin'], time.monotonic() + seconds
        kdamond.state('on')
        while time.monotonic() < end:
            target.do('steady', 0, hot, 10**6)
            time.sleep(every)
            target.do('store', hot, warm, machine.PAGE)
        kdamond.state('off')
        target.kill()
        return float((damon.figures('/proc/vmstat')['pswpin'] - before) * machine.PAGE / MIB)

    for command in 'mkswap', 'swapon':
        if machine.run(command, '/dev/ram0')[0]:
            raise SystemExit(f'{command} failed')
    loads = followers()[:1]
    return {'tables': run([]), 'sampler': run(followers()), 'loads': run(loads),
            'faults': run([machine.FAULTS]), 'young': run(loads, young=True)}


if __name__ == '__main__':
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
