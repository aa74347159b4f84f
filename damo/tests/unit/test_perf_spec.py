# SPDX-License-Identifier: GPL-2.0

import os
from unittest import mock

import _fake_pmus

from _damo_perf_spec import parse, split_list
from _damon_perf import PerfEvent

HZ = {'freq': True, 'sample_freq': 4000}
USER = {'exclude_kernel': True, 'exclude_hv': True}

GOOD = [
    ('zen4', 'ibs_op/cnt_ctl=1,period=262144/',
     [dict(type=11, pmu='ibs_op', config=1 << 19, sample_period=262144)]),
    ('zen4', 'ibs_op/l3missonly/uP',
     [dict(type=11, pmu='ibs_op', config=1 << 16, config2=1, **HZ, **USER)]),
    ('zen4', 'ibs_op//', [dict(type=11, pmu='ibs_op', **HZ)]),
    ('zen4', 'cpu/event=0x1c2,umask=3/',
     [dict(type=4, config=0x1000003c2, **HZ)]),
    ('skylake', 'cpu/mem-loads,ldlat=30,freq=5000/P',
     [dict(type=4, config=0x1cd, config1=30, freq=True, sample_freq=5000,
           precise_ip=2)]),
    ('skylake', 'cpu/ldlat=28,mem-loads,name=x/:ppp',
     [dict(type=4, config=0x1cd, config1=28, precise_ip=3, **HZ)]),
    ('skylake', 'r20d1:pp', [dict(type=4, config=0x20d1, precise_ip=2, **HZ)]),
    ('skylake', 'cpu/r81d0,period=0x100/ukp',
     [dict(type=4, config=0x81d0, sample_period=256, precise_ip=1,
           exclude_hv=True)]),
    ('alder_lake', 'mem-stores:p',
     [dict(type=10, pmu='cpu_atom', config=0x6d0, precise_ip=1, **HZ),
      dict(type=4, config=0x2cd, precise_ip=1, **HZ)]),
    ('alder_lake', 'instructions',
     [dict(config=4 << 32 | 1, **HZ), dict(config=10 << 32 | 1, **HZ)]),
    ('power10', 'cpu/mem-loads/P', [dict(type=4, config=0x35340401e0, **HZ)]),
    ('power10', 'hv_24x7/cycles_of,core=2/',
     [dict(type=9, pmu='hv_24x7', config=0xe000020000, **HZ)]),
    ('vm', 'minor-faults', [dict(type=1, config=5, sample_period=1)]),
    ('vm', 'minor-faults/freq=4000/', [dict(type=1, config=5, **HZ)]),
    ('skylake', 'mem-loads',
     [dict(type=4, config=0x1cd, config1=3, precise_ip=1, **HZ)]),
    ('skylake', 'CPU/Mem-Loads,LDLAT=30,Freq=4000,Access=Loads/',
     [dict(type=4, config=0x1cd, config1=30, precise_ip=1, access='loads',
           **HZ)]),
    ('sapphire_rapids', 'mem-loads/access=loads/',
     [dict(type=4, config=0x1cd, config1=3, precise_ip=1, **HZ)]),
    ('power10', 'MEM-LOADS', [dict(type=4, config=0x35340401e0, **HZ)]),
    ('skylake', 'llc-load-misses',
     [dict(type=3, config=0x10002, precise_ip=1, **HZ)]),
    ('alder_lake', 'dTLB-stores:pp',
     [dict(type=3, config=4 << 32 | 0x103, precise_ip=2, **HZ),
      dict(type=3, config=10 << 32 | 0x103, precise_ip=2, **HZ)]),
    ('vm', 'cycles', [dict(**HZ)]),
    ('vm', 'cpu-clock/address=branch,cpus=0-3,8,10-11,access=stores,'
     'page_size,may_be_quiet=1/u',
     [dict(type=1, address='branch', cpus='0-3,8,10-11', access='stores',
           page_size=True, may_be_quiet=True, **HZ, **USER)]),
]

BAD = [
    ('skylake', 'mem-load', 'mem-loads, mem-stores.*minor-faults.*PMUs.* cpu'),
    ('skylake', 'ibs_op//', 'PMUs are: breakpoint, cpu,'),
    ('skylake', 'cpu', 'is a PMU.*mem-loads'),
    ('skylake', 'cpu/mem-load/', 'period, freq.*ldlat, umask.*mem-loads'),
    ('skylake', 'cpu/mem-loads', 'expected one event'),
    ('skylake', 'r1,r2', 'expected one event'),
    ('skylake', '', 'expected one event'),
    ('skylake', 'cpu/mem-loads,mem-stores/', 'several events'),
    ('skylake', 'cpu/umask=256/', 'from 0 to 255'),
    ('skylake', 'cpu/ldlat=x/', 'ldlat should be a number'),
    ('skylake', 'cpu/config/', 'needs a value'),
    ('skylake', 'r' + 'f' * 17, 'config should be from'),
    ('skylake', 'r1:pppp', 'wrong modifiers'),
    ('skylake', 'r1:G', 'wrong modifiers.*precise'),
    ('skylake', 'r1:k', 'cannot exclude user'),
    ('vm', 'faults/period=0/', '1 or more'),
    ('vm', 'faults/period=-1/', 'from 0 to'),
    ('vm', 'faults/period/', 'should be a number'),
    ('vm', 'faults/period=1,freq=2/', 'not both'),
    ('vm', 'faults/access=load/', 'all, loads, stores'),
    ('vm', 'faults/address=ip/', 'data, code, branch'),
    ('vm', 'faults/cpus=all/', 'such as 0-3,8'),
    ('vm', 'faults/page_size=2/', '1 or 0'),
    ('power10', 'hv_24x7/cycles_of/', 'needs core='),
    ('arm_spe', 'arm_spe_0/inv_event_filter=1/', 'config3'),
]

# Written after perf's source: a probe, then the event, and a second try of it
PERF = '''#!/bin/sh
case $3 in *mem_inst_retired.all_loads*) ;; *) exit 129;; esac
attr='perf_event_attr:
  type                             4 (cpu)
  config                           0x81d0 (mem_inst_retired.all_loads)
  enable_on_exec                   1
  { bp_addr, config1 }             0x20
----'
echo "perf_event_attr:
  config                           0xa00000000
----
$attr
$attr" >&2'''


class TestSpec(_fake_pmus.PmuTestCase):
    def setUp(self):
        super().setUp()
        _fake_pmus.write_tree(self.root, {'perf': PERF})
        os.chmod(self.root + '/perf', 0o700)
        patch = mock.patch.dict(os.environ, PATH=self.root)
        patch.start()
        self.addCleanup(patch.stop)

    def test_lists(self):
        self.assertEqual(split_list('r1:p, cpu/event=1,cpus=0,2/u,faults,'),
                         ['r1:p', 'cpu/event=1,cpus=0,2/u', 'faults'])
        self.assertRaisesRegex(ValueError, 'no event groups', split_list, '{a,b}')

    def test_perf_resolves_the_names_of_a_model(self):
        self.machine('skylake')
        name = 'mem_inst_retired.all_loads'
        for spec in [name + '/period=9/', 'cpu/%s,period=9/' % name]:
            self.assertEqual(parse(spec), [PerfEvent(
                type=4, config=0x81d0, config1=32, sample_period=9,
                precise_ip=1)])
        os.remove(self.root + '/perf')
        self.assertRaisesRegex(ValueError, 'need perf', parse, name)

    def test_events(self):
        for machine, spec, expected in GOOD:
            with self.subTest(spec):
                self.machine(machine)
                self.assertEqual(parse(spec),
                                 [PerfEvent(**kv) for kv in expected])

    def test_mistakes_say_what_would_work(self):
        for machine, spec, message in BAD:
            with self.subTest(spec):
                self.machine(machine)
                self.assertRaisesRegex(ValueError, message, parse, spec)

    def test_printed_event_can_be_given_again(self):
        for machine, spec, _ in GOOD:
            self.machine(machine)
            for event in parse(spec):
                with self.subTest(event.to_spec()):
                    self.assertEqual(parse(event.to_spec()), [event])
