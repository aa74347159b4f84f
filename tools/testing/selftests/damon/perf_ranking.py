#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""The heat in real units: the regions' rates, their filter, and the ranking."""

import os
import struct

from _damon_perf import EVENTS, Trace, kdamond, kdamonds
from _damon_perf_machine import (
    AREA, FAULTS, HOT, MIB, OTHER, SIZE, busy_target, huge_target, sampler)
from _damon_perf_test import (
    KDAMONDS, case, cases, check, check_eq, defer, errno_of, main, wait_for,
    write)

RANKINGS = f'{os.path.dirname(KDAMONDS)}/rankings'
SCHEME = 'schemes/0'
NOBODY = 65534


def ranking(k, index=0):
    """Return the only target's pid and size, and its ranges."""
    k.state('update_ranking')
    with open(f'{RANKINGS}/{index}', 'rb') as f:
        header, target, *rows = struct.iter_unpack('4Q', f.read())
    check_eq((header[:2], target[2]), ((1, 1), len(rows)), 'counts')
    edges = [edge for row in rows for edge in row[:2]]
    check(edges == sorted(edges), 'ranges out of order')
    return *target[:2], [(start, end, rate / 2**header[2])
                         for start, end, rate, _ in rows]


def rate_in(ranges, first=0, length=2**64):
    return sum(rate * max(0, min(end, first + length) - max(start, first)) /
               (end - start) for start, end, rate in ranges)


def mostly_in(first, length):
    return lambda ranges: (
        rate_in(ranges, first, length) > 0.8 * rate_in(ranges))


def tried(k):
    k.state('update_schemes_tried_regions')
    return [[int(k.get(f'{SCHEME}/tried_regions/{name}/{file}'))
             for file in ('start', 'end', 'events_per_sec')]
            for name in os.listdir(f'{k.ctx}/{SCHEME}/tried_regions')
            if name.isdigit()]


def traced(trace):
    """Return the regions of several aggregations."""
    fields = [line.split()[-2:] for line in trace.lines()]
    return [(*map(int, span[:-1].split('-')), int(rate))
            for span, rate in fields]


def set_filter(k, low, high):
    k.set(f'{SCHEME}/core_filters/nr_filters', 1)
    for name, value in dict(type='event_rate', min=low, max=high,
                            matching='Y', allow='Y').items():
        k.set(f'{SCHEME}/core_filters/0/{name}', value)


def start_faults():
    k = kdamond().stage([FAULTS], busy_target('fault'))
    k.set_scheme('stat')
    k.state('on')
    return k


@case
def regions_show_their_rates():
    k = start_faults()
    hot = mostly_in(AREA + HOT[0], HOT[1])
    wait_for('the rates in tried_regions', lambda: tried(k), hot)
    wait_for('the rates of the ranking there',
             lambda: (rate_in(tried(k)), rate_in(ranking(k)[2])),
             lambda rates: 0.85 * rates[1] < rates[0] < 1.15 * rates[1])
    trace = Trace.of('damon_region_rate')
    defer(trace.enable, False)
    wait_for('the rates in the trace', lambda: traced(trace), hot)


@case
def filter_selects_by_rate():
    k = start_faults()
    set_filter(k, 2, 1)
    check(errno_of(k.state, 'commit'), 'min above max was taken')
    for low, high, size in (20, 2**32 - 1, HOT[1]), (0, 19, SIZE - HOT[1]):
        set_filter(k, low, high)
        k.state('commit')
        wait_for(f'{size} bytes at {low} to {high}', lambda: tried(k),
                 lambda regions: abs(sum(end - start for start, end, _ in
                                         regions) - size) < MIB / 4)
    k.commit()
    check_eq(tried(k), [], 'regions that pass for cold with no event')


@cases('fvaddr', 'paddr')
def ranking_names_the_hot_memory(ops):
    target = huge_target()
    k = kdamond().start([sampler(exclude_kernel=1)], target, ops,
                        addr_unit=16 if ops == 'paddr' else 1)
    # Physical memory has other programs' heat too.
    hot, cold = (target.frame_at(AREA + offset) if ops == 'paddr' else
                 AREA + offset for offset, _ in (HOT, OTHER))
    wait_for('the hot memory', lambda: ranking(k)[2], lambda ranges:
             rate_in(ranges, hot, MIB) > 20 * rate_in(ranges, cold, MIB))
    if ops == 'paddr':
        check_eq(ranking(k)[0], 0, 'pid')
    else:
        check_eq(ranking(k)[:2], (target.pid, SIZE), 'pid and size')


@case
def exec_leaves_no_heat():
    target = busy_target('fault')
    k = kdamond().start([FAULTS], target)
    wait_for('heat', lambda: ranking(k)[2], mostly_in(AREA + HOT[0], HOT[1]))
    # The new program maps the same addresses, and does not touch them.
    target.do('exec')
    k.aggregations(3)
    check_eq(rate_in(ranking(k)[2]), 0, 'events a second')


@case
def file_comes_and_goes():
    plain, k = kdamonds(2)
    target = busy_target('fault')
    k.stage([FAULTS], target)
    check_eq(errno_of(k.state, 'update_ranking'), 'EINVAL', 'never started')
    plain.start([], target)
    check_eq(errno_of(plain.state, 'update_ranking'), 'ENODATA', 'no event')
    plain.state('off')

    k.state('on')
    ranking(k, 1)
    fd = os.open(f'{RANKINGS}/1', os.O_RDONLY)
    defer(os.close, fd)
    os.read(fd, 8)
    ranking(k, 1)
    check_eq(errno_of(os.read, fd, 8), 'ENODEV', 'a replaced ranking')
    for _ in range(2):
        k.state('clear_ranking')
        check_eq(os.listdir(RANKINGS), [], 'files after clear_ranking')

    ranking(k, 1)
    k.state('off')
    check_eq(errno_of(k.state, 'update_ranking'), 'ECANCELED', 'stopped')
    check_eq(os.listdir(RANKINGS), ['1'], 'files after off')
    write(f'{KDAMONDS}/nr_kdamonds', 0)
    check_eq(os.listdir(RANKINGS), [], 'files without a kdamond')


@case
def ranking_is_for_root():
    def errnos():
        os.seteuid(NOBODY)
        try:
            return (errno_of(k.state, 'update_ranking'),
                    errno_of(read_some))
        finally:
            os.seteuid(0)

    def read_some():
        with open(f'{RANKINGS}/0', 'rb') as f:
            f.read(8)

    k = start_faults()
    ranking(k)
    check_eq(errnos(), ('EACCES', 'EACCES'), 'as nobody')
    # An admin may hand the files to a user.  The addresses do not go with them.
    for path in f'{k.dir}/state', f'{RANKINGS}/0':
        os.chown(path, NOBODY, -1)
    check_eq(errnos(), ('EPERM', 'EPERM'), "as the files' owner")


@case
def heat_has_a_size_and_a_limit():
    def heat_bytes():
        k.stats()
        return int(k.get(f'{EVENTS}/heat_bytes'))

    k = kdamond()
    k.check_number_file('heat_max_bytes')
    k.check_file('heat_bytes', 0)
    k.set(f'{EVENTS}/heat_max_bytes', 0)
    k.start([FAULTS], busy_target('fault', (0, SIZE)))
    k.wait_more(amount=5000)
    limit = wait_for('heat', heat_bytes) // 2
    k.set(f'{EVENTS}/heat_max_bytes', limit)
    k.state('commit')
    wait_for(f'at most {limit} bytes', heat_bytes, lambda n: 0 < n <= limit)
    k.state('off')
    check_eq(heat_bytes(), 0, 'heat_bytes after off')


main()
