#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""The files under perf_events/: their defaults, and the values they take."""

import os

from _damon_perf import EVENTS, FATES, kdamond
from _damon_perf_machine import FAULTS, Target, busy_target, online_cpus
from _damon_perf_test import (
    case, cases, check, check_eq, main, wait_for, write)

NUMBERS = dict(type=32, config=64, config1=64, config2=64, sample_period=64,
               sample_freq=64)


def one_event():
    k = kdamond()
    k.set_events({})
    return k


@case
def directories():
    k = kdamond()
    for count in 3, 1, 0:
        k.set(f'{EVENTS}/nr_perf_events', count)
        check_eq(sorted(int(name) for name in os.listdir(f'{k.ctx}/{EVENTS}')
                        if name.isdigit()), list(range(count)), 'directories')
    k.check_file('nr_perf_events', 0, {'0x2\n': 2}, (65, -1, 'x', 2**31))


@case
def numbers():
    k = one_event()
    for name, bits in NUMBERS.items():
        k.check_file(f'0/{name}', 0,
                     {'17': 17, '0x81d0\n': 0x81d0, '010': 8, '+3': 3,
                      hex(2**bits - 1): 2**bits - 1},
                     (-1, 2**bits, 'x', '1 2', '1.5', '0x', '\n'))
    k.check_number_file('0/precise_ip')


@case
def booleans():
    k = one_event()
    for name in 'freq', 'exclude_kernel', 'exclude_hv':
        k.check_boolean_file(f'0/{name}', 0, 1)


@case
def results_are_read_only():
    k = one_event()
    k.check_file('0/error', '')
    for name in ('nr_samples', 'nr_cpus', 'rate', 'nr_throttled') + FATES:
        k.check_file(f'0/stats/{name}', 0)


@case
def values_are_staged():
    k = kdamond().start([FAULTS], busy_target('fault'))
    k.set_event(type=12345, sample_period=0)
    k.wait_more()
    check_eq((k.stat('rate'), k.error()), (1, ''), 'rate and error')


@cases('more', 'fewer')
def directories_change_while_running(how):
    k = kdamond().start([FAULTS], busy_target('fault'))
    k.set(f'{EVENTS}/nr_perf_events', 3 if how == 'more' else 0)
    k.state('update_perf_events_stats')
    k.commit(FAULTS)
    k.wait_more()


@case
def refresh_ms_updates_stats():
    k = kdamond().stage([FAULTS], busy_target('fault'))
    write(f'{k.dir}/refresh_ms', 50)
    k.state('on')
    first = wait_for('a refresh', lambda: k.stat('nr_credited'))
    wait_for('another', lambda: k.stat('nr_credited') > first)


@case
def off_updates_stats():
    target = Target()
    k = kdamond().start([FAULTS], target)
    k.wait_cpus(len(online_cpus()))
    target.do('touch', 0, 1 << 20)
    k.state('off')
    last = k.stat('nr_samples')
    check(last >= 16, f'nr_samples is {last}')
    stats = k.stats()
    check_eq((stats['nr_samples'], stats['nr_cpus']), (last, 0), 'when off')


main()
