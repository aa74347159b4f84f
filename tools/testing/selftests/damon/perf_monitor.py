#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Samples become heat, for each kind of address space, and are all counted."""

import os

from _damon_perf import kdamond, kdamonds
from _damon_perf_machine import (
    AREA, FAULTS, HOT, MIB, OTHER, PAGE, Target, busy_target,
    check_no_counters, huge_target, online_cpus, sampler, sampler_cpus,
    sampler_stat, source)
from _damon_perf_test import case, cases, check, check_eq, main


def frames_are_hot(regions, hot, cold, addr_unit=1):
    """Take frames of huge pages: small ones may need more regions."""
    def heat(frames):
        return sum(regions.heat(frame // addr_unit, 1)
                   for frame in frames) / len(frames)
    return heat(hot) >= 1 and heat(cold) < heat(hot) / 4


@cases('vaddr', 'fvaddr')
def finds_hot_range(ops):
    target = busy_target()
    k = kdamond().start([sampler()], target, ops)
    k.wait_hot()
    target.do('access', *OTHER)
    k.wait_hot(OTHER)
    check_eq(k.stats()['nr_cpus'], len(sampler_cpus()), 'nr_cpus')
    check_eq(k.error(), '', 'error')


@cases(1, 16, PAGE)
def paddr_with_addr_unit(addr_unit):
    event, target = sampler(), huge_target()
    hot, cold = target.frames(*HOT)[::8], target.frames(*OTHER)[::8]
    k = kdamond().start([event], ops='paddr', addr_unit=addr_unit)
    k.wait_regions('hot frames',
                   lambda r: frames_are_hot(r, hot, cold, addr_unit))


@cases('vaddr', 'fvaddr')
def faults_credit_touched_pages(ops):
    kdamond().start([FAULTS], busy_target('fault'), ops).wait_hot()


@case
def faults_credit_touched_frames():
    """A fault has no physical address: the handler must translate."""
    target = Target('shared')  # keeps its frames from fault to fault
    frames = sorted(target.frames(*HOT)[::8])
    k = kdamond().start([FAULTS], ops='paddr',
                        ranges=[(frame, frame + PAGE) for frame in frames])
    k.wait_cpus(len(online_cpus()))
    target.do('touch', *OTHER)
    check_eq(k.stats()['nr_credited'], 0, 'credited for other frames')
    target.do('touch', *HOT)
    check_eq(k.stats()['nr_credited'], len(frames), 'nr_credited')
    target.do('fault', *HOT)
    k.wait_regions('hot frames', lambda r: all(nr for _, _, nr, _ in r))


if os.uname().machine == 'aarch64':
    @case
    def tagged_addresses_are_credited():
        target = Target()
        target.do('tag', 0x5a)
        target.do('fault', *HOT)
        kdamond().start([FAULTS], target).wait_hot()


@case
def each_fault_is_credited_once():
    target = Target('empty')
    k = kdamond().start([FAULTS], target)
    k.wait_cpus(len(online_cpus()))
    target.do('touch', MIB, 100 * PAGE)
    check_eq(k.stats()['nr_credited'], 100, 'nr_credited')


@cases('faults', 'sampler')
def other_process_credits_nothing(name):
    event, command = source(name)
    busy_target(command)
    k = kdamond().start([event], Target())
    k.wait_more('nr_unmatched', 500)
    k.check_cold()
    check_eq(k.stats()['nr_credited'], 0, 'nr_credited')


@case
def outside_every_region_is_unmatched():
    k = kdamond().start([sampler()], busy_target(),
                        ranges=[(AREA, AREA + HOT[0]),
                                (AREA + sum(HOT), AREA + OTHER[0])])
    check_eq(k.wait_more('nr_unmatched', 300)['nr_credited'], 0, 'credited')


@case
def page_table_check_is_off():
    """The target sets Accessed bits all the time, but takes no fault."""
    k = kdamond().start([FAULTS], busy_target())
    k.aggregations(3)
    k.check_cold()


@case
def several_targets():
    first, second = busy_target(), busy_target(where=OTHER)
    k = kdamond().stage([sampler()])
    k.set_targets('fvaddr', [first.pid, second.pid])
    k.state('on')
    k.wait_hot(HOT, target=0)
    k.wait_hot(OTHER, target=1)


@case
def several_events():
    target = busy_target()
    k = kdamond().start([FAULTS, sampler()], target)
    k.wait_hot()
    check_eq(k.stats(0)['nr_credited'], 0, 'faults credited')
    target.do('fault', *OTHER)
    k.wait_hot(OTHER)
    k.wait_more(index=0)


@case
def several_kdamonds():
    first, second = busy_target(), busy_target('fault', OTHER)
    a, b, c = kdamonds(3)
    a.start([sampler()], first)
    b.start([FAULTS], second)
    c.start([sampler()], ops='paddr')
    a.wait_hot(HOT)
    b.wait_hot(OTHER)
    c.wait_more()


@cases('fvaddr', 'paddr')
def stats_add_up_while_samples_flow(ops):
    busy_target('fault')
    k = kdamond().start([sampler(), FAULTS], busy_target(), ops)
    last = k.wait_more()
    for _ in range(25):
        k.stats(1)
        stats = k.stats(0)
        check(all(stats[name] >= last[name] for name in stats),
              f'went back from {last} to {stats}')
        last = stats


@cases('fvaddr', 'paddr')
def nr_samples_is_what_the_sampler_delivered(ops):
    before = sampler_stat('delivered')
    k = kdamond().start([sampler()], busy_target(), ops)
    k.wait_more(amount=500)
    k.state('off')
    check_eq(k.stats()['nr_samples'], sampler_stat('delivered') - before,
             'nr_samples')
    check_no_counters()


@case
def commit_of_nothing_keeps_counts():
    k = kdamond().start([sampler()], busy_target())
    k.wait_more(amount=500)
    for _ in range(4):
        before = k.stats()
        k.state('commit')
        after = k.stats()
        check(all(after[name] >= before[name] for name in after),
              f'went back from {before} to {after}')
    check_eq(after['nr_lost'], 0, 'nr_lost')
    k.wait_hot()


@case
def commit_of_rate_keeps_counts():
    k = kdamond().start([sampler()], busy_target())
    before = k.wait_more(amount=500)
    k.set_event(sample_freq=500)
    k.state('commit')
    check(k.stats()['nr_samples'] >= before['nr_samples'], 'counts restarted')
    check_eq(k.stat('rate'), 500, 'rate')
    k.wait_more()


@case
def commit_adds_changes_and_removes():
    event = sampler()
    k = kdamond().start([], busy_target())
    k.commit(event)
    k.wait_more()
    k.commit(event, FAULTS)
    k.wait_cpus(len(online_cpus()), index=1)
    k.wait_more()

    k.commit(FAULTS)
    check_eq(k.stats()['nr_credited'], 0, 'credited to the new event')
    check_no_counters()
    k.wait_regions('no heat', lambda r: not r.heat(AREA + HOT[0], HOT[1]))

    # Back on page tables.  A range that fits the TLB may never set its bits.
    k.commit()
    k.set_targets('fvaddr', [busy_target('fault').pid])
    k.state('commit')
    k.wait_regions('heat', lambda r: r.heat(AREA + HOT[0], HOT[1]) >= 1)


@case
def commit_changes_target():
    first, second = busy_target(), busy_target(where=OTHER)
    k = kdamond().start([sampler()], first)
    k.wait_hot()
    k.set('targets/0/pid_target', second.pid)
    k.state('commit')
    k.check_cold(AREA + HOT[0], HOT[1])
    k.wait_hot(OTHER)


@case
def commit_changes_operations():
    event, target = sampler(), huge_target()
    hot, cold = target.frames(*HOT)[::8], target.frames(*OTHER)[::8]
    k = kdamond().start([event], target)
    k.wait_hot()
    for addr_unit in 1, 16:
        k.set_targets('paddr', addr_unit=addr_unit)
        k.state('commit')
        k.wait_regions('hot frames',
                       lambda r: frames_are_hot(r, hot, cold, addr_unit))
    k.set_targets('fvaddr', [target.pid])
    k.state('commit')
    k.wait_hot()
    k.stats()


@case
def no_loss_with_a_long_sampling_interval():
    k = kdamond().stage([sampler(sample_freq=5000)], busy_target())
    k.set('monitoring_attrs/intervals/aggr_us', 20000000)
    k.set('monitoring_attrs/intervals/sample_us', 1000000)
    k.state('on')
    check_eq(k.wait_more('nr_samples', 10000)['nr_lost'], 0, 'nr_lost')


main()
