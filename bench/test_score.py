# SPDX-License-Identifier: GPL-2.0
"""Every published figure goes through these functions."""

import itertools
import random
import unittest

from bench import oracle, score
from bench.trial import PAGE


class Score(unittest.TestCase):
    def test_exact_regions_score_one(self):
        regions = [[0, 10, 0, 9], [10, 20, 5, 0], [20, 99, 1, 9]]
        self.assertEqual(score.accuracy(regions, [[10, 20]]), 1)

    def test_wide_region_counts_pro_rata(self):
        self.assertEqual(score.accuracy([[0, 40, 5, 0]], [[0, 10]]), 0.25)

    def test_age_breaks_ties(self):
        regions = [[0, 10, 5, 1], [10, 20, 5, 2]]
        self.assertEqual(score.accuracy(regions, [[0, 10]]), 0)
        self.assertEqual(score.accuracy(regions, [[10, 20]]), 1)

    def test_address_order_breaks_no_tie(self):
        regions = [[0, 10, 5, 1], [10, 20, 5, 1]]
        self.assertEqual(score.accuracy(regions, [[0, 10]]), 0.5)

    def test_pages_that_are_not_resident_take_no_room(self):
        counts = {0: 6, 100 * PAGE: 3, 200 * PAGE: 1}
        regions = [[0, 150 * PAGE, 1, 0], [150 * PAGE, 300 * PAGE, 0, 0]]
        resident = score.in_pages(dict.fromkeys(counts, 1))
        self.assertEqual(score.top(regions, 2, score.in_pages(counts), resident), 9)

    def test_strip_keeps_a_spot_smaller_than_a_cell(self):
        self.assertEqual(score.strip([[0, 50, 1], [50, 51, 7]], 0, 100, 4),
                         [1, 1, 7, 0])


class Oracle(unittest.TestCase):
    def test_best_ranges_match_brute_force(self):
        for seed in range(50):
            rng = random.Random(seed)
            weights = [rng.choice([0, 0, 0.3, 1]) for _ in range(9)]
            page_price, range_price = rng.random() / 2, rng.random()

            def value(chosen):
                starts = sum(b > a for a, b in zip((0, *chosen), chosen))
                return (sum(w - page_price for w, c in zip(weights, chosen) if c)
                        - starts * range_price)

            ranges = oracle.best_ranges(
                [(i * PAGE, w) for i, w in enumerate(weights) if w],
                page_price, range_price)
            found = [any(a <= i * PAGE < b for a, b, _ in ranges) for i in range(9)]
            self.assertAlmostEqual(
                value(found), max(map(value, itertools.product((0, 1), repeat=9))))

    def test_region_limit_binds(self):
        hot = [i * 1000 * PAGE for i in range(10)]
        weights = dict.fromkeys(hot, 1.0)
        self.assertEqual(oracle.best_score(weights, hot, 21), 1)
        self.assertAlmostEqual(oracle.best_score(weights, hot, 11), 0.5, 1)
