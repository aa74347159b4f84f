# SPDX-License-Identifier: GPL-2.0

"""
Find the physical addresses of NUMA nodes in /proc/zoneinfo.
"""

from __future__ import annotations

import mmap
import re


def node_ranges(zoneinfo: str,
                nodes: list[int]) -> tuple[list[list[int]], str | None]:
    '''Return the ranges that the nodes' zones span, and an error.'''
    spans = []
    for zone in re.split(r'^Node ', zoneinfo, flags=re.M)[1:]:
        # An empty zone has no start_pfn.
        match = re.match(r'(\d+),.*?spanned +(\d+).*start_pfn: +(\d+)', zone,
                         re.S)
        if match:
            node, nr_pages, pfn = map(int, match.groups())
            spans.append((node, pfn * mmap.PAGESIZE,
                          (pfn + nr_pages) * mmap.PAGESIZE))
    for node in nodes:
        if all(span[0] != node for span in spans):
            return [], 'node %d has no memory' % node
    ranges = sorted([start, end] for node, start, end in spans
                    if node in nodes)
    for node, start, end in spans:
        if node not in nodes and any(s < end and start < e for s, e in ranges):
            return [], ('the memory is interleaved with that of node %d.  You '
                        'may need CONFIG_MEMORY_HOTPLUG enabled.' % node)
    return ranges, None


def numa_addr_ranges(nodes: list[int]) -> tuple[list[list[int]], str | None]:
    with open('/proc/zoneinfo') as f:
        return node_ranges(f.read(), nodes)
