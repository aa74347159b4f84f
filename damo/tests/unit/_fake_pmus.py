# SPDX-License-Identifier: GPL-2.0

"""
bus/event_source/devices/ of several machines, written after the drivers in
Linux 7.3: arch/x86/events/{amd/ibs.c,intel/core.c}, arch/powerpc/perf/ and
drivers/perf/.  None was copied from a real machine.
"""

import os
import shutil
import sys
import tempfile
import unittest
from unittest import mock

src_dir = os.path.join(os.path.dirname(os.path.abspath(__file__)),
                       '..', '..', 'src')
sys.path.insert(0, src_dir)

import _damo_pmu  # noqa: E402

LOAD_LATENCY = {'mem-loads': 'event=0xcd,umask=0x1,ldlat=3',
                'mem-stores': 'event=0xcd,umask=0x2'}
HASWELL = {**LOAD_LATENCY, 'mem-stores': 'event=0xd0,umask=0x82'}
WITH_AUX = {**LOAD_LATENCY, 'mem-loads-aux': 'event=0x03,umask=0x82'}
ATOM = {'mem-loads': 'event=0xd0,umask=0x5,ldlat=3',
        'mem-stores': 'event=0xd0,umask=0x6'}


def intel(name, events, pmu_type=4, max_precise=3):
    return {'type': pmu_type,
            'caps': {'pmu_name': name, 'max_precise': max_precise},
            'format': {'event': 'config:0-7', 'umask': 'config:8-15',
                       'edge': 'config:18', 'cmask': 'config:24-31',
                       'ldlat': 'config1:0-15'},
            'events': {'cpu-cycles': 'event=0x3c', **events}}


AMD_CORE = {'type': 4, 'caps': {'max_precise': 0},
            'format': {'event': 'config:0-7,32-35', 'umask': 'config:8-15'},
            'events': {'cpu-cycles': 'event=0x76'}}
ARM_CORE = {'type': 8, 'cpus': '0-63', 'format': {'event': 'config:0-15'},
            'events': {'cpu_cycles': 'event=0x0011',
                       'mem_access': 'event=0x0013'}}

COMMON = {'software': {'type': 1}, 'tracepoint': {'type': 2},
          'breakpoint': {'type': 5}}

MACHINES = {
    'vm': {'msr': {'type': 7, 'format': {'event': 'config:0-63'},
                   'events': {'tsc': 'event=0x00'}}},
    'zen4': {
        'cpu': AMD_CORE,
        'ibs_fetch': {'type': 10, 'format': {'rand_en': 'config:57'}},
        'ibs_op': {'type': 11, 'caps': {'zen4_ibs_extensions': 1},
                   'format': {'cnt_ctl': 'config:19', 'swfilt': 'config2:0',
                              'l3missonly': 'config:16'}}},
    'amd_vm': {'cpu': AMD_CORE},
    'nehalem': {'cpu': intel(
        'nehalem', {'mem-loads': 'event=0x0b,umask=0x10,ldlat=3'},
        max_precise=2)},
    'ivybridge': {'cpu': intel('ivybridge', LOAD_LATENCY)},
    'skylake': {'cpu': intel('skylake', HASWELL)},
    'intel_vm': {'cpu': intel('skylake', {}, max_precise=0)},
    'sapphire_rapids': {'cpu': intel('sapphire_rapids', WITH_AUX)},
    'granite_rapids': {'cpu': intel('granite_rapids', LOAD_LATENCY)},
    'sierra_forest': {'cpu': intel('crestmont', ATOM)},
    'tremont': {'cpu': intel('Tremont', {})},
    'silvermont': {'cpu': intel('silvermont', {}, max_precise=2)},
    'alder_lake': {
        'cpu_core': intel('alderlake_hybrid', WITH_AUX),
        'cpu_atom': intel('alderlake_hybrid', ATOM, 10)},
    'arrow_lake_h': {
        'cpu_core': intel('arrowlake_h_hybrid', LOAD_LATENCY),
        'cpu_atom': intel('arrowlake_h_hybrid', ATOM, 10),
        'cpu_lowpower': intel('arrowlake_h_hybrid', ATOM, 11)},
    'power10': {
        'cpu': {'type': 4, 'caps': {'pmu_name': 'POWER10'},
                'format': {'event': 'config:0-59'},
                'events': {'mem-loads': 'event=0x35340401e0',
                           'mem-stores': 'event=0x353c0401e0'}},
        'hv_24x7': {'type': 9,
                    'format': {'offset': 'config:32-63',
                               'core': 'config:16-31'},
                    'events': {'cycles_of': 'offset=0xe0,core=?',
                               'cycles_of.unit': 'cycles'}}},
    'arm': {'armv8_pmuv3_0': ARM_CORE},
    'arm_spe': {
        'armv8_pmuv3_0': ARM_CORE,
        'arm_spe_0': {'type': 9, 'cpumask': '0-63',
                      'format': {'load_filter': 'config:33',
                                 'inv_event_filter': 'config3:0-63'}}},
    'other': {'newpmu': {'type': 12, 'format': {'event': 'config:0-7'},
                         'events': {'mem-loads': 'event=0x1'}}},
}


def write_tree(path, tree):
    os.makedirs(path, exist_ok=True)
    for name, content in tree.items():
        if isinstance(content, dict):
            write_tree(os.path.join(path, name), content)
        else:
            with open(os.path.join(path, name), 'w') as f:
                f.write('%s\n' % content)


class PmuTestCase(unittest.TestCase):
    def setUp(self):
        self.root = tempfile.mkdtemp()
        self.addCleanup(shutil.rmtree, self.root)
        self.addCleanup(setattr, _damo_pmu, 'sysfs_root', None)
        _damo_pmu.sysfs_root = self.root
        # The events are not this machine's, so they must not be opened.
        patch = mock.patch('_damo_perf_probe.take_samples', return_value=[4096])
        self.take_samples = patch.start()
        self.addCleanup(patch.stop)

    def machine(self, name):
        shutil.rmtree(_damo_pmu.devices_dir(), ignore_errors=True)
        write_tree(_damo_pmu.devices_dir(), {**COMMON, **MACHINES[name]})
