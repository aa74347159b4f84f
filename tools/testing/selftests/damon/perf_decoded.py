#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""A timer gives data addresses, by decoding what it interrupts."""

import os

from _damon_perf import kdamond, kdamonds
from _damon_perf_machine import (
    CPU_CLOCK, FAULTS, HOT, OTHER, PAGE, Target, has_core_pmu)
from _damon_perf_test import (
    HERE, Skip, case, cases, check, check_eq, main, note, wait_for)

TIMER = dict(CPU_CLOCK, address='decoded', sample_freq=1000, exclude_kernel=1)


def decoded(**files):
    if os.uname().machine not in ('x86_64', 'aarch64'):
        raise Skip('only x86-64 and arm64 are decoded')
    return dict(TIMER, **files)


def loading(where=HOT, target=None):
    target = target or Target()
    target.do('load', *where)
    return target


def awkward(how):
    return Target(argv=[f'{HERE}/perf_decoded_target', how])


def growth(k, name, amount):
    """Return how the counts change while one of them grows."""
    before = k.stats()
    after = k.wait_more(name, amount)
    return {name: after[name] - before[name] for name in after}


def check_no_addresses(k):
    grown = growth(k, 'nr_unusable', 600)
    check_eq(grown['nr_credited'], 0, f'credited, of {grown}')


def check_page_tables_help(k):
    """A busy target whose accesses cannot be seen must not read cold."""
    check_no_addresses(k)
    wait_for('too few samples', k.error,
             lambda error: error.startswith('too few samples'))


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_choice_file('0/address', 'data', 'decoded')


@cases('vaddr', 'fvaddr')
def hot_memory_moves(ops):
    """With the core PMU's cycles where there is one."""
    target = loading()
    event = decoded(type=0 if ops == 'vaddr' and has_core_pmu() else 1)
    k = kdamond().start([event], target, ops)
    k.wait_hot()
    loading(OTHER, target)
    k.wait_hot(OTHER)


@case
def addresses_are_translated():
    target = loading((HOT[0], PAGE))
    k = kdamond()
    for where in HOT, OTHER:
        frame, = target.frames(where[0], PAGE)
        k.start([decoded()], ops='paddr', ranges=[(frame, frame + PAGE)])
        stats = k.wait_more('nr_credited' if where == HOT else 'nr_unmatched',
                            200)
        check(where == HOT or not stats['nr_credited'], f'idle page: {stats}')
        k.state('off')


@case
def other_processes_are_unmatched():
    busy, idle = loading(), Target()
    first, second = kdamonds(2)
    first.start([decoded(page_size=1)], busy).wait_hot()
    check(first.stats()['nr_credited'] and first.stat('nr_base_page'),
          'no page size')
    stats = second.start([decoded()], idle).wait_more('nr_unmatched', 200)
    check_eq(stats['nr_credited'], 0, 'credited')


@cases('straddle', 'edges', 'changing')
def awkward_code(how):
    k = kdamond().start([decoded()], awkward(how))
    k.wait_hot()
    grown = growth(k, 'nr_credited', 500)
    check(grown['nr_unusable'] < grown['nr_credited'] / 4, f'{grown}')


@case
def execute_only_code():
    target = awkward('hidden')
    readable = target.do('go')
    k = kdamond().start([decoded()], target)
    if readable:
        note('this CPU can read all code that it can run')
        k.wait_hot()
    else:
        check_page_tables_help(k)


@case
def unmapped_code():
    """This event fires before a fault is handled: here, for want of code."""
    event = dict(FAULTS, config=2, address=decoded()['address'])
    check_no_addresses(kdamond().start([event], awkward('unmapped')))


@cases('kernel', 'registers')
def no_access_is_no_fault(how):
    k = kdamond().start([decoded(exclude_kernel=0)], awkward(how))
    check_no_addresses(k)
    k.aggregations(15)
    check_eq(k.error(), '', 'error')


@case
def task_of_32_bits():
    program = f'{HERE}/perf_target_32'
    if not os.path.exists(program):
        raise Skip('no 32-bit target for this machine')
    k = kdamond().start([decoded()], Target(argv=[program]), 'vaddr')
    check_page_tables_help(k)


@case
def loads_cannot_be_chosen():
    k = kdamond().stage([decoded(access='loads')], Target())
    k.check_refused('on', 'EINVAL', ['access'])


main()
