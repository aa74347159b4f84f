# SPDX-License-Identifier: GPL-2.0

import array
import errno
import json
import mmap
import os
import random
import shutil
from unittest import mock

import _fake_damon

import _damo_hotset
import _damo_ranking
import damo_record

PAGE = mmap.PAGESIZE
MIB = 1 << 20
START = 'start --target_pid 1 --perf_event faults'

# 10,000 events a second.  The busiest range is not the hottest.
RANGES = [(1 * MIB, 2 * MIB, 3000, 1200), (2 * MIB, 10 * MIB, 4000, 1600),
          (20 * MIB, 21 * MIB, 2000, 800), (30 * MIB, 130 * MIB, 1000, 400),
          (200 * MIB, 300 * MIB, 0, 0)]

MAPS = '''\
00100000-00600000 rw-p 00000000 00:00 0          [heap]
00600000-00a00000 r--p 00000000 08:01 77         /data/my \x1b[2Jdb (deleted)
013ff000-01400000 ---p 00000000 00:00 0
01400000-01500000 rw-p 00000000 00:00 0
01e00000-06400000 rw-p 00000000 00:00 0
'''

ZONEINFO = ''.join(
        'Node %d, zone Normal\n  spanned %d\n  start_pfn: %d\n' % (
            node, size // PAGE, start // PAGE)
        for node, start, size in [(0, 0, 6 * MIB), (1, 6 * MIB, 500 * MIB)])


class HotsetTestCase(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        self.ranking = _fake_damon.ranking((7, RANGES))
        self.proc = {(7, 'maps'): MAPS, (7, 'comm'): 'db\n',
                     ('zoneinfo',): ZONEINFO}
        patch = mock.patch.object(
                _damo_ranking, 'read_proc', lambda *path: self.proc.get(tuple(
                    int(p) if p.isdigit() else p for p in path), ''))
        patch.start()
        self.addCleanup(patch.stop)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.root)

    def hotset(self, options=''):
        return json.loads(self.damo('report hotset --format json ' + options))

    def refusal(self, options=''):
        self.assertEqual(self.damo('report hotset ' + options, ok=False), '')
        return self.stderr


class TestLive(HotsetTestCase):
    def setUp(self):
        super().setUp()
        self.damo(START)

    def test_share(self):
        for share in ['90%', '0.9', '90', '90.0%']:
            report = self.hotset('--share ' + share)
            self.assertEqual([report[key] for key in [
                'bytes', 'share', 'event', 'events_per_sec', 'enough_samples']],
                [10 * MIB, 0.9, 'faults', 9000, True])
            self.assertEqual(report['ranges'], [
                {'start': 1 * MIB, 'end': 10 * MIB, 'pid': 7},
                {'start': 20 * MIB, 'end': 21 * MIB, 'pid': 7}])
            self.assertEqual(self.stderr, '')

    def test_holes_are_not_monitored_memory(self):
        self.assertEqual(self.hotset()['monitored_bytes'], 210 * MIB)

    def test_size_cuts_a_range(self):
        for size in ['4M', '4m', '4 MiB', '4mb', '4,096K', '4.000  MiB',
                     '.00390625g', str(4 * MIB + 1)]:
            report = json.loads(self.damo(
                ['report', 'hotset', '--format', 'json', '--size', size]))
            self.assertEqual([report['bytes'], report['share']], [4 * MIB, 0.6])
            self.assertEqual(report['ranges'][0]['end'], 4 * MIB)

    def test_memory_without_heat_is_never_hot(self):
        for option in ['--size 1T', '--share 100%']:
            report = self.hotset(option)
            self.assertEqual([report['bytes'], report['share']], [110 * MIB, 1])

    def test_text(self):
        out = self.damo('report hotset')
        self.assertIn('10.000 MiB serve 90.0% of the faults', out)
        self.assertIn('10,000 faults/s, from 4,000 samples', out)
        self.assertRegex(out, r'2.000 MiB +50.0% \|\*{25} {25}\|')
        self.assertIn('000000100000-000000a00000     9.000 MiB',
                      self.damo('report hotset --share 90%'))

    def test_changes_nothing(self):
        self.commands.clear()
        self.hotset()
        self.assertEqual(self.commands, ['update_ranking', 'clear_ranking',
                                         'update_perf_events_stats'])

    def groups(self, by):
        return [[group[key] for key in ['name', 'bytes', 'events_per_sec',
                                        'total_events_per_sec']]
                for group in self.hotset('--by ' + by)['groups']]

    def test_by_mapping(self):
        self.assertEqual(self.groups('Mapping'), [
            ['[heap]', 5 * MIB, 5000, 5000],
            ['/data/my \x1b[2Jdb (deleted)', 4 * MIB, 2000, 2000],
            ['[thread stack]', MIB, 2000, 2000],
            ['[anon]', 0, 0, 700], ['[unknown]', 0, 0, 300]])
        out = self.damo('report hotset --by mapping')
        self.assertRegex(out, r'5.000 MiB +50.0% +5,000 +5,000  \[heap\]')
        self.assertIn(r'/data/my \x1b[2Jdb', out)

    def test_rows_of_zeros_are_left_out(self):
        self.ranking = _fake_damon.ranking(
                (7, [(MIB, 2 * MIB, 9000, 9000), (20 * MIB, 80 * MIB, 1, 0)]))
        out = self.damo('report hotset --by mapping')
        self.assertIn('[anon]', out)
        self.assertNotIn('[thread stack]', out)

    def test_several_targets(self):
        self.ranking = _fake_damon.ranking(
                (7, RANGES), (8, []), (9, [(MIB, 2 * MIB, 30000, 3000)]))
        self.assertEqual(self.hotset('--size 2M')['ranges'], [
            {'start': MIB, 'end': 2 * MIB, 'pid': pid} for pid in [7, 9]])
        self.assertEqual(self.groups('process --size 2M'),
                         [['9', MIB, 30000, 30000], ['7 db', MIB, 3000, 10000]])

    def test_physical_memory(self):
        self.assertIn('needs physical', self.refusal('--by node'))
        self.ranking = _fake_damon.ranking((0, RANGES))
        self.assertEqual(self.hotset('--size 1M')['ranges'],
                         [{'start': MIB, 'end': 2 * MIB}])
        self.assertEqual(self.groups('node'), [['node 0', 5 * MIB, 5000, 5000],
                                               ['node 1', 5 * MIB, 4000, 5000]])
        self.assertIn('needs virtual', self.refusal('--by mapping'))

    def test_too_few_samples(self):
        for size, nr_samples in [(MIB, 3999), (64 << 30, 10000)]:
            self.ranking = _fake_damon.ranking((7, [(0, size, 5, nr_samples)]))
            self.assertFalse(self.hotset()['enough_samples'])
            self.assertIn('too few samples', self.stderr)
        self.ranking = _fake_damon.ranking((7, []))
        self.assertIn('too few samples', self.refusal())

    def test_image(self):
        name = 'it\'s "a";`false`.SVG'
        self.damo(['report', 'hotset', '--output', name])
        with open(name) as f:
            self.assertRegex(f.read(), '(?s)<svg.*10.000 MiB serve 90.0%')
        self.assertIn('cannot write', self.refusal('--output no/such.png'))
        with mock.patch.dict(os.environ, PATH=self.root):
            self.assertIn('needs gnuplot', self.refusal('--output a.png'))

    def test_mistakes(self):
        for options, message in [
                ('--share 0', 'above 0'), ('--share 101%', 'up to 100%'),
                ('--share most', 'such as 90%'), ('--size 4X', 'such as 512M'),
                ('--size 4', 'less than a page'), ('--output a.gif', '.png'),
                ('--size 1G --share 1%', 'not allowed'),
                ('--kdamond_idx 3', 'kdamond 3 is not running'),
                ('--input absent', 'absent not found')]:
            self.assertIn(message, self.refusal(options))

    def test_waits_for_another_command(self):
        real, errors = self.run_ranking_command, [errno.EBUSY] * 2
        self.run_ranking_command = lambda *args: (
                os.strerror(errors.pop()) if errors else real(*args))
        self.assertEqual(self.hotset()['bytes'], 10 * MIB)
        errors += [errno.EBUSY] * 100
        self.assertIn('busy', self.refusal())


class TestNothingToRank(HotsetTestCase):
    def test_messages(self):
        self.assertIn('not running', self.refusal())
        self.damo('start --target_pid 1')
        self.assertIn('samples no perf event', self.refusal())
        self.damo('stop')
        self.assertIn('not running', self.refusal())
        shutil.rmtree(self.rankings)
        self.assertIn('CONFIG_DAMON_PERF', self.refusal())


class TestRecord(HotsetTestCase):
    def record(self, options='--perf_event faults'):
        damo_record.cleaning = False
        # The ranking is of a made-up process, and not of the target.
        with mock.patch('_damo_subproc.avail_cmd', lambda _: True), \
                mock.patch('_damon_staged.difference', lambda *_: None):
            self.damo('record --target_pid 1 --snapshot 1s 2 --do_record access '
                      '--exclude_child_tasks ' + options)

    def test_gives_what_was_live(self):
        self.damo(START)
        live = self.hotset('--by mapping')
        self.damo('stop')
        self.record()
        self.ranking, self.proc = b'', {}
        self.assertEqual(self.hotset('--by mapping'), live)
        self.assertEqual(os.stat('damon.data.ranking').st_mode & 0o777, 0o600)

    def test_ranking_stays_with_its_record(self):
        self.record()
        self.record('')
        self.assertIn('has no ranking', self.refusal('--input damon.data'))
        self.assertEqual(self.hotset('--input damon.data.old')['share'], 0.9)

    def test_exit_does_not_wipe_it(self):
        self.damo(START)
        recorder = _damo_ranking.Recorder()
        for nr_samples, kept in [(5, 5), (5000, 5000), (2000, 2000), (3, 2000)]:
            self.ranking = _fake_damon.ranking((7, [(0, MIB, 1, nr_samples)]))
            recorder.update()
            self.assertEqual(recorder.rankings[0].nr_samples, kept)

    def test_an_idle_end_does_not_wipe_it(self):
        self.damo(START)
        recorder = _damo_ranking.Recorder()
        recorder.update()
        self.ranking = _fake_damon.ranking((7, [(0, MIB, 0, 5000)]))
        recorder.update()
        self.assertEqual(recorder.rankings[0].nr_samples, 4000)

    def test_damage(self):
        self.record()
        with open('damon.data.ranking') as f:
            text = f.read()
        for damaged in [text[:-9], '{"a": 1}', '[1]',
                        text.replace('"words": "', '"words": "AAAA')]:
            with open('damon.data.ranking', 'w') as f:
                f.write(damaged)
            self.assertIn('damaged', self.refusal('--input damon.data'))
        for nr_bytes in range(0, len(self.ranking), 8):
            with self.assertRaises(_damo_ranking.RankingError):
                _damo_ranking.parse(array.array('Q', self.ranking[:nr_bytes]))


class TestCurve(HotsetTestCase):
    def test_agrees_with_a_sort_of_the_pages(self):
        rand = random.Random(1)
        for _ in range(100):
            edges = sorted(rand.sample(range(200), 12))
            ranges = [(start * PAGE, end * PAGE, rand.randrange(1, 999), 1)
                      for start, end in zip(edges, edges[1:])
                      if start == edges[0] or rand.random() < 0.7]
            pages = {addr: rate * PAGE / (end - start)
                     for start, end, rate, _ in ranges
                     for addr in range(start, end, PAGE)}
            best, total = sorted(pages.values())[::-1], sum(pages.values())
            curve = _damo_hotset.Curve(_damo_ranking.Ranking(
                0, array.array('Q', _fake_damon.ranking((7, ranges))), 'loads'))
            share = rand.uniform(0.01, 1)
            nr = curve.size_for(share) // PAGE
            self.assertLess(sum(best[:nr - 1]), share * total)
            self.assertGreaterEqual(sum(best[:nr]), share * total)
            part, = curve.hottest(nr * PAGE)
            chosen = [pages[addr] for start, end in zip(*part.joined())
                      for addr in range(start, end, PAGE)]
            self.assertEqual(sorted(chosen)[::-1], best[:nr])
            self.assertAlmostEqual(curve.share_of(nr * PAGE),
                                   sum(chosen) / total)
