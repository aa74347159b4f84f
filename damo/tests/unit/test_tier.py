# SPDX-License-Identifier: GPL-2.0

import json
import os
from unittest import mock

import _fake_damon
import _fake_pmus

import _damo_perf_auto
import _damon

STATS = dict(limit_bytes=256 << 20, fast_used_bytes=255 << 20,
             slow_used_bytes=769 << 20, fast_share_bp=9140,
             promoted_bytes=300 << 20, demoted_bytes=45 << 20, split_bytes=0,
             failed_bytes=4096, nr_rounds=9)
TIER = dict(fast_nid=-1, slow_nid=-1, fast_bytes=0, error='', stats=STATS)


class TestTier(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        patch = mock.patch.dict(_fake_damon.DIRS['nr_schemes'], tier=TIER)
        patch.start()
        self.addCleanup(patch.stop)
        self.nodes('0-1', {4: '0', 22: '1'})

    def nodes(self, with_memory, tiers):
        _fake_pmus.write_tree(self.root, {'devices': {
            'system': {'node': {'has_memory': with_memory}},
            'virtual': {'memory_tiering': {
                'memory_tier%d' % n: {'nodelist': nodes}
                for n, nodes in tiers.items()}}}})

    def running(self):
        ctx = _damon.current_kdamonds()[0].contexts[0]
        return ctx, ctx.schemes[0]

    def refusal(self, options):
        with self.assertRaises(AssertionError), mock.patch(
                'sys.exit', side_effect=SystemExit(1)) as exit_:
            self.damo('tier ' + options)
        self.assertNotIn('on', self.commands)
        return exit_.call_args[0][0]

    def test_needs_no_option(self):
        self.assertIn('fast node 0 and slow node 1', self.damo('tier'))
        ctx, scheme = self.running()
        self.assertEqual((ctx.ops, scheme.action, scheme.quotas.sz_bytes),
                         ('paddr', 'tier', 0))
        self.assertEqual(ctx.nr_regions.maximum, 32)
        self.assertEqual(scheme.tier.to_kvpairs(),
                         dict(fast_nid=0, slow_nid=1, fast_bytes=0))

    def test_options_reach_the_kernel_and_outlast_a_report(self):
        self.damo('tier --fast_node 1 --fast_size 1.5gb --max_migration 200m '
                  '--target_pid 1 %d 1' % os.getpid())
        self.damo('report access')
        ctx, scheme = self.running()
        self.assertEqual([int(t.pid) for t in ctx.targets], [1, os.getpid()])
        self.assertEqual(scheme.tier.to_kvpairs(),
                         dict(fast_nid=1, slow_nid=0, fast_bytes=3 << 29))
        self.assertEqual(scheme.quotas.sz_bytes, 200 << 20)

    def test_samples_misses_where_it_can(self):
        self.damo('tier')
        self.assertEqual(self.running()[0].perf_events.events[0].config, 0x90000)

    @mock.patch.dict(_fake_damon.PERF_EVENTS, _fake_damon.zeros(
        'rate_goal usable_rate effective_rate_goal'))
    def test_takes_a_sampling_rate(self):
        self.damo('tier --perf_event auto/period=auto/ --perf_rate 2000')
        self.assertEqual(self.running()[0].perf_events.rate_goal, 2000)

    def test_intel_misses_are_for_big_cores_only(self):
        for machine, terms in [('sapphire_rapids', 'event=0xd1,umask=0x20'),
                               ('sierra_forest', None), ('intel_vm', None)]:
            self.machine(machine)
            choice = _damo_perf_auto.choose_misses('')
            self.assertEqual(choice and choice.terms[:21], terms)

    def test_mistakes_are_named(self):
        for options, words in [
                ('--fast_node 2', 'nodes with memory are 0, 1'),
                ('--fast_node 1 --slow_node 1', 'same node'),
                ('--fast_size 256', 'give a unit'),
                ('--fast_size 25%', 'such as 512M'),
                ('--perf_event none', 'needs samples'),
                ('--target_pid %d' % _fake_damon.NO_PID, 'no process')]:
            self.assertIn(words, self.refusal(options))

    def test_nodes_are_never_guessed(self):
        self.nodes('0-3', {4: '0-1', 22: '2-3'})
        self.assertIn('offer nodes 2, 3', self.refusal(''))
        self.nodes('0-1', {4: '0-1', 22: ''})
        self.assertIn('no slower memory tier', self.refusal(''))

    def test_old_kernel(self):
        del _fake_damon.DIRS['nr_schemes']['tier']
        self.assertIn('no tier action', self.refusal(''))

    def test_report(self):
        self.damo('report tier', False)
        self.damo('tier')
        self.assertRegex(self.damo('report tier'),
                         r'fast +0 +255.000 MiB +91.4%\nslow +1 +769.000 MiB +8.6%')
        found = json.loads(self.damo('report tier --format JSON'))
        self.assertEqual((found['slow'], found['demoted_bytes']),
                         (dict(node=1, bytes=769 << 20, share=0.086), 45 << 20))
