# SPDX-License-Identifier: GPL-2.0

import contextlib
import io
import json
import os

import _fake_damon
import _fake_pmus

import _damo_event_name
import _damo_fs
import _damo_records
import _damon
import _damon_perf_args

SCHEME = (' --target_pid 1 --perf_event faults --damos_action stat'
          ' --damos_filter allow event_rate ')

# Two aggregations, with another boundary in the second
TRACE = ''.join('kdamond.0 9 [000] %d.0: damon:%s\n' % line for line in [
    (1, 'damon_aggregated: target_id=0 nr_regions=2 0-8192: 20 0'),
    (1, 'damon_region_rate: target_id=0 0-8192: 6000000'),
    (1, 'damon_aggregated: target_id=0 nr_regions=2 8192-16384: 0 0'),
    (1, 'damon_region_rate: target_id=0 8192-16384: 0'),
    (2, 'damon_aggregated: target_id=0 nr_regions=2 0-4096: 20 0'),
    (2, 'damon_region_rate: target_id=0 0-4096: 1000'),
    (2, 'damon_aggregated: target_id=0 nr_regions=2 4096-16384: 3 0'),
    (2, 'damon_region_rate: target_id=0 4096-16384: 300')])


def rates(records):
    return [[region.events_per_sec for region in snapshot.regions]
            for record in records for snapshot in record.snapshots]


class TestLive(_fake_damon.DamonTestCase):
    def test_samples_give_events_and_no_hz(self):
        self.damo('start --target_pid 1 --perf_event faults')
        out = self.damo('report access')
        self.assertIn('access 6,000,000 faults/s', out)
        self.assertIn('total rate: 6,000,000 faults/s', out)
        self.assertNotRegex(out, 'hz|bw')
        self.assertIn('1,536,000,000 faults/s/MiB', self.damo([
            'report', 'access', '--format_region', '<event rate per MiB>']))
        for report in ['access', 'attrs']:
            self.assertIn('unknown from samples', self.damo([
                'report', report, '--format', 'set', 'snapshot_tail',
                '<estimated memory bandwidth>']))

    def test_page_tables_give_hz_as_before(self):
        self.damo('start --target_pid 1')
        self.assertRegex(self.damo('report access'), '(?s)50 hz.*memory bw')
        self.assertNotIn('event', self.damo('report access --json'))

    def test_filter_survives_a_file_and_a_snapshot(self):
        path = os.path.join(self.root, 'saved.json')
        for words in ['20000 max', '20,000 MAX', '20K max', '0.02M max']:
            self.damo('args damon --out ' + path + SCHEME + words)
            self.damo('start ' + path)
            self.damo('report access')
            files = _damo_fs.read_files(
                    self.kdamonds + '/0/contexts/0/schemes/0/core_filters/0')
            self.assertEqual(
                    [files[name].strip() for name in ['type', 'min', 'max']],
                    ['event_rate', '20000', str(2**64 - 1)])
            self.assertIn('event_rate [20,000, max] events/s/MiB',
                          self.damo('report damon'))
            self.damo('stop')

    def test_filter_mistakes(self):
        for words, message in [('50', 'a minimum and a maximum'),
                               ('5% max', 'for each MiB'),
                               ('0.5 max', 'whole events'),
                               ('1,5 max', 'whole events'),
                               ('9 8', 'above its maximum')]:
            self.assertIn(message,
                          self.damo('start' + SCHEME + words, ok=False))


class TestRecords(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        self.records, _ = _damo_records.parse_damon_trace(
                TRACE, 'perf-script', _damon.DamonIntervals())
        self.path = os.path.join(self.root, 'record')

    def test_every_format_keeps_the_rates(self):
        with open(self.path + '.kdamonds', 'w') as f:
            json.dump(json.loads(self.damo(
                'args damon --target_pid 1 --perf_event faults --format json'
                ))['kdamonds'], f)
        for form in _damo_records.self_write_supported_file_types:
            _damo_records.write_damon_records(self.records, self.path, form)
            records, _ = _damo_records.get_records(record_file=self.path)
            self.assertEqual(rates(records), [[6000000, 0], [1000, 300]])
            self.assertEqual(records[0].event_name, 'faults')

    def test_heatmap_has_no_hz(self):
        _damo_records.write_damon_records(self.records, self.path, 'json')
        out = self.damo('report heatmap --input ' + self.path)
        self.assertIn('logarithmic', out)
        self.assertNotIn('hz', out)

    def test_rates_follow_a_cut_a_merge_and_a_mean(self):
        snapshots = self.records[0].snapshots
        left, right = _damo_records.filter_by_addr(
                snapshots[1].regions[1], [[4096, 8192], [8192, 1 << 20]])
        self.assertEqual([left.events_per_sec, right.events_per_sec],
                         [100, 200])
        whole, = _damo_records.merged_regions([left, right])
        self.assertEqual(whole.events_per_sec, 300)
        mean = _damo_records.aggregate_snapshots(snapshots)
        self.assertEqual([r.events_per_sec for r in mean.regions],
                         [(6000000 + 1100) // 2, 100])


class TestNames(_fake_pmus.PmuTestCase):
    def test_names(self):
        for machine, specs, name in [
                ('zen4', 'auto', 'ops'),
                ('zen4', 'ibs_op/access=loads/', 'load-cycles'),
                ('zen4', 'ibs_op/cnt_ctl=1/', 'ops'),
                ('zen4', 'ibs_op/cnt_ctl=1,access=stores/', 'stores'),
                ('nehalem', 'auto', 'slow-loads'),
                ('skylake', 'auto/access=stores/', 'stores'),
                ('skylake', 'cache-misses', 'misses'),
                ('skylake', 'r20d1:p', 'events'),
                ('sapphire_rapids', 'auto', 'loads+stores'),
                ('tremont', 'auto', 'accesses'),
                ('power10', 'mem-loads mem-stores', 'loads+stores'),
                ('vm', 'minor-faults major-faults', 'faults'),
                ('vm', 'auto/address=code/', 'CPU-ns')]:
            self.machine(machine)
            with contextlib.redirect_stderr(io.StringIO()):
                events = [event for spec in specs.split()
                          for event in _damon_perf_args.events_for(spec)]
            self.assertEqual(_damo_event_name.of_events(events), name, specs)
