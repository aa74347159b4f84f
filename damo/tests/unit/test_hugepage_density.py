# SPDX-License-Identifier: GPL-2.0

import json
import os

import _fake_damon

import _damo_fs

SCHEME = (' --target_pid 1 --damos_action collapse'
          ' --damos_filter reject none hugepage_density ')


class TestHugepageDensity(_fake_damon.DamonTestCase):
    def test_filter_survives_a_file_and_a_snapshot(self):
        path = os.path.join(self.root, 'saved.json')
        self.damo('args damon --out ' + path + SCHEME + '50.5% max')
        self.damo('start ' + path)
        self.damo('report access')
        files = _damo_fs.read_files(
                self.kdamonds + '/0/contexts/0/schemes/0/core_filters/0')
        self.assertEqual(
                [files[name].strip() for name in ['type', 'min', 'max']],
                ['hugepage_density', '5050', '10000'])
        self.assertIn('reject none hugepage_density [50.5 %, 100 %]',
                      self.damo('report damon'))

    def test_mistakes(self):
        for words, message in [('50%', 'a minimum and a maximum'),
                               ('50 100', 'such as 0.5%')]:
            self.assertIn(message,
                          self.damo('start' + SCHEME + words, ok=False))

    def test_regions_show_it(self):
        self.damo('start --target_pid 1')
        self.assertIn('0.19 %', self.damo([
            'report', 'access', '--format_region', '<hugepage density>']))
        record, = json.loads(self.damo('report access --json'))
        self.assertEqual(
                record['snapshots'][0]['regions'][0]['hugepage_density_bp'],
                19)
