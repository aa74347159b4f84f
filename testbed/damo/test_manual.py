#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Run the damo commands of the manual, as typed there.  Guests with two tiers only; KTAP.

    test_manual.py [PAGE...]     such as hot_set; the output is left in $VM_OUT
"""

import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from test_commands import (
    FILE_TOOL, PERF_TOOL, damo, errno_of, main, on_path, running, stop_all, wait_for)

sys.path.append(os.environ['DAMON_PERF_REPO'])

from scripts import manual  # noqa: E402

ROOT = Path('/sys/fs/cgroup')
SERVICE_FILE = Path('/etc/damo/service.conf')
PROGRAM = [shutil.which('access_hotset'), '--shape', 'power', '--grain', '64K', '--pad', '8']
ENOUGH = 4500  # samples, for a report without a warning


def program(cgroup=ROOT):
    """The reader's program, which must leave damo some of the CPU."""
    for parent in cgroup.relative_to(ROOT).parents[::-1]:
        (ROOT / parent).mkdir(exist_ok=True)
        (ROOT / parent / 'cgroup.subtree_control').write_text('+memory')
    cgroup.mkdir(exist_ok=True)
    process = subprocess.Popen(PROGRAM, stdout=subprocess.PIPE, text=True, preexec_fn=lambda: (
        (cgroup / 'cgroup.procs').write_text('0'), os.nice(19)))
    assert 'ready\n' in process.stdout
    return process


def sampled():
    return all(not errno_of(k.state, 'update_perf_events_stats') and
               k.stat('nr_credited') >= ENOUGH for k in running())


@functools.cache
def perf_check():
    """Several pages show it, and it takes minutes to emulate."""
    return damo('perf_check').stdout


def run(command, programs):
    if cgroup := re.search(r'--cgroup (\S+)', command):
        path = ROOT / cgroup[1]
        programs[path] = programs.get(path) or program(path)
    elif '$PID' in command or not programs:
        programs[ROOT] = programs.get(ROOT) or program()
        command = command.replace('$PID', str(programs[ROOT].pid))
    args = shlex.split(command, comments=True)[1:]
    # An example of its own need not stop the one before it.
    if args[0] in ('start', 'tier', 'record', 'perf_check') and not cgroup:
        stop_all()
    if args[0] in ('report', 'health'):
        wait_for('samples', sampled)
    for process in programs.values():
        process.send_signal(signal.SIGCONT if args[0] in ('report', 'health') else signal.SIGSTOP)
    try:
        if args == ['perf_check']:
            return perf_check()
        with on_path(PERF_TOOL if args[0] == 'record' else FILE_TOOL):
            result = damo(args)
    finally:
        for process in programs.values():
            process.send_signal(signal.SIGCONT)
    assert result.stdout or args[0] != 'report', result
    return result.stderr + result.stdout


def case(page):
    def follow(_):
        programs = {}
        script = Path(os.environ['PATH'], 'my-program')
        script.write_text(f'#!/bin/sh\nexec {shlex.join(PROGRAM)} --seconds 10 >/dev/null\n')
        script.chmod(0o755)
        SERVICE_FILE.parent.mkdir(exist_ok=True)
        SERVICE_FILE.write_text('\n'.join(manual.commands(page, '(?:start|tier|health)')))
        try:
            with Path(os.environ['VM_OUT'], page.name).open('w') as out:
                for command in manual.commands(page, 'damo'):
                    print(f'# {command}', run(command, programs), sep='\n', file=out)
        finally:
            stop_all()
            for process in programs.values():
                process.kill()
                process.wait()

    follow.__name__ = page.stem.replace('-', '_')
    return follow


if __name__ == '__main__':
    main([case(page) for page in manual.pages() if manual.commands(page, 'damo')])
