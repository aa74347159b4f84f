#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""A source that has gone blind is reported, and is not taken for cold."""

from _damon_perf import Trace, kdamond
from _damon_perf_machine import (
    AREA, IBS_L3_MISS_ONLY, MAJOR_FAULTS, MIB, OTHER, PAGE, Target,
    busy_target, hook, need_swap, online_cpus, personality, pmu_event, sampler,
    switch_on)
from _damon_perf_test import case, cases, check, check_eq, main, note, wait_for

FAILURES = ('silent', 'mute', 'error', 'unplug')


def wait_fault(k):
    wait_for('an error', k.error)
    check('\n' not in k.error(), 'error has several lines')
    wait_for('nr_cpus drop', k.stats,
             lambda stats: stats['nr_cpus'] < len(online_cpus()))


def wait_recovery(k):
    wait_for('error clear', lambda: not k.error())
    k.wait_cpus(len(online_cpus()))
    k.wait_more()


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_boolean_file('0/may_be_quiet')


@cases(*FAILURES)
def reported_and_recovered(how):
    cpu = online_cpus()[0]
    target = busy_target(cpu=cpu)
    k = kdamond().start([sampler()], target)
    k.wait_hot()
    health = Trace.of('damon_perf_health')
    switch_on(how)
    wait_fault(k)
    note(k.error())
    wait_for('the tracepoint', health.lines)
    hook(how, 0)
    wait_recovery(k)
    wait_for('the tracepoint of the recovery', health.lines)
    target.do('access', *OTHER)
    k.wait_hot(OTHER)


@cases(*FAILURES)
def hot_memory_is_not_paged_out(how):
    """The scheme takes what had no access for a second."""
    need_swap()
    hot = (0, 32 * MIB)
    cold = (33 * MIB, MIB)
    target = busy_target(where=hot, pages='base', size=34 * MIB)
    k = kdamond().start([sampler(sample_freq=4000)], target,
                        ranges=[(AREA, AREA + hot[1]),
                                (AREA + cold[0], AREA + sum(cold))])
    k.wait_regions('heat', lambda regions: all(
        nr for start, _, nr, _ in regions if start < AREA + hot[1]))
    k.set_scheme('pageout', max_accesses=0, min_age=10)
    k.allow_young()  # or Accessed bits would protect it too
    k.state('commit')
    faults = target.page_faults()

    def check_hot(when, count):
        for regions in k.aggregations(count):
            check(all(nr or age < 10 for start, _, nr, age in regions
                      if start < AREA + hot[1]), f'cold {when}: {regions!r}')
        check_eq(target.page_faults(), faults, f'page faults {when}')

    # The control: this scheme does page out, and samples protect from it.
    wait_for('cold memory paged out', lambda: len(target.frames(*cold)),
             lambda pages: pages < cold[1] // PAGE // 10)
    check_hot('at first', 1)
    switch_on(how)
    wait_fault(k)
    check_hot('while blind', 60)
    hook(how, 0)
    wait_recovery(k)
    check_hot('after the recovery', 15)
    check_eq(len(target.frames(*hot)), hot[1] // PAGE, 'hot pages in memory')


@case
def off_and_on_while_blind():
    k = kdamond().start([sampler()], busy_target())
    k.wait_more()
    switch_on('unplug')
    wait_fault(k)
    k.state('off')
    k.check_refused('on', 'ENOENT')
    hook('unplug', 0)
    k.state('on')
    wait_recovery(k)


@case
def pmu_leaves_before_the_first_resume():
    k = kdamond().stage([sampler()], busy_target())
    k.hold('watermarks', True)
    k.state('on')
    switch_on('unplug')
    k.hold('watermarks', False)
    k.state('commit')
    wait_for('the cause', k.error, lambda error: 'PMU is gone' in error)
    hook('unplug', 0)
    wait_recovery(k)


@case
def new_fault_replaces_an_old_refusal():
    k = kdamond().start([sampler()], busy_target())
    k.set_event(sample_freq=0)
    k.check_refused('commit', 'EINVAL')
    refusal = k.error()
    switch_on('error')
    wait_for('the fault', k.error, lambda error: error and error != refusal)


@case
def samples_without_addresses_are_a_fault():
    """PEBS interrupts with no address unless precise_ip is set."""
    personality('hybrid')
    event = sampler(pmus=['cpu_atom'], precise_ip=0)
    target = busy_target(cpu=online_cpus(2)[1])
    k = kdamond().start([event], target)
    wait_for('an error', k.error, lambda error: 'address' in error)


def check_healthy(k):
    health = Trace.of('damon_perf_health')
    for _ in range(4):
        k.aggregations(5)
        check_eq((k.error(), k.stats()['nr_cpus']), ('', len(online_cpus())),
                 'error and nr_cpus')
    check_eq(health.lines(), [], 'tracepoints')


@case
def idle_machine_is_no_fault():
    check_healthy(kdamond().start([sampler()], Target()))


@case
def quiet_fault_event_is_no_fault():
    k = kdamond().start([MAJOR_FAULTS], busy_target())
    check_healthy(k)
    k.check_cold()


@cases('any', 'ibs')
def long_period_is_no_dead_counter(name):
    """IBS's count stands still until it interrupts."""
    event = sampler(pmus=personality(name) if name == 'ibs' else None,
                    freq=0, sample_period=1 << 40)
    health = Trace.of('damon_perf_health')
    k = kdamond().start([event], busy_target())
    k.aggregations(20)
    check_eq([line for line in health.lines() if 'nr_faulty=0' not in line],
             [], 'tracepoints')
    check_eq(k.stats()['nr_cpus'], len(online_cpus()), 'nr_cpus')


@case
def dead_ibs_is_a_fault():
    event = sampler(pmus=personality('ibs'), freq=0, sample_period=1 << 16)
    k = kdamond().start([event], busy_target('execute'))
    switch_on('silent')
    wait_fault(k)
    hook('silent', 0)
    wait_for('error clear', lambda: not k.error())


@case
def compute_loop_on_ibs_is_no_fault():
    """IBS tags any operation, and this program's access no memory."""
    event = sampler(pmus=personality('ibs'), sample_freq=2000)
    k = kdamond().start([event], busy_target('execute', cpu=online_cpus()[-1]))
    check_healthy(k)
    stats = k.wait_more('nr_unusable', 1000)
    check_eq(k.error(), '', f'error after {stats}')


@cases('default', 'ibs')
def virtual_machine_is_no_fault(name):
    """Most counters leave it out, and IBS's addresses are not the host's."""
    event = sampler(pmus=personality(name), sample_freq=2000)
    switch_on('guest')
    k = kdamond().start([event], busy_target())
    check_healthy(k)
    check_eq(k.stats()['nr_credited'], 0, 'nr_credited')


@case
def event_may_stand_still_while_its_pmu_counts():
    """As stores do in a program that only loads."""
    pmu, = personality('default')
    never = pmu_event(pmu, 'cache-misses')
    k = kdamond().start([never, sampler()], busy_target())
    check_healthy(k)
    switch_on('silent')
    wait_fault(k)
    hook('silent', 0)
    wait_for('errors clear', lambda: not k.error(0) + k.error(1))
    k.commit(never)
    wait_fault(k)


@case
def quiet_counter_that_died_in_a_suspend_is_replaced():
    event = sampler(freq=0, sample_period=1 << 16, may_be_quiet='Y')
    k = kdamond().start([event], busy_target())
    k.wait_more()
    hook('suspend', 1)
    k.wait_more()


@cases('ibs', 'pebs')
def quiet_cache_miss_event_is_no_fault(name):
    event = sampler(pmus=personality(name),
                    config=dict(ibs=IBS_L3_MISS_ONLY, pebs=0x20d1)[name])
    k = kdamond().start([event], busy_target())
    check_healthy(k)
    check_eq(k.stats()['nr_samples'], 0, 'samples of a quiet event')


@case
def may_be_quiet_excuses_silence_but_not_lost_interrupts():
    k = kdamond().start([sampler(may_be_quiet='Y')], busy_target())
    k.wait_more()
    switch_on('silent')
    check_healthy(k)
    switch_on('mute')
    hook('silent', 0)
    wait_fault(k)


main()
