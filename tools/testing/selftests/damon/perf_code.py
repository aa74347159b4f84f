#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""An event can report instruction addresses and branch targets."""

from _damon_perf import kdamond, kdamonds
from _damon_perf_machine import (
    CODE, HOOK, OTHER, PAGE, Target, busy_target, online_cpus,
    pluggable_cpu, sampler, sampler_stat, set_online, source)
from _damon_perf_test import Skip, case, cases, check, errno_of, main

FUNCTION_ALIGN = 256 << 10


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_choice_file('0/address', 'data', 'code', 'branch')


def stage_hot_functions(event, ops):
    target = Target()
    text = [target.do('function', n) for n in range(8)]
    target.do('call', 2, 5)
    ranges = [(min(text), max(text) + FUNCTION_ALIGN)]
    k = kdamond().stage([event], target, ops,
                        ranges=ranges if ops == 'fvaddr' else None)
    return k, text


def wait_hot_functions(k, text):
    def ranked(regions):
        heat = [regions.heat(start, PAGE) for start in text]
        rest = max(heat[:2] + heat[3:5] + heat[6:])
        return min(heat[2], heat[5]) >= 1 and not rest
    k.wait_regions('two hot functions', ranked)


@cases('vaddr', 'fvaddr')
def code_addresses(ops):
    k, text = stage_hot_functions(CODE, ops)
    k.state('on')
    wait_hot_functions(k, text)


@case
def hot_code_moves():
    """With the core PMU's cycles where there is one, for two kdamonds."""
    event, command = source('code')
    target = busy_target(command)
    first, second = (k.start([event], target) for k in kdamonds(2))
    first.wait_hot()
    target.do(command, *OTHER)
    for k in first, second:
        k.wait_hot(OTHER)
        k.wait_cpus(len(online_cpus()))


@case
def code_addresses_are_translated():
    target = Target()
    text = [target.do('function', n) for n in (2, 3)]
    target.do('call', 2, 3)
    target.do('call', 2, 2)
    frame = [target.frame_at(address) for address in text]
    k = kdamond()
    for start, hot in zip(frame, (True, False)):
        k.start([CODE], ops='paddr', ranges=[(start, start + PAGE)])
        stats = k.wait_more('nr_credited' if hot else 'nr_samples', 200)
        check(hot or not stats['nr_credited'], f'idle function: {stats}')
        k.state('off')


@case
def branch_addresses():
    k, text = stage_hot_functions(sampler(address='branch'), 'fvaddr')
    before = HOOK and sampler_stat('delivered')
    if errno_of(k.state, 'on') == 'EOPNOTSUPP' and not HOOK:
        raise Skip(k.error())
    check(k.running(), f'refused: {k.error()}')
    wait_hot_functions(k, text)
    k.state('off')
    if HOOK:
        interrupts = sampler_stat('delivered') - before
        check(k.stats()['nr_credited'] > 2 * interrupts,
              f'{k.stats()} from {interrupts} interrupts')


@case
def branch_event_survives_hotplug():
    """Making and releasing such a counter takes the hotplug lock."""
    cpu = pluggable_cpu()
    k, text = stage_hot_functions(sampler(address='branch'), 'fvaddr')
    if errno_of(k.state, 'on') == 'EOPNOTSUPP' and not HOOK:
        raise Skip(k.error())
    k.wait_more()
    for online in False, True:
        set_online(cpu, online)
        k.wait_cpus(len(online_cpus()))
    k.wait_more()


@case
def branch_needs_branch_records():
    k = kdamond().stage([dict(CODE, address='branch')], Target())
    k.check_refused('on', 'EOPNOTSUPP', ['address'])


main()
