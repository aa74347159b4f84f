# SPDX-License-Identifier: GPL-2.0

import itertools
import os
import re
from pathlib import Path
from unittest import mock

import _fake_cgroups

EXAMPLE = Path(__file__).parents[2] / 'packaging/service.conf'


class TestService(_fake_cgroups.CgroupTestCase):
    def write(self, text, encoding='utf-8'):
        path = os.path.join(self.root, 'service.conf')
        Path(path).write_bytes(text.encode(encoding))
        return path

    def check(self, text, ok=True, encoding='utf-8'):
        out = self.damo(['service', '--check', self.write(text, encoding)], ok)
        return out if ok else self.stderr

    def serve(self, text, *steps):
        '''After each poll, note what runs and take a step.  Then send SIGTERM.'''
        seen, left = [], list(steps)

        def wait(*_):
            seen.append(set(self.running().values()))
            return left.pop(0)() if left else True

        with mock.patch('signal.sigtimedwait', wait), \
                mock.patch('signal.pthread_sigmask'):
            self.out = self.damo(['service', self.write(text)])
        return seen

    def test_the_example_is_off_and_its_lines_work(self):
        text = EXAMPLE.read_text()
        self.assertIn('has no command', self.check(text, ok=False))
        out = self.check(re.sub(r'(?m)^#(?=[a-z]| +--)', '', text))
        self.assertEqual([line.split()[1] for line in out.splitlines()],
                         ['start', 'tier', 'health'])

    def test_as_people_save_it(self):
        for text in ['start --cgroup a\\x2db', '\ufeffstart --cgroup a\\x2db\r\n\r\n',
                     '  sudo damo START\t--cgroup "a\\x2db"  # it\'s ours',
                     'start \\ \r\n  --cgroup\xa0a\\x2db \\\n']:
            self.assertEqual(self.check(text), "damo start --cgroup 'a\\x2db'\n")

    def test_quotes_keep_a_name_whole(self):
        self.assertEqual(self.check('start --cgroup "a #1" # it\'s "ours"'),
                         "damo start --cgroup 'a #1'\n")

    def test_mistakes_name_the_line(self):
        for text, words in [
                ('stop', 'should begin with start'),
                ('start --cgroup', 'expected one argument'),
                ('start --cgroup b --fast 1', 'unrecognized arguments: --fast'),
                ('start --cgroup "b', 'No closing quotation'),
                ('start 1234', 'outlast a reboot'), ('start reboot', 'outlast a reboot'),
                ('tier --target_pid 1', 'outlast a reboot'),
                ('tier --cgroup b --fast_size 4', 'give a unit'),
                ('health', 'needs --output'), ('tier', 'only cgroups'),
                ('start --cgroup /sys/fs/cgroup/a/', 'line 1 has the same')]:
            self.assertRegex(self.check('start --cgroup a\n\n' + text, ok=False),
                             'service.conf, line 3: .*' + words)
        for encoding in 'utf-16', 'utf-16-le':
            self.assertIn('not UTF-8', self.check('start', False, encoding))

    def test_follows_the_cgroups_and_stops_only_its_own(self):
        self.damo('start --cgroup c')
        seen = self.serve('start --cgroup a\nstart --cgroup late',
                          lambda: None, lambda: self.make_cgroup('late'),
                          lambda: self.remove_cgroup('a'), lambda: self.make_cgroup('a'))
        self.assertEqual(seen, [{'/c', '/a'}, {'/c', '/a'}, {'/c', '/a', '/late'},
                                {'/c', '/late'}, {'/c', '/a', '/late'}])
        self.assertEqual(self.out.count('waiting, as there is no cgroup /late'), 1)
        self.assertEqual(self.running(), {0: '/c'})

    def test_a_failure_is_retried_slowly_and_spares_the_rest(self):
        with mock.patch('time.monotonic', side_effect=itertools.count()):
            seen = self.serve('start --cgroup a --perf_event cycles\nstart --cgroup b',
                              *[lambda: None] * 40)
        self.assertEqual(seen[-1], {'/b'})
        self.assertEqual(self.out.count('line 1: failed'), 2)

    def test_the_whole_machine_and_the_last_metrics(self):
        path = Path(self.root, 'health')
        self.assertEqual(self.serve('health --output %s\nstart' % path, lambda: self.assertTrue(
            path.read_text().startswith('ok'))), [{None}] * 2)
        self.assertEqual(self.commands.count('on'), 1)
        self.assertTrue(path.read_text().startswith('off'))
