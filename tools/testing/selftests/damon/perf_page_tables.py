#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""check_page_tables keeps the Accessed-bit check on beside the samples."""

from _damon_perf import EVENTS, kdamond
from _damon_perf_machine import (
    AREA, HOT, MAJOR_FAULTS, MIB, busy_target, sampler, wide_target)
from _damon_perf_test import case, check, check_eq, main


@case
def files():
    kdamond().check_boolean_file('check_page_tables')


@case
def check_page_tables_sees_what_samples_miss():
    """The accesses take no major fault."""
    size = 64 * MIB
    target = wide_target(size)
    k = kdamond().start([MAJOR_FAULTS], target, ranges=[(AREA, AREA + size)])
    k.check_cold(length=size)
    k.set(f'{EVENTS}/check_page_tables', 'Y')
    k.state('commit')
    k.wait_regions('heat', lambda r: r.heat(AREA, size) >= 1)
    check_eq(k.stats()['nr_credited'], 0, 'nr_credited')
    k.set(f'{EVENTS}/check_page_tables', 'N')
    k.state('commit')
    k.wait_regions('no heat', lambda r: not r.heat(AREA, size))


@case
def check_page_tables_keeps_what_samples_see():
    spot = (HOT[0], MIB // 4)
    k = kdamond().stage([sampler()], busy_target(where=spot))
    k.set(f'{EVENTS}/check_page_tables', 'Y')
    k.state('on')
    k.wait_hot(spot)
    k.wait_more()
    for regions in k.aggregations(5):
        check(max(nr for _, _, nr, _ in regions) <= 20, f'over 20: {regions}')


main()
