# SPDX-License-Identifier: GPL-2.0

"""
Find the cgroup and the process that each page of physical memory belongs to.

Most of what is done to every page is a map() or the like, which runs in C.
"""

from __future__ import annotations

import array
import bisect
import contextlib
import mmap
import os
import re
from itertools import compress, groupby, repeat
from operator import and_, eq
from typing import Any, Iterable, Iterator

import _damo_cgroup

# A name, a start and an end
Area = tuple[str, int, int]

proc = '/proc'
chunk_pages = 1 << 16

# In pagemap: the page is present, and is mapped nowhere else.
exclusive = 1 << 63 | 1 << 56
pfn_mask = (1 << 55) - 1

# By how often a page is mapped, if it is no listed process's own
common_names = ['[not mapped]', '[other process]', '[shared]']


def read_words(fd: int, first: int, nr: int) -> array.array[int]:
    return array.array('Q', os.pread(fd, nr * 8, first * 8))


def chunks(name: str, target: Any) -> Iterator[tuple[int, array.array[int]]]:
    '''The first pfn and the words of those parts of a file that are ranked.'''
    size = chunk_pages * mmap.PAGESIZE
    addr = 0
    with open(os.path.join(proc, name), 'rb') as f:
        while (idx := bisect.bisect_right(target.ends, addr)) < len(target.ends):
            addr = max(addr, target.starts[idx] // size * size)
            words = read_words(f.fileno(), addr // mmap.PAGESIZE, chunk_pages)
            if not words:
                return
            yield addr // mmap.PAGESIZE, words
            addr += size


def areas_of(pfn: int, labels: Iterable[int],
             names: dict[int, str]) -> Iterator[Area]:
    for label, run in groupby(labels):
        start, pfn = pfn, pfn + len(list(run))
        if label in names:
            yield names[label], start * mmap.PAGESIZE, pfn * mmap.PAGESIZE


def cgroups(target: Any, top: str) -> list[Area]:
    names = _damo_cgroup.paths_by_inode(top)
    return [area for pfn, inodes in chunks('kpagecgroup', target)
            for area in areas_of(pfn, inodes, names)]


def private_mappings(smaps: bytes) -> Iterator[tuple[int, int]]:
    '''Most of an address space has no page of its own, and need not be read.'''
    for entry in re.split(rb'(?m)^(?=[0-9a-f]+-)', smaps)[1:]:
        if re.search(rb'(?m)^Private_\w+: +[1-9]', entry):
            start, end = (int(text, 16) // mmap.PAGESIZE
                          for text in entry.split()[0].split(b'-'))
            yield start, end


def own_pfns(pid: int) -> array.array[int]:
    pfns: list[int] = []
    with open(os.path.join(proc, str(pid), 'smaps'), 'rb') as smaps, \
            open(os.path.join(proc, str(pid), 'pagemap'), 'rb') as pagemap:
        for start, end in private_mappings(smaps.read()):
            for first in range(start, end, chunk_pages):
                words = read_words(pagemap.fileno(), first,
                                   min(end - first, chunk_pages))
                own = map(eq, map(and_, words, repeat(exclusive)),
                          repeat(exclusive))
                pfns += map(and_, compress(words, own), repeat(pfn_mask))
    return array.array('Q', sorted(pfns))


def processes(target: Any, top: str) -> list[Area]:
    '''A page that several map is nobody's own, so that it counts once.'''
    names = dict(enumerate(common_names))
    owned = {}
    for label, pid in enumerate(_damo_cgroup.pids(top), len(names)):
        with contextlib.suppress(OSError):     # it has exited
            owned[label] = own_pfns(pid)
            with open(os.path.join(proc, str(pid), 'comm'), 'rb') as f:
                names[label] = '%d %s' % (pid, os.fsdecode(f.read()[:-1]))
    areas: list[Area] = []
    for first, counts in chunks('kpagecount', target):
        labels: list[Any] = list(map({0: 0, 1: 1}.get, counts, repeat(2)))
        for label, pfns in owned.items():
            here = pfns[bisect.bisect_left(pfns, first):
                        bisect.bisect_left(pfns, first + len(labels))]
            for pfn in here:
                labels[pfn - first] = label
        areas += areas_of(first, labels, names)
    return areas


def ranked_only(areas: list[Area], target: Any) -> list[Area]:
    return [(name, start, end) for name, start, end in areas
            if (idx := bisect.bisect_right(target.ends, start)) < len(target.ends)
            and target.starts[idx] < end]


finders = {'cgroup': cgroups, 'process': processes}


def find(by: str, target: Any, cgroup: str) -> list[Area]:
    '''Raises OSError.  With no cgroup, look at the whole machine.'''
    return ranked_only(finders[by](target, cgroup or '/'), target)
