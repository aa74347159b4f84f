# SPDX-License-Identifier: GPL-2.0

"""
Choose a fast and a slow NUMA node.
"""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

import _damon_sysfs


def sysfs_path(path: str) -> str:
    return os.path.join(_damon_sysfs.get_sysfs_root(), path)


def read_nodes(path: str) -> list[int]:
    '''Read a list such as 0-2,5.'''
    return [node for first, last in
            re.findall(r'(\d+)(?:-(\d+))?', Path(path).read_text())
            for node in range(int(first), int(last or first) + 1)]


def with_memory() -> list[int]:
    path = sysfs_path('devices/system/node/has_memory')
    return read_nodes(path) if os.path.exists(path) else [0]


def memory_tiers() -> list[list[int]]:
    '''The nodes of each of the kernel's memory tiers, the fastest first.'''
    paths = glob.glob(sysfs_path(
        'devices/virtual/memory_tiering/memory_tier*/nodelist'))
    paths.sort(key=lambda path: int(re.findall(r'\d+', path)[-1]))
    return [nodes for nodes in map(read_nodes, paths) if nodes]


def the_one(nodes: list[int], option: str) -> int:
    if len(nodes) == 1:
        return nodes[0]
    raise ValueError('%s; choose with %s' % (
        'the kernel\'s memory tiers offer nodes %s' % ', '.join(map(str, nodes))
        if nodes else 'the kernel knows no slower memory tier', option))


def choose(fast: int | None, slow: int | None) -> tuple[int, int]:
    '''Check the nodes that are given, and take the others from the tiers.'''
    nodes = with_memory()
    for option, node in ('--fast_node', fast), ('--slow_node', slow):
        if node is not None and node not in nodes:
            raise ValueError('%s %d: the nodes with memory are %s' %
                             (option, node, ', '.join(map(str, nodes))))
    if len(nodes) < 2:
        raise ValueError('tiering needs two NUMA nodes with memory, and this '
                         'machine has one')
    if fast is not None and fast == slow:
        raise ValueError('--fast_node and --slow_node are the same node')
    tiers = memory_tiers()
    if len(nodes) == 2 and (fast is not None or slow is not None):
        tiers = [nodes, nodes]
    if slow is None:
        slow = the_one([node for tier in tiers[1:2] for node in tier
                        if node != fast], '--fast_node and --slow_node')
    if fast is None:
        fast = the_one([node for tier in tiers[:1] for node in tier
                        if node != slow], '--fast_node')
    return fast, slow
