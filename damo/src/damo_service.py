# SPDX-License-Identifier: GPL-2.0

"""
Keep running what a file lists: start each cgroup's monitoring or tiering
whenever that cgroup appears, and stop it all on SIGTERM.
"""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys
import time

import _damo_cgroup
import _damo_service_file
import _damon
import _damon_cgroup
import _damon_sysfs
from _damo_service_file import Job

default_file = '/etc/damo/service.conf'
signals = {signal.SIGINT, signal.SIGTERM}

poll_sec = 2
health_sec = 30
retry_sec = 60


def say(job: Job, text: str) -> None:
    print(_damo_cgroup.printable('line %d: %s' % (job.line_nr, text)), flush=True)


def run(job: Job) -> bool:
    try:
        _damo_service_file.commands[job.command].main(job.args())
    except SystemExit as e:
        if isinstance(e.code, str):
            say(job, e.code)
        return not e.code
    finally:
        sys.stdout.flush()
    return True


class Keeper:
    '''Looks after one line.'''

    def __init__(self, job: Job) -> None:
        self.job = job
        self.not_before = 0.0
        self.waiting = False
        # Without a cgroup, nothing tells its kdamonds from someone else's.
        self.started = False

    def poll(self) -> None:
        job = self.job
        if time.monotonic() < self.not_before:
            return
        if not job.monitors:
            run(job)
            self.not_before = time.monotonic() + health_sec
            return
        running = _damon_cgroup.running().values()
        if job.cgroup in running if job.cgroup else self.started and running:
            return
        if job.cgroup and not os.path.isdir(_damo_cgroup.dir_of(job.cgroup)):
            if not self.waiting:
                say(job, 'waiting, as %s' % _damo_cgroup.fault(job.cgroup))
            self.waiting = True
            return
        self.waiting = False
        self.started = run(job)
        say(job, 'started' if self.started else
            'failed; trying again in %d seconds' % retry_sec)
        if not self.started:
            self.not_before = time.monotonic() + retry_sec

    def stop(self) -> None:
        if self.job.cgroup:
            _damon_cgroup.stop(self.job.cgroup)
        elif self.started:
            _damon_sysfs.turn_damon_off(list(_damon_cgroup.running()))


def serve(jobs: list[Job]) -> None:
    # Health comes last, so that it tells of what has just been done.
    keepers = [Keeper(job) for job in sorted(jobs, key=lambda j: not j.monitors)]
    # A signal then never leaves a start half done.
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    while True:
        for keeper in keepers:
            try:
                keeper.poll()
            except OSError as e:
                say(keeper.job, str(e))     # Another program keeps DAMON busy.
        if signal.sigtimedwait(signals, poll_sec):
            break
    for keeper in keepers:
        keeper.stop()
        if not keeper.job.monitors:
            run(keeper.job)


def main(args: argparse.Namespace) -> None:
    try:
        jobs = _damo_service_file.load(args.file)
    except ValueError as e:
        sys.stderr.write('%s\n' % e)
        sys.exit(os.EX_CONFIG)
    if args.check:
        for job in jobs:
            print('damo ' + shlex.join([job.command, *job.words]))
        return
    _damon.ensure_root_permission()
    if not _damon_sysfs.supported():
        sys.stderr.write('this kernel has no DAMON sysfs interface\n')
        sys.exit(os.EX_CONFIG)
    serve(jobs)


def set_argparser(parser: argparse.ArgumentParser) -> None:
    parser.description = __doc__.strip()
    parser.add_argument('file', nargs='?', default=default_file, metavar='<file>',
                        help='a start, tier or health command on each line '
                        '(default: %(default)s)')
    parser.add_argument('--check', action='store_true',
                        help='only read the file, and print its commands')
