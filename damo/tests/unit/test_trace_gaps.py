# SPDX-License-Identifier: GPL-2.0

import json
import os
import random

import _fake_damon

import _damo_records
import _damon
import damo_report_record_info

MIB = 1 << 20


def aggregation(second, nr_regions, target=0, pid=9):
    '''Its lines, a microsecond apart.  Each region's age is the second.'''
    return ['kdamond.0 %d [000] %d.%06d: damon:damon_aggregated: target_id=%d '
            'nr_regions=%d %d-%d: %d %d' % (
                pid, second, 100 * target + i, target, nr_regions, i * MIB,
                (i + 1) * MIB, i, second) for i in range(nr_regions)]


def parse(lines):
    records, err = _damo_records.parse_damon_trace(
            '\n'.join(lines), 'perf-script', _damon.DamonIntervals())
    assert err is None, err
    return records


def shape(record):
    '''For each snapshot, the second and the MiB of each region.'''
    return [[(r.age.aggr_intervals, r.start // MIB) for r in snapshot.regions]
            for snapshot in record.snapshots]


def part(second, first, end):
    return [(second, i) for i in range(first, end)]


class TestTraceGaps(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        self.path = os.path.join(self.root, 'record')
        with open(self.path + '.kdamonds', 'w') as f:
            json.dump(json.loads(self.damo(
                'args damon --target_pid 1 --format json'))['kdamonds'], f)

    def report(self, name, records):
        _damo_records.write_damon_records(records, self.path, 'json')
        return self.damo('report %s --input %s' % (name, self.path))

    def test_tracing_starts_inside_an_aggregation(self):
        for sizes in [(4, 4, 4), (4, 2, 3), (4, 6, 5)]:
            lines = [line for second, size in enumerate(sizes, 1)
                     for line in aggregation(second, size)]
            for missed in range(4):
                with self.subTest(sizes=sizes, missed=missed):
                    records = parse(lines[missed:])
                    self.assertIn('total size', self.report('access', records))
                    self.assertEqual(shape(records[0]), [
                        part(1, missed, 4), part(2, 0, sizes[1]),
                        part(3, 0, sizes[2])])

    def test_a_loss_ends_where_the_next_aggregation_goes_on(self):
        record, = parse(aggregation(1, 4)[:2] + aggregation(2, 5)[2:] +
                        aggregation(3, 5))
        self.assertEqual(shape(record),
                         [part(1, 0, 2), part(2, 2, 5), part(3, 0, 5)])

    def test_lost_lines_spoil_only_their_own_snapshots(self):
        for seed in range(200):
            rng = random.Random(seed)
            lines, expected = [], {}
            for second in range(1, 7):
                for target in range(2):
                    whole = aggregation(second, rng.randint(2, 5), target)
                    # Only a loss that spans two aggregations can join them.
                    kept = [i for i in range(len(whole))
                            if second % 2 == 0 or rng.random() < 0.6]
                    lines += [whole[i] for i in kept]
                    if kept:
                        expected.setdefault(target, []).append(
                                [(second, i) for i in kept])
            self.assertEqual({r.target_id: shape(r) for r in parse(lines)},
                             expected, seed)

    def test_two_kdamonds_at_once(self):
        both = zip(aggregation(1, 3), aggregation(1, 3, pid=10))
        record, = parse([line for pair in both for line in pair])
        self.assertEqual(shape(record), [part(1, 0, 3)] * 2)

    def test_trace_cmd_tells_of_a_loss_and_changes_cpu(self):
        lines = [line.replace(' 9 [000]', '-9 [%03d]' % cpu).replace('damon:', '')
                 for cpu, line in enumerate(aggregation(1, 3))]
        record, = parse(['CPU:0 [12 EVENTS DROPPED]', *lines,
                         'CPU:0 [EVENTS DROPPED]'])
        self.assertEqual(shape(record), [part(1, 0, 3)])

    def test_a_short_snapshot_does_not_change_the_areas(self):
        for kept in [range(6), [4, 5], [2, 3, 4, 5], [0, 1, 2, 4, 5]]:
            records = parse([aggregation(1, 6)[i] for i in kept] +
                            aggregation(2, 6))
            for snapshot in records[0].snapshots:
                for region in snapshot.regions:
                    shift = {0: 0, 5: 200 * MIB}.get(region.start // MIB, 100 * MIB)
                    region.start += shift
                    region.end += shift
            guide, = damo_report_record_info.get_guide_info(records)
            self.assertEqual(
                    [(start // MIB, end // MIB) for start, end in guide.regions()],
                    [(0, 1), (101, 105), (205, 206)], kept)

    def test_a_lone_snapshot_with_no_intervals(self):
        with open(self.path + '.txt', 'w') as f:
            f.write('\n'.join(aggregation(1, 4)) + '\n')
        self.assertIn('x-axis', self.damo('report heatmap --input ' + f.name))

    def test_a_target_with_one_snapshot(self):
        records = parse(aggregation(1, 2) + aggregation(1, 2, target=1) +
                        aggregation(2, 2, target=1))
        self.assertEqual([r.snapshots[0].end_time - r.snapshots[0].start_time
                          for r in records], [10**8, 10**9])
        self.assertEqual(self.report('access', records).count('total size'), 3)

    def test_two_schemes_may_trace_one_region(self):
        record, = parse([
            'kdamond.0 9 [000] 1.%d: damon:damos_before_apply: ctx_idx=0 '
            'scheme_idx=%d target_idx=0 nr_regions=2 0-4096: 0 1' % (i, i)
            for i in range(2)])
        self.assertEqual(shape(record), [[(1, 0), (1, 0)]])

    def stored_out_of_order(self):
        '''As an older damo, or damo adjust, leaves a record.'''
        records = parse(aggregation(1, 4) + aggregation(2, 4))
        for snapshot in records[0].snapshots:
            snapshot.regions = snapshot.regions[2:] + snapshot.regions[:2]
        return records

    def test_regions_out_of_order_are_drawn_in_order(self):
        for name in ['access', 'attrs']:
            with self.subTest(report=name):
                drawn = [self.report(
                    name + ' --format set snapshot_head <heatmap>', records)
                    for records in [self.stored_out_of_order(), parse(
                        aggregation(1, 4) + aggregation(2, 4))]]
                self.assertIn('min/max', drawn[0])
                self.assertEqual(*[out.partition('min/max')[0] for out in drawn])

    def test_a_stored_snapshot_is_not_split(self):
        records = self.stored_out_of_order()
        _damo_records.write_damon_records(records, self.path, 'perf_script')
        read, _ = _damo_records.get_records(record_file=self.path)
        self.assertEqual(shape(read[0]), shape(records[0]))
