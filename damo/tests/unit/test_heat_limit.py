# SPDX-License-Identifier: GPL-2.0

import os

import _fake_damon
import _fake_pmus

START = ' --target_pid 1 --perf_event faults --perf_heat_max_bytes '


class TestHeatLimit(_fake_damon.DamonTestCase):
    def test_survives_files_and_tune(self):
        for form, size in [('json', '16M'), ('yaml', '16mib'),
                           ('json', '16,384k')]:
            path = os.path.join(self.root, 'saved.' + form)
            self.damo('args damon --format %s --out %s' % (form, path) +
                      START + size)
            self.damo('start ' + path)
            self.damo('tune --target_pid 1 --perf_budget 1%')
            self.assertEqual(self.in_force[0]['heat_max_bytes'], str(16 << 20))
            self.damo('stop')
        self.damo('start --target_pid 1 --perf_event faults')
        self.assertEqual(self.in_force[0]['heat_max_bytes'], '0')

    def test_report_gives_limit_and_use(self):
        self.damo('start' + START + '16M')
        _fake_pmus.write_tree(self.perf_dir(), {'heat_bytes': 3 << 20})
        self.assertRegex(self.damo('report damon'),
                         r'limit: 16.000 MiB\s+heat memory: 3.000 MiB')

    def test_mistakes(self):
        self.assertIn('such as 512M', self.damo('start' + START + '5%', False))
        self.assertIn('too large', self.damo('start' + START + '99999P', False))
