#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""The rate goal is held, and every access still counts the same."""

import os
import time

from _damon_perf import EVENTS, check_refusal, kdamond, kdamonds
from _damon_perf_machine import (
    AREA, CODE, CPU_DIR, FAULTS, HOT, IBS_COUNT_OPS, MAX_RATE, OTHER, PAGE,
    Target, busy_target, hook, huge_target, online_cpus, parse_list,
    personality, sampler, sampler_stat, switch_on)
from _damon_perf_test import (
    Skip, case, cases, check, check_eq, defer, main, note, override, read,
    wait_for)

GOAL = 1000
FOLLOWS = dict(freq=0, sample_period=0)
# Loads a second of all the targets together.
HIGH, LOW = 4 * 10**6, 4 * 10**4


def own_cpus():
    """Keep the test on the first CPU, and return the rest for the targets."""
    first, *rest = online_cpus(2)
    defer(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    os.sched_setaffinity(0, [first])
    return rest


def steady_target(cpu, per_sec, stores=0):
    target = Target(cpu=cpu)
    target.do('steady', *HOT, per_sec, stores)
    return target


def follower(cpus, kind='loads', **files):
    return sampler(kind, cpus=','.join(map(str, cpus)), **FOLLOWS, **files)


def start(k, goal, events, target):
    k.stage(events, target).set(f'{EVENTS}/rate_goal', goal)
    k.state('on')
    return k


def shown(k, name):
    k.state('update_perf_events_stats')
    return int(k.get(f'{EVENTS}/{name}'))


def usable_rate(k, events=(0,), seconds=0.5):
    def count():
        k.state('update_perf_events_stats')
        return time.monotonic(), sum(
            k.stat('nr_samples', i) - k.stat('nr_unusable', i) for i in events)

    before = count()
    time.sleep(seconds)
    after = count()
    return round((after[1] - before[1]) / (after[0] - before[0]))


def near(want, slack=0.25):
    return lambda got: abs(got - want) <= want * slack


def wait_goal(k, goal=GOAL, events=(0,)):
    """Twice in a row, so that it is not just passing by."""
    return wait_for(f'{goal} samples a second',
                    lambda: [usable_rate(k, events) for _ in range(2)],
                    lambda rates: all(map(near(goal), rates)))


def events_per_sec(k, where):
    """Return what the estimate says of a range.  It needs a scheme."""
    k.state('update_schemes_tried_regions')
    tried, total = 'schemes/0/tried_regions', 0
    for name in filter(str.isdigit, os.listdir(f'{k.ctx}/{tried}')):
        if (int(k.get(f'{tried}/{name}/start')) < AREA + sum(where) and
                int(k.get(f'{tried}/{name}/end')) > AREA + where[0]):
            total += int(k.get(f'{tried}/{name}/events_per_sec'))
    return total


@case
def files():
    k = kdamond()
    k.check_file('rate_goal', 0, {'auto\n': 'auto', '0x10': 16, '0': 0,
                                  'auto': 'auto', '10000000': 10**7},
                 (-1, 'automatic', '\n', 10**7 + 1, 2**32 - 1, 2**64))
    k.check_file('usable_rate', 0)
    k.check_file('effective_rate_goal', 0)
    check_refusal([sampler(**FOLLOWS)], 'EINVAL', ['the rate is zero'])


@case
def goal_follows_a_hundredfold_load():
    """Each CPU has half the load of the one before."""
    cpus = own_cpus()
    targets = [Target(cpu=cpu) for cpu in cpus]
    k = start(kdamond(), GOAL, [follower(cpus)], targets[0])
    periods = []
    for load in HIGH, LOW, HIGH:
        for i, target in enumerate(targets):
            target.do('steady', *HOT, load >> min(i + 1, len(targets) - 1))
        time.sleep(1.75)
        note(f'{load} loads a second on {len(cpus)} CPUs: '
             f'{usable_rate(k)} samples a second after 2 s')
        wait_goal(k)
        periods.append(k.stat('rate'))
    check(min(periods[::2]) > 10 * periods[1], f'periods {periods}')
    wait_for('usable_rate', lambda: shown(k, 'usable_rate'), near(GOAL))
    check_eq((shown(k, 'effective_rate_goal'), k.error(), k.stat('nr_lost')),
             (GOAL, '', 0), 'goal in force, error and nr_lost')


@case
def goal_keeps_to_a_period_that_intel_takes():
    cpus, pmus = own_cpus(), personality('pebs')
    k = start(kdamond(), GOAL, [follower(cpus, pmus=pmus)],
              steady_target(cpus[0], 4 * GOAL))
    k.wait_more()
    wait_for('a short period', lambda: shown(k, 'usable_rate') and k.stat('rate'),
             lambda period: 0 < period < 100)
    k.aggregations(20)
    check(shown(k, 'usable_rate') and k.stat('rate') >= 32, f'period {k.stat("rate")}')


@case
def goal_takes_no_sample_for_a_new_period():
    """A neighbour's faults set the period, and the target makes one after each change."""
    def period():
        k.state('update_perf_events_stats')
        return k.stat('rate')

    quiet = Target(cpu=own_cpus()[0])
    Target(cpu=online_cpus()[0]).do('fault', *HOT)
    k = start(kdamond(), 10, [{**FAULTS, **FOLLOWS}], quiet)
    old = wait_for('a long period', period, lambda now: now > 50)
    before = k.stat('nr_credited')
    for i in range(10):
        k.set(f'{EVENTS}/rate_goal', 10 if i % 2 else 20)
        k.state('commit')
        old = wait_for('another period', period, lambda now, old=old: now != old)
        quiet.do('touch', HOT[0] + i * PAGE, PAGE)
    credited = k.stats()['nr_credited'] - before
    check(credited < 5, f'{credited} of 10 faults were sampled, at a period of {old}')


@cases('default', 'ibs', 'hybrid')
def events_share_the_goal(name):
    cpus, pmus = own_cpus(), personality(name)
    target = steady_target(cpus[0], HIGH // 4, OTHER[0])
    events = [follower(cpus, kind, pmus=[pmu]) for pmu in pmus
              for kind in ('loads', 'stores')[:1 + (name != 'ibs')]
              if name != 'hybrid' or cpus[0] in parse_list(
                  read(f'/sys/bus/event_source/devices/{pmu}/cpus'))]
    k = start(kdamond(), GOAL, events, target)
    wait_goal(k, events=range(len(events)))
    check_eq(len({k.stat('rate', i) for i in range(len(events))}), 1, 'periods')
    k.wait_regions('both ranges hot', lambda r: all(
        r.heat(AREA + where[0], where[1]) >= 1 for where in (HOT, OTHER)))


@case
def clock_follows_the_goal_and_spares_idle_cpus():
    def timer_interrupts():
        line, = (line for line in read('/proc/interrupts').splitlines()
                 if line.split()[0] == 'LOC:' or line.endswith('arch_timer'))
        return int(line.split()[len(online_cpus())])

    cpus = own_cpus()
    target = busy_target('execute', cpu=cpus[-1])
    k = start(kdamond(), 2000, [dict(CODE, exclude_kernel=1, **FOLLOWS)], target)
    wait_goal(k, 2000)
    os.sched_setaffinity(k.pid(), [online_cpus()[0]])
    target.pin(online_cpus()[0])

    def idle_rate():
        before = timer_interrupts()
        time.sleep(1)
        return timer_interrupts() - before
    note('%d interrupts a second on an idle CPU' %
         wait_for('a quiet idle CPU', idle_rate, lambda nr: nr < 50))
    target.pin(cpus[-1])
    wait_goal(k, 2000)


@case
def kdamonds_share_a_counter():
    """The fastest sets the pace, and a period of the user's comes back."""
    cpus = own_cpus()
    target = steady_target(cpus[0], HIGH // 4)
    exact, steered = kdamonds(2)
    exact.start([dict(follower(cpus), sample_period=4096)], target)
    start(steered, GOAL, [follower(cpus)], target)
    wait_goal(exact)
    steered.set(f'{EVENTS}/rate_goal', 50)
    steered.state('commit')
    wait_for('the exact period', lambda: exact.stats() and exact.stat('rate'),
             lambda period: period == 4096)
    steered.set(f'{EVENTS}/rate_goal', GOAL)
    steered.state('commit')
    wait_goal(steered)
    steered.state('off')
    wait_goal(exact, HIGH // 4 // 4096)
    check_eq(exact.stat('rate'), 4096, 'period')


@case
def auto_runs_under_any_limit_and_slows_only_its_own():
    override(MAX_RATE, 200)
    cpus = own_cpus()
    k = kdamond()
    k.set(f'{EVENTS}/interrupt_ns', 1000000)
    start(k, 'auto', [follower(cpus), sampler('stores', sample_freq=100)],
          steady_target(cpus[0], HIGH // 4, OTHER[0]))
    wait_for('a lower goal', lambda: shown(k, 'effective_rate_goal'),
             lambda goal: 0 < goal <= 200)
    k.wait_more(amount=30)
    check_eq(k.stat('rate', 1), 100, 'frequency of the other event')


@case
def filtered_interrupts_are_limited():
    """IBS interrupts for the kernel's operations too, and its driver drops them."""
    def filtered():
        before, start = sampler_stat('filtered'), time.monotonic()
        time.sleep(0.5)
        return round((sampler_stat('filtered') - before) /
                     (time.monotonic() - start))

    cpus = own_cpus()
    event = follower(cpus, pmus=personality('ibs'), config=IBS_COUNT_OPS,
                     config2=1, exclude_kernel=1)
    switch_on('kernel')
    k = kdamond()
    k.set(f'{EVENTS}/interrupt_ns', 10000)
    start(k, GOAL // 2, [event], steady_target(cpus[0], HIGH // 4, OTHER[0]))
    time.sleep(1.5)
    rate = filtered()
    note(f'{rate} interrupts a second')
    # The goal allows eight for each sample, and the period may lag by a half.
    check(GOAL < rate < 8 * GOAL, 'they are not held to the goal')
    wait_for('their cost', lambda: shown(k, 'overhead_bp'),
             lambda bp: bp >= rate // 10 * 0.75)
    hook('kernel', 0)
    wait_goal(k, GOAL // 2)


@case
def quiet_cpu_counts_as_much():
    cpus = own_cpus()
    if len(cpus) < 2:
        raise Skip('needs 3 CPUs')
    steady_target(cpus[0], HIGH)
    quiet = steady_target(cpus[1], HIGH // 50)
    k = kdamond()
    k.set_scheme('stat')
    start(k, 5000, [follower(cpus)], quiet)
    time.sleep(4)
    note('%d of %d loads a second' % (
        wait_for('the quiet rate', lambda: events_per_sec(k, HOT),
                 near(HIGH // 50)), HIGH // 50))


@case
def tick_stays_off():
    path = f'{CPU_DIR}/nohz_full'
    if not os.path.exists(path) or not read(path)[:1].isdigit():
        raise Skip('needs a nohz_full CPU')
    cpu = parse_list(read(path))[-1]
    own_cpus()

    def ticks():
        def count():
            return next(int(line.split()[1 + cpu]) for line in
                        read('/proc/interrupts').splitlines() if 'LOC:' in line)
        before = count()
        time.sleep(2)
        return count() - before

    override(MAX_RATE, 10000)
    target = busy_target(cpu=cpu)
    k = kdamond().start([sampler(cpus=cpu)], target)
    with_frequency = ticks()
    k.set(f'{EVENTS}/rate_goal', GOAL)
    k.commit(follower([cpu]))
    wait_goal(k)
    few = wait_for('few ticks', ticks, lambda nr: nr <= with_frequency / 20)
    note(f'ticks in 2 s: {few}, and {with_frequency} with a frequency')


@case
def slow_scheme_costs_no_sample_and_no_heat():
    """Schemes are added until they hold kdamond for 2 s, which no ring lasts."""
    def look():
        first, second = k.aggregations(2)
        return second.time - first.time, second.heat(frame, HOT[1])

    cpus = own_cpus()
    target = huge_target(where=(), command='idle')
    target.pin(cpus[0])
    target.do('steady', *HOT, HIGH // 4)
    frame = target.frames(*HOT)[0]
    k = kdamond().stage([follower(cpus)], ops='paddr')
    k.set(f'{EVENTS}/rate_goal', 5000)
    k.state('on')
    wait_goal(k, 5000)
    (usual, before), nr = look(), 4
    while nr < 4096:
        k.set('schemes/nr_schemes', nr)
        for i in range(nr):
            for name, value in {'action': 'stat', 'ops_filters/nr_filters': 1,
                                'ops_filters/0/type': 'young',
                                'access_pattern/sz/max': 2**63,
                                'access_pattern/nr_accesses/max': 2**31,
                                'access_pattern/age/max': 2**31}.items():
                k.set(f'schemes/{i}/{name}', value)
        k.state('commit')
        held, after = look()
        if held > 2:
            break
        nr = int(nr * 2.1 / max(held - usual, 0.05)) + 1
    note(f'{nr} schemes take {held:.1f} s; nr_accesses was {before:.1f}, '
         f'and is {after:.1f}')
    check(held > 2, 'the schemes were never slow')
    check(before >= 1 and abs(after - before) <= 1, 'the heat has changed')
    k.state('off')
    check_eq(k.stats()['nr_lost'], 0, 'nr_lost')


@cases('period', 'frequency')
def throttling_is_no_cooling(mode):
    """The loads go on as they were, and perf lets a fifth of the samples by."""
    def estimate():
        time.sleep(0.6)
        return events_per_sec(k, HOT)

    k = kdamond()
    k.set_scheme('stat')
    k.start([sampler(sample_freq=5000)], busy_target())
    before = estimate()
    if mode == 'period':
        k.commit(sampler(freq=0, sample_period=before // 5000))
    override(MAX_RATE, 1000)
    shares = [estimate() / before for _ in range(2)]
    note('the estimate is %.2f, then %.2f of what it was' % tuple(shares))
    check(all(map(near(1), shares)), 'it has changed')
    k.stats()
    check(k.stat('nr_throttled'), 'never throttled')


main()
