# SPDX-License-Identifier: GPL-2.0
"""What one measurement is, and how a list of them is run in guests."""

import dataclasses
import functools
import json
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scripts import host, vm

from . import inputs

Json = dict[str, Any]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = 4 * KIB
ADDRESS = 1 << 40  # free in every process
MISSES = 3  # memsim's config for cache misses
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
        'perf_events/0/sample_freq': freq,
        'intervals/update_us': 10**6, **(extra or {})},  # as damo sets it
        min(PAD_SAMPLES, PAD_SAMPLES * 10000 // freq))


DEFAULT = Setting('page tables, default', {}, PAD_PAGE_TABLES)
FINE = Setting('page tables, fine',
               {'nr_regions/max': 4000, 'nr_regions/min': 1000}, PAD_PAGE_TABLES)
FAST, SLOW = samples(5000), samples(1000)


def size_text(size: int) -> str:
    return next((f'{size // unit} {name}' for unit, name in (
        (GIB, 'GiB'), (MIB, 'MiB'), (KIB, 'KiB')) if size >= unit), f'{size} B')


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

    @property
    def pages(self) -> str:
        return 'thp' if self.thp else 'small'

    @property
    def options(self) -> Json:
        return {'shape': 'spots', 'parts': 1, 'spots': self.spots, 'spot-size': self.spot_size,
                # Aligned to their size, spots lie inside one huge page each.
                'align': self.spot_size if self.thp else PAGE,
                'hot': self.hot, 'graded': int(self.graded)}


@dataclass(frozen=True)
class Scatter:
    """What access_hotset does to scatter its heat."""
    size: int
    shape: str
    grain: int
    parts: int = 1
    scatter: int = 0
    offset: int = 0  # of the mapping, from an aligned address

    @property
    def name(self) -> str:
        return (f'{size_text(self.size)}, '
                + {'power': 'power law', 'quarter': 'hot quarter'}[self.shape]
                + (f' by {size_text(self.grain)}' if self.parts == 1
                   else f', {self.parts} grains')
                + ', unaligned' * bool(self.offset)
                + f', scattered by {size_text(self.scatter)}' * bool(self.scatter))

    @property
    def pages(self) -> str:
        return 'zero' if self.size > 2 * GIB else 'small'

    @property
    def options(self) -> Json:
        return {'shape': self.shape, 'grain': self.grain, 'parts': self.parts, 'hot': 90}


@dataclass(frozen=True)
class Trial:
    label: str
    workload: Json  # access_hotset's fixed options, or those of a real program
    pattern: Json = field(default_factory=dict)  # its other options
    attrs: Json = field(default_factory=dict)
    ops: str = 'vaddr'
    seconds: float = 5
    snapshot: bool = True  # read the regions
    ranked: bool = False  # read the ranking and the regions' rates, and log the samples
    earlier: float = 0  # also read it all after so many seconds
    later: float = 0  # count a program's accesses exactly for so long, afterwards
    time_reading: bool = False  # of the ranking, and damo's reports
    profile: bool = False  # of kdamond
    perf: Json | None = None  # record this event with perf, in place of DAMON
    others: int = 0  # sleeping processes, which are the first targets
    others_exit: bool = False  # as soon as DAMON runs
    then: Json | None = None  # a command for the workload, after `seconds`
    then_seconds: float = 0
    then_step: float = 0  # read the stats this often meanwhile
    then_again: bool = False  # and give the command again each time

    @property
    def sampled(self) -> bool:
        return 'perf_events/nr_perf_events' in self.attrs


def label(case: str, setting: Setting, seed: int = 1) -> str:
    return f'{case}; {setting.name}; seed {seed}'


def runs(rows: Json, case: str, setting: Setting) -> list[Json]:
    """The rows of the seeds that have been run."""
    return [row for name, row in rows.items() if name.startswith(f'{case}; {setting.name};')]


def measured(rows: Json, cases: Iterable[str]) -> dict[str, Json]:
    """The row of each case that has been run at 5,000 samples/s."""
    return {case: rows[label(case, FAST)] for case in cases if label(case, FAST) in rows}


def hotset(pattern: Pattern | Scatter, setting: Setting, seed: int = 1, *,
           name: str = '', **fields: Any) -> Trial:
    workload = {'size': pattern.size, 'pages': pattern.pages, 'scatter': pattern.scatter}
    if isinstance(pattern, Scatter) and pattern.offset:
        workload['address'] = ADDRESS + pattern.offset
    return Trial(name or label(pattern.name, setting, seed), workload,
                 {**pattern.options, 'seed': seed, 'pad': setting.pad}, setting.attrs, **fields)


@functools.cache
def commit() -> str:
    """The last one that changed the kernel or damo."""
    try:
        return host.run(['git', 'log', '-1', '--format=%h', '--', 'mm', 'patches', 'damo'],
                        host.REPO).decode().strip()
    except (host.Error, OSError):
        return 'unknown'


def _boot(group: Sequence[Trial]) -> vm.Result:
    with tempfile.TemporaryDirectory() as directory:
        workload = group[0].workload
        if 'program' in workload:
            inputs.prepare(workload['program'], workload['keys'], Path(directory))
            workload = {**workload, 'inputs': directory}
        plan = json.dumps([
            {**dataclasses.asdict(trial), 'workload': workload, 'flush_tlb': not trial.sampled}
            for trial in group])
        return vm.run(
            f'python3 -m bench.guest.trials {shlex.quote(plan)}',
            vm.Guest(icount=True, mem='2304M',
                     timeout=300 + sum(300 + 5 * trial.seconds for trial in group)),
            echo=True)


def _directory(trial: Trial) -> Path:
    name = re.sub(r'\W+', '-', trial.label)
    return host.BUILD / 'bench' / f'{name}-{host.digest(trial)[:6]}'


def kept(trials: Sequence[Trial]) -> Iterator[tuple[Trial, Json]]:
    """The raw result of each trial's last run, if it had one."""
    for trial in trials:
        if files := {path.name: path.read_bytes() for path in _directory(trial).glob('*')}:
            yield trial, {**json.loads(files['json']), 'files': files,
                          'commit': files['commit'].decode()}


def by_boot(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Trials of one workload share a boot."""
    boots: dict[str, list[Trial]] = {}
    for trial in trials:
        boots.setdefault(json.dumps(trial.workload), []).append(trial)
    return list(boots.values())


def run(group: Sequence[Trial]) -> Iterator[tuple[Trial, Json]]:
    """Run trials of one workload in one boot.  Those before a failure still count."""
    guest = _boot(group)
    done = [trial for i, trial in enumerate(group)
            if f'{i}.json' in guest.files and not guest.splats]
    for trial in done:
        host.write(_directory(trial) / 'commit', commit().encode())
    for name, data in guest.files.items():
        number, _, kind = name.partition('.')
        if int(number) < len(done):
            host.write(_directory(done[int(number)]) / kind, data)
    yield from kept(done)
    if len(done) < len(group):
        raise host.Error(f'"{group[len(done)].label}" failed: '
                         + (guest.trouble or f'status {guest.status}'))
