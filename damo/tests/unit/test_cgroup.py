# SPDX-License-Identifier: GPL-2.0

import json
import os

import _fake_cgroups
import _fake_damon

import _damon
import _damon_cgroup


class TestCgroup(_fake_cgroups.CgroupTestCase):
    def ctx(self, idx=0):
        return _damon.current_kdamonds()[idx].contexts[0]

    def test_paths_as_they_are_typed(self):
        for text in ['a/child', '/a/child', '//a//child/', '0::/a/child',
                     '/sys/fs/cgroup/a/child', 'sys/fs/cgroup/a/child',
                     self.cgroups + '/a/child', 'b/../a/./child']:
            self.damo(['start', '--cgroup', text])
            self.assertEqual(self.running(), {0: '/a/child'}, text)
            self.damo('stop')
        self.damo('start --cgroup /sys/fs/cgroup')
        self.assertEqual(self.running(), {0: '/'})

    def test_a_name_may_hold_anything(self):
        name = os.fsdecode(b'x\\x2d "y" \x1b[2J\xff ')
        self.make_cgroup(name)
        self.damo(['start', '--cgroup', name])
        self.damo('report access')
        self.assertEqual(self.running(), {0: '/' + name})
        self.assertIn(r'cgroup: /x\x2d "y" \x1b[2J\xff', self.damo('report damon'))

    def test_samples_are_the_default(self):
        for option, nr_events in ('', 1), ('--perf_event none', 0):
            self.damo('start --cgroup a ' + option)
            self.assertEqual((self.ctx().ops, len(self.ctx().perf_events.events)),
                             ('paddr', nr_events))
            self.damo('stop')

    def test_mistakes_are_named(self):
        os.remove(self.cgroups + '/c/memory.stat')
        for options, words in [
                ('nope', 'no cgroup /nope'),
                ('DB', 'is it /system.slice/db.service?'),
                ('c', 'no memory controller'),
                ('a 1', 'only one of them'), ('a --target_pid 1', 'only one of them'),
                ('a --ops vaddr', 'only one of them'), ('a true', 'only one of them')]:
            self.assertIn(words, self.damo('start --cgroup ' + options, ok=False))
        self.damo(['start', '--cgroup', ''], ok=False)
        self.assertIn('should be a path', self.stderr)
        os.remove(self.cgroups + '/cgroup.controllers')
        self.assertIn('v2 is not mounted', self.damo('start --cgroup a', ok=False))
        self.assertNotIn('on', self.commands)

    def test_a_kernel_without_it(self):
        del _fake_damon.DIRS['nr_contexts']['cgroup_path']
        self.assertIn('cannot monitor a cgroup', self.damo('start --cgroup a', ok=False))
        self.damo('start paddr')
        self.assertEqual(self.running(), {0: None})
        self.damo('stop')

    def test_tune_keeps_it_and_start_inherits_nothing(self):
        self.damo('start --cgroup a')
        self.damo('tune --aggr 1s')
        self.assertEqual(self.running(), {0: '/a'})
        self.damo('tune --cgroup b')
        self.assertEqual(self.running(), {0: '/b'})
        self.remove_cgroup('b')
        self.damo('start')
        self.assertEqual(self.running(), {0: None})

    def test_a_configuration_holds_it(self):
        config = self.damo('args damon --cgroup a')
        self.assertEqual(json.loads(config)['kdamonds'][0]['contexts'][0]['cgroup'], '/a')
        self.damo(['start', config])
        self.damo(['start', config, '--cgroup', 'b'])
        self.assertEqual((self.running(), self.stderr), ({0: '/a', 1: '/b'}, ''))
        self.damo('stop')
        for old, new, words in [('"paddr"', '"vaddr"', 'needs \'ops: paddr\''),
                                ('"cgroup"', '"cgroups"', 'is it \'cgroup\'')]:
            self.assertIn(words, self.damo(['start', config.replace(old, new)], False))

    def test_a_second_joins_and_leaves_the_first_alone(self):
        self.damo('start --cgroup a')
        self.written.clear()
        self.damo('start --cgroup b')
        self.assertEqual(self.running(), {0: '/a', 1: '/b'})
        self.assertIn('cycles', self.damo('start --cgroup c --perf_event cycles', False))
        self.assertEqual(_damon_cgroup.idxs_of('/c'), [])
        self.damo('stop --cgroup b')
        self.assertEqual(self.running(), {0: '/a'})
        self.assertEqual([path for path in self.written if path.startswith('0/')], [])
        self.assertIn('not monitored', self.damo('stop --cgroup b', ok=False))

    def test_what_cannot_join(self):
        self.damo('start --cgroup a')
        self.assertIn('already monitored', self.damo('start --cgroup a', ok=False))
        self.assertIn('already running', self.damo('start 1', ok=False))
        self.assertIn('/b alone', self.damo('record --cgroup b', ok=False))
        with _damon_cgroup.lock():
            self.assertIn('another damo', self.damo('start --cgroup b', ok=False))
        self.damo('stop')
        self.damo('start 1')
        self.assertIn('already running', self.damo('start --cgroup a', ok=False))

    def test_the_rest_go_on_after_a_removal(self):
        for name in 'ab':
            self.damo('start --cgroup ' + name)
        self.remove_cgroup('a')
        self.damo('report access')
        self.damo('start --cgroup c')
        self.assertEqual(self.running(), {0: '/c', 1: '/b'})
