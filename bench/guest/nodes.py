# SPDX-License-Identifier: GPL-2.0
"""The fast node and the slow one, and starting and stopping what moves pages between them."""

import ctypes
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from . import damon
from .damon import driver, files, read, write
from .tiering import FAST, PAGE, SLOW, libc, set_numa_balancing
from .trials import lean_path

SYS_MIGRATE_PAGES = 256  # x86-64
HUGE = 2 << 20
BALLAST = f'/sys/devices/system/node/node{FAST}/hugepages/hugepages-2048kB/nr_hugepages'


def zones(node: int) -> list[dict[str, int]]:
    """The figures of each zone that has memory.  "protection" is that from user pages."""
    found = []
    for text in re.split(r'(?m)^Node ', Path('/proc/zoneinfo').read_text())[1:]:
        zone = {name: int(value) for name, value in re.findall(r'(\w+):? +(\d+)\n', text)[::-1]}
        if text.startswith(f'{node},') and zone['managed']:
            found.append({**zone, 'protection': max(map(int, re.findall(
                r'\d+', text.partition('protection:')[2].partition(')')[0])))})
    return found


def span(node: int) -> tuple[int, int]:
    first, last = zones(node)[0], zones(node)[-1]
    return first['start_pfn'] * PAGE, (last['start_pfn'] + last['spanned']) * PAGE


def meminfo(node: int, name: str) -> int:
    text = read(f'/sys/devices/system/node/node{node}/meminfo')
    return int(text.partition(f' {name}:')[2].split()[0]) << 10


def pids() -> list[int]:
    return [int(name) for name in os.listdir('/proc') if name.isdigit()]


def fast_used() -> int:
    return sum(meminfo(FAST, name) for name in ('Active', 'Inactive', 'Unevictable'))


def reserve() -> int:
    return int(PAGE * sum(min(zone['managed'], zone['high'] + zone['protection'])
                          for zone in zones(FAST)))


def fast_room() -> int:
    return meminfo(FAST, 'MemFree') - reserve()


def empty_fast_node() -> None:
    fast, slow = (ctypes.byref(ctypes.c_ulong(1 << node)) for node in (FAST, SLOW))
    for pid in pids():
        libc.syscall(SYS_MIGRATE_PAGES, pid, 64, fast, slow)  # fails for kernel threads
    write('/proc/sys/vm/drop_caches', 1)
    write('/proc/sys/vm/stat_refresh', 1)


def close_fast_node() -> None:
    """NUMA balancing takes no size, so huge pages that nobody uses shrink the node."""
    empty_fast_node()
    write(BALLAST, meminfo(FAST, 'MemTotal') // HUGE)


def widen_fast_node(size: int) -> None:
    empty_fast_node()
    while fast_used() + fast_room() < size:
        write(BALLAST, int(read(BALLAST)) - 1)
        write('/proc/sys/vm/stat_refresh', 1)


def shell(command: str, **variables: Any) -> None:
    subprocess.run(['bash', '-c', command], check=True, stdout=2, env={
        **os.environ, 'PATH': lean_path(), **{k: str(v) for k, v in variables.items()}})


def kdamonds() -> list[Any]:
    every = map(driver.Kdamond, range(int(read(f'{files.KDAMONDS}/nr_kdamonds'))))
    return [kdamond for kdamond in every if kdamond.running()]


def kdamond_seconds() -> float:
    return sum(map(damon.cpu_ns, kdamonds())) / 1e9


def stop() -> None:
    set_numa_balancing(False, False)
    for kdamond in kdamonds():
        kdamond.state('off')
