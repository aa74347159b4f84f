#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Samples tell huge pages that are used throughout from sparsely used ones."""

import os

from _damon_perf import kdamond
from _damon_perf_machine import (
    AREA, MIB, PAGE, huge_target, meminfo_bytes, sampler)
from _damon_perf_test import Skip, case, cases, check_eq, main, read, wait_for

HUGE = 2 * MIB
DENSE, SPARSE = (2 * MIB, 4 * MIB), (10 * MIB, 4 * MIB)
SCHEME = 'schemes/0'
KPF_THP = 22


def start(pages, stride):
    """Load from all of DENSE, and store to SPARSE at every stride bytes."""
    events = [sampler('loads'), sampler('stores')]
    if meminfo_bytes('/proc/meminfo', 'Hugepagesize') != HUGE:
        raise Skip('needs 2 MiB huge pages')
    target = huge_target(pages)
    target.do('stride', stride)
    target.do('access', *DENSE, *SPARSE)
    k = kdamond().stage(events, target)
    k.set_scheme('stat')
    k.set(f'{SCHEME}/access_pattern/nr_accesses/min', 1)
    return k, target


def set_filter(k, low, high):
    k.set(f'{SCHEME}/core_filters/nr_filters', 1)
    for name, value in dict(type='hugepage_density', min=low, max=high,
                            matching='Y', allow='Y').items():
        k.set(f'{SCHEME}/core_filters/0/{name}', value)


def densities(k):
    """Return what the scheme's regions in DENSE and in SPARSE show."""
    k.state('update_schemes_tried_regions')
    found = [], []
    for name in filter(str.isdigit,
                       os.listdir(f'{k.ctx}/{SCHEME}/tried_regions')):
        first, end, bp = (int(k.get(f'{SCHEME}/tried_regions/{name}/{file}'))
                          for file in ('start', 'end', 'hugepage_density_bp'))
        for shown, (offset, length) in zip(found, (DENSE, SPARSE)):
            if offset <= (first + end) // 2 - AREA < offset + length:
                shown.append(bp)
    return found


def within(values, low, high):
    return values and all(low <= value <= high for value in values)


@cases('thp', 'hugetlb')
def sparse_and_dense(pages):
    """One page in 512 is 20 bp."""
    k, _ = start(pages, HUGE)
    k.state('on')
    wait_for('dense and sparse', lambda: densities(k),
             lambda d: within(d[0], 7500, 10000) and within(d[1], 15, 25))
    set_filter(k, 1, 100)
    k.state('commit')
    wait_for('sparse alone', lambda: densities(k),
             lambda d: not d[0] and within(d[1], 15, 25))


def huge_pages_in(target, where):
    fd = os.open('/proc/kpageflags', os.O_RDONLY)
    flags = [memoryview(os.pread(fd, 8, frame // PAGE * 8)).cast('Q')[0]
             for frame in target.frames(*where)[::HUGE // PAGE]]
    os.close(fd)
    return sum(flag >> KPF_THP & 1 for flag in flags)


@case
def dense_memory_is_collapsed():
    """With no regions to spare for single pages, only the filter can tell."""
    if '[always]' in read('/sys/kernel/mm/transparent_hugepage/enabled'):
        raise Skip('needs transparent huge pages to be on request only')
    k, target = start('unadvised', 4 * PAGE)
    k.set('monitoring_attrs/nr_regions/min', 3)
    k.set('monitoring_attrs/nr_regions/max', 5)
    k.set(f'{SCHEME}/action', 'collapse')
    k.set(f'{SCHEME}/access_pattern/sz/min', HUGE)
    k.set(f'{SCHEME}/access_pattern/age/min', 10)
    set_filter(k, 5000, 10000)
    k.state('on')
    wait_for('dense memory collapsed', lambda: huge_pages_in(target, DENSE),
             lambda nr: nr == DENSE[1] // HUGE)
    k.aggregations(30)
    check_eq(huge_pages_in(target, SPARSE), 0, 'sparse huge pages')

    # The control: it was the filter that kept the scheme away.
    k.set(f'{SCHEME}/core_filters/nr_filters', 0)
    k.state('commit')
    wait_for('sparse memory collapsed', lambda: huge_pages_in(target, SPARSE))


main()
