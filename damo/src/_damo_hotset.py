# SPDX-License-Identifier: GPL-2.0

"""
Sort a ranking, hottest first, and cut hot sets from it.

Whatever is done to every range is a map() or the like, which runs in C.
"""

from __future__ import annotations

import bisect
import dataclasses
import math
from itertools import accumulate, compress
from operator import ne, sub, truediv

import _damo_ranking

# With fewer samples than one for this much, hot pieces of the size of a huge
# page cannot be told from the memory around them.
max_bytes_per_sample = 1 << 20

# With fewer, chance and the choice of the ranges can move a share by 0.05.
min_samples = 4000


@dataclasses.dataclass
class Part:
    '''What a hot set has of one target, in address order.'''
    target: _damo_ranking.Target
    starts: list[int]
    ends: list[int]
    rates: list[float]

    def shorten(self, idx: int, by: int) -> None:
        self.rates[idx] *= 1 - by / (self.ends[idx] - self.starts[idx])
        self.ends[idx] -= by

    def joined(self) -> tuple[list[int], list[int]]:
        '''The starts and ends, with neighbours made one.'''
        apart = list(map(ne, self.starts[1:], self.ends))
        return (list(compress(self.starts, [True, *apart])),
                list(compress(self.ends, [*apart, True])))


class Curve:
    '''The share of the events that the hottest bytes serve.'''

    def __init__(self, ranking: _damo_ranking.Ranking) -> None:
        self.ranking = ranking
        sizes: list[int] = []
        self.rates: list[int] = []
        for target in ranking.targets:
            sizes += map(sub, target.ends, target.starts)
            self.rates += target.rates
        if min(sizes, default=1) <= 0:
            raise _damo_ranking.RankingError('the ranking has an empty range')
        self.densities = list(map(truediv, self.rates, sizes))
        self.order = sorted(compress(range(len(sizes)), self.rates),
                            key=self.densities.__getitem__, reverse=True)
        # The curve's corners
        self.size_sums: list[int] = [
                0, *accumulate(map(sizes.__getitem__, self.order))]
        self.rate_sums: list[int] = [
                0, *accumulate(map(self.rates.__getitem__, self.order))]
        self.total_bytes = self.size_sums[-1]
        self.total_rate = self.rate_sums[-1]

    def fit(self, size: int) -> int:
        '''The most that a hot set of up to size can have.'''
        return min(size - size % self.ranking.page_size, self.total_bytes)

    def share_of(self, size: int) -> float:
        if size >= self.total_bytes:
            return 1.0
        idx = bisect.bisect_right(self.size_sums, size) - 1
        low, high = self.size_sums[idx:idx + 2]
        rate = self.rates[self.order[idx]] * (size - low) / (high - low)
        return (self.rate_sums[idx] + rate) / self.total_rate

    def size_for(self, share: float) -> int:
        '''The least whole pages that serve share, which is above zero.'''
        if share >= 1:
            return self.total_bytes
        rate = share * self.total_rate
        idx = bisect.bisect_left(self.rate_sums, rate, 1, len(self.order)) - 1
        low, high = self.size_sums[idx:idx + 2]
        size = ((high - low) * (rate - self.rate_sums[idx]) /
                self.rates[self.order[idx]])
        page = self.ranking.page_size
        return min(low + math.ceil(round(size / page, 6)) * page, high)

    def hottest(self, size: int) -> list[Part]:
        '''size is up to total_bytes, but not 0.  A range may be cut short.'''
        nr = bisect.bisect_left(self.size_sums, size)
        last, excess = self.order[nr - 1], self.size_sums[nr] - size
        # Of ranges that are equally hot, the sort has put the earlier first.
        least = self.densities[last]
        chosen = [*map(least.__le__, self.densities[:last + 1]),
                  *map(least.__lt__, self.densities[last + 1:])]
        parts = []
        for target in self.ranking.targets:
            mine = chosen[:len(target.starts)]
            del chosen[:len(mine)]
            part = Part(target, list(compress(target.starts, mine)),
                        list(compress(target.ends, mine)),
                        list(compress(target.rates, mine)))
            if 0 <= last < len(mine):
                part.shorten(sum(mine[:last]), excess)
            last -= len(mine)
            parts.append(part)
        return parts

    def samples_needed(self) -> int:
        return max(min_samples, self.size_for(0.9) // max_bytes_per_sample)
