#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""packages.py DIR: install DIR/*.deb in a guest that runs their kernel."""

import glob
import json
import os
import re
import sys

sys.path.insert(0, os.environ['DAMON_SELFTESTS'])

from _damon_perf import Regions  # noqa: E402
from _damon_perf_machine import HOT, PMUS, busy_target, run  # noqa: E402
from _damon_perf_test import case, check, check_eq, main, wait_for  # noqa: E402

PACKAGES = sys.argv.pop()


def must(*argv):
    status, text = run(*argv)
    check_eq(status, 0, f'exit status of {argv} ({text})')
    return text


@case
def packages_install():
    release = os.uname().release
    check(release.endswith('-damon-perf'), f'the kernel is {release}')
    check('memsim' not in os.listdir(PMUS), 'the test driver is packaged')
    must('dpkg', '-i', *glob.glob(f'{PACKAGES}/damo_*.deb'),
         *glob.glob(f'{PACKAGES}/linux-image-*.deb'))
    check(os.path.exists(f'/boot/vmlinuz-{release}'), 'no image in /boot')


def regions():
    text = must('/usr/bin/damo', 'report', 'access', '--json')
    report = json.loads(re.sub(r'(?<=\d),(?=\d)', '', text))
    return Regions((int(r['start']), int(r['end']),
                    int(r['nr_accesses']['samples']), 0)
                   for r in report[0]['snapshots'][0]['regions'])


@case
def installed_damo_finds_the_hot_range():
    os.chdir('/')
    target = busy_target('fault')
    # Nothing may come from the checkout or the cache.
    for name in 'DAMON_PERF_REPO', 'DAMON_PERF_CACHE':
        must('mount', '-t', 'tmpfs', 'none', os.environ[name])
    must('/usr/bin/damo', 'start', '--perf_event', 'minor-faults',
         '--target_pid', target.pid)
    wait_for('the hot range', regions, lambda found: found.shows(*HOT))
    text = must('/usr/bin/damo', 'report', 'damon')
    check('credited' in text, f'no counts in {text}')
    must('/usr/bin/damo', 'stop')


main()
