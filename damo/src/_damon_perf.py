# SPDX-License-Identifier: GPL-2.0

"""
Data structures for the perf events that a DAMON context samples.
"""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import _damo_fmt_str
import _damon_perf_goal
import _damon_rate

type_hardware = 0
type_software = 1
type_cache = 3
type_raw = 4

hardware_events = {
        'cycles': 0, 'cpu-cycles': 0, 'instructions': 1,
        'cache-references': 2, 'cache-misses': 3, 'branches': 4,
        'branch-instructions': 4, 'branch-misses': 5}
software_events = {
        'cpu-clock': 0, 'task-clock': 1, 'page-faults': 2, 'faults': 2,
        'minor-faults': 5, 'major-faults': 6}

# perf's generic cache events.  Their config has a byte for each of the three.
cache_events = {
        '%s-%s' % (cache, name): cache_id | op_id << 8 | missed << 16
        for cache_id, cache in enumerate([
            'L1-dcache', 'L1-icache', 'LLC', 'dTLB', 'iTLB', 'branch', 'node'])
        for op_id, (op, ops) in enumerate([
            ('load', 'loads'), ('store', 'stores'), ('prefetch', 'prefetches')])
        for missed, name in enumerate([ops, op + '-misses'])}

addresses = ['data', 'code', 'branch', 'decoded']
accesses = ['all', 'loads', 'stores']

default_interrupt_ns = 2000

# The kernel's files for an event.  Those of numbers come with their width.
event_numbers = {
        'type': 32, 'config': 64, 'config1': 64, 'config2': 64,
        'sample_period': 64, 'sample_freq': 64, 'precise_ip': 2}
event_booleans = [
        'freq', 'exclude_kernel', 'exclude_hv', 'may_be_quiet', 'page_size']
event_texts = ['address', 'access', 'cpus']

# What a kernel with a rate goal reports of it
rate_results = ['usable_rate', 'effective_rate_goal']

page_size_stats = {
        'nr_base_page': 'base', 'nr_pmd_page': 'PMD', 'nr_pud_page': 'PUD',
        'nr_other_page': 'other'}


def to_number(name: str, value: object, nr_bits: int) -> int:
    text = str(value).strip()
    if re.fullmatch(r'\d{1,3}(,\d{3})+', text):
        text = text.replace(',', '')
    try:
        number = int(text, 16 if text.lower().startswith('0x') else 10)
    except ValueError:
        raise ValueError(
                '%s should be a number, not \'%s\'' % (name, text)) from None
    if not 0 <= number < 1 << nr_bits:
        raise ValueError('%s should be from 0 to %d, not %s' %
                         (name, (1 << nr_bits) - 1, text))
    return number


def to_bool(name: str, value: object) -> bool:
    text = str(value).strip().lower()
    if text in ['1', 'y', 'yes', 'true']:
        return True
    if text in ['0', 'n', 'no', 'false']:
        return False
    raise ValueError('%s should be 1 or 0, not \'%s\'' % (name, value))


def to_choice(name: str, value: object, choices: list[str]) -> str:
    text = str(value).strip()
    if text.lower() not in choices:
        raise ValueError('%s should be one of %s, not \'%s\'' %
                         (name, ', '.join(choices), text))
    return text.lower()


def to_cpu_list(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    text = ','.join(str(item) for item in items if item is not None)
    text = re.sub(r' *([-,]) *', r'\1', text.strip())
    if not re.fullmatch(r'(\d+(-\d+)?(,\d+(-\d+)?)*)?', text):
        raise ValueError(
                'cpus should be a list such as 0-3,8, not \'%s\'' % text)
    return text


def percent_to_bp(text: str) -> int:
    match = re.fullmatch(r'(\d+)(?:\.(\d\d?))? ?%|0', text)
    if match is None:
        raise ValueError('expected a share in steps of 0.01%%, such as 0.5%% '
                         'or 2%%, not \'%s\'' % text)
    return to_number('the share in 0.01%',
                     (match[1] or '') + (match[2] or '').ljust(2, '0'), 32)


def to_density_range(values: list[int | str] | None) -> list[int]:
    '''Take a minimum and a maximum, as percentages or as numbers of bp.'''
    if values is None or len(values) != 2:
        raise ValueError('hugepage_density needs a minimum and a maximum')
    ends = {'min': 0, 'max': 10000}
    return [value if isinstance(value, int) else
            ends[value] if value in ends else percent_to_bp(str(value))
            for value in values]


def format_nr(number: int, raw: bool) -> str:
    return str(_damo_fmt_str.format_nr(number, raw))


def format_bp(bp: int, raw: bool) -> str:
    return '%d bp' % bp if raw else '%g %%' % (bp / 100)


@dataclasses.dataclass
class PerfEvent:
    '''An event.  Fields are named after the files of its sysfs directory.'''
    type: int = 0
    config: int = 0
    config1: int = 0
    config2: int = 0
    freq: bool = False
    sample_period: int = 0
    sample_freq: int = 0
    precise_ip: int = 0
    exclude_kernel: bool = False
    exclude_hv: bool = False
    may_be_quiet: bool = False
    page_size: bool = False
    address: str = 'data'
    access: str = 'all'
    cpus: str = ''
    # The PMU's name, if its type can differ after a reboot.  Overrides type.
    pmu: str | None = None

    # What the kernel reports.
    error: str = dataclasses.field(default='', compare=False)
    stats: dict[str, int] = dataclasses.field(
            default_factory=dict, compare=False)

    def set(self, name: str, value: object) -> None:
        '''Set a parameter from a user's input.  Raises ValueError.'''
        if name in event_numbers:
            setattr(self, name, to_number(name, value, event_numbers[name]))
        elif name in event_booleans:
            setattr(self, name, to_bool(name, value))
        elif name == 'address':
            self.address = to_choice(name, value, addresses)
        elif name == 'access':
            self.access = to_choice(name, value, accesses)
        elif name == 'cpus':
            self.cpus = to_cpu_list(value)
        elif name == 'pmu':
            self.pmu = None if value is None else str(value)
        else:
            raise ValueError('a perf event has no \'%s\'' % name)

    def follows_goal(self) -> bool:
        return not self.freq and not self.sample_period

    def follow_goal(self) -> None:
        self.freq, self.sample_freq, self.sample_period = False, 0, 0

    def name_and_terms(self) -> tuple[str, list[str]]:
        names = {type_hardware: hardware_events, type_cache: cache_events,
                 type_software: software_events}.get(self.type, {})
        for name, config in names.items():
            if config == self.config and not self.pmu:
                return name, []
            # On a hybrid CPU, the upper half names the core type's PMU.
            if config == self.config & 0xffffffff and not self.pmu:
                return name, ['config=%#x' % self.config]
        if self.type == type_raw and not self.pmu:
            return 'r%x' % self.config, []
        return (self.pmu or 'type%d' % self.type,
                ['config=%#x' % self.config])

    def to_spec(self) -> str:
        '''The event as --perf_event takes it.'''
        name, terms = self.name_and_terms()
        terms += ['%s=%#x' % (term, getattr(self, term))
                  for term in ['config1', 'config2'] if getattr(self, term)]
        terms.append('freq=%d' % self.sample_freq if self.freq
                     else 'period=%s' % (self.sample_period or 'auto'))
        terms += ['%s=%s' % (term, getattr(self, term)) for term in event_texts
                  if getattr(self, term) != getattr(PerfEvent, term)]
        terms += [term for term in ['page_size', 'may_be_quiet']
                  if getattr(self, term)]
        levels = ''
        if self.exclude_kernel or self.exclude_hv:
            levels = 'u%s%s' % ('' if self.exclude_kernel else 'k',
                                '' if self.exclude_hv else 'h')
        return '%s/%s/%s%s' % (
                name, ','.join(terms), levels, 'p' * self.precise_ip)

    def stats_lines(self, raw: bool) -> list[str]:
        def stat(name: str) -> str:
            return format_nr(self.stats.get(name, 0), raw)

        lines = [
            'samples: %s (credited %s, lost %s, unusable %s, unmatched %s)' % (
                stat('nr_samples'), stat('nr_credited'), stat('nr_lost'),
                stat('nr_unusable'), stat('nr_unmatched')),
            'rate: %s, on %s CPUs, throttled %s times' % (
                ('%s Hz' if self.freq else 'one sample in %s') % stat('rate'),
                stat('nr_cpus'), stat('nr_throttled'))]
        if self.page_size:
            lines.append('by page size: %s' % ', '.join(
                '%s %s' % (label, stat(name))
                for name, label in page_size_stats.items()))
        return lines

    def to_str(self, raw: bool, params_only: bool = False) -> str:
        lines = [self.to_spec()]
        if not params_only and self.stats:
            lines += self.stats_lines(raw)
        if not params_only and self.error:
            lines.append('error: %s' % self.error)
        return '\n    '.join(lines)

    def warnings(self) -> list[str]:
        nr_samples = max(self.stats.get('nr_samples', 0), 1)

        def share(name: str) -> str:
            return '%d of %d samples (%.1f %%)' % (
                    self.stats[name], nr_samples,
                    self.stats[name] * 100 / nr_samples)

        warnings = [self.error] if self.error else []
        if self.stats.get('nr_lost'):
            warnings.append(
                    '%s were lost; lower the rate or the sampling interval' %
                    share('nr_lost'))
        # Some of any program's time is far from an access.
        if self.address == 'decoded':
            if self.stats.get('nr_unusable', 0) * 2 > nr_samples:
                warnings.append(
                        '%s had no address; they came while programs computed, '
                        'or ran 32-bit, execute-only or kernel code' %
                        share('nr_unusable'))
        # IBS samples all kinds of op, and a program's may all have no address.
        elif self.stats.get('nr_unusable') and self.pmu != 'ibs_op':
            warnings.append(
                    '%s had no usable address; if that is most of them, try '
                    'the \'p\' modifier or \'--perf_event auto\'' %
                    share('nr_unusable'))
        if self.stats.get('nr_throttled') and not self.follows_goal():
            warnings.append('perf throttled it %d times; lower the rate' %
                            self.stats['nr_throttled'])
        return warnings

    @classmethod
    def from_kvpairs(cls, kv: dict[str, Any]) -> PerfEvent:
        event = cls(error=kv.get('error', '').strip(),
                    stats={name: int(value) for name, value
                           in kv.get('stats', {}).items()})
        for name, value in kv.items():
            if name not in ['error', 'stats']:
                event.set(name, value)
        return event

    def to_kvpairs(self, params_only: bool = False) -> dict[str, Any]:
        kv = dataclasses.asdict(self)
        # As text, since many readers of JSON round numbers to 53 bits.
        for name in ['config', 'config1', 'config2']:
            kv[name] = '%#x' % kv[name]
        if self.pmu is None:
            del kv['pmu']
        if params_only or not (self.stats or self.error):
            del kv['error'], kv['stats']
        return kv


@dataclasses.dataclass
class PerfEvents:
    '''A context's events, and the settings that they share.'''
    events: list[PerfEvent] = dataclasses.field(default_factory=list)
    rate_goal: int = 0          # zero leaves it to the kernel
    check_page_tables: bool = False
    budget_bp: int = 0
    interrupt_ns: int = default_interrupt_ns
    heat_max_bytes: int = 0     # zero leaves it to the kernel

    # What the kernel reports.
    usable_rate: int | None = dataclasses.field(default=None, compare=False)
    effective_rate_goal: int | None = dataclasses.field(
            default=None, compare=False)
    overhead_bp: int | None = dataclasses.field(default=None, compare=False)
    heat_bytes: int | None = dataclasses.field(default=None, compare=False)

    def is_default(self) -> bool:
        return self == PerfEvents()

    def has_goal(self) -> bool:
        return any(event.follows_goal() for event in self.events)

    def drop_results(self) -> None:
        self.usable_rate = self.effective_rate_goal = None
        self.overhead_bp = self.heat_bytes = None
        for event in self.events:
            event.error, event.stats = '', {}

    def to_str(self, raw: bool, params_only: bool = False) -> str:
        lines = ['event %d: %s' % (idx, event.to_str(raw, params_only))
                 for idx, event in enumerate(self.events)]
        if self.has_goal():
            lines.append('rate goal: %s' % (
                '%s samples/s' % format_nr(self.rate_goal, raw)
                if self.rate_goal else 'auto'))
        if not params_only and self.effective_rate_goal:
            lines[-1] += ' (%s in force)' % format_nr(
                    self.effective_rate_goal, raw)
        if not params_only and self.usable_rate is not None:
            lines.append(
                    'usable samples/s: %s' % format_nr(self.usable_rate, raw))
        lines.append('page table check: %s' %
                     ('on' if self.check_page_tables else 'off'))
        lines.append('budget: %s' % (
            '%s of a CPU' % format_bp(self.budget_bp, raw)
            if self.budget_bp else
            'auto' if self.has_goal() and not self.rate_goal else 'none'))
        if self.interrupt_ns != default_interrupt_ns:
            lines.append('interrupt cost: %d ns' % self.interrupt_ns)
        if not params_only and self.overhead_bp is not None:
            lines.append(
                    'overhead: %s of a CPU' % format_bp(self.overhead_bp, raw))
        if self.heat_max_bytes:
            lines.append('heat memory limit: %s' %
                         _damo_fmt_str.format_sz(self.heat_max_bytes, raw))
        if not params_only and self.heat_bytes is not None:
            lines.append('heat memory: %s' %
                         _damo_fmt_str.format_sz(self.heat_bytes, raw))
        return '\n'.join(lines)

    @classmethod
    def from_kvpairs(cls, kv: dict[str, Any]) -> PerfEvents:
        perf = cls()
        for name, value in kv.items():
            if name == 'events':
                perf.events = [PerfEvent.from_kvpairs(e) for e in value]
            elif name == 'rate_goal':
                perf.rate_goal = _damon_perf_goal.to_goal(name, value or 'auto')
            elif name in rate_results:
                setattr(perf, name, to_number(name, value, 64))
            elif name == 'check_page_tables':
                perf.check_page_tables = to_bool(name, value)
            elif name in ['budget_bp', 'interrupt_ns', 'overhead_bp']:
                setattr(perf, name, to_number(name, value, 32))
            elif name in ['heat_max_bytes', 'heat_bytes']:
                setattr(perf, name, _damon_rate.to_bytes(name, value))
            else:
                raise ValueError('perf_events has no \'%s\'' % name)
        return perf

    def to_kvpairs(self, params_only: bool = False) -> dict[str, Any]:
        kv = {'events': [e.to_kvpairs(params_only) for e in self.events],
              'check_page_tables': self.check_page_tables,
              'budget_bp': self.budget_bp,
              'interrupt_ns': self.interrupt_ns}
        if self.rate_goal:
            kv['rate_goal'] = self.rate_goal
        for name in rate_results:
            if not params_only and getattr(self, name) is not None:
                kv[name] = getattr(self, name)
        if not params_only and self.overhead_bp is not None:
            kv['overhead_bp'] = self.overhead_bp
        if self.heat_max_bytes:
            kv['heat_max_bytes'] = self.heat_max_bytes
        if not params_only and self.heat_bytes is not None:
            kv['heat_bytes'] = self.heat_bytes
        return kv
