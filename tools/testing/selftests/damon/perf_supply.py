#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Too few samples of a busy target are reported, and page tables help."""

from _damon_perf import EVENTS, Trace, kdamond
from _damon_perf_machine import (
    AREA, FAULTS, MIB, Target, busy_target, online_cpus, personality, sampler,
    wide_target)
from _damon_perf_test import case, cases, check_eq, main, wait_for

SIZE = 64 * MIB
SLOW = dict(period=dict(freq=0, sample_period=1 << 40),
            frequency=dict(sample_freq=1))


def wait_too_few(k):
    wait_for('too few samples', k.error,
             lambda error: error.startswith('too few samples'))
    check_eq(k.stats()['nr_cpus'], len(online_cpus()), 'nr_cpus')


def check_no_report(k):
    """For three of kdamond's looks."""
    health = Trace.of('damon_perf_health')
    k.aggregations(30)
    check_eq((k.error(), health.lines()), ('', []), 'error and tracepoints')


@cases(*SLOW)
def busy_target_is_reported_and_seen(how):
    target = wide_target(SIZE, 'access')
    k = kdamond().start([sampler(**SLOW[how])], target,
                        ranges=[(AREA, AREA + SIZE)])
    wait_too_few(k)
    k.wait_regions('heat all over', lambda regions: SIZE / 2 < sum(
        end - start for start, end, nr, _ in regions if nr))

    target.do('idle')
    wait_for('no error once it idles', lambda: not k.error())
    target.do('access', 0, SIZE)
    wait_too_few(k)
    k.set_event(**sampler())
    k.state('commit')
    wait_for('no error at a higher rate', lambda: not k.error())


@case
def physical_addresses():
    busy_target()
    wait_too_few(kdamond().start([sampler(**SLOW['period'])], ops='paddr'))


@case
def budget_that_starves_the_target():
    """Another process takes the few samples that the budget leaves."""
    k = kdamond().stage([FAULTS], busy_target())
    busy_target('fault')
    k.set(f'{EVENTS}/budget_bp', 1)
    k.state('on')
    wait_too_few(k)


@case
def idle_target_is_no_fault():
    busy_target()
    check_no_report(kdamond().start([sampler(**SLOW['period'])], Target()))


@case
def samples_without_an_address_are_enough():
    """The second event is there so that a rate is low."""
    events = [sampler(pmus=personality('ibs')), dict(FAULTS, **SLOW['period'])]
    check_no_report(kdamond().start(events, busy_target('execute')))


main()
