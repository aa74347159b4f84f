#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Actions that reclaim leave pages in use alone, though no sample shows them."""

import time

from _damon_perf import EVENTS, kdamond
from _damon_perf_machine import (
    AREA, MAJOR_FAULTS, MIB, PAGE, SIZE, Target, huge_target, need_swap)
from _damon_perf_test import case, cases, check, check_eq, main, wait_for

USED = 4 * MIB


def start(action, target, young=False, page_tables=False, thread=None, **kwargs):
    """Try the action on all regions once a second, whatever their heat."""
    k = kdamond().stage([MAJOR_FAULTS], target, **kwargs)
    if thread:
        k.set_targets('fvaddr', [target.pid, thread], **kwargs)
    k.set(f'{EVENTS}/check_page_tables', int(page_tables))
    k.set_scheme(action)
    k.set('schemes/0/apply_interval_us', 1000000)
    if young:
        k.allow_young()
    k.state('on')
    return k


def applied_after(k, tries, use=lambda: None):
    """Call use() every 0.4 s, until the scheme has had that many more turns."""
    def stat(name):
        return int(k.get(f'schemes/0/stats/{name}'))

    k.state('update_schemes_stats')
    goal = stat('nr_snapshots') + tries
    while stat('nr_snapshots') < goal:
        use()
        time.sleep(0.4)
        k.state('update_schemes_stats')
    check(stat('sz_tried'), 'the scheme was never tried')
    return stat('sz_applied')


def runs(frames):
    """Return the physical ranges that these pages make up."""
    ranges = []
    for frame in sorted(frames):
        if ranges and ranges[-1][1] == frame:
            ranges[-1][1] += PAGE
        else:
            ranges.append([frame, frame + PAGE])
    return ranges


@cases('fvaddr pageout', 'fvaddr cold', 'paddr pageout', 'paddr lru_deprio')
def huge_pages_are_taken_only_when_unused(what):
    ops, action = what.split()
    need_swap()
    target = huge_target(where=(), command='idle')
    target.do('store', 0, USED, PAGE)  # a split would free pages of zeros
    ranges = runs(target.frames(0, USED)) if ops == 'paddr' else [(AREA, AREA + USED)]
    k = start(action, target, ops=ops, ranges=ranges)
    check_eq(applied_after(k, 4, lambda: target.do('store', 0, USED, MIB)), 0,
             'bytes taken while in use')
    taken = applied_after(k, 4)
    check(taken >= USED // 2, f'only {taken} bytes were taken once unused')


@cases('fvaddr', 'paddr', 'beside page tables', 'two threads')
def pageout_takes_just_the_unused_pages(how):
    """Every other page is in use."""
    need_swap()
    target = Target('base', SIZE)
    used = target.frames(0, USED)[::2]
    where = (dict(ops='paddr', ranges=runs(target.frames(0, USED))) if how == 'paddr'
             else dict(ranges=[(AREA, AREA + USED)]))
    thread = target.do('thread') if 'threads' in how else None
    target.do('store', 0, USED, 2 * PAGE)
    faults = target.page_faults()
    k = start('pageout', target, page_tables='tables' in how, thread=thread, **where)
    applied_after(k, 5, lambda: target.do('store', 0, USED, 2 * PAGE))
    check_eq(target.page_faults() - faults, 0, 'page faults')
    left = target.frames(0, USED)
    check(set(used) <= set(left), 'a page in use has moved')
    check(len(left) < len(used) * 1.1, f'{len(left)} pages are left, {len(used)} in use')


@case
def target_goes_during_a_pause():
    """The scheme is due before the events run again."""
    need_swap()
    first, second = Target('base', SIZE), Target('base', SIZE)
    k = kdamond().stage([MAJOR_FAULTS], first)
    k.set_targets('fvaddr', [first.pid, second.pid], [(AREA, AREA + USED)])
    k.set_scheme('pageout')
    k.set('schemes/0/apply_interval_us', 1)
    k.state('on')
    k.hold('pause', True)
    k.state('commit')
    k.set_targets('fvaddr', [second.pid], [(AREA + USED, AREA + 2 * USED)])
    k.hold('pause', False)
    k.state('commit')
    wait_for('a pageout', lambda: not second.frames(USED, USED))


@case
def young_pages_can_be_asked_for():
    need_swap()
    target = Target('base', SIZE)
    k = start('pageout', target, young=True, ranges=[(AREA, AREA + USED)])
    faults = target.page_faults()
    applied_after(k, 3, lambda: target.do('store', 0, USED, PAGE))
    check(target.page_faults() - faults >= USED // PAGE // 2, 'nothing was paged out')


main()
