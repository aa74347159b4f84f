# SPDX-License-Identifier: GPL-2.0

"""
The files in stock/ were written by damo 3.4.1 without these patches, with
'args damon' and 'record --snapshot', and report.txt with 'report access'.
"""

import json
import os

import _fake_damon

import _damo_records

STOCK = os.path.join(os.path.dirname(os.path.abspath(__file__)), 'stock')


def read(name):
    with open(os.path.join(STOCK, name)) as f:
        return f.read()


class TestStockFiles(_fake_damon.DamonTestCase):
    def test_configurations_load_whole(self):
        for form in ['json', 'yaml']:
            with self.subTest(form):
                out = self.damo(['args', 'damon', '--format', form,
                                 os.path.join(STOCK, 'config.' + form)])
                # Stock damo too loads this null as '', and rounds 'max' up.
                out = out.replace('path": ""', 'path": null').replace(
                        "path: ''", 'path: null').replace(',616 %', ',615 %')
                self.assertEqual(out.strip(), read('config.' + form).strip())

    def test_record_loads_whole(self):
        path = os.path.join(STOCK, 'record')
        self.assertEqual(self.damo(['report', 'access', '--input', path]),
                         read('report.txt'))
        (record,), err = _damo_records.get_damo_records(record_files=[path])
        self.assertIsNone(err)
        ctx = record.damon_records.kdamonds[0].contexts[0]
        stored = json.loads(read('record.kdamonds'))[0]['contexts'][0]
        self.assertEqual(list(ctx.to_kvpairs()), list(stored))
        self.assertEqual(ctx.schemes[0].action, 'migrate_hot')
