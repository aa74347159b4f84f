#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Samples can carry the size of their mapping."""

from _damon_perf import kdamond
from _damon_perf_machine import (
    FAULTS, HOT, MIB, busy_target, huge_target, source)
from _damon_perf_test import case, cases, check, check_eq, main

PAGE_STATS = ('nr_base_page', 'nr_pmd_page', 'nr_pud_page', 'nr_other_page')


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_boolean_file('0/page_size')
    for name in PAGE_STATS:
        k.check_file(f'0/stats/{name}', 0)


@cases(*(f'{name}:{pages}' for name in ('sampler', 'code')
         for pages in ('base', 'thp', 'hugetlb')))
def page_size(variant):
    """Samples are counted by size, and a spot inside a huge page shows."""
    spot = (HOT[0] + MIB // 2, MIB // 4)
    kind, pages = variant.split(':')
    event, command = source(kind)
    target = huge_target(pages, spot, command)
    k = kdamond().start([dict(event, page_size='Y')], target)
    k.wait_hot(spot)
    k.wait_more(amount=200)
    k.state('off')
    counts = {name: k.stat(name) for name in PAGE_STATS}
    name = 'nr_base_page' if pages == 'base' else 'nr_pmd_page'
    check(counts[name] >= k.stat('nr_credited') > 0, f'{counts} {k.stats()}')
    check(sum(counts.values()) - counts[name] < counts[name] / 10, f'{counts}')


@case
def page_size_is_off_by_default():
    k = kdamond().start([FAULTS], busy_target('fault'))
    k.wait_more()
    check_eq([k.stat(name) for name in PAGE_STATS], [0] * 4, 'counts')


main()
