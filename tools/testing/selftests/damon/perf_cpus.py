#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""An event can be limited to a set of CPUs."""

import time

from _damon_perf import Trace, check_refusal, kdamond, kdamonds
from _damon_perf_machine import (
    AREA, FAULTS, HOOK, IBS_COUNT_OPS, IBS_L3_MISS_ONLY, OTHER, busy_target,
    online_cpus, personality, pluggable_cpu, sampler, sampler_stat, set_online)
from _damon_perf_test import case, check, check_eq, errno_of, main, wait_for


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_file('0/cpus', '', {'0\n': '0', '\n': '', '0-0,0': '0'},
                 ('x', '1-0', '-1', '0-', '99999999'))


@case
def cpus():
    first, last = online_cpus(2)[0], online_cpus()[-1]
    target = busy_target(cpu=first)
    k = kdamond().start([sampler(cpus=last)], target)
    k.wait_cpus(1)
    k.check_cold()
    check_eq(k.stats()['nr_credited'], 0, 'credited from the other CPU')
    if HOOK:
        check_eq(sampler_stat('events'), 1, 'counters')
    target.pin(last)
    k.wait_hot()

    k.commit(sampler(cpus=first))
    target.do('access', *OTHER)
    k.check_cold(AREA + OTHER[0], OTHER[1])
    target.pin(first)
    k.wait_hot(OTHER)


def here_and_there():
    """Two kdamonds with one event: on the target's CPU, and on another."""
    first, last = online_cpus(2)[0], online_cpus()[-1]
    target = busy_target(cpu=first)
    here, there = kdamonds(2)
    there.start([sampler(cpus=last)], target)
    here.start([sampler(cpus=first)], target)
    return here, there


@case
def cpus_of_a_shared_event():
    here, there = here_and_there()
    here.wait_more(amount=300)
    check_eq(there.stats()['nr_credited'], 0, 'credited from the other CPU')
    check_eq([k.stats()['nr_cpus'] for k in (here, there)], [1, 1], 'nr_cpus')


@case
def shared_event_leaves_the_cpus_of_a_paused_context():
    here, there = here_and_there()
    for pause, counters in ('Y', 1), ('N', 2):
        here.set('pause', pause)
        here.state('commit')
        wait_for(f'{counters} counters', lambda: sampler_stat('events'),
                 lambda nr: nr == counters)
    here.wait_more()


@case
def refused_replacement_keeps_the_cpus_of_a_shared_event():
    """On IBS, the running event's counter would do for one of the two."""
    first, last = online_cpus(2)[0], online_cpus()[-1]
    event = sampler(pmus=personality('ibs'), cpus=first)
    target = busy_target(cpu=first)
    here, there = kdamonds(2)
    there.start([dict(event, cpus=last)], target)
    here.start([event], target).wait_more()
    health = Trace.of('damon_perf_health')
    here.set_events(dict(event, config=IBS_COUNT_OPS),
                    dict(event, config=IBS_L3_MISS_ONLY))
    # Long enough for many of kdamond's checks to fall inside a commit.
    end = time.monotonic() + 3
    while time.monotonic() < end:
        check_eq(errno_of(here.state, 'commit'), 'EBUSY', 'commit')
    here.check_undisturbed(health, 1)


@case
def leaving_a_cpu_does_not_take_its_counter():
    """IBS has one, which another kdamond got during our pause."""
    first, last = online_cpus(2)[0], online_cpus()[-1]
    event, target = sampler(pmus=personality('ibs')), busy_target(cpu=last)
    mover, owner = kdamonds(2)
    mover.start([event], target).hold('pause', True)
    mover.state('commit')
    mover.wait_cpus(0)
    owner.start([dict(event, config=IBS_COUNT_OPS, cpus=last)], target)
    owner.wait_more()
    health = Trace.of('damon_perf_health')
    mover.hold('pause', False)
    mover.commit(dict(event, cpus=first))
    mover.wait_cpus(1)
    owner.check_undisturbed(health, 1)


@case
def cpus_follow_hotplug():
    cpu = pluggable_cpu()
    target = busy_target()
    k = kdamond().start([sampler(cpus=cpu)], target)
    k.wait_cpus(1)
    set_online(cpu, False)
    k.wait_cpus(0)
    check('CPU' in wait_for('an error with no CPU', k.error), k.error())
    set_online(cpu, True)
    k.wait_cpus(1)
    wait_for('error clear', lambda: not k.error())
    target.pin(cpu)
    k.wait_more()

    k.commit(sampler(cpus=online_cpus()[0]))
    set_online(cpu, False)
    set_online(cpu, True)
    k.aggregations(3)
    check_eq(k.stats()['nr_cpus'], 1, 'nr_cpus')


@case
def refused_without_online_cpu():
    cpu = pluggable_cpu()
    set_online(cpu, False)
    check_refusal([dict(FAULTS, cpus=cpu)], 'EINVAL', ['cpus'])


main()
