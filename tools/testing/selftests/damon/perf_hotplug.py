#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""CPU hotplug, alone and in a race with on, off, commit and pause.

DAMON_PERF_CYCLES sets the number of offline and online cycles of each race.
"""

import os
import random

from _damon_perf import kdamond, kdamonds
from _damon_perf_machine import (
    MAJOR_FAULTS, busy_target, check_no_counters, online_cpus, pluggable_cpu,
    set_online, source)
from _damon_perf_test import SEED, cases, check, check_eq, defer, main, note

CYCLES = int(os.environ.get('DAMON_PERF_CYCLES', 10))
SOURCES = ('faults', 'sampler', 'code')


@cases(*SOURCES)
def counters_follow_cpus(name):
    event, command = source(name)
    cpu, nr_cpus = pluggable_cpu(), len(online_cpus())
    target = busy_target(command)
    set_online(cpu, False)
    k = kdamond().start([event], target)
    for _ in range(2):
        k.wait_cpus(nr_cpus - 1)
        k.wait_more()
        set_online(cpu, True)
        k.wait_cpus(nr_cpus)
        target.pin(cpu)
        before = k.wait_more()
        set_online(cpu, False)
        check(k.stats()['nr_samples'] >= before['nr_samples'], 'lost counts')
        check_eq(k.error(), '', 'error')


@cases(*SOURCES)
def cpu_stays_disarmed_in_a_pause(name):
    event, command = source(name)
    cpu = pluggable_cpu()
    target = busy_target(command)
    k = kdamond().start([event], target)
    k.set('pause', 'Y')
    k.state('commit')
    k.wait_cpus(0)
    before = k.stats()
    set_online(cpu, False)
    set_online(cpu, True)
    target.pin(cpu)
    for _ in range(20):
        check_eq(k.stats(), before, 'stats in the pause')
    k.set('pause', 'N')
    k.state('commit')
    k.wait_more()


def cycle_in_child(cpu):
    pid = os.fork()
    if pid:
        return pid
    status = 1
    try:
        for cycle in range(1, CYCLES + 1):
            set_online(cpu, False)
            set_online(cpu, True)
            if cycle % 100 == 0:
                note(f'{cycle} cycles')
        status = 0
    finally:
        os._exit(status)


def reap(pid):
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass


@cases(*SOURCES)
def race(name):
    """Two kdamonds share the event, so each step meets a live counter too."""
    event, command = source(name)
    cpu, rng = pluggable_cpu(), random.Random(SEED)
    target = busy_target(command)
    pair = [k.stage([event], target) for k in kdamonds(2)]
    rate = 'sample_freq' if event.get('freq') else 'sample_period'
    child, steps = cycle_in_child(cpu), 0
    defer(reap, child)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        k, step = rng.choice(pair), rng.randrange(5)
        if not k.running():
            k.state('on')
        elif step == 0:
            k.state('off')
        elif step == 1:
            k.set('pause', rng.choice('YN'))
            k.state('commit')
        elif step == 2:
            k.set_event(**{rate: event[rate] * rng.choice((1, 2))})
            k.state('commit')
        elif step == 3:
            k.commit(*rng.sample((event, MAJOR_FAULTS), rng.randint(1, 2)))
        else:
            k.stats()
        steps += 1
    check_eq(ended[1], 0, 'exit status of the hotplug loop')
    note(f'{CYCLES} cycles against {steps} steps, seed {SEED}')

    for k in pair:
        k.set('pause', 'N')
        k.set_events(event)
        k.state('commit' if k.running() else 'on')
    target.pin(cpu)
    for k in pair:
        k.wait_cpus(len(online_cpus()))
        k.wait_more()
        k.state('off')
    check_no_counters()


main()
