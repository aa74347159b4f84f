#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Pause and watermarks stop the counters, and a suspend stops kdamond."""

from _damon_perf import Trace, kdamond
from _damon_perf_machine import (
    AREA, FAULTS, HOT, OTHER, busy_target, online_cpus, sampler)
from _damon_perf_test import (
    case, cases, check, check_eq, defer, main, override, write)


@cases('pause', 'watermarks')
def counters_stop(how):
    target = busy_target()
    k = kdamond().start([sampler()], target)
    k.wait_hot()
    k.hold(how, True)
    k.state('commit')
    k.wait_cpus(0)
    before = k.stats()
    target.do('access', *OTHER)
    for _ in range(30):
        check_eq(k.stats(), before, 'stats while held')
    check_eq(k.error(), '', 'error')
    k.hold(how, False)
    k.state('commit')
    # The aggregation that was cut short may still show the old heat.
    for regions in k.aggregations(4)[1:]:
        check(not regions.heat(AREA + HOT[0], HOT[1]), f'old heat: {regions}')
    k.wait_hot(OTHER)
    k.wait_cpus(len(online_cpus()))


@cases('pause', 'watermarks')
def nothing_from_before_is_credited(how):
    target = busy_target('fault')
    k = kdamond().start([FAULTS], target)
    k.wait_more()
    k.hold(how, True)
    k.state('commit')
    k.wait_cpus(0)
    credited = k.stats()['nr_credited']
    target.do('touch', *OTHER)
    k.hold(how, False)
    k.state('commit')
    k.wait_cpus(len(online_cpus()))
    k.aggregations(2)
    check_eq(k.stats()['nr_credited'], credited, 'nr_credited')


@cases('pause', 'watermarks')
def starts_held(how):
    k = kdamond().stage([sampler()], busy_target())
    k.hold(how, True)
    k.state('on')
    k.wait_cpus(0)
    before = k.stats()
    for _ in range(10):
        check_eq(k.stats(), before, 'stats while held')
    k.hold(how, False)
    k.state('commit')
    k.wait_hot()


def freeze_and_thaw():
    """The start of a suspend.  It fails if a task does not freeze in time."""
    override('/sys/module/suspend/parameters/pm_test_delay', 1)
    defer(write, '/sys/power/pm_test', 'none')
    write('/sys/power/pm_test', 'freezer')
    write('/sys/power/state', 'freeze')


@case
def long_interval_allows_a_suspend():
    k = kdamond().stage([sampler()], busy_target())
    for name in 'sample_us', 'aggr_us':
        k.set(f'monitoring_attrs/intervals/{name}', 600 * 10**6)
    trace = Trace.of('damon_aggregated')
    trace.enable(True)
    k.state('on')
    freeze_and_thaw()
    check(k.running(), 'kdamond has stopped')
    # Its few samples would be spread over the whole interval.
    check_eq(trace.lines(), [], 'results of an interval that was cut short')


@case
def sampling_goes_on_after_a_suspend():
    target = busy_target()
    k = kdamond().start([sampler()], target)
    k.wait_hot()
    freeze_and_thaw()
    target.do('access', *OTHER)
    k.wait_hot(OTHER)
    k.wait_cpus(len(online_cpus()))


main()
