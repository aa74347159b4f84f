# SPDX-License-Identifier: GPL-2.0

import errno
import io
import os
import unittest
from unittest import mock

import _fake_damon
import _fake_pmus
from _fake_damon import NO_PID, REFUSAL

import _damo_fs
import _damon

START = 'start --perf_event auto --target_pid 1'


class TestRefusals(_fake_damon.DamonTestCase):
    def test_second_start_stages_and_runs_nothing(self):
        self.damo(START)
        before = _damon.current_kdamonds()
        for command in ['start', 'record', 'schemes']:
            with self.subTest(command), mock.patch('subprocess.Popen') as run:
                self.assertIn('already running',
                              self.damo(command + ' true', ok=False))
                run.assert_not_called()
                self.assertEqual(_damon.current_kdamonds(), before)

    def test_refused_record_keeps_the_older_ones(self):
        _fake_pmus.write_tree(self.root, {'r': 'new', 'r.old': 'old'})
        self.damo('record --perf_event cycles --target_pid 1 -o %s/r' %
                  self.root, ok=False)
        self.assertEqual(_damo_fs.read_file(self.root + '/r.old')[0], 'old\n')

    def test_refused_tune_to_page_tables_is_not_left_staged(self):
        self.damo(START)
        before = _damon.current_kdamonds()
        out = self.damo('tune --perf_event none --target_pid %d' % NO_PID,
                        ok=False)
        self.assertIn('there is no process %d' % NO_PID, out)
        self.assertEqual(_damon.current_kdamonds(), before)

    def test_snapshot_does_not_commit_what_another_program_staged(self):
        self.damo(START)
        pid_file = self.kdamonds + '/0/contexts/0/targets/0/pid_target'
        for path, value, what in [
                (pid_file, '2', 'targets'),
                (self.perf_dir() + '/nr_perf_events', '0', 'perf events')]:
            self.write_file(path, value)
            out = self.damo('report access', ok=False)
            self.assertIn('the %s in the sysfs files' % what, out)
            self.assertNotIn('commit', self.commands)

    def test_failed_snapshot_leaves_no_scheme(self):
        self.damo('start --target_pid 1')
        self.write_file(self.kdamonds + '/0/contexts/0/targets/0/pid_target',
                        str(NO_PID))
        self.assertIn('no process', self.damo('report access', ok=False))
        self.assertEqual(_damon.current_kdamonds()[0].contexts[0].schemes, [])

    def test_old_refusal_is_not_repeated(self):
        self.assertIn(REFUSAL, self.damo(START.replace('auto', 'cycles'),
                                         ok=False))
        out = self.damo('start --perf_event auto --target_pid %d' % NO_PID,
                        ok=False)
        self.assertNotIn(REFUSAL, out)
        self.assertIn('there is no process %d' % NO_PID, out)

    def test_cpu_that_the_machine_lacks(self):
        _fake_pmus.write_tree(self.root + '/devices/system/cpu',
                              {'possible': '0-3'})
        self.assertRegex(
                self.damo(START.replace('auto', 'auto/cpus=5/'), ok=False),
                'cpus=5 .* CPUs are 0-3')


class TestBusyInterface(unittest.TestCase):
    def read(self, *results):
        with mock.patch('builtins.open', side_effect=results), \
                mock.patch('time.sleep'):
            return _damo_fs.read_file('state')

    def test_waits_for_another_command_but_not_for_ever(self):
        busy = OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        self.assertEqual(self.read(busy, busy, io.StringIO('on')), ('on', None))
        self.assertIn('busy', self.read(*[busy] * 20)[1])
