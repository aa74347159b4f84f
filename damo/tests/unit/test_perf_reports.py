# SPDX-License-Identifier: GPL-2.0

import json

import _fake_damon


class TestReports(_fake_damon.DamonTestCase):
    def start(self, spec, error='', **stats):
        self.damo('start --target_pid 1 --perf_event ' + spec)
        self.counts = {'error': error, 'stats': {'nr_samples': 1000, **stats}}

    def test_shows_fresh_counts(self):
        self.start('auto/page_size/', 'CPU 3 is silent', nr_credited=900,
                   nr_lost=1, nr_unusable=2, nr_unmatched=97, nr_cpus=7,
                   rate=524288, nr_base_page=600, nr_pmd_page=300)
        out = self.damo('report damon')
        for text in [
                'event 0: ibs_op/config=0x80000,period=262144,page_size/',
                '1,000 (credited 900, lost 1, unusable 2, unmatched 97)',
                'rate: one sample in 524,288, on 7 CPUs',
                'base 600, PMD 300', 'error: CPU 3 is silent', 'overhead: ']:
            self.assertIn(text, out)
        ctx = json.loads(self.damo('report damon --json'))[0]['contexts'][0]
        self.assertEqual(
                ctx['perf_events']['events'][0]['stats']['nr_credited'], 900)
        self.assertNotIn('credited',
                         self.damo('report damon --damon_params --json'))

    def test_warnings(self):
        self.start('faults', 'gone', nr_lost=10, nr_unusable=20,
                   nr_throttled=3)
        for command in ['report damon', 'report access', 'stop']:
            self.damo(command)
            self.assertRegex(
                    self.stderr, r'(?s)gone.*10 of 1000 samples \(1.0 %\) were'
                    ' lost.*20 of 1000 .* no usable address.*throttled it 3')

    def test_ibs_samples_without_an_address_are_normal(self):
        self.start('auto', nr_unusable=1000)
        self.damo('report damon')
        self.assertEqual(self.stderr, '')
