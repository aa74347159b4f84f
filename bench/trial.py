# SPDX-License-Identifier: GPL-2.0
"""What one measurement is, and how a list of them is run in guests."""

import dataclasses
import json
import shlex
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from scripts import host, vm

Json = dict[str, Any]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = 4 * KIB
NO_PHYS = 4  # memsim's config bit for samples without a physical address

# Rounds of no-ops after each access.  No-ops cost the emulator next to nothing.
# The page-table check needs a high access rate; a sampler with a fixed
# frequency gets the same samples at any rate.
PAD_PAGE_TABLES = 4
PAD_SAMPLES = 64


@dataclass(frozen=True)
class Setting:
    """How DAMON monitors: `attrs` are files under monitoring_attrs/."""
    name: str
    attrs: Json
    pad: int


def samples(freq: int, config: int = 0, extra: Json | None = None) -> Setting:
    return Setting(f'samples {freq:,}/s', {
        'perf_events/nr_perf_events': 1, 'perf_events/0/type': 'memsim',
        'perf_events/0/config': config, 'perf_events/0/freq': 1,
        'perf_events/0/sample_freq': freq, **(extra or {})},
        min(PAD_SAMPLES, PAD_SAMPLES * 10000 // freq))


DEFAULT = Setting('page tables, default', {}, PAD_PAGE_TABLES)
FINE = Setting('page tables, fine',
               {'nr_regions/max': 4000, 'nr_regions/min': 1000}, PAD_PAGE_TABLES)
FAST, SLOW = samples(5000), samples(1000)


def size_text(size: int) -> str:
    return f'{size // MIB} MiB' if size >= MIB else f'{size // KIB} KiB'


@dataclass(frozen=True)
class Pattern:
    """What access_hotset does."""
    spots: int
    spot_size: int
    hot: int = 90
    thp: bool = False
    graded: bool = False
    scatter: int = 0
    size: int = 2 * GIB

    @property
    def name(self) -> str:
        return (f'{self.spots} x {size_text(self.spot_size)}'
                + ' in THP' * self.thp + ', graded' * self.graded
                + f', {self.hot}% hot' * (self.hot != 90)
                + f', scattered by {size_text(self.scatter)}' * bool(self.scatter))


@dataclass(frozen=True)
class Trial:
    label: str
    workload: Json  # access_hotset's fixed options, or {'program': name}
    pattern: Json = field(default_factory=dict)  # its other options
    attrs: Json = field(default_factory=dict)
    ops: str = 'vaddr'
    seconds: float = 5
    snapshot: bool = True  # read the regions
    counts: str = ''  # exact counts by 'phys' or 'virt' page
    profile: bool = False  # of kdamond
    perf: Json | None = None  # record this event with perf, in place of DAMON
    then: Json | None = None  # a command for the workload, after `seconds`
    then_seconds: float = 0
    then_step: float = 0  # read the stats this often meanwhile

    @property
    def sampled(self) -> bool:
        return 'perf_events/nr_perf_events' in self.attrs


def label(case: str, setting: Setting, seed: int = 1) -> str:
    return f'{case}; {setting.name}; seed {seed}'


def hotset(pattern: Pattern, setting: Setting, seed: int = 1, *,
           name: str = '', **fields: Any) -> Trial:
    return Trial(
        name or label(pattern.name, setting, seed),
        {'size': pattern.size, 'pages': 'thp' if pattern.thp else 'small',
         'scatter': pattern.scatter},
        {'spots': pattern.spots, 'spot-size': pattern.spot_size,
         # Aligned to their size, spots lie inside one huge page each.
         'align': pattern.spot_size if pattern.thp else PAGE,
         'hot': pattern.hot, 'graded': int(pattern.graded), 'seed': seed,
         'pad': setting.pad}, setting.attrs, **fields)


def run(trials: Sequence[Trial]) -> Iterator[tuple[Trial, Json]]:
    """Boot once for each workload, and yield each trial's raw result."""
    boots: dict[str, list[Trial]] = {}
    for trial in trials:
        boots.setdefault(json.dumps(trial.workload), []).append(trial)
    for group in boots.values():
        plan = json.dumps([{**dataclasses.asdict(trial), 'flush_tlb': not trial.sampled}
                           for trial in group])
        guest = vm.run(
            f'python3 -m bench.guest.trials {shlex.quote(plan)}',
            vm.Guest(icount=True, mem='2304M', timeout=300 * (1 + len(group))),
            echo=True)
        if guest.splats:
            raise host.Error(f'the kernel complained; see {guest.log}')
        for i, trial in enumerate(group):
            if f'{i}.json' not in guest.files:
                raise host.Error(f'"{trial.label}" failed with status '
                                 f'{guest.status}; kernel log: {guest.log}')
            raw = json.loads(guest.files[f'{i}.json'])
            if trial.counts:
                raw['counts'] = {page: count for page, count in struct.iter_unpack(
                    '<QQ', guest.files[f'{i}.counts'])}
            yield trial, raw
