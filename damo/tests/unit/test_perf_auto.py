# SPDX-License-Identifier: GPL-2.0

import contextlib
import errno
import io

import _fake_pmus

import _damo_perf_auto
import _damo_perf_spec


def counting(*types):
    return [(pmu, config, 0, 1) for pmu in types for config in [0x81d0, 0x82d0]]


class TestAuto(_fake_pmus.PmuTestCase):
    def events(self, machine, terms='', modifiers=''):
        self.machine(machine)
        with contextlib.redirect_stderr(io.StringIO()) as err:
            chosen = _damo_perf_auto.choose(terms, modifiers)
            events = [event for _, spec in chosen
                      for event in _damo_perf_spec.parse(spec)]
        self.stderr = err.getvalue()
        return events

    def codes(self, *args):
        return [(e.type, e.config, e.config1, e.precise_ip)
                for e in self.events(*args)]

    def test_loads_and_stores_are_counted_alike(self):
        for machine, expected in {
                'zen4': [(11, 0x80000, 0, 0)],
                'skylake': counting(4),
                'sapphire_rapids': counting(4),
                'granite_rapids': counting(4),
                'sierra_forest': counting(4),
                'tremont': [(4, 0x83d0, 0, 1)],
                'alder_lake': counting(4, 10),
                'arrow_lake_h': counting(4, 10, 11),
                # It has no better.
                'ivybridge': [(4, 0x1cd, 30, 1), (4, 0x2cd, 0, 1)]}.items():
            with self.subTest(machine):
                self.assertEqual(self.codes(machine), expected)
                self.assertNotIn('warning', self.stderr)

    def test_says_where_stores_are_missed(self):
        for machine, expected in {
                'nehalem': [(4, 0x100b, 30, 1)],
                'power10': [(4, 0x35340401e0, 0, 0)],
                'other': [(12, 1, 0, 0)]}.items():
            with self.subTest(machine):
                self.assertEqual(self.codes(machine), expected)
                self.assertIn('cannot sample stores', self.stderr)
                self.events(machine, 'access=loads')
                self.assertEqual(self.stderr, '')

    def test_says_that_ibs_is_taken_from_perf(self):
        self.events('zen4')
        self.assertIn("'perf mem'", self.stderr)

    def test_event_without_addresses_is_passed_over(self):
        for outcome in [[0] * 9, [(1 << 64) - 1], [],
                        OSError(errno.EINVAL, '')]:
            with self.subTest(outcome):
                self.take_samples.side_effect = [[1], outcome, [1], [0, 1]]
                self.assertEqual(self.codes('sapphire_rapids'),
                                 [(4, 0x1cd, 30, 1), (4, 0x2cd, 0, 1)])
                self.assertRegex(self.stderr, 'passed over.*umask=0x82')

    def test_probe_that_shows_nothing_condemns_nothing(self):
        for outcome in [None, OSError(errno.EACCES, '')]:
            self.take_samples.side_effect = [outcome] * 2
            self.assertEqual(self.codes('skylake'), counting(4))
        self.take_samples.side_effect = [[]] * 2
        self.assertEqual(len(self.events('ivybridge')), 2)

    def test_no_pebs_event_is_chosen_in_a_kvm_guest(self):
        self.take_samples.return_value = [0] * 200
        with contextlib.suppress(ValueError):
            self.assertNotIn(4, [e.type for e in self.events('sapphire_rapids')])
        self.assertEqual(self.take_samples.call_count, 2)

    def test_ibs_gets_settings_that_it_takes(self):
        event, = self.events('zen4')
        self.assertTrue(event.follows_goal())
        self.assertFalse(event.exclude_kernel or event.exclude_hv)

    def test_only_filtered_loads_may_be_quiet(self):
        self.assertFalse(any(e.may_be_quiet for e in self.events('alder_lake')))
        self.assertTrue(self.events('nehalem')[0].may_be_quiet)

    def test_terms_override_the_choice(self):
        event, = self.events('zen4', 'freq=900,cpus=0,2', 'u')
        self.assertEqual((event.freq, event.sample_freq, event.cpus,
                          event.config2), (True, 900, '0,2', 1))
        self.assertEqual(self.codes('nehalem', 'ldlat=64', 'pp'),
                         [(4, 0x100b, 64, 2)])

    def test_latency_threshold_takes_the_latency_event(self):
        self.assertEqual(self.codes('skylake', 'ldlat=64,access=loads', 'pp'),
                         [(4, 0x1cd, 64, 2)])
        self.assertEqual(self.codes('skylake', 'ldlat=64'),
                         [(4, 0x1cd, 64, 1), (4, 0x82d0, 0, 1)])

    def test_event_of_one_kind_needs_no_filter(self):
        event, = self.events('sierra_forest', 'cpus=0,2,Access=loads')
        self.assertEqual((event.config, event.access, event.cpus),
                         (0x81d0, 'all', '0,2'))
        self.assertEqual(self.events('zen4', 'access=loads')[0].access, 'loads')

    def test_stores_need_another_event(self):
        self.assertEqual(self.codes('alder_lake', 'access=stores'),
                         [(4, 0x82d0, 0, 1), (10, 0x82d0, 0, 1)])
        self.assertEqual(self.codes('power10', 'access=stores'),
                         [(4, 0x353c0401e0, 0, 0)])

    def test_code_needs_no_memory_sampler(self):
        self.assertEqual(self.codes('vm', 'address=code'), [(1, 0, 0, 0)])
        self.assertEqual(self.codes('arm', 'address=branch'), [(0, 0, 0, 0)])
        self.assertRaisesRegex(ValueError, 'need a CPU PMU',
                               self.events, 'vm', 'address=branch')

    def test_says_why_there_is_none(self):
        for machine, reason in {
                'vm': 'no CPU PMU.*virtual machine',
                'intel_vm': 'neither PEBS nor IBS',
                'amd_vm': 'neither PEBS nor IBS',
                'silvermont': r'\(silvermont\) has no event',
                'arm': r'\(armv8_pmuv3_0\) has no event',
                'arm_spe': 'Arm SPE'}.items():
            with self.subTest(machine):
                self.assertRaisesRegex(ValueError, reason,
                                       self.events, machine, 'access=loads')
