# SPDX-License-Identifier: GPL-2.0

"""
Choose this machine's memory sampler, for '--perf_event auto'.
"""

from __future__ import annotations

import dataclasses
import os
import sys
from typing import Callable

import _damo_perf_probe
import _damo_perf_spec
import _damo_pmu
from _damo_pmu import Pmu
from _damon_perf import PerfEvent

# In cycles, as 'perf mem' has it.  Leaves out hits in the nearest caches.
load_latency = 30

intel_counting_events = {
        'loads': 'event=0xd0,umask=0x81', 'stores': 'event=0xd0,umask=0x82',
        'all': 'event=0xd0,umask=0x83'}

# Their counting events have no data address.
intel_before_haswell = ['nehalem', 'westmere', 'sandybridge', 'ivybridge']

# These record data addresses, but their driver lists no mem-loads.
intel_early_atoms = ['goldmont', 'goldmont_plus', 'Tremont']

# These count a load that misses the last cache as event 0xd1, umask 0x20.
intel_big_cores = ['haswell', 'broadwell', 'skylake', 'icelake',
                   'sapphire_rapids', 'granite_rapids']

# The kernel can work data addresses out from these machines' instructions.
decoded_machines = ['x86_64', 'aarch64']


@dataclasses.dataclass
class Choice:
    '''One event.'''
    sampler: str
    name: str
    terms: str = ''
    modifiers: str = ''
    access: str = 'all'     # what it samples, with no filter
    probe: bool = True      # perf_event_open() shows if it gives addresses
    note: str = ''          # what its user should know

    def to_spec(self, terms: str, modifiers: str) -> str:
        '''Add a user's terms and modifiers, which win over the chosen.'''
        given = set(dict(_damo_perf_spec.split_terms(terms)))
        if given & {'period', 'freq'}:
            given |= {'period', 'freq'}
        words = [word for word in [*self.terms.split(','), 'period=auto']
                 if word.partition('=')[0] not in given]
        # A filter needs a data source, which some events of one kind refuse.
        needless = {'loads': ['access'], 'stores': ['access', 'ldlat']}
        words += [word for word in terms.split(',')
                  if word.partition('=')[0].strip().lower()
                  not in needless.get(self.access, [])]
        if not set(modifiers) & set('pP'):
            modifiers += self.modifiers
        return '%s/%s/%s' % (self.name, ','.join(filter(None, words)), modifiers)

    def is_useless(self) -> bool:
        return self.probe and any(
                map(_damo_perf_probe.is_useless,
                    _damo_perf_spec.parse(self.to_spec('', ''))))


def kinds_of(access: str) -> list[str]:
    return ['loads', 'stores'] if access == 'all' else [access]


def choose_ibs(access: str) -> list[Choice]:
    pmu = _damo_pmu.pmu_of_name('ibs_op')
    if pmu is None:
        return []
    # Without cnt_ctl it counts cycles, and a stalled access weighs more.
    terms = 'cnt_ctl=1' if 'cnt_ctl' in pmu.formats() else ''
    return [Choice('AMD IBS', pmu.name, terms,
                   note='IBS has one counter, so \'perf mem\' and \'perf record '
                   '-e cycles:p\' get no samples while DAMON runs')]


def pebs_pmus() -> list[Pmu]:
    return [pmu for pmu in _damo_pmu.core_pmus()
            if pmu.max_precise() and 'umask' in pmu.formats()]


def pebs_choice(pmu: Pmu, terms: str, access: str) -> Choice:
    return Choice('Intel PEBS (%s)' % pmu.model(), pmu.name, terms, 'p', access)


def choose_pebs_counting(access: str) -> list[Choice]:
    '''These count every access, so their samples add up on any type of core.'''
    choices = []
    for pmu in pebs_pmus():
        if pmu.model() in intel_early_atoms:
            kinds = [access]    # Goldmont has PEBS on one counter only
        elif 'mem-loads' in pmu.events() and pmu.model() not in intel_before_haswell:
            kinds = kinds_of(access)
        else:
            continue
        choices += [pebs_choice(pmu, intel_counting_events[kind], kind)
                    for kind in kinds]
    return choices


def choose_pebs_latency(access: str) -> list[Choice]:
    '''As 'perf mem'.  The hardware follows only some of the loads.'''
    terms = {'loads': 'mem-loads,ldlat=%d,may_be_quiet' % load_latency,
             'stores': 'mem-stores,may_be_quiet'}
    return [pebs_choice(pmu, terms[kind], kind) for pmu in pebs_pmus()
            for kind in kinds_of(access) if 'mem-' + kind in pmu.events()]


def choose_advertised(access: str) -> list[Choice]:
    '''POWER, and any other PMU that lists the events.'''
    cores = [pmu.name for pmu in _damo_pmu.core_pmus()]
    for pmu in sorted(_damo_pmu.all_pmus(), key=lambda p: p.name not in cores):
        kinds = [kind for kind in kinds_of(access)
                 if 'mem-' + kind in pmu.events()]
        # Both of POWER's need the same counter.
        if pmu.model().lower().startswith('power'):
            kinds = kinds[:1]
        if kinds and pmu.max_precise() is None:
            return [Choice('the %s PMU' % pmu.model(), pmu.name, 'mem-' + kind,
                           access=kind) for kind in kinds]
    return []


# The best first.  Each takes 'all', 'loads' or 'stores', and returns the events
# that sample those together, or none if this machine lacks the sampler.
samplers: list[Callable[[str], list[Choice]]] = [
        choose_ibs,
        choose_pebs_counting,
        choose_pebs_latency,
        choose_advertised,
        ]


def choose_misses(terms: str) -> Choice | None:
    '''The misses of the last cache, unless a user's terms ask for more.'''
    if set(dict(_damo_perf_spec.split_terms(terms))) & {'address', 'access'}:
        return None
    # A probe would make too few misses, so ask the events of all accesses.
    if any(choice.is_useless() for choice in
           choose_ibs('all') or choose_pebs_counting('loads')):
        return None
    ibs = _damo_pmu.pmu_of_name('ibs_op')
    if ibs is not None and 'l3missonly' in ibs.formats():
        return Choice('AMD IBS, cache misses', 'ibs_op',
                      'cnt_ctl=1,l3missonly=1')
    for pmu in pebs_pmus():
        if pmu.model() in intel_big_cores:
            return Choice('Intel PEBS, cache misses of loads but not of stores',
                          pmu.name, 'event=0xd1,umask=0x20,may_be_quiet', 'p')
    return None


def choose_for_code(address: str) -> list[Choice]:
    if _damo_pmu.core_pmus():
        return [Choice('the cycle counter', 'cycles', modifiers='u')]
    if address == 'code':
        return [Choice('a timer', 'cpu-clock', modifiers='u')]
    raise ValueError('branch records need a CPU PMU, and this machine has '
                     'none; address=code works without')


def choose_timer(why: str = '') -> list[Choice]:
    '''Not cycles, which would take a counter, and costs more in a VM.'''
    return [Choice('a timer and decoded instructions', 'cpu-clock',
                   'address=decoded', 'u',
                   note='%sheat is the CPU time spent at an address, not a '
                   'count of accesses' % why)]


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
            cores[0].model())


def choose_for_data(access: str, by_latency: bool) -> list[Choice]:
    '''The first sampler that this machine has, and that gives addresses.'''
    why = why_none()
    for sampler in samplers:
        if by_latency and sampler is choose_pebs_counting:
            continue
        choices = sampler(access)
        useless = next(filter(Choice.is_useless, choices), None)
        if useless:
            why = 'the PMU gives no data addresses, as PEBS in a KVM guest'
            sys.stderr.write('auto passed over %s: %s gave no address\n' %
                             (useless.sampler, useless.to_spec('', '')))
        elif choices:
            return choices
    if access != 'all' or by_latency:
        why += ', and a timer knows neither kind nor latency of an access'
    elif os.uname().machine in decoded_machines:
        return choose_timer('no memory sampler: %s; so ' % why)
    raise ValueError(
            'no memory sampler: %s.  Without --perf_event, DAMON checks '
            'page tables; \'minor-faults\' shows first touches, and '
            '\'auto/address=code/\' hot code' % why)


def pr_limits(choices: list[Choice], access: str) -> None:
    for note in filter(None, dict.fromkeys(choice.note for choice in choices)):
        sys.stderr.write('note: %s\n' % note)
    sampled = {kind for choice in choices for kind in kinds_of(choice.access)}
    for kind in set(kinds_of(access)) - sampled:
        sys.stderr.write(
                'warning: auto cannot sample %s too on %s, so memory that has '
                'only %s looks cold; --perf_check_page_tables finds it\n' %
                (kind, choices[0].sampler, kind))


def choose(terms: str = '', modifiers: str = '') -> list[tuple[str, str]]:
    '''Return a sampler's name and a spec, for each event.'''
    wish = PerfEvent()
    given = _damo_perf_spec.split_terms(terms)
    for name, value in given:
        if name in ['address', 'access']:
            wish.set(name, value)
    if wish.address == 'data':
        choices = choose_for_data(
                wish.access, any(name.lower() == 'ldlat' for name, _ in given))
    elif wish.address == 'decoded':
        choices = choose_timer()
    else:
        choices = choose_for_code(wish.address)
    pr_limits(choices, wish.access)
    return [(choice.sampler, choice.to_spec(terms, modifiers))
            for choice in choices]
