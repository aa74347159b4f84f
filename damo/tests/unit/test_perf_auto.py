# SPDX-License-Identifier: GPL-2.0

import _fake_pmus

import _damo_perf_auto
import _damo_perf_spec


class TestAuto(_fake_pmus.PmuTestCase):
    def events(self, machine, terms='', modifiers=''):
        self.machine(machine)
        return [event for _, spec in _damo_perf_auto.choose(terms, modifiers)
                for event in _damo_perf_spec.parse(spec)]

    def codes(self, *args):
        return [(e.type, e.config, e.config1, e.precise_ip)
                for e in self.events(*args)]

    def test_choices(self):
        for machine, expected in {
                'zen4': [(11, 0, 0, 0)],
                'nehalem': [(4, 0x100b, 30, 1)],
                'skylake': [(4, 0x1cd, 30, 1)],
                'sapphire_rapids': [(4, 0x81d0, 0, 1)],
                'granite_rapids': [(4, 0x1cd, 30, 1)],
                'sierra_forest': [(4, 0x5d0, 30, 1)],
                'tremont': [(4, 0x81d0, 0, 1)],
                'alder_lake': [(4, 0x81d0, 0, 1), (10, 0x5d0, 30, 1)],
                'arrow_lake_h': [(4, 0x1cd, 30, 1), (10, 0x5d0, 30, 1),
                                 (11, 0x5d0, 30, 1)],
                'power10': [(4, 0x35340401e0, 0, 0)],
                'other': [(12, 1, 0, 0)]}.items():
            with self.subTest(machine):
                self.assertEqual(self.codes(machine), expected)

    def test_ibs_gets_settings_that_it_takes(self):
        event, = self.events('zen4')
        self.assertEqual((event.freq, event.sample_period), (False, 262144))
        self.assertFalse(event.exclude_kernel or event.exclude_hv)

    def test_only_filtered_loads_may_be_quiet(self):
        self.assertEqual([e.may_be_quiet for e in self.events('alder_lake')],
                         [False, True])

    def test_terms_override_the_choice(self):
        event, = self.events('zen4', 'freq=900,cpus=0,2', 'u')
        self.assertEqual((event.freq, event.sample_freq, event.cpus,
                          event.config2), (True, 900, '0,2', 1))
        self.assertEqual(self.codes('skylake', 'ldlat=64', 'pp'),
                         [(4, 0x1cd, 64, 2)])

    def test_stores_need_another_event(self):
        self.assertEqual(self.codes('alder_lake', 'access=stores'),
                         [(4, 0x2cd, 0, 1), (10, 0x6d0, 0, 1)])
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
                                       self.events, machine)
