#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""The overhead budget slows the rate down, and lets it go again."""

import time

from _damon_perf import EVENTS, kdamond, kdamonds
from _damon_perf_machine import (
    AREA, FAULTS, HOT, MIB, busy_target, sampler, wide_target)
from _damon_perf_test import case, cases, check, check_eq, main, note, wait_for


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_number_file('budget_bp')
    k.check_number_file('interrupt_ns', 2000)
    k.check_file('overhead_bp', 0)


def wait_rate(k, what, good):
    def rate():
        time.sleep(0.2)  # the test's own work is sampled too
        k.stats()
        return k.stat('rate')
    return wait_for(what, rate, good)


@cases('frequency', 'period')
def budget_slows_the_rate_and_lets_go(mode):
    """A huge cost per interrupt makes the machine's own speed irrelevant."""
    if mode == 'frequency':
        asked, event = 4000, sampler(sample_freq=4000)
    else:
        asked, event = 1024, sampler(freq=0, sample_period=1024)

    def slowdown(rate):
        return asked / rate if mode == 'frequency' else rate / asked

    target = busy_target()
    k = kdamond().stage([event], target)
    k.set(f'{EVENTS}/interrupt_ns', 1000000)
    k.state('on')
    before = k.wait_more(amount=2000)
    check_eq(k.stat('rate'), asked, 'rate with no budget')

    k.set(f'{EVENTS}/budget_bp', 5000)
    k.state('commit')
    note('slowed to %d' % wait_rate(k, 'a slower rate',
                                    lambda rate: slowdown(rate) >= 2))
    wait_for('overhead near the budget',
             lambda: k.stats() and int(k.get(f'{EVENTS}/overhead_bp')),
             lambda bp: 4000 <= bp <= 6000)
    k.wait_hot()
    check(k.stats()['nr_samples'] > before['nr_samples'], 'counts restarted')

    target.do('idle')
    wait_rate(k, 'the rate back when the load is gone', asked.__eq__)
    target.do('access', *HOT)
    wait_rate(k, 'a slower rate again', lambda rate: slowdown(rate) >= 2)
    k.set(f'{EVENTS}/budget_bp', 0)
    k.state('commit')
    k.stats()
    check_eq(k.stat('rate'), asked, 'rate when the budget is lifted')
    check_eq(k.error(), '', 'error')


@case
def impossible_budget_does_not_blind():
    k = kdamond().stage([sampler()], busy_target())
    k.set(f'{EVENTS}/budget_bp', 1)
    k.state('on')
    wait_rate(k, 'a slower rate', lambda rate: rate <= 500)
    k.wait_more(amount=200)
    check(k.stat('rate') >= 50, f'rate is {k.stat("rate")}')
    check_eq(k.error(), '', 'error')


@case
def budget_does_not_wind_up_on_a_shared_counter():
    """Its brake has no effect while another kdamond asks for more."""
    target = busy_target()
    limited, other = kdamonds(2)
    other.start([sampler(sample_freq=4000)], target)
    limited.stage([sampler(sample_freq=2000)], target)
    limited.set(f'{EVENTS}/interrupt_ns', 1000000)
    limited.set(f'{EVENTS}/budget_bp', 1000)
    limited.state('on')
    limited.aggregations(20)
    # Set no limit that could be braked for, but keep the state of the brake.
    limited.set(f'{EVENTS}/interrupt_ns', 0)
    limited.set(f'{EVENTS}/budget_bp', 10000)
    limited.state('commit')
    other.state('off')
    limited.stats()
    check(limited.stat('rate') >= 1000, f'rate is {limited.stat("rate")}')


@case
def starved_context_checks_page_tables():
    """Another process takes the few samples that the budget leaves."""
    size = 64 * MIB
    target = wide_target(size)
    busy_target('fault')
    k = kdamond().start([FAULTS], target, ranges=[(AREA, AREA + size)])
    k.check_cold(length=size)
    k.set(f'{EVENTS}/budget_bp', 1)
    k.state('commit')
    k.wait_regions('heat', lambda r: r.heat(AREA, size) >= 1)


main()
