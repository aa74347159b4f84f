# SPDX-License-Identifier: GPL-2.0

"""
Choose this machine's memory sampler, for '--perf_event auto'.
"""

from __future__ import annotations

import dataclasses

import _damo_perf_spec
import _damo_pmu
from _damo_perf_spec import intel_all_loads
from _damo_pmu import Pmu
from _damon_perf import PerfEvent

# In cycles: 11,000 samples a second on a busy CPU at 3 GHz.
ibs_period = 262144

# In cycles, as 'perf mem' has it.  Leaves out hits in the nearest caches.
load_latency = 30

intel_all_stores = 'event=0xd0,umask=0x82'

# These record data addresses, but their driver lists no mem-loads.
intel_early_atoms = ['goldmont', 'goldmont_plus', 'Tremont']

# These count a load that misses the last cache as event 0xd1, umask 0x20.
intel_big_cores = ['haswell', 'broadwell', 'skylake', 'icelake',
                   'sapphire_rapids', 'granite_rapids']


@dataclasses.dataclass
class Choice:
    sampler: str
    name: str
    terms: str = ''
    modifiers: str = ''

    def to_spec(self, terms: str, modifiers: str) -> str:
        '''Add a user's terms and modifiers, which win over the chosen.'''
        given = set(dict(_damo_perf_spec.split_terms(terms)))
        if given & {'period', 'freq'}:
            given |= {'period', 'freq'}
        words = [word for word in self.terms.split(',')
                 if word.partition('=')[0] not in given]
        if not set(modifiers) & set('pP'):
            modifiers += self.modifiers
        return '%s/%s/%s' % (
                self.name, ','.join(filter(None, [*words, terms])), modifiers)


def choose_ibs(stores: bool) -> list[Choice]:
    if _damo_pmu.pmu_of_name('ibs_op') is None:
        return []
    return [Choice('AMD IBS', 'ibs_op', 'period=%d' % ibs_period)]


def pebs_terms(pmu: Pmu, stores: bool) -> str | None:
    events = pmu.events()
    if pmu.read('caps', 'pmu_name') in intel_early_atoms:
        return intel_all_stores if stores else intel_all_loads
    if stores:
        return 'mem-stores,may_be_quiet' if 'mem-stores' in events else None
    # Where this is listed, mem-loads works only in a group with it, and the
    # kernel's own counters have no groups.
    if 'mem-loads-aux' in events:
        return intel_all_loads
    if 'mem-loads' in events:
        return 'mem-loads,ldlat=%d,may_be_quiet' % load_latency
    return None


def choose_pebs(stores: bool) -> list[Choice]:
    choices = []
    for pmu in _damo_pmu.core_pmus():
        terms = pebs_terms(pmu, stores)
        if terms and pmu.max_precise() and 'umask' in pmu.formats():
            model = pmu.read('caps', 'pmu_name') or pmu.name
            choices.append(
                    Choice('Intel PEBS (%s)' % model, pmu.name, terms, 'p'))
    return choices


def choose_advertised(stores: bool) -> list[Choice]:
    '''POWER, and any other PMU that lists the event.'''
    event = 'mem-stores' if stores else 'mem-loads'
    cores = [pmu.name for pmu in _damo_pmu.core_pmus()]
    for pmu in sorted(_damo_pmu.all_pmus(), key=lambda p: p.name not in cores):
        if event in pmu.events() and pmu.max_precise() != 0:
            return [Choice(pmu.read('caps', 'pmu_name') or
                           'the %s PMU' % pmu.name, pmu.name, event,
                           'p' if pmu.max_precise() else '')]
    return []


def choose_misses(terms: str) -> Choice | None:
    '''The misses of the last cache, unless a user's terms ask for more.'''
    if set(dict(_damo_perf_spec.split_terms(terms))) & {'address', 'access'}:
        return None
    ibs = _damo_pmu.pmu_of_name('ibs_op')
    if ibs is not None and 'l3missonly' in ibs.formats():
        return Choice('AMD IBS, cache misses', 'ibs_op',
                      'cnt_ctl=1,l3missonly=1,period=%d' % ibs_period)
    for pmu in _damo_pmu.core_pmus():
        if pmu.read('caps', 'pmu_name') in intel_big_cores and pmu.max_precise():
            return Choice('Intel PEBS, cache misses', pmu.name,
                          'event=0xd1,umask=0x20,may_be_quiet', 'p')
    return None


def choose_for_code(address: str) -> list[Choice]:
    if _damo_pmu.core_pmus():
        return [Choice('the cycle counter', 'cycles', modifiers='u')]
    if address == 'code':
        return [Choice('a timer', 'cpu-clock', modifiers='u')]
    raise ValueError('branch records need a CPU PMU, and this machine has '
                     'none; address=code works without')


def why_none() -> str:
    cores = _damo_pmu.core_pmus()
    if any(pmu.name.startswith('arm_spe') for pmu in _damo_pmu.all_pmus()):
        return ('Arm SPE writes its samples to a buffer that only user space '
                'can map, so DAMON cannot read them')
    if not cores:
        return ('this machine has no CPU PMU, as is usual in a virtual '
                'machine')
    if all(pmu.max_precise() == 0 for pmu in cores):
        return ('the CPU PMU has neither PEBS nor IBS; a hypervisor or the '
                'firmware may be hiding it')
    return 'the CPU PMU (%s) has no event that samples such accesses' % (
            cores[0].read('caps', 'pmu_name') or cores[0].name)


def choose(terms: str = '', modifiers: str = '') -> list[tuple[str, str]]:
    '''Return a sampler's name and a spec, for each event.'''
    wish = PerfEvent()
    for name, value in _damo_perf_spec.split_terms(terms):
        if name in ['address', 'access']:
            wish.set(name, value)
    if wish.address == 'data':
        stores = wish.access == 'stores'
        choices = (choose_ibs(stores) or choose_pebs(stores) or
                   choose_advertised(stores))
    else:
        choices = choose_for_code(wish.address)
    if not choices:
        raise ValueError(
                'no memory sampler: %s.  Without --perf_event, DAMON checks '
                'page tables; \'minor-faults\' shows first touches, and '
                '\'auto/address=code/\' hot code' % why_none())
    return [(choice.sampler, choice.to_spec(terms, modifiers))
            for choice in choices]
