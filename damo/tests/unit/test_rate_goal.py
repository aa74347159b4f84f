# SPDX-License-Identifier: GPL-2.0

import os
from unittest import mock

import _fake_damon
import _fake_pmus

import _damon_perf_goal

START = 'start --target_pid 1 '
GOAL_FILES = _fake_damon.zeros('rate_goal usable_rate effective_rate_goal')


class GoalTestCase(_fake_damon.DamonTestCase):
    def rate(self, idx=0):
        '''An event's frequency and period, as the kernel has them.'''
        return tuple(int(self.in_force[0]['%d/sample_%s' % (idx, name)])
                     for name in ['freq', 'period'])


class TestRateGoal(GoalTestCase):
    def setUp(self):
        super().setUp()
        patch = mock.patch.dict(_fake_damon.PERF_EVENTS, GOAL_FILES)
        patch.start()
        self.addCleanup(patch.stop)

    def goal(self):
        return self.in_force[0]['rate_goal']

    def test_auto_follows_the_kernels_goal(self):
        for machine in 'zen4', 'alder_lake', 'power10':
            self.machine(machine)
            self.damo(START + '--perf_event auto')
            self.assertEqual((self.goal(), self.rate()), ('auto', (0, 0)))
            self.damo('stop')

    def test_explicit_rates_keep_their_meaning(self):
        self.damo(START + '--perf_rate 700 --perf_event faults/period=3/,'
                  'cpu-clock/freq=9/,faults,faults/period=AUTO/')
        self.assertEqual([self.rate(idx) for idx in range(4)],
                         [(0, 3), (9, 0), (0, 0), (0, 0)])
        self.damo('stop')
        self.damo(START + '--perf_event auto/period=4096/,faults')
        self.assertEqual((self.goal(), self.rate(), self.rate(1)),
                         ('0', (0, 4096), (0, 1)))

    def test_survives_files_and_tune(self):
        for form, typed in [('json', '20k'), ('yaml', '20,000/s')]:
            path = os.path.join(self.root, 'saved.' + form)
            self.damo('args damon --target_pid 1 --perf_event auto --perf_rate '
                      '%s --format %s --out %s' % (typed, form, path))
            self.damo('start ' + path)
            self.damo('tune --target_pid 1 --perf_budget 1%')
            self.assertEqual((self.goal(), self.rate()), ('20000', (0, 0)))
            for goal in '300', 'auto':
                self.damo('tune --target_pid 1 --perf_rate ' + goal)
                self.assertEqual((self.goal(), self.rate()), (goal, (0, 0)))
            self.damo('stop')

    def test_report_gives_goal_and_rate(self):
        self.damo(START + '--perf_event auto')
        _fake_pmus.write_tree(self.perf_dir(), {'usable_rate': 4321,
                                                'effective_rate_goal': 4400})
        self.assertRegex(self.damo('report damon'),
                         r'(?s)period=auto.*rate goal: auto \(4,400 in force\)'
                         r'\s+usable samples/s: 4,321')

    def test_mistakes(self):
        for options, message in [
                ('--perf_event auto --perf_rate 0', 'from 1 to'),
                ('--perf_event auto --perf_rate ' + '9' * 400, 'from 1 to'),
                ('--perf_event auto --perf_rate 5%', 'such as 5000'),
                ('--perf_event auto/freq=9/ --perf_rate 5', 'period=auto'),
                ('--perf_rate 5', 'needs a --perf_event')]:
            self.assertIn(message, self.damo(START + options, ok=False))


class TestKernelWithNoGoal(GoalTestCase):
    def test_auto_starts_under_perfs_limit(self):
        self.damo(START + '--perf_event auto')
        self.assertEqual(self.rate(), (0, 262144))
        self.machine('skylake')
        path = os.path.join(self.root, 'limit')
        for limit, freq in (100000, 4000), (1000, 1000):
            self.damo('stop')
            _fake_pmus.write_tree(self.root, {'limit': limit})
            with mock.patch.object(_damon_perf_goal, 'max_sample_rate', path):
                self.damo(START + '--perf_event auto')
            self.assertEqual((self.in_force[0]['0/freq'], self.rate()),
                             ('1', (freq, 0)))

    def test_a_goal_is_refused(self):
        self.assertIn('has no perf_events/rate_goal', self.damo(
            START + '--perf_event auto --perf_rate 9', ok=False))
