#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""More samples than anyone wants: none goes uncounted, and 'off' works."""

import os
import time

from _damon_perf import kdamond
from _damon_perf_machine import (
    FAULTS, HOOK, HOT, MAX_RATE, PAGE, Target, busy_target, hook,
    keep_rate_limit, online_cpus, sampler, sampler_stat, switch_on)
from _damon_perf_test import (
    case, cases, check, check_eq, main, note, override, read, wait_for)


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
    """A real-time neighbour faults, and keeps kdamond from draining."""
    cpu = online_cpus(2)[-1]
    neighbour, target = busy_target('fault', cpu=cpu), Target(cpu=cpu)
    k = kdamond().start([FAULTS], target)
    k.wait_more('nr_unmatched')
    os.sched_setaffinity(k.pid(), [cpu])
    for priority, task in enumerate((neighbour, target), 1):
        os.sched_setscheduler(task.pid, os.SCHED_FIFO,
                              os.sched_param(priority))
    for _ in range(3):
        goal = neighbour.page_faults() + 5000
        wait_for('faults', lambda: neighbour.page_faults() > goal)
        target.do('touch', *HOT)
    neighbour.kill()
    stats = k.stats()
    check_eq((stats['nr_credited'], stats['nr_lost']),
             (3 * HOT[1] // PAGE, 0), 'credited and lost')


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
