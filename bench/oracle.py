# SPDX-License-Identifier: GPL-2.0
"""The best regions that a limit on their number allows, found offline."""

import collections
import math
import random
from collections.abc import Mapping, Sequence

from . import score
from .trial import PAGE

Range = tuple[int, int, float]  # start, end, weight per page


def best_ranges(weights: Sequence[tuple[int, float]], page_price: float,
                range_price: float) -> list[Range]:
    """The ranges that hold the most weight, less the prices of what they use.

    `weights` is sorted by address.  This is Viterbi's algorithm with two
    states: the best choice so far that ends inside a range, and the best of all.
    """
    best = total = 0.0
    inside = -math.inf
    previous = start = nr_before = 0
    before = 0.0
    # Each choice that was once the best: its last range, and the choice before.
    choices: list[tuple[Range, int]] = []
    for address, weight in weights:
        inside -= (address - previous) // PAGE * page_price
        if best - range_price - page_price > inside:
            inside = best - range_price - page_price
            start, before, nr_before = address, total, len(choices)
        inside += weight
        total += weight
        previous = address
        if inside > best:
            best, end = inside, address + PAGE
            choices.append(((start, end, (total - before) * PAGE / (end - start)),
                            nr_before))
    ranges, nr = [], len(choices)
    while nr:
        last, nr = choices[nr - 1]
        ranges.append(last)
    return ranges


def best_score(weights: Mapping[int, float], hot: Sequence[int],
               max_regions: int) -> float:
    """Search the prices for the ranges that score best against the truth."""
    ordered, best = sorted(weights.items()), 0.0
    limit = (max_regions - 1) // 2  # a cold region lies between any two
    is_hot = score.in_pages(dict.fromkeys(hot, 1))
    for page_price in (0.7 ** i for i in range(1, 13)):
        low, high = 0.0, 64.0
        for _ in range(10):
            price = (low + high) / 2
            ranges = best_ranges(ordered, page_price, price)
            low, high = (price, high) if len(ranges) > limit else (low, price)
            ranges.sort(key=lambda r: r[2] * (r[1] - r[0]), reverse=True)
            best = max(best, score.top(ranges[:limit], len(hot) * PAGE, is_hot))
    return best / len(hot)


def beliefs(counts: Mapping[int, int], hot: Sequence[int], nr_pages: int,
            nr_samples: int) -> dict[int, float]:
    """Draw samples from exact counts; for each page hit, the chance it is hot."""
    pages = sorted(counts)
    hits = collections.Counter(random.Random(1).choices(
        pages, [counts[page] for page in pages], k=nr_samples))
    nr_hot, nr_cold = len(hot), nr_pages - len(hot)
    hot_hits = sum(hits[page] for page in hot)
    hot_rate, cold_rate = hot_hits / nr_hot, (nr_samples - hot_hits) / nr_cold
    return {page: 1 / (1 + nr_cold / nr_hot * (cold_rate / hot_rate) ** n
                       * math.exp(hot_rate - cold_rate))
            for page, n in hits.items()}
