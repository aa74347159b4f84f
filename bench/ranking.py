# SPDX-License-Identifier: GPL-2.0
"""The kernel's ranking, and plain counters that are fed the same samples."""

import collections
import struct
from collections.abc import Iterable, Sequence

from scripts import host

from . import page, score
from .trial import MIB, PAGE, Json

Sample = tuple[int, int]  # address, period
Piece = tuple[int, int, float]  # start, end, and how much is in it
ROW = struct.Struct('<4Q')
RECORD = struct.Struct('<QQII')
HUGE = 2 * MIB


def rates(data: bytes) -> list[Piece]:
    """The one target's ranges in a file of rankings/, with their events a second."""
    (version, nr_targets, shift, _), (_, _, nr_ranges, _), *rows = ROW.iter_unpack(data)
    if (version, nr_targets) != (1, 1):
        raise host.Error(f'cannot read a ranking of version {version}, of {nr_targets} targets')
    return [(start, end, rate / (1 << shift)) for start, end, rate, _ in rows[:nr_ranges]]


def by_density(pieces: Iterable[Piece]) -> list[Piece]:
    return [(start, end, amount / (end - start)) for start, end, amount in pieces if amount]


def samples(raw: Json, nr_logged: int, physical: bool) -> list[Sample]:
    """Those that DAMON had got when the log was so long."""
    log = raw['files']['log'][:nr_logged * RECORD.size]
    if len(log) < nr_logged * RECORD.size:
        raise host.Error("memsim's log of samples was too small")
    return [(phys if physical else addr, period)
            for addr, phys, period, pid in RECORD.iter_unpack(log)
            if physical or pid == raw['pid']]


def counters(seen: Iterable[Sample], grain: int, weighted: bool = False) -> list[Piece]:
    """One exact counter for each chunk."""
    counts: dict[int, int] = collections.defaultdict(int)
    for address, period in seen:
        counts[address // grain] += period if weighted else 1
    return [(chunk * grain, (chunk + 1) * grain, count / grain) for chunk, count in counts.items()]


def compare(judge: score.Judge, data: bytes, seen: Sequence[Sample]) -> Json:
    """The counters count samples or add up their periods, whichever scores more."""
    ranges = rates(data)
    return {'ranking': judge(by_density(ranges)), 'nr_ranges': len(ranges), 'samples': len(seen),
            **{name: max(judge(counters(seen, grain, weighted)) for weighted in (False, True))
               for name, grain in (('small', PAGE), ('huge', HUGE))}}


HEADER = ['Regions', 'Ranking', 'Per 4 KiB', 'Per 2 MiB', 'Best',
          'Over the better counter, at least 1']


def cells(row: Json) -> list[str]:
    ratio = row['ranking'] / max(row['small'], row['huge'])
    return [*(f'{row[key]:.3f}' for key in ('regions', 'ranking', 'small', 'huge', 'best')),
            f'{ratio:.3f}: {page.verdict(round(ratio, 3) >= 1)}']
