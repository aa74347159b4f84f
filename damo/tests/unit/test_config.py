# SPDX-License-Identifier: GPL-2.0

import os
from unittest import mock

import _fake_damon

import _damo_config

OPTIONS = (' --perf_event faults/freq=4000,access=loads,cpus=0,2/ --target_pid 1'
           ' --damos_action stat --damos_filter allow event_rate 20k max'
           ' --damos_access_rate 0% 100%')


class TestConfig(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        self.yaml = self.damo('args damon --format yaml' + OPTIONS)
        self.json = self.damo('args damon' + OPTIONS).replace(
                'path": null', 'path": ""')     # as stock damo loads it

    def write(self, name, text, encoding='utf-8'):
        path = os.path.join(self.root, name)
        with open(path, 'w', encoding=encoding) as f:
            f.write(text)
        return path

    def edited(self, old, new):
        self.assertIn(old, self.yaml)
        return self.write('c.yaml', self.yaml.replace(old, new))

    def assert_same(self, *words):
        self.assertEqual(self.damo(['args', 'damon', *words]), self.json)
        self.assertEqual(self.stderr, '')

    def test_names_and_encodings(self):
        for name, text, encoding in [
                ('c.yml', self.yaml, 'utf-8'), ('c', self.yaml, 'utf-8'),
                ('C.YAML', self.yaml, 'utf-8-sig'), ('c.yml', self.yaml, 'utf-16'),
                ('c.json', self.json, 'utf-8-sig'), ('c.json', self.json, 'utf-16')]:
            with self.subTest(name=name, encoding=encoding):
                self.assert_same(self.write(name, text, encoding))
        self.assert_same('--kdamonds', self.write('c.yaml', self.yaml))
        self.assert_same(self.json)
        self.assert_same('--kdamonds', self.yaml)

    def test_unambiguous_edits(self):
        for old, new in [('freq: 4000', 'freq: 4,000'), ('loads', 'Loads'),
                         ('0,2', '[0, 2]'), ('0,2', '0, 2'), ('vaddr', 'VADDR'),
                         ('perf_events:', 'Perf_Events:')]:
            with self.subTest(new):
                self.assert_same(self.edited(old, new))

    def test_mistakes_name_the_key(self):
        for old, new, message in [
                ('perf_events:', 'perf_event:', "'perf_event'; is it 'perf_events'"),
                ('refresh_ms: 0', 'perf_events: {}', "under a context's"),
                ('schemes:', 'scheme:', r"contexts\[0\] .* is it 'schemes'"),
                ('aggr_us:', 'agr_us:', "intervals has no 'aggr_us', but 'agr_us'"),
                ('freq: 4000', 'freq: 4.000', r'events\[0\]: sample_freq'),
                ('freq: 4000', 'freq: 40,00', 'sample_freq should be a number'),
                ('us: 5 ms', 'us: soon', "intervals.sample_us cannot be 'soon'"),
                ('aggr_us: 100 ms', 'aggr_us:', 'intervals.* empty: aggr_us'),
                ('vaddr', 'virtual', 'ops should be one of'),
                ('    pause', '\tpause', r'not valid YAML.*line \d+')]:
            with self.subTest(new):
                out = self.damo(['start', self.edited(old, new)], ok=False)
                self.assertRegex(out, 'c.yaml: .*' + message)
        self.assertEqual(self.commands, [])

    def test_files_that_are_no_configuration(self):
        for path, message in [(self.root + '/no.yml', 'No such file'),
                              (self.write('e.yaml', ''), "no list of 'kdamonds'"),
                              (self.write('c.json', '{,}'), 'JSON.*line 1')]:
            self.assertRegex(self.damo(['start', path], ok=False), message)

    def test_commands_stay_commands(self):
        script = self.write('job', '#!/bin/sh\n')
        os.chmod(script, 0o700)
        for target in [script, 'cat c.yaml', '[ 1 ]', '1', 'paddr']:
            self.assertFalse(_damo_config.is_config(target), target)

    def test_what_is_ignored_is_named(self):
        self.damo(['start', self.edited('kdamonds:', 'note: x\nkdamonds:'),
                   '--sample', '1ms'])
        self.assertRegex(self.stderr, "(?s)'note', which is ignored.*--sample")

    def test_pid_of_the_command_line_wins(self):
        path = self.write('c.json', self.json)
        for words in ['--kdamonds %s --target_pid 2', '%s --target_pid 2',
                      '--kdamonds %s 2']:
            self.damo('start ' + words % path)
            self.assertEqual(self.pids.pop(0), [2])
            self.damo('stop')

    def test_pids_must_match_the_targets(self):
        path = self.edited('vaddr', 'paddr')
        with mock.patch('_damon_args.deduce_target_update_args') as run:
            for words in ['--target_pid 2', 'true']:
                out = self.damo('start --kdamonds %s %s' % (path, words), ok=False)
                self.assertIn('has 0 targets that are processes', out)
        run.assert_not_called()

    def test_report_can_be_started_from(self):
        self.damo('start' + OPTIONS)
        expected = self.in_force[0]
        for form in ['json', 'yaml', 'json --raw']:
            path = self.write('c', self.damo('report damon --format ' + form))
            self.damo('stop')
            self.write_file(self.kdamonds + '/nr_kdamonds', '0')
            self.damo('start ' + path)
            self.assertEqual((self.in_force[0], self.stderr), (expected, ''))
