# SPDX-License-Identifier: GPL-2.0

import json
import os
import shutil
from unittest import mock

import _fake_cgroups
import _fake_damon
import _fake_pmus

MIB = 1 << 20
STEP = dict(nr_samples=1000, nr_credited=900, nr_lost=0, nr_unusable=40,
            nr_unmatched=60, nr_throttled=0)


class TestHealth(_fake_cgroups.CgroupTestCase):
    def setUp(self):
        super().setUp()
        self.step, self.nr_cpus, self.error = dict(STEP), 2, ''
        self.totals = dict(STEP, nr_lost=5000, nr_throttled=3)  # from long ago
        self.ranking = _fake_damon.ranking((0, [
            (0, 2 * MIB, 900, 4500), (2 * MIB, 12 * MIB, 100, 500)]))

    def run_state_command(self, kdamond, command):
        if command == 'update_perf_events_stats':
            self.totals = {name: self.totals[name] + self.step[name] for name in STEP}
            self.counts = {'stats': dict(self.totals, nr_cpus=self.nr_cpus),
                           'error': self.error}
            _fake_pmus.write_tree(self.perf_dir(kdamond), {'overhead_bp': 130})
        return super().run_state_command(kdamond, command)

    def health(self, code, options='--format json'):
        with mock.patch('sys.exit') as exit_, mock.patch('time.monotonic', lambda: 0):
            out = self.damo('health ' + options)
        exit_.assert_called_once_with(code)
        return json.loads(out) if 'json' in options else out

    def test_figures(self):
        self.damo('start --cgroup a')
        self.commands.clear()
        monitor, = self.health(0)['monitors']
        self.assertNotIn('commit', self.commands)
        self.assertEqual(monitor['events'][0]['samples_per_sec'],
                         dict(credited=900, lost=0, unusable=40, unmatched=60))
        self.assertEqual(monitor['events'][0]['samples']['lost'], 5000)
        self.assertEqual((monitor['cgroup'], monitor['overhead']), ('/a', 0.013))
        self.assertEqual([hot['bytes'] for hot in monitor['hot_sets'][1:]],
                         [2 * MIB, 11 * MIB])
        self.assertIn('2.000 MiB serve 90%', self.health(0, ''))

    def test_states(self):
        self.damo('start --cgroup a')
        for code, status, self.error, self.nr_cpus, more in [
                (0, 'ok', 'a commit was refused', 2, {'nr_lost': 10}),
                (1, 'degraded', 'too few samples (checking page tables)', 2, {}),
                (1, 'degraded', '', 2, {'nr_lost': 11}),
                (1, 'degraded', '', 2, {'nr_throttled': 1}),
                (2, 'blind', 'CPU 0: gone (retrying, and checking page tables)', 1, {}),
                (2, 'off', '', 0, {})]:
            self.step = {**STEP, **more}
            report = self.health(code)
            self.assertEqual((report['status'], bool(report['monitors'][0]['reasons'])),
                             (status, bool(code)))

    def test_off(self):
        self.assertIn('not running', self.health(2, ''))
        for name in 'ab':
            self.damo('start --cgroup ' + name)
        self.assertIn('not monitored', self.health(2, '--cgroup a --cgroup c'))
        self.remove_cgroup('b')
        self.assertIn('no cgroup /b', self.health(2, ''))
        self.health(0, '--cgroup a')
        self.damo('stop --cgroup b')
        self.health(0)
        with mock.patch('os.geteuid', lambda: 1000):
            self.assertIn('as root', self.health(2, ''))
        shutil.rmtree(self.kdamonds)
        self.assertIn('no DAMON', self.health(2, ''))

    def test_page_tables_alone_are_healthy(self):
        self.damo('start 1')
        self.assertIn('kdamond 0 (process 1): ok', self.health(0, ''))

    def test_prometheus(self):
        name = os.fsdecode(b'a\\x2d"} 1 #\r\xff')
        self.make_cgroup(name)
        self.damo(['start', '--cgroup', name])
        label = r'cgroup="/a\\x2d\"} 1 #\\r\\xff"'
        lines = self.health(0, '--format Prometheus').split('\n')
        for line in ['damon_health 0', '# TYPE damon_samples_total counter',
                     'damon_samples_total{%s,event="0",fate="lost"} 5000' % label,
                     'damon_hot_set_bytes{%s,share="0.9"} 2097152' % label,
                     'damon_enough_samples{%s} 1' % label]:
            self.assertIn(line, lines)

    def test_names_that_print_alike_keep_their_series_apart(self):
        for name in 'a\x01', r'a\x01':
            self.make_cgroup(name)
            self.damo(['start', '--cgroup', name])
        series = [line.rpartition(' ')[0]
                  for line in self.health(0, '--format prometheus').splitlines()
                  if line.startswith('damon_monitor_health')]
        self.assertEqual(len(set(series)), 2, series)

    def test_output_file(self):
        path = self.root + '/out/damo.prom'
        self.damo('health --output ' + path, ok=False)
        self.assertIn('cannot write', self.stderr)
        os.mkdir(self.root + '/out')
        self.assertEqual(self.health(2, '--format prometheus --output ' + path), '')
        self.assertEqual(os.listdir(self.root + '/out'), ['damo.prom'])
        self.assertEqual(os.stat(path).st_mode & 0o777, 0o644)
        os.mkfifo(path + '.fifo')
        self.damo('health --output %s.fifo' % path, ok=False)
        self.assertIn('not a regular file', self.stderr)
