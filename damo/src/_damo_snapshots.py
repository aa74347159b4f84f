# SPDX-License-Identifier: GPL-2.0

"""
Snapshots from a trace that may have holes.

Counting to nr_regions is not enough.  Tracing can start inside an aggregation
and can lose lines, and every later snapshot would then be parts of two.
"""

from __future__ import annotations

import copy
from typing import Any


def task_of(line: str) -> list[str]:
    '''perf writes 'name pid [cpu]', and trace-cmd 'name-pid [cpu]'.'''
    return [word for word in line.split()[:2] if not word.startswith('[')]


class Unfinished:
    '''The snapshots that lack regions, one for each kdamond and target.'''

    def __init__(self) -> None:
        self.snapshots: dict[object, tuple[Any, int]] = {}

    def take(self, owner: object, region: Any, time: int, nr_regions: int,
             aggregated: bool) -> Any:
        '''The snapshot that region belongs to, or None if it starts one.'''
        snapshot, expected = self.snapshots.pop(owner, (None, 0))
        # A scheme's trace may repeat a region, and splits them as it goes.
        if snapshot is None or not aggregated:
            return snapshot
        # damo's own files give a snapshot one time, and need not be in order.
        went_back = (region.start < snapshot.regions[-1].end and
                     time > snapshot.end_time)
        return None if went_back or nr_regions != expected else snapshot

    def put(self, owner: object, snapshot: Any, nr_regions: int) -> None:
        if len(snapshot.regions) != nr_regions:
            self.snapshots[owner] = snapshot, nr_regions


def in_address_order(snapshot: Any) -> Any:
    ordered = copy.copy(snapshot)
    ordered.regions = sorted(snapshot.regions, key=lambda r: int(r.start))
    return ordered


def gaps_between(ranges: set[tuple[int, int]]) -> list[list[int]]:
    '''What none of the ranges, which may overlap, covers.'''
    gaps: list[list[int]] = []
    covered = None
    for start, end in sorted(ranges):
        if covered is not None and covered < start:
            gaps.append([covered, start])
        covered = max(covered or 0, end)
    return gaps
