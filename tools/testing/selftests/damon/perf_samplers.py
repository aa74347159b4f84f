#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""The quirks of real samplers, and kdamonds that share a counter."""

from _damon_perf import Trace, kdamond, kdamonds
from _damon_perf_machine import (
    AREA, HOT, IBS_COUNT_OPS, OTHER, PAGE, Target, busy_target,
    check_no_counters, online_cpus, personality, pluggable_cpu, sampler,
    sampler_stat, set_online, switch_on)
from _damon_perf_test import case, cases, check, check_eq, main, wait_for

PERSONALITIES = ('ibs', 'pebs', 'power')


def event_of(name, **files):
    return sampler(pmus=personality(name), **files)


def counted(*names):
    """Return a function that gives the growth of the sampler's counts."""
    before = [sampler_stat(name) for name in names]
    return lambda: [sampler_stat(name) - old
                    for name, old in zip(names, before)]


@cases(*PERSONALITIES)
def virtual_addresses(name):
    # Only a fixed period lets PEBS collect batches.
    event = event_of(name, freq=0, sample_period=8192)
    growth = counted('delivered', 'noaddr', 'bypassed')
    k = kdamond().start([event], busy_target())
    k.wait_hot()
    k.wait_more('nr_unusable', 10)
    k.wait_more(amount=300)
    k.state('off')
    stats = k.stats()
    check_eq([stats['nr_samples'], stats['nr_unusable'], 0], growth(),
             'samples, those with no address, those that bypassed the handler')


@cases(*PERSONALITIES)
def physical_addresses(name):
    """Only IBS gives one.  Garbage or 'no address' must not become heat."""
    event, target = event_of(name), busy_target()
    frames = sorted(target.frames(*HOT)[::4])
    k = kdamond().start([event], ops='paddr',
                        ranges=[(frame, frame + PAGE) for frame in frames])
    k.wait_more(amount=200)

    frames = sorted(target.frames(*OTHER)[::4])
    k.state('off')
    k.start([event], ops='paddr',
            ranges=[(frame, frame + PAGE) for frame in frames])
    k.wait_more('nr_unusable', 10)
    check_eq(k.wait_more('nr_samples', 500)['nr_credited'], 0, 'cold frames')


@case
def ibs_page_zero_is_an_address():
    """Unless it comes with no linear address."""
    event = event_of('ibs')
    growth = counted('page0')
    switch_on('page0')
    busy_target()
    k = kdamond().start([event], ops='paddr', ranges=[(0, PAGE)])
    k.wait_more(amount=10)
    k.state('off')
    check_eq([k.stats()['nr_credited']], growth(), 'samples of page 0')


@cases('pebs', 'power')
def no_address_is_not_page_zero(name):
    event = event_of(name)
    busy_target()
    k = kdamond().start([event], ops='paddr', ranges=[(0, PAGE)])
    check_eq(k.wait_more('nr_unusable', 30)['nr_credited'], 0, 'page 0')


@cases('exclude_kernel', 'exclude_hv')
def ibs_refuses(name):
    k = kdamond().stage([event_of('ibs', **{name: 1})], Target())
    k.check_refused('on', 'EINVAL EOPNOTSUPP', ['exclude'])
    check_no_counters()


@case
def ibs_period_is_a_multiple_of_16():
    k = kdamond().start([event_of('ibs', freq=0, sample_period=4099)],
                        busy_target())
    k.wait_more()
    for period in 8192, 5001:
        k.set_event(sample_period=period)
        k.state('commit')
        k.wait_more()
        check(abs(k.stat('rate') - period) < 16, f'rate {k.stat("rate")}')
        check_eq(k.error(), '', 'error')


@case
def ibs_event_replaces_another():
    """The new event needs the counter that the old one holds."""
    event = event_of('ibs')
    k = kdamond().start([event], busy_target())
    k.wait_more()
    k.commit(dict(event, config=IBS_COUNT_OPS))
    k.wait_more()
    k.wait_cpus(len(online_cpus()))


@case
def ibs_has_no_counter_for_a_second_event():
    event = event_of('ibs')
    k = kdamond().start([event], busy_target())
    k.set_events(event, dict(event, config=IBS_COUNT_OPS))
    k.check_refused('commit', 'EBUSY', ['counter'], index=1)
    k.wait_more()
    k.wait_cpus(len(online_cpus()))


@case
def ibs_is_left_to_perf_only_in_a_pause():
    event, cpu = event_of('ibs'), online_cpus()[0]
    perf = Target()
    k = kdamond().start([event], perf)
    k.wait_cpus(len(online_cpus()))
    check_eq(perf.do('hog', event['type'], 0, 0, cpu), 0, 'counters left')
    k.hold('pause', True)
    k.state('commit')
    k.wait_cpus(0)
    check_eq(perf.do('hog', event['type'], 0, 0, cpu), 1, 'counters left')


def ibs_changes_hands(how):
    """Return a held kdamond, one that has its counter now, and a twin."""
    event, target = event_of('ibs'), busy_target()
    held, owner, twin = kdamonds(3)
    held.start([event], target).wait_more()
    held.hold(how, True)
    held.state('commit')
    held.wait_cpus(0)
    owner.start([dict(event, config=IBS_COUNT_OPS)], target).wait_more()
    return held, owner, twin.stage([event], target)


@cases('pause', 'watermarks')
def ibs_newcomer_is_refused(how):
    _, owner, twin = ibs_changes_hands(how)
    health = Trace.of('damon_perf_health')
    twin.check_refused('on', 'EBUSY', ['counter'])
    owner.check_undisturbed(health, len(online_cpus()))


@cases('pause', 'watermarks')
def ibs_resumed_kdamond_is_the_blind_one(how):
    held, owner, twin = ibs_changes_hands(how)
    health = Trace.of('damon_perf_health')
    held.hold(how, False)
    held.state('commit')
    held.aggregations(15)  # It retries meanwhile.
    owner.check_undisturbed(health, len(online_cpus()))
    check_eq(held.stats()['nr_cpus'], 0, 'nr_cpus of the resumed kdamond')
    check('counter' in held.error(), f'error is {held.error()!r}')
    twin.check_refused('on', 'EBUSY', ['counter'])

    owner.state('off')
    held.wait_cpus(len(online_cpus()))
    held.wait_more()
    check_eq(held.error(), '', 'error after the recovery')


@case
def ibs_counter_stays_with_its_owner_through_hotplug():
    """The blind kdamond's event is the newer, so hotplug calls it first."""
    cpu, nr_cpus = pluggable_cpu(), len(online_cpus())
    owner, blind, _ = ibs_changes_hands('pause')
    for k, held in (blind, True), (owner, False), (blind, False):
        k.hold('pause', held)
        k.state('commit')
        if not held:
            k.aggregations(2)
    wait_for('an error', blind.error)
    set_online(cpu, False)
    set_online(cpu, True)
    owner.wait_cpus(nr_cpus)
    check_eq(blind.stats()['nr_cpus'], 0, 'nr_cpus of the blind kdamond')


@case
def hybrid_cpus():
    cpus = online_cpus(2)
    events = [sampler(pmus=[pmu]) for pmu in personality('hybrid')]
    target = busy_target()
    k = kdamond().start(events[:1], target)
    check(0 < k.wait_more('nr_cpus', 0)['nr_cpus'] < len(cpus), 'nr_cpus')
    k.aggregations(5)
    check_eq(k.error(), '', 'error with one kind of CPU')

    k.commit(*events)
    for cpu, where in (cpus[0], OTHER), (cpus[-1], HOT):
        target.pin(cpu)
        target.do('access', *where)
        k.wait_hot(where)
    stats = [k.stats(0), k.stats(1)]
    check(all(s['nr_credited'] for s in stats), f'{stats}')
    check_eq(sum(s['nr_cpus'] for s in stats), len(cpus), 'nr_cpus of both')
    check_eq(k.error(0) + k.error(1), '', 'errors')


@cases('any', 'ibs')
def kdamonds_share_a_counter(name):
    event = sampler() if name == 'any' else event_of(name)
    first, second = busy_target(), busy_target(where=OTHER)
    a, b, c = kdamonds(3)
    a.start([event], first)
    b.start([dict(event, sample_freq=500)], second)
    c.start([event], ops='paddr')
    a.wait_hot(HOT)
    b.wait_hot(OTHER)
    c.wait_more()
    b.check_cold(AREA + HOT[0], HOT[1])

    # Neither a pause nor the end of the one that came first stops the others.
    c.set('pause', 'Y')
    c.state('commit')
    a.state('off')
    b.wait_more(amount=200)
    b.state('off')
    c.set('pause', 'N')
    c.state('commit')
    c.wait_more()
    c.state('off')
    check_no_counters()


@case
def shared_counter_runs_at_the_fastest_rate():
    target = busy_target()
    slow, fast = kdamonds(2)
    slow.start([sampler(sample_freq=200)], target)
    for rate in 2000, 200:
        if rate == 2000:
            fast.start([sampler(sample_freq=rate)], target)
        else:
            fast.state('off')
        wait_for(f'a rate of {rate}', lambda: slow.stats() and
                 slow.stat('rate'), lambda got: got == rate)
        slow.wait_more()


main()
