# SPDX-License-Identifier: GPL-2.0

"""
Find a cgroup, and what is below it, in the cgroup v2 file system.

A cgroup's path is as in /proc/PID/cgroup: it starts at the hierarchy's root.
"""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import Any

import _damo_fs

usual_mount_point = '/sys/fs/cgroup'


def mount_point() -> str:
    return str(_damo_fs.dev_mount_point('cgroup2') or usual_mount_point)


def to_path(value: object) -> str:
    '''Take it with or without the mount point, or as a line of /proc.'''
    if not isinstance(value, str) or not re.fullmatch(r'[^\n\0]+', value):
        raise ValueError('a cgroup should be a path such as '
                         'system.slice/redis.service, not %r' % value)
    path = os.path.normpath('/' + value.removeprefix('0::').lstrip('/'))
    for root in mount_point(), usual_mount_point:
        if (path + '/').startswith(root + '/'):
            return path[len(root):] or '/'
    return path


def from_kvpairs(ctx: dict[str, Any]) -> str | None:
    if ctx.get('cgroup') is None:
        return None
    if ctx['ops'] != 'paddr':
        raise ValueError('a cgroup needs \'ops: paddr\'')
    return to_path(ctx['cgroup'])


def dir_of(path: str) -> str:
    return mount_point() + path.rstrip('/')


def subtree(path: str) -> list[str]:
    root = mount_point()
    return [parent[len(root):] or '/' for parent, _, _ in os.walk(dir_of(path))]


def overlap(one: str, other: str) -> bool:
    return os.path.commonpath([one, other]) in [one, other]


def fault(path: str) -> str | None:
    '''Why the kernel cannot monitor it, if it cannot.'''
    if not os.path.isfile(os.path.join(mount_point(), 'cgroup.controllers')):
        return 'cgroup v2 is not mounted'
    if not os.path.isdir(dir_of(path)):
        name = os.path.basename(path).lower()
        like = [found for found in subtree('/') if os.path.basename(
            found).lower() in [name, name + '.service']]
        return 'there is no cgroup %s; %s' % (
                path, 'is it %s?' % ' or '.join(like[:3]) if like else
                '\'systemd-cgls\' lists them')
    if not os.path.isfile(os.path.join(dir_of(path), 'memory.stat')):
        return ('cgroup %s has no memory controller; write +memory to '
                'cgroup.subtree_control in each cgroup above it, or give its '
                'unit MemoryAccounting=yes' % path)
    return None


def paths_by_inode(path: str) -> dict[int, str]:
    found = {}
    for each in subtree(path):
        with contextlib.suppress(FileNotFoundError):
            found[os.stat(dir_of(each)).st_ino] = each
    return found


def pids(path: str) -> list[int]:
    found: set[int] = set()
    for each in subtree(path):
        # It may have gone, and a threaded cgroup lists no processes.
        with contextlib.suppress(OSError):
            found.update(map(int, Path(dir_of(each), 'cgroup.procs')
                             .read_text().split()))
    return sorted(found)


def misses_hugetlb() -> bool:
    '''Are hugetlb pages in use, which no memory cgroup is charged for?'''
    counts = dict(re.findall(r'HugePages_(\w+): *(\d+)',
                             Path('/proc/meminfo').read_text()))
    return (counts.get('Total') != counts.get('Free') and
            b'memory_hugetlb_accounting' not in Path('/proc/mounts').read_bytes())


def printable(text: str) -> str:
    '''A name may hold anything, even bytes that are not UTF-8.'''
    text = os.fsencode(text).decode(errors='backslashreplace')
    return ''.join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
