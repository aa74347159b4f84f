# SPDX-License-Identifier: GPL-2.0

import json
from unittest import mock

import _fake_cgroups

import _damon


class TestTierCgroup(_fake_cgroups.CgroupTestCase):
    def setUp(self):
        super().setUp()
        self.assertIn('Tiering cgroup /a ',
                      self.damo('tier --fast_node 0 --cgroup a --fast_size 1G'))

    def test_two_at_once(self):
        self.damo('tier --fast_node 0 --cgroup b --fast_size 2G')
        self.damo('report access')
        self.assertEqual(
            [(ctx.cgroup, ctx.schemes[0].tier.fast_bytes)
             for kdamond in _damon.current_kdamonds() for ctx in kdamond.contexts],
            [('/a', 1 << 30), ('/b', 2 << 30)])
        self.assertEqual([json.loads(line)['cgroup'] for line in self.damo(
            'report tier --format json').splitlines()], ['/a', '/b'])
        self.assertNotIn('/a', self.damo('report tier --cgroup b'))

    def test_refusals(self):
        for options, words in [('--cgroup a/child', 'shares its memory'),
                               ('--cgroup /', 'shares its memory'),
                               ('--cgroup a', 'already monitored'),
                               ('--cgroup none', 'no cgroup /none'),
                               ('--cgroup b --target_pid 1', 'only one of them'),
                               ('', 'already running')]:
            with mock.patch('sys.exit') as exit_:
                self.damo('tier --fast_node 0 ' + options)
            self.assertIn(words, exit_.call_args[0][0])
        self.damo('start --cgroup a/child')
        self.assertEqual(self.running(), {0: '/a', 1: '/a/child'})
