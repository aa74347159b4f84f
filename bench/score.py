# SPDX-License-Identifier: GPL-2.0
"""Compare DAMON's regions with the truth."""

import bisect
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

# start, end, and what it is ranked by: nr_accesses, age
Region = Sequence[Any]
# How much of something lies in [start, end)
Measure = Callable[[int, int], float]
# What a ranking scores
Judge = Callable[[Iterable[Region]], float]

EVERYWHERE = 0, 1 << 64


def spread(pieces: Iterable[Region]) -> Measure:
    """Each piece's amount (column 2) lies evenly in it.  Pieces are disjoint."""
    ordered = sorted(pieces, key=operator.itemgetter(0))
    starts = [piece[0] for piece in ordered]
    sums = [0, *itertools.accumulate(piece[2] for piece in ordered)]

    def below(address: int) -> float:
        i = bisect.bisect(starts, address) - 1
        if i < 0:
            return 0
        start, end, amount = ordered[i]
        return float(sums[i] + amount * min(1, (address - start) / (end - start)))

    return lambda start, end: below(end) - below(start)


def in_ranges(ranges: Iterable[Region]) -> Measure:
    return spread((r[0], r[1], r[1] - r[0]) for r in ranges)


def length(start: int, end: int) -> float:
    return end - start


def top(regions: Iterable[Region], amount: float, gain: Measure,
        size: Measure = length) -> float:
    """The gain in the first `amount` of the ranked regions' size.

    Regions of equal rank count as one, and the last is taken pro rata: that is
    the mean over all the ways to break the tie.  What no region covers comes last.
    """
    def rank(region: Region) -> tuple[Any, ...]:
        return tuple(region[2:])

    total, rest = 0.0, size(*EVERYWHERE)
    for _, group in itertools.groupby(sorted(regions, key=rank, reverse=True),
                                      rank):
        tied = list(group)
        room = sum(size(r[0], r[1]) for r in tied)
        if room:
            total += min(1, amount / room) * sum(gain(r[0], r[1]) for r in tied)
            amount, rest = amount - room, rest - room
            if amount <= 0:
                return total
    return total + (gain(*EVERYWHERE) - total) * amount / max(rest, amount)


def judge(truth: Iterable[Region], amount: float, size: Measure = length) -> Judge:
    """The share of the accesses that a ranking's first `amount` of memory serves."""
    gain = spread(truth)
    return lambda regions: top(regions, amount, gain, size) / gain(*EVERYWHERE)


def accuracy(regions: Iterable[Region], hot: Sequence[Sequence[int]]) -> float:
    """The share of the hot bytes among as many top-ranked bytes."""
    nr_bytes = sum(r[1] - r[0] for r in hot)
    return top(regions, nr_bytes, in_ranges(hot)) / nr_bytes


def mean(regions: Iterable[Region], column: int, weight: Measure) -> float:
    """The weighted mean of nr_accesses (column 2) or age (3)."""
    pairs = [(weight(r[0], r[1]), r[column]) for r in regions]
    return float(sum(w * value for w, value in pairs)
                 / (sum(w for w, _ in pairs) or 1))


def strip(regions: Iterable[Region], start: int, end: int,
          width: int) -> list[int]:
    """The highest nr_accesses in each of `width` equal parts of a range."""
    cells = [0] * width
    for region in regions:
        first, last = max(region[0], start), min(region[1], end) - 1
        if first <= last:
            for i in range((first - start) * width // (end - start),
                           (last - start) * width // (end - start) + 1):
                cells[i] = max(cells[i], region[2])
    return cells


def cpu(raw: Mapping[str, Any]) -> dict[str, float]:
    """Percent of one CPU."""
    return {'kdamond': 100 * raw['kdamond_ns'] / raw['wall_ns'],
            'handlers': 100 * raw['handler_ns'] / raw['wall_ns'],
            'cpu': 100 * (raw['kdamond_ns'] + raw['handler_ns']) / raw['wall_ns'],
            'with_interrupts': 100 * (raw['kdamond_ns'] + raw['interrupt_ns']) / raw['wall_ns']}


def profile(raw: Mapping[str, Any]) -> list[tuple[str, float]]:
    """kdamond's busiest functions, in percent."""
    total = sum(raw['profile'].values())
    return [(name, 100 * hits / total) for name, hits in raw['profile'].items()][:10]
