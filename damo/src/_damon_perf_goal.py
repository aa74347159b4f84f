# SPDX-License-Identifier: GPL-2.0

"""
The rate goal: usable samples a second for the whole machine.

An event with neither a period nor a frequency follows it.
"""

from __future__ import annotations

import re

import _damo_fs

# The kernel's limit
max_goal = 10 * 1000 * 1000

max_sample_rate = '/proc/sys/kernel/perf_event_max_sample_rate'

# For kernels with no rate goal.  11,000 samples a second at 3 GHz, and perf
# record's default.
fixed_ibs_period = 262144
fixed_freq = 4000


def to_goal(name: str, value: object) -> int:
    '''Return zero for auto, which leaves the goal to the kernel.'''
    text = str(value).strip().lower()
    if text == 'auto':
        return 0
    match = re.fullmatch(
            r'(\d{1,3}(?:[,_]\d{3})+|\d+(?:\.\d+)?) ?(k?) ?(?:/s|hz)?', text)
    if match is None:
        raise ValueError('%s should be auto, or samples a second such as 5000 '
                         'or 20k, not \'%s\'' % (name, value))
    goal = float(match[1].replace(',', '')) * (1000 if match[2] else 1)
    if not 1 <= goal <= max_goal:
        raise ValueError('%s should be from 1 to %d, not %s' %
                         (name, max_goal, value))
    return round(goal)


def fixed_rate(pmu: str | None) -> dict[str, int]:
    '''The files that give an event a rate on a kernel with no rate goal.'''
    if pmu == 'ibs_op':
        return {'sample_period': fixed_ibs_period}
    limit, _ = _damo_fs.read_file(max_sample_rate)
    return {'freq': 1, 'sample_freq': min(fixed_freq, int(limit or fixed_freq))}
