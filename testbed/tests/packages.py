#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""packages.py DIR: install DIR/*.deb in a guest that runs their kernel."""

import glob
import os
import sys

sys.path.insert(0, os.environ['DAMON_SELFTESTS'])

from _damo import must, regions  # noqa: E402
from _damon_perf_machine import HOT, PMUS, busy_target  # noqa: E402
from _damon_perf_test import case, check, main, wait_for  # noqa: E402

PACKAGES = sys.argv.pop()


@case
def packages_install():
    release = os.uname().release
    check(release.endswith('-damon-perf'), f'the kernel is {release}')
    check('memsim' not in os.listdir(PMUS), 'the test driver is packaged')
    must('dpkg', '-i', *glob.glob(f'{PACKAGES}/damo_*.deb'),
         *glob.glob(f'{PACKAGES}/linux-image-*.deb'))
    check(os.path.exists(f'/boot/vmlinuz-{release}'), 'no image in /boot')


@case
def installed_damo_finds_the_hot_range():
    os.chdir('/')
    target = busy_target('fault')
    # Nothing may come from the checkout or the cache.
    for name in 'DAMON_PERF_REPO', 'DAMON_PERF_CACHE':
        must('mount', '-t', 'tmpfs', 'none', os.environ[name])
    must('/usr/bin/damo', 'start', '--perf_event', 'minor-faults',
         '--target_pid', target.pid)
    wait_for('the hot range', lambda: regions('/usr/bin/damo'),
             lambda found: found.shows(*HOT))
    text = must('/usr/bin/damo', 'report', 'damon')
    check('credited' in text, f'no counts in {text}')
    must('/usr/bin/damo', 'stop')


main()
