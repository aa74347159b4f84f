# SPDX-License-Identifier: GPL-2.0

"""
The files in released/ were written by the first release of these patches, whose
kernel gave no rates: config.* with 'args damon', status.json with 'report damon
--format json', and the record with 'record'.
"""

import json
import os
import zlib

import _fake_damon
import _fake_pmus

import _damo_records

RELEASED = os.path.join(os.path.dirname(os.path.abspath(__file__)), 'released')


def path_of(name):
    return os.path.join(RELEASED, name)


def read(name):
    with open(path_of(name)) as f:
        return f.read()


class TestReleasedFiles(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        _fake_pmus.write_tree(self.root + '/bus/event_source/devices', {
            'memsim': {'type': 40, 'format': {'event': 'config:0-1'},
                       'events': {'loads': 'event=1'}}})

    def test_configurations_load_whole(self):
        for form in ['json', 'yaml']:
            with self.subTest(form):
                out = self.damo(['args', 'damon', '--format', form,
                                 path_of('config.' + form)])
                # Stock damo too loads this null as ''.
                out = out.replace('path": ""', 'path": null').replace(
                        "path: ''", 'path: null')
                self.assertEqual(out.strip(), read('config.' + form).strip())
                self.assertEqual(self.stderr, '')

    def test_status_can_be_started_from(self):
        self.damo(['start', path_of('status.json'), '--target_pid', '1'])
        self.assertEqual([self.in_force[0]['0/' + name] for name in [
            'type', 'config', 'sample_freq']], ['40', '1', '1000'])

    def test_record_loads_whole(self):
        (record,), err = _damo_records.get_damo_records(
                record_files=[path_of('record')])
        self.assertIsNone(err)
        self.assertEqual([k.to_kvpairs() for k in record.damon_records.kdamonds],
                         json.loads(read('record.kdamonds')))
        with open(path_of('record'), 'rb') as f:
            stored, = json.loads(zlib.decompress(f.read()))
        (loaded,), err = _damo_records.get_records(record_file=path_of('record'))
        self.assertEqual(loaded.to_kvpairs(raw=True),
                         {**stored, 'event_name': 'loads'})

    def test_reports_make_no_frequency_of_the_record(self):
        out = self.damo(['report', 'access', '--input', path_of('record')])
        self.assertRegex(out, r'1024.000 KiB +access 85 %')
        self.assertEqual(out.count('total size: 16.000 MiB'), 6)
        out += self.damo(['report', 'heatmap', '--input', path_of('record')])
        self.assertNotRegex(out, r'hz|B per second')
        self.assertIn('16.000 MiB', self.damo([
            'report', 'wss', '--exclude_samples', '0', '--input',
            path_of('record')]))
        self.damo(['report', 'hotset', '--input', path_of('record')], ok=False)
        self.assertIn('has no ranking', self.stderr)
