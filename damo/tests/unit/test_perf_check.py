# SPDX-License-Identifier: GPL-2.0

import unittest

import _fake_damon

from _damon_perf import PerfEvent, PerfEvents
from damo_perf_check import Result, accuracy_of

# 10 and 11 are hot
PROBES = [(address, address in [10, 11]) for address in range(16)]


class TestJudgement(unittest.TestCase):
    def test_accuracy(self):
        for regions, expected in [
                ([(0, 10, 1), (10, 12, 9), (12, 16, 0)], 1),
                ([(0, 16, 20)], 1 / 8),
                ([], 1 / 8),
                ([(8, 12, 5)], 1 / 2),
                ([(0, 1, 9), (10, 12, 5)], 1 / 2),
                ([(0, 10, 9), (10, 12, 0)], 0)]:
            with self.subTest(regions):
                self.assertAlmostEqual(accuracy_of(regions, PROBES), expected)

    def problems(self, accuracy=0.9, judged=True, error='', **stats):
        event = PerfEvent(error=error, stats={
            'nr_samples': 1000, 'nr_credited': 500, 'nr_lost': 10, **stats})
        result = Result('', accuracy, 1, PerfEvents([event]), judged)
        return ' '.join(result.problems())

    def test_verdict(self):
        self.assertEqual(self.problems(), '')
        self.assertEqual(self.problems(0.1, judged=False), '')
        self.assertIn('accuracy', self.problems(0.79))
        self.assertIn('lost', self.problems(nr_lost=11))
        self.assertIn('silent', self.problems(error='silent'))
        self.assertIn('no sample had an address', self.problems(nr_credited=0))
        self.assertIn('no sample arrived', self.problems(nr_samples=0))


class TestRefusals(_fake_damon.DamonTestCase):
    def test_no_sampler_is_a_verdict(self):
        self.machine('arm_spe')
        self.assertRegex(self.damo('perf_check --perf_event auto/access=loads/', ok=False),
                         '(?s)PMUs: arm_spe_0.*verdict: FAIL.*Arm SPE')

    def test_running_damon_is_left_alone(self):
        self.damo('start --perf_event faults --target_pid 1')
        files = self.files()
        self.assertIn('in use', self.damo('perf_check', ok=False))
        self.assertEqual(self.files(), files)
