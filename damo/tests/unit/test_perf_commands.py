# SPDX-License-Identifier: GPL-2.0

import json
import os
from unittest import mock

import _fake_damon
import _fake_pmus

import _damo_pmu
import _damon

TARGET = ' --target_pid 1'
EVERYTHING = (
        ' --perf_event ibs_op/cnt_ctl=1,config1=0xfedcba9876543211,'
        'period=4096,cpus=0,2,access=loads,page_size,may_be_quiet/upp'
        ' --perf_event cpu-clock/address=code,freq=99/ --perf_budget 0.29%'
        ' --perf_interrupt_ns 900 --perf_check_page_tables'
        ' --perf_heat_max_bytes 1M')
TWO_KDAMONDS = (' --kdamond --damon_ctx --damon_target --target_pid 1 %s'
                ' --kdamond --damon_ctx --damon_target --target_pid 2 %s')


class TestCommands(_fake_damon.DamonTestCase):
    def start_everything(self):
        self.damo('start' + EVERYTHING + TARGET)
        return self.in_force[0]

    def test_start_writes_every_setting(self):
        files = self.start_everything()
        self.assertEqual(
            {k: v for k, v in files.items() if not k.startswith('1/')},
            {'nr_perf_events': '2', 'budget_bp': '29', 'interrupt_ns': '900',
             'heat_max_bytes': '1048576', 'heat_bytes': '0',
             'check_page_tables': 'Y', 'overhead_bp': '0', '0/type': '11',
             '0/config': '524288', '0/config1': '18364758544493064721',
             '0/config2': '1', '0/freq': 'N', '0/sample_period': '4096',
             '0/sample_freq': '0', '0/precise_ip': '2', '0/cpus': '0,2',
             '0/exclude_kernel': 'Y', '0/exclude_hv': 'Y', '0/access': 'loads',
             '0/address': 'data', '0/page_size': 'Y', '0/may_be_quiet': 'Y'})
        self.assertEqual(
                (files['1/address'], files['1/freq'], files['1/sample_freq']),
                ('code', 'Y', '99'))

    def test_events_can_be_listed(self):
        self.damo('start --perf_event AUTO/cpus=0,1/,Faults' + TARGET)
        self.assertEqual([self.in_force[0][idx + '/type'] for idx in '01'],
                         ['11', '1'])

    def test_auto_says_what_it_chose(self):
        json.loads(self.damo('args damon --perf_event auto' + TARGET))
        self.assertIn('AMD IBS: ibs_op/cnt_ctl=1,period=auto/', self.stderr)

    def test_settings_survive_files(self):
        expected = self.start_everything()
        for form in ['json', 'yaml', 'json --raw', 'yaml --omit_defaults']:
            with self.subTest(form):
                path = os.path.join(self.root, 'saved.' + form[:4])
                self.damo('args damon --out %s --format %s' % (path, form) +
                          EVERYTHING + TARGET)
                self.damo('tune --perf_event none' + TARGET)
                self.damo('tune ' + path)
                self.assertEqual(self.in_force[0], expected)

    def test_saved_pmu_is_found_by_name(self):
        path = os.path.join(self.root, 'saved.json')
        self.damo('args damon --perf_event auto --out ' + path + TARGET)
        _fake_pmus.write_tree(_damo_pmu.devices_dir(), {'ibs_op': {'type': 9}})
        self.damo('start ' + path)
        self.assertEqual(self.in_force[0]['0/type'], '9')
        self.machine('skylake')
        self.assertIn("no PMU 'ibs_op'", self.damo('tune ' + path, ok=False))

    def test_settings_survive_tune_and_snapshot(self):
        expected = self.start_everything()
        for command in ['tune -s 10ms' + TARGET, 'report access']:
            self.commands.clear()
            self.damo(command)
            self.assertIn('commit', self.commands)
            self.assertEqual(self.in_force[0], expected)

    def test_tune_changes_only_what_it_is_given(self):
        expected = self.start_everything()
        self.damo('tune --perf_budget 0 --perf_no_check_page_tables' + TARGET)
        self.assertEqual(self.in_force[0], {
            **expected, 'budget_bp': '0', 'check_page_tables': 'N'})

    def test_tune_takes_a_file_as_complete(self):
        path = os.path.join(self.root, 'plain.json')
        self.damo('args damon --out ' + path + TARGET)
        self.start_everything()
        self.damo('tune ' + path)
        self.assertEqual(self.in_force[0]['nr_perf_events'], '0')
        self.damo('tune --perf_event faults ' + path)
        self.assertEqual(self.in_force[0]['0/config'], '2')

    def test_start_inherits_nothing(self):
        for options in ['', ' --perf_event faults --perf_event auto']:
            self.write_file(self.kdamonds + '/nr_kdamonds', '0')
            self.damo('start' + options + TARGET)
            expected = self.in_force[0]
            self.damo('stop')
            self.start_everything()
            self.damo('stop')
            self.damo('start' + options + TARGET)
            self.assertEqual(self.in_force[0], expected)

    def test_options_follow_their_context(self):
        self.damo('start --perf_event auto' +
                  TWO_KDAMONDS % ('', '--perf_event faults --perf_budget 2%'))
        self.assertEqual([(f['nr_perf_events'], f['0/type'], f['budget_bp'])
                          for f in self.in_force.values()],
                         [('1', '11', '0'), ('2', '11', '200')])

    def test_refused_start_says_why_and_leaves_nothing_on(self):
        out = self.damo('start' + TWO_KDAMONDS % (
            '--perf_event auto', '--perf_event cycles'), ok=False)
        self.assertRegex(out, 'kdamond 1, perf event 0 .cycles.*' +
                         _fake_damon.REFUSAL)
        self.assertFalse(_damon.any_kdamond_running())

    def test_refused_tune_says_why_and_changes_nothing(self):
        expected = self.start_everything()
        out = self.damo('tune --perf_event cycles' + TARGET, ok=False)
        self.assertIn(_fake_damon.REFUSAL, out)
        self.assertEqual(self.files(), expected)

    def test_mistakes_start_no_command(self):
        for options, message in [
                ('--perf_event ibs_op/cnt=1/', 'cnt_ctl'),
                ('--perf_event auto --perf_budget 5', 'such as 0.5%'),
                ('--perf_event auto --perf_budget 0.001%', 'steps of 0.01%'),
                ('--perf_event auto --perf_interrupt_ns x', 'a number')]:
            with self.subTest(options), mock.patch('subprocess.Popen') as run:
                self.assertIn(message,
                              self.damo('start true ' + options, ok=False))
                run.assert_not_called()

    def test_budget_needs_an_event(self):
        self.assertIn('needs a --perf_event',
                      self.damo('start --perf_budget 1%' + TARGET, ok=False))

    def test_misspelt_key_in_a_file_is_refused(self):
        text = self.damo('args damon --perf_event auto' + TARGET)
        text = ''.join(text.split()).replace('precise_ip', 'precise')
        self.assertIn("has no 'precise'",
                      self.damo('start --kdamonds ' + text, ok=False))

    def test_record_does_not_ignore_the_option(self):
        self.damo('start' + TARGET)
        self.assertIn('already running',
                      self.damo('record --perf_event auto', ok=False))


class TestKernelWithoutPerfEvents(_fake_damon.DamonTestCase):
    has_perf_events = False

    def test_works_as_before(self):
        for command in ['start' + TARGET, 'tune' + TARGET, 'report damon',
                        'report damon --json', 'report access', 'stop']:
            self.assertNotIn('perf', self.damo(command) + self.stderr)

    def test_refuses_the_option(self):
        with mock.patch('subprocess.Popen') as run:
            out = self.damo('start --perf_event auto true', ok=False)
        self.assertIn('CONFIG_DAMON_PERF', out)
        run.assert_not_called()
        self.assertEqual(_damon.nr_kdamonds(), 0)

    def test_refuses_a_file(self):
        path = os.path.join(self.root, 'saved.json')
        self.damo('args damon --perf_event auto --out ' + path + TARGET)
        self.assertIn('CONFIG_DAMON_PERF',
                      self.damo('start ' + path, ok=False))
