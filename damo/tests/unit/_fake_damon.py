# SPDX-License-Identifier: GPL-2.0

"""
Run damo's commands on a directory that acts like the DAMON sysfs interface.
"""

import array
import contextlib
import errno
import io
import os
import shutil
import sys
from unittest import mock

import _fake_pmus

import _damo_fs
import _damo_sysinfo
import _damon
import _damon_features
import _damon_sysfs
import damo
import damo_record


def zeros(names):
    return dict.fromkeys(names.split(), 0)


PERF_EVENTS = {**zeros('nr_perf_events budget_bp overhead_bp'),
               **zeros('heat_max_bytes heat_bytes'),
               'check_page_tables': 'N', 'interrupt_ns': 2000}

# What a write to each nr_* file makes
DIRS = {
    'nr_kdamonds': {'state': 'off', 'pid': -1,
                    'contexts': zeros('nr_contexts')},
    'nr_contexts': {
        'operations': 'vaddr', 'targets': zeros('nr_targets'),
        'schemes': zeros('nr_schemes'),
        'monitoring_attrs': {
            'intervals': {'sample_us': 5000, 'aggr_us': 100000,
                          'update_us': 60000000},
            'nr_regions': {'min': 10, 'max': 1000}}},
    'nr_targets': {'pid_target': 0, 'obsolete_target': 'N',
                   'regions': zeros('nr_regions')},
    'nr_regions': zeros('start end'),
    'nr_schemes': {
        'action': 'stat', 'apply_interval_us': 0, 'target_nid': -1,
        'access_pattern': dict.fromkeys(
            ['sz', 'nr_accesses', 'age'], zeros('min max')),
        'quotas': {
            **zeros('ms bytes reset_interval_ms'),
            'weights': zeros('sz_permil nr_accesses_permil age_permil')},
        'watermarks': {'metric': 'none', **zeros('interval_us high mid low')},
        'stats': zeros('nr_tried sz_tried nr_applied sz_applied qt_exceeds'),
        **dict.fromkeys(['filters', 'core_filters', 'ops_filters'],
                        zeros('nr_filters')),
        'tried_regions': {
            'total_bytes': 4096,
            '0': {'start': 4096, 'end': 8192, 'nr_accesses': 5, 'age': 1,
                  'sz_filter_passed': 0, 'hugepage_density_bp': 19,
                  'events_per_sec': 6000000}}},
    'nr_filters': {'type': 'anon', 'matching': 'N', 'allow': 'N',
                   'memcg_path': '', **zeros('min max')},
    'nr_perf_events': {
        **zeros('type config config1 config2 freq sample_period sample_freq '
                'precise_ip exclude_kernel exclude_hv'),
        'may_be_quiet': 'N', 'page_size': 'N', 'address': 'data',
        'access': 'all', 'cpus': '', 'error': '',
        'stats': zeros('nr_samples nr_credited nr_lost nr_unusable '
                       'nr_unmatched nr_cpus rate nr_throttled nr_base_page '
                       'nr_pmd_page nr_pud_page nr_other_page')},
}

# No process has this number, or a higher one.
NO_PID = 1 << 22

REFUSAL = 'there is no hardware PMU; use a software event'


def ranking(*targets):
    '''Each target is a pid and its (start, end, events a second, samples).'''
    words = [1, len(targets), 10, 0]
    for pid, ranges in targets:
        words += [pid, 1 << 30, len(ranges), 0]
        for start, end, rate, nr_samples in ranges:
            words += [start, end, rate << 10, nr_samples]
    return array.array('Q', words).tobytes()


class DamonTestCase(_fake_pmus.PmuTestCase):
    '''The kernel takes every event but those of type 0.'''
    has_perf_events = True

    def setUp(self):
        super().setUp()
        self.machine('zen4')
        # The perf_events/ that each kdamond last took, and its counts
        self.in_force = {}
        self.counts = {}
        self.kdamonds = os.path.join(self.root,
                                     'kernel/mm/damon/admin/kdamonds')
        _fake_pmus.write_tree(self.kdamonds, zeros('nr_kdamonds'))
        os.mkdir(os.path.join(self.root, 'module'))
        # What update_ranking hands over, and the commands that were given
        self.ranking = None
        self.pids = {}
        self.commands = []
        self.rankings = os.path.join(self.kdamonds, '../rankings')
        if self.has_perf_events:
            os.mkdir(self.rankings)
        sysinfo = _damo_sysinfo.SystemInfo(
                '3.4.1', '7.3.0', sysfs_path=self.root, avail_damon_features=[
                    f for f in _damon_features.features_list
                    if f.name.startswith(('sysfs/', 'interface/damon_sysfs'))
                    and f.upstreamed_version[0].isdigit()])
        for patch in [
                mock.patch.object(_damon_sysfs, 'sysfs_root', self.root),
                mock.patch.object(_damo_sysinfo, 'system_info', sysinfo),
                mock.patch.object(_damo_fs, 'write_file', self.write_file),
                mock.patch.object(_damon, 'initialized', False),
                mock.patch.object(damo_record, 'cleaning', False),
                mock.patch.object(damo_record, 'data_for_cleanup',
                                  damo_record.DataForCleanup()),
                # Or long output would go to a pager.
                mock.patch('os.get_terminal_size',
                           lambda *_: os.terminal_size((80, 10000))),
                mock.patch('os.geteuid', lambda: 0),
                mock.patch('signal.signal'), mock.patch('time.sleep')]:
            patch.start()
            self.addCleanup(patch.stop)

    def perf_dir(self, kdamond=0):
        return '%s/%s/contexts/0/monitoring_attrs/perf_events' % (
                self.kdamonds, kdamond)

    def files(self, kdamond=0):
        '''The parameter files of perf_events/, as {path: content}.'''
        root = self.perf_dir(kdamond)
        files = {}
        for parent, _, names in os.walk(root):
            for name in set(names) - {'error'}:
                path = os.path.join(parent, name)
                if not parent.endswith('stats'):
                    files[os.path.relpath(path, root)] = (
                            _damo_fs.read_file(path)[0].strip())
        return files

    def make_dirs(self, parent, nr_file, nr):
        for name in filter(str.isdigit, os.listdir(parent)):
            shutil.rmtree(os.path.join(parent, name))
        for idx in range(nr):
            path = os.path.join(parent, str(idx))
            _fake_pmus.write_tree(path, DIRS[nr_file])
            if nr_file == 'nr_contexts' and self.has_perf_events:
                _fake_pmus.write_tree(
                        path + '/monitoring_attrs/perf_events', PERF_EVENTS)

    def run_ranking_command(self, kdamond, command):
        path = os.path.join(self.rankings, str(kdamond))
        if command == 'clear_ranking':
            return os.remove(path)
        if not _damon_sysfs.is_kdamond_running(kdamond):
            return os.strerror(errno.ECANCELED)
        if self.in_force[kdamond]['nr_perf_events'] == '0':
            return os.strerror(errno.ENODATA)
        with open(path, 'wb') as f:
            f.write(self.ranking or
                    ranking(*((pid, []) for pid in self.pids[kdamond])))
        return None

    def run_state_command(self, kdamond, command):
        self.commands.append(command)
        if command.endswith('_ranking'):
            return self.run_ranking_command(kdamond, command)
        files = self.files(kdamond)
        events = [str(i) for i in range(int(files.get('nr_perf_events', 0)))]
        if command == 'on' and _damon_sysfs.is_kdamond_running(kdamond):
            return os.strerror(errno.EBUSY)
        if command in ['on', 'commit']:
            ctx = _damon.current_kdamonds()[kdamond].contexts[0]
            if any(int(t.pid or 0) > 2 and not os.path.exists('/proc/%s' % t.pid)
                   for t in ctx.targets):
                return os.strerror(errno.EINVAL)
            errors = {e: {'error': REFUSAL * (files[e + '/type'] == '0')}
                      for e in events}
            if errors:
                _fake_pmus.write_tree(self.perf_dir(kdamond), errors)
            if any(e['error'] for e in errors.values()):
                return 'No such file or directory'
            self.in_force[kdamond] = files
            self.pids[kdamond] = [int(t.pid or 0) for t in ctx.targets
                                  if not t.obsolete]
        if command in ['off', 'update_perf_events_stats'] and events:
            _fake_pmus.write_tree(self.perf_dir(kdamond), {'0': self.counts})
        if command in ['on', 'off']:
            _fake_pmus.write_tree(self.kdamonds,
                                  {str(kdamond): {'state': command}})
        return None

    def write_file(self, path, content):
        self.assertTrue(path.startswith(self.root + os.sep), path)
        parent, name = os.path.split(path)
        err = None
        if not os.path.isfile(path):
            err = 'Permission denied'
        elif name == 'state':
            err = self.run_state_command(int(os.path.basename(parent)),
                                         content)
        elif name == 'obsolete_target':
            _fake_pmus.write_tree(parent, {name: 'NY'[int(content)]})
        elif name == 'cpus' and '5' in content:
            err = os.strerror(errno.ERANGE)
        elif content:   # an empty write does not reach the kernel
            _fake_pmus.write_tree(parent, {name: content.strip()})
            if name in DIRS:
                self.make_dirs(parent, name, int(content))
        return err and 'writing %s to %s failed (%s)' % (content, path, err)

    def damo(self, command, ok=True):
        '''Return stdout, and leave stderr in self.stderr.'''
        out, err = io.StringIO(), io.StringIO()
        words = command.split() if isinstance(command, str) else command
        status = 0
        with mock.patch.object(sys, 'argv', ['damo', *words]), \
                mock.patch('builtins.exit', sys.exit), \
                contextlib.redirect_stdout(out), \
                contextlib.redirect_stderr(err):
            try:
                damo.main()
            except SystemExit as e:
                status = e.code
        self.stderr = err.getvalue()
        self.assertEqual(not status, ok, out.getvalue() + self.stderr)
        return out.getvalue()
