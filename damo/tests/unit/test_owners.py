# SPDX-License-Identifier: GPL-2.0

import array
import json
import mmap
import os
from unittest import mock

import _fake_cgroups
import _fake_damon
import _fake_pmus

import _damo_owners
import _damo_ranking

PAGE = mmap.PAGESIZE
OWN, SHARED = 1 << 63 | 1 << 56, 1 << 63


class TestOwners(_fake_cgroups.CgroupTestCase):
    '''Frames 10 to 19 are ranked, with 100 events a second each.'''

    def setUp(self):
        super().setUp()
        self.proc = os.path.join(self.root, 'proc')
        a, child, b = (os.stat('%s/%s' % (self.cgroups, name)).st_ino
                       for name in ['a', 'a/child', 'b'])
        self.process(7, 'a', [OWN | 11, OWN | 10, SHARED | 14, 0, OWN | 25])
        self.process(8, 'a/child', [SHARED | 14, OWN | 12, 1 << 62 | 1 << 56 | 13])
        self.words('kpagecgroup', [b] * 10 + [a] * 7 + [child] * 3 + [b] * 10)
        self.words('kpagecount', [1] * 10 + [1, 1, 1, 1, 2, 9, 2, 2, 0, 0] + [1] * 10)
        self.ranking = _fake_damon.ranking((0, [(10 * PAGE, 20 * PAGE, 1000, 9000)]))
        for name, value in ('proc', self.proc), ('chunk_pages', 4):
            patch = mock.patch.object(_damo_owners, name, value)
            patch.start()
            self.addCleanup(patch.stop)
        self.damo('start --cgroup a')

    def words(self, path, words):
        with open(os.path.join(self.proc, path), 'wb') as f:
            array.array('Q', words).tofile(f)

    def process(self, pid, cgroup, pagemap):
        _fake_pmus.write_tree(self.cgroups, {cgroup: {'cgroup.procs': '%d\n99' % pid}})
        _fake_pmus.write_tree(self.proc, {str(pid): {
            'comm': 'db',
            'smaps': '0-%x rw-p 0 0:0 0\nPrivate_Dirty:  8 kB' % (len(pagemap) * PAGE)}})
        self.words('%d/pagemap' % pid, pagemap)

    def pages_by(self, options):
        report = json.loads(self.damo(
            'report hotset --share 100% --format json --by ' + options))
        return {group['name']: group['bytes'] // PAGE for group in report['groups']}

    def check(self, options=''):
        self.assertEqual(self.pages_by('cgroup ' + options), {'/a': 7, '/a/child': 3})
        self.assertEqual(self.pages_by('process ' + options), {
            '7 db': 2, '8 db': 1, '[other process]': 1, '[shared]': 4, '[not mapped]': 2})

    def test_live(self):
        self.check()

    def test_from_a_record(self):
        recorder, path = _damo_ranking.Recorder(), self.root + '/record'
        recorder.update()
        recorder.save(path, 0o600)
        self.remove_cgroup('a')
        self.check('--input ' + path)
        self.damo('report hotset --cgroup b --input ' + path, ok=False)
        self.assertIn('no ranking of that cgroup', self.stderr)

    def test_choosing_among_cgroups(self):
        self.damo('start --cgroup b')
        self.damo('report hotset', ok=False)
        self.assertIn('--cgroup: /a, /b', self.stderr)
        self.assertEqual(json.loads(self.damo(
            'report hotset --cgroup b --format json'))['cgroup'], '/b')
        self.damo('report hotset --cgroup c', ok=False)
        self.assertIn('/c is not monitored', self.stderr)
