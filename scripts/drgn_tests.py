# SPDX-License-Identifier: GPL-2.0
"""DAMON's own selftests of commits, which read the running kernel with drgn."""

import shlex
from collections.abc import Iterator

from . import debian, host, kernel
from .guest_tests import Boot
from .tap import Case

# Older versions of drgn do not know this kernel.
_SUITE = 'trixie'


def run() -> Iterator[Case]:
    python = debian.program(_SUITE, 'python3-drgn', 'python3', '"$root"/usr/bin/drgn')
    wrapper = python.parent / 'bin/drgn'
    vmlinux = kernel.get('kcsan').directory / 'vmlinux'  # the one with debug information
    host.write(wrapper, f'#!/bin/sh\nexec {shlex.join(map(str, (python, "-s", vmlinux)))} "$@"\n'
               .encode(), True)
    yield from Boot('existing-drgn', {'KERNEL': 'kcsan', 'KTAP': '0', 'TIMEOUT': '3600'}, [
        f'PATH={shlex.quote(str(wrapper.parent))}:$PATH {test}'
        for test in ('sysfs.py', 'sysfs_no_op_commit_break.py')]).run()
