# SPDX-License-Identifier: GPL-2.0
"""Every published figure goes through these functions."""

import struct
import unittest

from bench import ranking, score, truth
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
        pages = [(at, at + PAGE, count) for at, count in counts.items()]
        self.assertEqual(score.judge(pages, 2 * PAGE, score.in_ranges(pages))(regions), 0.9)

    def test_unranked_memory_comes_last_and_pro_rata(self):
        pieces = [(0, 10, 5), (10, 20, 5), (20, 50, 0)]
        judge = score.judge(pieces, 30, score.in_ranges(pieces))
        self.assertEqual(judge([(0, 10, 1)]), 0.75)
        self.assertEqual(judge([]), 0.6)

    def test_strip_keeps_a_spot_smaller_than_a_cell(self):
        self.assertEqual(score.strip([[0, 50, 1], [50, 51, 7]], 0, 100, 4),
                         [1, 1, 7, 0])


class Truth(unittest.TestCase):
    def test_best_quarter_of_each_shape(self):
        for shape, best in ('power', 0.25 ** (1 / 8)), ('quarter', 0.925):
            pattern = {'shape': shape, 'grain': PAGE, 'parts': 1, 'hot': 90, 'seed': 3}
            pieces = truth.virtual(pattern, {'map': (0, 512 * PAGE)})
            self.assertEqual([piece[0] for piece in pieces], list(range(0, 512 * PAGE, PAGE)))
            self.assertAlmostEqual(score.judge(pieces, 128 * PAGE)(pieces), best)

    def test_heat_goes_with_its_frame(self):
        pagemap = struct.pack('<2Q', 1 << 63 | 7, 1 << 63 | 2)
        self.assertEqual(truth.physical([(0, PAGE, 0.75), (PAGE, 2 * PAGE, 0.25)], pagemap),
                         [(2 * PAGE, 3 * PAGE, 0.25), (7 * PAGE, 8 * PAGE, 0.75)])


class Counters(unittest.TestCase):
    def test_only_the_targets_samples_so_far(self):
        records = [(1, 2, 3, 9), (4, 5, 6, 8), (7, 8, 9, 9)]
        raw = {'pid': 9, 'files': {'log': b''.join(ranking.RECORD.pack(*r) for r in records)}}
        self.assertEqual(ranking.samples(raw, 2, physical=False), [(1, 3)])
        self.assertEqual(ranking.samples(raw, 2, physical=True), [(2, 3), (5, 6)])

    def test_counts_or_periods(self):
        seen = [(0, 1), (3, 1), (4, 8)]
        self.assertEqual(ranking.counters(seen, 4), [(0, 4, 0.5), (4, 8, 0.25)])
        self.assertEqual(ranking.counters(seen, 4, True), [(0, 4, 0.5), (4, 8, 2)])
