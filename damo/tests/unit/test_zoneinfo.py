# SPDX-License-Identifier: GPL-2.0

import mmap
import unittest

import _fake_pmus  # noqa: F401 (sets the path up)

from _damo_zoneinfo import node_ranges


def zone(node, pfn, nr_pages):
    text = ('Node %d, zone   Normal\n  pages free     7\n'
            '        spanned  %d\n        present  5\n' % (node, nr_pages))
    return text + ('  start_pfn:           %d\n' % pfn if nr_pages else '')


ZONES = zone(0, 1, 9) + zone(0, 0, 0) + zone(1, 10, 5) + zone(1, 20, 5)


class TestZoneinfo(unittest.TestCase):
    def test_ranges(self):
        page = mmap.PAGESIZE
        self.assertEqual(node_ranges(ZONES, [0]), ([[page, 10 * page]], None))
        self.assertEqual(node_ranges(ZONES, [1])[0],
                         [[10 * page, 15 * page], [20 * page, 25 * page]])

    def test_errors(self):
        self.assertIn('no memory', node_ranges(ZONES + zone(2, 0, 0), [2])[1])
        self.assertIn('interleaved',
                      node_ranges(ZONES + zone(0, 12, 1), [1])[1])
