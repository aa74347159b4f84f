#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Unpatched damo on perf samples.  Runs in a guest, beside the kselftests."""

import json
import os
import sys

sys.path.insert(0, os.environ['DAMON_SELFTESTS'])

from _damon_perf import EVENTS, Regions  # noqa: E402
from _damon_perf_machine import HOT, busy_target, run, sampler  # noqa: E402
from _damon_perf_test import (KDAMONDS, case, check, check_eq,  # noqa: E402
                              defer, errno_of, main, read, wait_for, write)

STATE = f'{KDAMONDS}/0/state'
DIRECTORY = f'{KDAMONDS}/0/contexts/0/{EVENTS}'


def damo(*args):
    status, text = run('damo-stock', *args)
    check_eq(status, 0, f'exit status of damo {args[0]} ({text})')
    return text


def number(text):
    return int(str(text).replace(',', ''))


def count(name):
    write(STATE, 'update_perf_events_stats')
    return int(read(f'{DIRECTORY}/0/stats/{name}'))


@case
def report_shows_the_hot_range():
    target = busy_target()
    defer(errno_of, write, STATE, 'off')
    damo('start', '--target_pid', target.pid)
    write(f'{DIRECTORY}/nr_perf_events', 1)
    for name, value in sampler(sample_freq=200).items():
        write(f'{DIRECTORY}/0/{name}', value)
    write(STATE, 'commit')
    before = wait_for('samples', lambda: count('nr_credited'),
                      lambda nr: nr > 500)

    report = json.loads(damo('report', 'access', '--json'))
    regions = Regions((number(r['start']), number(r['end']),
                       number(r['nr_accesses']['samples']), 0)
                      for r in report[0]['snapshots'][0]['regions'])
    check(regions.shows(*HOT), f'damo shows {regions}')
    check(count('nr_credited') > before, "damo's commits restarted the counts")


main()
