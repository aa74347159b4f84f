# SPDX-License-Identifier: GPL-2.0

"""
Read what the kernel tells about its PMUs, in bus/event_source/ of sysfs.
"""

from __future__ import annotations

import os

import _damo_fs

# Types from this one on are handed out in the order that drivers register.
first_dynamic_type = 6

hybrid_core_pmus = ['cpu_core', 'cpu_atom', 'cpu_lowpower']

sysfs_root: str | None = None


def devices_dir() -> str:
    root = sysfs_root or _damo_fs.dev_mount_point('sysfs') or '/sys'
    return os.path.join(root, 'bus', 'event_source', 'devices')


def list_dir(path: str) -> list[str]:
    return sorted(os.listdir(path)) if os.path.isdir(path) else []


def expand_ranges(text: str) -> list[int]:
    numbers: list[int] = []
    for part in filter(None, text.split(',')):
        first, _, last = part.partition('-')
        numbers += range(int(first), int(last or first) + 1)
    return numbers


class Pmu:
    def __init__(self, name: str) -> None:
        self.name = name
        self.path = os.path.join(devices_dir(), name)

    def read(self, *path: str) -> str | None:
        try:
            with open(os.path.join(self.path, *path)) as f:
                return f.read().strip()
        except OSError:
            return None

    def type(self) -> int:
        return int(self.read('type') or -1)

    def formats(self) -> list[str]:
        return list_dir(os.path.join(self.path, 'format'))

    def events(self) -> list[str]:
        # '<event>.scale' and the like describe an event and are none.
        return [name for name in list_dir(os.path.join(self.path, 'events'))
                if '.' not in name]

    def max_precise(self) -> int | None:
        '''None if the PMU does not tell.  Zero on x86 without PEBS.'''
        text = self.read('caps', 'max_precise')
        return None if text is None else int(text)

    def model(self) -> str:
        return self.read('caps', 'pmu_name') or self.name

    def cpus(self) -> set[int]:
        '''Empty unless the PMU is for one type of core.'''
        return set(expand_ranges(self.read('cpus') or ''))

    def format_bits(self, term: str) -> tuple[str, list[int]]:
        '''Where a term goes: 'config:0-1,8' is ('config', [0, 1, 8]).'''
        field, _, ranges = (self.read('format', term) or '').partition(':')
        return field, expand_ranges(ranges)


def all_pmus() -> list[Pmu]:
    return [Pmu(name) for name in list_dir(devices_dir())]


def pmu_of_name(name: str) -> Pmu | None:
    return Pmu(name) if name in list_dir(devices_dir()) else None


def pmu_of_type(pmu_type: int) -> Pmu | None:
    return next((p for p in all_pmus() if p.type() == pmu_type), None)


def hybrid_pmus() -> list[Pmu]:
    return [pmu for pmu in map(pmu_of_name, hybrid_core_pmus) if pmu]


def core_pmus() -> list[Pmu]:
    '''The PMUs of the CPU cores, one for each core type.'''
    # Arm's are named after the core, and known by their 'cpus' file.
    return hybrid_pmus() or [
            pmu for pmu in all_pmus()
            if pmu.name == 'cpu' or pmu.read('cpus') is not None]
