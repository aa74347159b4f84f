# SPDX-License-Identifier: GPL-2.0

import os
import signal
import subprocess
from unittest import mock

import _fake_damon

import _damo_records
import _damon
import damo_record

# A child and a grandchild, then a second child once the first two have gone
SCRIPT = '''(sleep 100 & echo $BASHPID $!; wait) & wait
sleep 100 & echo $!; wait'''


class TestChildren(_fake_damon.DamonTestCase):
    def poll(self, kdamonds):
        for _ in range(3):
            self.assertIsNone(_damon.add_commit_vaddr_child_targets(kdamonds))
        staged = _damon.current_kdamonds()[0].contexts[0].targets
        self.assertEqual([int(t.pid) for t in staged], self.pids[0])
        return self.pids[0]

    def test_each_child_is_a_target_once_while_it_lives(self):
        with subprocess.Popen(['bash', '-c', SCRIPT], stdout=subprocess.PIPE,
                              start_new_session=True) as script:
            try:
                first = list(map(int, script.stdout.readline().split()))
                self.damo('start --target_pid %d' % script.pid)
                kdamonds = _damon.current_kdamonds()
                self.assertEqual(self.poll(kdamonds), [script.pid, *first])
                self.assertEqual(self.commands.count('commit'), 1)

                os.kill(first[1], signal.SIGTERM)
                second = int(script.stdout.readline())
                self.assertEqual(self.poll(kdamonds), [script.pid, second])
            finally:
                os.killpg(script.pid, signal.SIGKILL)

    def test_exited_command_is_waited_for(self):
        pid = os.posix_spawnp('true', ['true'], os.environ)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        self.assertFalse(_damon.pid_running(pid))
        self.assertFalse(os.path.exists('/proc/%d' % pid))

    def test_start_ends_with_the_monitoring(self):
        with mock.patch('time.sleep', lambda seconds: seconds == 3 and
                        self.write_file(self.kdamonds + '/0/state', 'off')):
            self.damo('start --include_child_tasks --target_pid %d' %
                      os.getpid())

    def test_signal_in_the_middle_of_a_step_leaves_the_record_whole(self):
        def step(kdamonds):
            try:
                damo_record.sighandler(signal.SIGTERM, None)
            except BaseException:
                pass    # as much of damo does

        path = os.path.join(self.root, 'record')
        with mock.patch('_damon.add_commit_vaddr_child_targets', step), \
                mock.patch('_damo_subproc.avail_cmd', lambda _: True):
            self.damo('record --target_pid 1 --do_record access --snapshot 1s '
                      '3 -o ' + path, ok=False)
        self.assertFalse(_damon.any_kdamond_running())
        records, err = _damo_records.get_records(record_file=path)
        self.assertEqual((sum(len(r.snapshots) for r in records), err), (1, None))
