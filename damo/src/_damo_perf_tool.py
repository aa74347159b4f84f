# SPDX-License-Identifier: GPL-2.0

"""
Ask perf for the events that only its tables for each CPU model know.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess

fields = ['type', 'config', 'config1', 'config2']


def installed() -> bool:
    return shutil.which('perf') is not None


def resolve(name: str) -> list[dict[str, int]]:
    '''Return the fields of each event that perf would open for name.'''
    try:
        text = subprocess.run(
                ['perf', 'stat', '-vv', '--event=' + name, 'true'],
                stdin=subprocess.DEVNULL, capture_output=True, timeout=60,
                env={**os.environ, 'LC_ALL': 'C'}).stderr.decode(errors='replace')
    except (OSError, subprocess.TimeoutExpired):
        return []
    events = []
    for block in re.findall(r'(?m)^perf_event_attr:\n((?: .*\n)+)', text):
        # perf leaves out zeros, and prints a union as '{ bp_addr, config1 }'.
        values = dict(re.findall(r'(\w+)(?: })? +(0x[0-9a-f]+|\d+)\b', block))
        event = {field: int(values.get(field, '0'), 0) for field in fields}
        # It also opens events to probe the kernel, and tries some twice.
        if 'enable_on_exec' in values and event not in events:
            events.append(event)
    return events
