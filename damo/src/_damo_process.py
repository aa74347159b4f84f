# SPDX-License-Identifier: GPL-2.0

"""
Find processes and their descendants, in /proc.
"""

from __future__ import annotations

import collections
import contextlib
import os


def parent_of(pid: object) -> int | None:
    '''None if the process has exited, even if it is yet to be waited for.'''
    try:
        with open('/proc/%s/stat' % pid, 'rb') as f:
            # The name before them may hold anything.
            state, parent = f.read().rpartition(b')')[2].split()[:2]
    except (OSError, ValueError):
        return None
    return None if state in [b'Z', b'X'] else int(parent)


def running(pid: int | str) -> bool:
    if parent_of(pid) is not None:
        return True
    # If damo started it, DAMON goes on until damo has waited for it.
    with contextlib.suppress(ChildProcessError, ValueError):
        if int(pid) > 0:
            os.waitpid(int(pid), os.WNOHANG)
    return False


def descendants(pids: list[int]) -> list[int]:
    '''Each comes once, and none of pids does, nor damo and its own helpers.'''
    children = collections.defaultdict(list)
    for name in filter(str.isdigit, os.listdir('/proc')):
        children[parent_of(name)].append(int(name))
    known = {*pids, os.getpid()}
    found = list(pids)
    for pid in found:
        new = sorted(set(children[pid]) - known)
        known.update(new)
        found += new
    return found[len(pids):]
