# SPDX-License-Identifier: GPL-2.0

import os
from unittest import mock

import _fake_damon
import _fake_pmus
import test_tier

import _damo_fs
from _damon_perf import PerfEvent

START = 'start --target_pid 1 --perf_event '


class TestDecoded(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        self.machine('vm')
        self.architecture('x86_64')

    def architecture(self, name):
        patch = mock.patch('os.uname', return_value=os.uname_result(
            (*os.uname()[:4], name)))
        patch.start()
        self.addCleanup(patch.stop)

    def assert_timer(self):
        files = self.files()
        self.assertEqual(
                [files['0/' + name] for name in
                 ['type', 'config', 'address', 'exclude_kernel']],
                ['1', '0', 'decoded', 'Y'])

    def test_auto_falls_back_and_says_so(self):
        for machine, architecture, reason in [
                ('vm', 'x86_64', 'no CPU PMU'),
                ('intel_vm', 'x86_64', 'neither PEBS nor IBS'),
                ('skylake', 'x86_64', 'gives no data addresses'),
                ('arm_spe', 'aarch64', 'Arm SPE')]:
            with self.subTest(machine):
                self.machine(machine)
                self.architecture(architecture)
                self.take_samples.return_value = [0]
                self.damo(START + 'auto')
                self.assertRegex(self.stderr, '(?s)%s.*CPU time.*auto chose a '
                                 'timer.*address=decoded' % reason)
                self.assert_timer()
                self.damo('stop')

    def test_a_sampler_comes_first_unless_decoding_is_asked_for(self):
        self.machine('zen4')
        self.damo(START + 'auto')
        self.assertEqual(self.files()['0/address'], 'data')
        self.damo('tune --target_pid 1 --perf_event auto/address=Decoded/')
        self.assertNotIn('no memory sampler', self.stderr)
        self.assert_timer()

    def test_any_event_can_be_decoded(self):
        self.machine('skylake')
        self.damo(START + 'r3c/address=decoded/')
        self.assertIn('r3c/freq=4000,address=decoded/', self.damo('report damon'))

    def test_what_a_timer_cannot_do_is_refused(self):
        for terms in ['access=stores', 'ldlat=30']:
            self.assertIn('a timer knows neither',
                          self.damo(START + 'auto/%s/' % terms, ok=False))
        self.architecture('riscv64')
        self.assertIn('no memory sampler', self.damo(START + 'auto', ok=False))

    def test_kernel_that_cannot_decode(self):
        def write_file(path, content):
            if content == 'decoded\n':
                return 'writing %s to %s failed' % (content, path)
            return self.write_file(path, content)

        with mock.patch.object(_damo_fs, 'write_file', write_file):
            self.assertIn('this kernel has no address=decoded',
                          self.damo(START + 'auto', ok=False))

    def test_reports_are_in_time(self):
        self.ranking = _fake_damon.ranking((1, [(4096, 8192, 10**9, 5000)]))
        self.damo(START + 'auto')
        self.assertIn('access 6,000,000 CPU-ns/s', self.damo('report access'))
        self.assertRegex(self.damo('report hotset'),
                         '% of the CPU time\n.*1,000,000,000 CPU-ns/s')

    def test_tiering_is_in_time(self):
        _fake_pmus.write_tree(self.root, {
            'devices': {'system': {'node': {'has_memory': '0-1'}}}})
        with mock.patch.dict(_fake_damon.DIRS['nr_schemes'], tier=test_tier.TIER):
            self.damo('tier --fast_node 0 --slow_node 1')
            self.assert_timer()
            self.assertRegex(self.damo('report tier'), 'Size +CPU time')

    def test_warns_only_if_most_samples_have_no_address(self):
        for nr_unusable, nr_warnings in [(50, 0), (51, 1)]:
            event = PerfEvent(address='decoded', stats={
                'nr_samples': 100, 'nr_unusable': nr_unusable})
            self.assertEqual(len(event.warnings()), nr_warnings)
        self.assertIn('32-bit', event.warnings()[0])
