#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Samples reach the regions and are counted, and their lack cools nothing."""

import os

from _damon_perf import EVENTS, kdamond
from _damon_perf_machine import (
    AREA, BY_CODE, FAULTS, HOT, MAJOR_FAULTS, MIB, OTHER, PAGE, Target,
    busy_target, check_no_counters, online_cpus, pluggable_cpu, sampler,
    sampler_cpus, set_online, switch_on)
from _damon_perf_test import Skip, case, cases, check, check_eq, main


def data_sampler():
    if BY_CODE:
        raise Skip('no PMU samples data addresses')
    return sampler()


def watch(event, target, ops):
    """Start a kdamond on the target's HOT range, and on nothing else."""
    if ops == 'paddr':
        ranges = [(at, at + PAGE) for at in sorted(target.frames(*HOT)[::8])]
    else:
        ranges = [(AREA + HOT[0], AREA + sum(HOT))]
    k = kdamond().stage([event], target, ops, ranges=ranges)
    # Or vaddr would soon watch all mappings.
    k.set('monitoring_attrs/intervals/update_us', 3600 * 10**6)
    k.state('on')
    return k, sum(end - start for start, end in ranges) // PAGE


@cases('vaddr', 'paddr')
def each_fault_is_counted(ops):
    target = Target('shared')  # keeps its frames from fault to fault
    k, nr_pages = watch(FAULTS, target, ops)
    k.wait_cpus(len(online_cpus()))
    target.do('touch', *OTHER)
    stats = k.stats()
    check_eq(stats['nr_credited'], 0, 'credited for other memory')
    check(stats['nr_unmatched'] >= OTHER[1] // PAGE, f'unmatched: {stats}')
    target.do('touch', *HOT)
    check_eq(k.stats()['nr_credited'], nr_pages, 'nr_credited')


@cases('vaddr', 'paddr')
def samples_are_credited_and_add_up(ops):
    k, _ = watch(data_sampler(), busy_target(), ops)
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
    k.wait_regions('the page hot, and the last one cold', lambda r:
                   r.heat(AREA + HOT[0], PAGE) >= 5 and not r[-1][2])


@cases('sample_period', 'precise_ip', 'type')
def refusal_says_why(name):
    value, errno, word = dict(sample_period=(0, 'EINVAL', name),
                              precise_ip=(4, 'EINVAL', name),
                              type=(2**30, 'ENOENT', 'PMU'))[name]
    k = kdamond().stage([FAULTS, {**MAJOR_FAULTS, name: value}],
                        busy_target('fault'))
    k.check_refused('on', errno, [word], index=1)
    check(not k.running(), 'runs after a refusal')
    check_eq(k.error(0), '', "the good event's error")
    k.set_event(1, **{name: MAJOR_FAULTS.get(name, 0)})
    k.state('on')
    check_eq(k.error(1), '', 'error after the mend')
    k.wait_more()


@cases('faults', 'sampler')
def counters_follow_a_cpu(name):
    event = FAULTS if name == 'faults' else data_sampler()
    cpus = online_cpus() if name == 'faults' else sampler_cpus()
    cpu = pluggable_cpu()
    if cpu not in cpus:
        raise Skip('the last CPU is of another kind')
    target = busy_target('fault' if name == 'faults' else 'access')
    k = kdamond().start([event], target)
    k.wait_cpus(len(cpus))
    set_online(cpu, False)
    k.wait_cpus(len(cpus) - 1)
    k.wait_more()
    set_online(cpu, True)
    k.wait_cpus(len(cpus))
    target.pin(cpu)
    k.wait_more()


@cases('rare_event', 'dead_sampler')
def used_memory_is_not_cold_without_samples(how):
    """The accesses take no fault, and are too spread out for the TLB."""
    size = 64 * MIB
    event = MAJOR_FAULTS if how == 'rare_event' else data_sampler()
    target = busy_target(where=(0, size), pages='base', size=size)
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
