#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Samples can carry the size of their mapping."""

from _damon_perf import kdamond
from _damon_perf_machine import HOT, MIB, SIZE, busy_target, sampler
from _damon_perf_test import (
    Skip, case, cases, check, check_eq, main, override, read)

PAGE_STATS = ('nr_base_page', 'nr_pmd_page', 'nr_pud_page', 'nr_other_page')


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_boolean_file('0/page_size')
    for name in PAGE_STATS:
        k.check_file(f'0/stats/{name}', 0)


def huge_target(pages, where):
    if pages == 'hugetlb':
        path = '/proc/sys/vm/nr_hugepages'
        if 'Hugepagesize:       2048 kB' not in read('/proc/meminfo'):
            raise Skip('needs 2 MiB huge pages')
        override(path, int(read(path)) + SIZE // (2 * MIB))
    target = busy_target(pages=pages, where=where)
    if pages == 'thp' and (f'AnonHugePages: {SIZE >> 10:9} kB' not in
                           read(f'/proc/{target.pid}/smaps_rollup')):
        raise Skip('got no transparent huge pages')
    return target


@cases('base', 'thp', 'hugetlb')
def page_size(pages):
    """Samples are counted by size, and a spot inside a huge page shows."""
    spot = (HOT[0] + MIB // 2, MIB // 4)
    k = kdamond().start([sampler(page_size='Y')], huge_target(pages, spot))
    k.wait_hot(spot)
    k.wait_more(amount=200)
    k.state('off')
    counts = {name: k.stat(name) for name in PAGE_STATS}
    name = 'nr_base_page' if pages == 'base' else 'nr_pmd_page'
    check(counts[name] >= k.stat('nr_credited') > 0, f'{counts} {k.stats()}')
    check(sum(counts.values()) - counts[name] < counts[name] / 10, f'{counts}')


@case
def page_size_is_off_by_default():
    k = kdamond().start([sampler()], busy_target())
    k.wait_more()
    check_eq([k.stat(name) for name in PAGE_STATS], [0] * 4, 'counts')


main()
