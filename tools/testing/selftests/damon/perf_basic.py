#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Samples reach the regions and are counted, and their lack cools nothing."""

import os

from _damon_perf import EVENTS, kdamond
from _damon_perf_machine import (
    AREA, BY_CODE, FAULTS, HOOK, HOT, MAJOR_FAULTS, MIB, OTHER, PAGE, Target,
    busy_target, check_no_counters, online_cpus, personality, pluggable_cpu,
    sampler, sampler_cpus, sampler_stat, set_online, switch_on, wide_target)
from _damon_perf_test import (
    Skip, case, cases, check, check_eq, main, wait_for)


def data_sampler():
    if BY_CODE:
        raise Skip('no PMU samples data addresses')
    return sampler()


@case
def each_fault_is_counted():
    target = Target()
    k = kdamond().start([FAULTS], target,
                        ranges=[(AREA + HOT[0], AREA + sum(HOT))])
    k.stats()  # Once kdamond answers, the counters run.
    target.do('touch', *OTHER)
    stats = k.stats()
    check_eq(stats['nr_credited'], 0, 'credited for other memory')
    check(stats['nr_unmatched'] >= OTHER[1] // PAGE, f'unmatched: {stats}')
    target.do('touch', *HOT)
    check_eq(k.stats()['nr_credited'], HOT[1] // PAGE, 'nr_credited')


@cases('vaddr', 'paddr')
def samples_are_credited_and_add_up(ops):
    target, ranges = busy_target(), None
    if ops == 'paddr':
        # IBS gives physical addresses.
        event = sampler(pmus=personality('ibs') if HOOK else ['ibs_op'])
        ranges = [(at, at + PAGE) for at in sorted(target.frames(*HOT)[::4])]
    else:
        event = data_sampler()
    k = kdamond().start([event], target, ops, ranges=ranges)
    for _ in range(5):
        k.wait_more(amount=20)  # checks the sum at each look
    check_eq(k.error(), '', 'error')
    k.state('off')
    check_no_counters()


@case
def sampled_page_makes_its_region_accessed():
    """The page table check would pick this page once in a thousand times."""
    k = kdamond().stage([FAULTS], busy_target('fault', (HOT[0], PAGE)))
    k.set('monitoring_attrs/nr_regions/min', 3)
    k.set('monitoring_attrs/nr_regions/max', 3)
    k.state('on')
    wait_for('the page hot and the end cold, five times in a row',
             lambda: k.aggregations(5),
             lambda seen: all(r.heat(AREA + HOT[0], PAGE) and not r[-1][2]
                              for r in seen))


@cases('sample_period', 'precise_ip', 'type')
def refusal_says_why(name):
    value, errno, *words = dict(
        sample_period=(0, 'EINVAL', name), precise_ip=(4, 'EINVAL', name),
        type=(2**30, 'ENOENT', 'PMU', 'perf refused'))[name]
    k = kdamond().stage([FAULTS, {**MAJOR_FAULTS, name: value}],
                        busy_target('fault'))
    k.check_refused('on', errno, words, index=1)
    check(not k.running(), 'runs after a refusal')
    check_eq(k.error(0), '', "the good event's error")
    k.set_event(1, **{name: MAJOR_FAULTS.get(name, 0)})
    k.state('on')
    check_eq(k.error(1), '', 'error after the mend')
    k.wait_more()


@cases('faults', 'sampler')
def counters_follow_a_cpu(name):
    event = FAULTS if name == 'faults' else data_sampler()
    cpu = pluggable_cpu()
    if name == 'sampler' and cpu not in sampler_cpus():
        raise Skip('the last CPU is of another kind')
    target = busy_target('fault' if name == 'faults' else 'access')
    set_online(cpu, False)
    k = kdamond().start([event], target)
    for online in True, False, True:
        k.wait_more()
        set_online(cpu, online)
        target.pin(cpu if online else online_cpus()[0])
        k.wait_more()
        if name == 'sampler' and HOOK:
            check_eq(sampler_stat('events'), len(sampler_cpus()), 'counters')


@cases('rare_event', 'dead_sampler')
def used_memory_is_not_cold_without_samples(how):
    """The accesses take no fault."""
    size = 64 * MIB
    event = MAJOR_FAULTS if how == 'rare_event' else data_sampler()
    target = wide_target(size)
    k = kdamond().stage([event], target, ranges=[(AREA, AREA + size)])
    # Where samples can stand in for the check, a rare event has to ask for it.
    ask = f'{EVENTS}/check_page_tables'
    if how == 'rare_event' and os.path.exists(f'{k.ctx}/{ask}'):
        k.set(ask, 'Y')
    k.state('on')
    k.wait_regions('heat', lambda r: r.heat(AREA, size) >= 1)
    if how == 'dead_sampler':
        switch_on('silent')
    credited = k.stats()['nr_credited']
    # The target may get no CPU for one aggregation, but not for five.
    heats = [regions.heat(AREA, size) for regions in k.aggregations(50)]
    check(all(any(heats[i:i + 5]) for i in range(46)), f'went cold: {heats}')
    check_eq(k.stats()['nr_credited'], credited, 'nr_credited')


main()
