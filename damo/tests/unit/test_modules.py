# SPDX-License-Identifier: GPL-2.0

from unittest import mock

import _fake_damon
import _fake_pmus

import _damon
import _damon_modules

START = 'start --target_pid 1'


class TestModules(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        _fake_pmus.write_tree(self.root, {
            'module': {'damon_stat': {'parameters': {'enabled': 'Y'}}}})

    def run_with(self, command, answer, ok):
        '''answer is None if there is no terminal.'''
        with mock.patch('sys.stdin') as stdin, \
                mock.patch('builtins.input', side_effect=[answer]) as ask:
            stdin.isatty.return_value = answer is not None
            out = self.damo(command, ok)
        self.assertEqual(ask.called, answer is not None)
        self.assertEqual(_damon_modules.module_running('damon_stat'), not ok)
        self.assertEqual(_damon.any_kdamond_running(), ok)
        return out

    def test_no_prompt_without_a_terminal(self):
        for command in [START, 'perf_check', 'record --perf_event auto',
                        'record --target_pid 1']:
            with mock.patch('_damo_records.can_record_from_damon_stat'):
                self.assertRegex(self.run_with(command, None, False),
                                 '(?s)damon_stat is running.*--disable_modules')

    def test_flag(self):
        self.run_with(START + ' --disable_modules', None, True)

    def test_terminal(self):
        for answer in ['n', 'no', EOFError]:
            self.run_with(START, answer, False)
        self.run_with(START, '', True)
