#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Unpatched damo on perf samples.  Runs in a guest, beside the kselftests."""

import os
import sys

sys.path.insert(0, os.environ['DAMON_SELFTESTS'])

from _damo import must, regions  # noqa: E402
from _damon_perf import EVENTS  # noqa: E402
from _damon_perf_machine import HOT, busy_target, sampler  # noqa: E402
from _damon_perf_test import (KDAMONDS, case, check,  # noqa: E402
                              defer, errno_of, main, read, wait_for, write)

STATE = f'{KDAMONDS}/0/state'
DIRECTORY = f'{KDAMONDS}/0/contexts/0/{EVENTS}'


def count(name):
    write(STATE, 'update_perf_events_stats')
    return int(read(f'{DIRECTORY}/0/stats/{name}'))


@case
def report_shows_the_hot_range():
    target = busy_target()
    defer(errno_of, write, STATE, 'off')
    must('damo-stock', 'start', '--target_pid', target.pid)
    write(f'{DIRECTORY}/nr_perf_events', 1)
    for name, value in sampler(sample_freq=200).items():
        write(f'{DIRECTORY}/0/{name}', value)
    write(STATE, 'commit')
    before = wait_for('samples', lambda: count('nr_credited'),
                      lambda nr: nr > 500)

    found = regions('damo-stock')
    check(found.shows(*HOT), f'damo shows {found}')
    check(count('nr_credited') > before, "damo's commits restarted the counts")


main()
