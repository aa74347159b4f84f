# SPDX-License-Identifier: GPL-2.0

"""
Give the fake DAMON cgroups, and the files that confine a context to one.
"""

import os
import shutil
from unittest import mock

import _fake_damon
import _fake_pmus

import _damo_cgroup
import _damo_fs
import _damon_cgroup

CGROUP = {'memory.stat': '', 'cgroup.procs': '', 'cgroup.controllers': 'memory'}
TIER = dict(fast_nid=-1, slow_nid=-1, fast_bytes=0, error='', stats=dict(
    limit_bytes=256 << 20, fast_used_bytes=255 << 20, slow_used_bytes=769 << 20,
    fast_share_bp=9140, promoted_bytes=300 << 20, demoted_bytes=45 << 20,
    split_bytes=0, failed_bytes=4096, nr_rounds=9))


class CgroupTestCase(_fake_damon.DamonTestCase):
    def setUp(self):
        super().setUp()
        self.cgroups = os.path.join(self.root, 'cgroups')
        for path in '', 'a', 'a/child', 'b', 'c', 'system.slice', 'system.slice/db.service':
            self.make_cgroup(path)
        _fake_pmus.write_tree(self.kdamonds, {'min_nr_kdamonds': 0})
        _fake_pmus.write_tree(self.root, {'devices': {'system': {
            'node': {'has_memory': '0-1'}}}})
        for patch in [
                mock.patch.dict(_fake_damon.DIRS['nr_contexts'], cgroup_path=''),
                mock.patch.dict(_fake_damon.DIRS['nr_schemes'], tier=TIER),
                mock.patch.object(_damo_cgroup, 'mount_point', lambda: self.cgroups),
                mock.patch.object(_damo_cgroup, 'misses_hugetlb', lambda: False),
                mock.patch('damo_report_pa_layout.default_paddr_region',
                           lambda: [4096, 1 << 30])]:
            patch.start()
            self.addCleanup(patch.stop)
        self.written = []

    def make_cgroup(self, path):
        _fake_pmus.write_tree(os.path.join(self.cgroups, path), CGROUP)

    def remove_cgroup(self, path):
        shutil.rmtree(os.path.join(self.cgroups, path))
        for idx in _damon_cgroup.idxs_of('/' + path):
            _fake_pmus.write_tree(self.kdamonds, {str(idx): {'state': 'off'}})

    def running(self):
        return _damon_cgroup.running()

    def write_file(self, path, content):
        self.written.append(os.path.relpath(path, self.kdamonds))
        parent, name = os.path.split(path)
        if name == 'cgroup_path':
            return _damo_fs.when_free(path, 'w', lambda f: f.write(content)) and None
        if name == 'min_nr_kdamonds':
            nr = sum(map(str.isdigit, os.listdir(parent)))
            return _fake_pmus.write_tree(parent, {
                **{str(idx): _fake_damon.DIRS['nr_kdamonds']
                   for idx in range(nr, int(content))},
                'nr_kdamonds': max(nr, int(content))})
        if name == 'nr_kdamonds' and self.running():
            return 'Device or resource busy'
        if (name, content) == ('state', 'commit') and (
                int(os.path.basename(parent)) not in self.running()):
            return 'Operation canceled'
        return super().write_file(path, content.strip() if name == 'state' else content)
