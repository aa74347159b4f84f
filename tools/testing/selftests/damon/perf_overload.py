#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""More samples than anyone wants: none goes uncounted, and 'off' works."""

import time

from _damon_perf import kdamond
from _damon_perf_machine import (
    FAULTS, HOOK, HOT, MAX_RATE, MIB, PAGE, Target, busy_target, hook,
    online_cpus, sampler, sampler_stat, switch_on)
from _damon_perf_test import (
    case, cases, check, check_eq, main, note, override, read, wait_for)


def keep_rate_limit():
    """perf lowers the limit when interrupts are slow."""
    override(MAX_RATE, read(MAX_RATE))


def on_every_cpu(command):
    return [busy_target(command, cpu=cpu) for cpu in online_cpus()]


@cases('frequency', 'period')
def highest_rate(mode):
    keep_rate_limit()
    targets = on_every_cpu('access')
    before = HOOK and sampler_stat('delivered')
    k = kdamond().stage([], targets[0])
    k.set_events(sampler(sample_freq=read(MAX_RATE)) if mode == 'frequency'
                 else sampler(freq=0, sample_period=160))
    k.state('on')
    k.wait_more('nr_samples', 20000)
    start = time.monotonic()
    k.state('off')
    took = time.monotonic() - start
    stats = k.stats()
    note(f'off took {took:.2f} s; {stats}')
    check(took < 1, f'off took {took:.2f} s')
    if HOOK:
        check_eq(stats['nr_samples'], sampler_stat('delivered') - before,
                 'nr_samples')


@case
def throttling_is_counted():
    override(MAX_RATE, 1000)
    k = kdamond().start([sampler(freq=0, sample_period=160)], busy_target())
    wait_for('throttling', lambda: k.stats() and k.stat('nr_throttled'))
    k.wait_more(amount=200)
    check_eq(k.error(), '', 'error')


@case
def other_process_cannot_crowd_the_ring():
    """Both are on one CPU, and only the target's faults may take up room."""
    cpu = online_cpus()[-1]
    busy_target('fault', (0, 8 * MIB), cpu=cpu)
    busy_target(cpu=cpu)
    target = Target(cpu=cpu)
    k = kdamond().stage([FAULTS, sampler(freq=0, sample_period=160)], target)
    k.set('monitoring_attrs/intervals/aggr_us', 1000000)
    k.set('monitoring_attrs/intervals/sample_us', 500000)
    keep_rate_limit()
    k.state('on')
    k.wait_more('nr_unmatched', 1000)
    for _ in range(4):
        target.do('touch', *HOT)
        k.wait_more('nr_unmatched', 5000, index=1)
    stats = k.stats()
    check_eq((stats['nr_credited'], stats['nr_lost'], k.stats(1)['nr_lost']),
             (4 * HOT[1] // PAGE, 0, 0), 'credited, and lost of both events')


@case
def nmis_inside_the_fault_handler():
    pages = 512
    target = Target(cpu=online_cpus()[-1])
    delivered, nested = sampler_stat('delivered'), sampler_stat('nested')
    k = kdamond().start([FAULTS, sampler('stores')], target)
    k.wait_cpus(len(online_cpus()))
    switch_on('nest')
    target.do('touch', 0, pages * PAGE)
    hook('nest', 0)
    k.state('off')
    nested = sampler_stat('nested') - nested
    faults, samples = k.stats(0), k.stats(1)
    note(f'{nested} nested NMIs; faults {faults}; samples {samples}')
    check(nested >= 10, f'only {nested} NMIs were nested')
    check_eq(faults['nr_credited'] + faults['nr_lost'], pages,
             'faults credited or lost')
    check_eq(samples['nr_samples'], sampler_stat('delivered') - delivered,
             'nr_samples')


main()
