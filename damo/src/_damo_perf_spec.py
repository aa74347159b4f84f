# SPDX-License-Identifier: GPL-2.0

"""
Parse perf's event syntax.  Mistakes raise ValueError.
"""

from __future__ import annotations

import re
from typing import Iterable

import _damo_perf_tool
import _damo_pmu
import _damon_perf
from _damo_pmu import Pmu
from _damon_perf import PerfEvent

# perf record's default
default_freq = 4000

config_fields = ['config', 'config1', 'config2']
damon_terms = ['address', 'access', 'cpus', 'page_size', 'may_be_quiet']
common_terms = ['period', 'freq', *config_fields, *damon_terms]

raw_pattern = re.compile(r'r(?:0x)?([0-9a-f]+)', re.IGNORECASE)

# A name and a value.  The value is None if only the name was given.
Terms = list[tuple[str, 'str | None']]


def listed(names: list[str]) -> str:
    return ', '.join(names) or 'none'


def spelt(name: str, known: Iterable[str]) -> str:
    '''The known name that differs in letter case at most, or else name.'''
    return {word.lower(): word for word in known}.get(name.lower(), name)


def split_list(text: str) -> list[str]:
    '''Split at the commas that are not between an event's slashes.'''
    if '{' in text:
        raise ValueError('DAMON has no event groups; leave out the braces')
    specs = ['']
    for char in text:
        if char == ',' and specs[-1].count('/') % 2 == 0:
            specs.append('')
        else:
            specs[-1] += char
    return [spec.strip() for spec in specs if spec.strip()] or ['']


def split_terms(text: str) -> Terms:
    terms: Terms = []
    for word in text.split(',') if text else []:
        name, equals, value = (part.strip() for part in word.partition('='))
        # The commas of a CPU list do not end the term.
        if terms and terms[-1][0] == 'cpus' and name[:1].isdigit():
            terms[-1] = ('cpus', '%s,%s' % (terms[-1][1], word.strip()))
        else:
            terms.append((spelt(name, common_terms), value if equals else None))
    return terms


def split_spec(spec: str) -> tuple[str, str, str]:
    '''Return the name, the text between the slashes, and the modifiers.'''
    match = re.fullmatch(r'([^/:,]+)(?:/([^/]*)/:?|:|$)(\w*)', spec.strip())
    if match is None:
        raise ValueError(
                'expected one event, as auto, <event>[:<modifiers>], '
                '<event>/<terms>/[<modifiers>] or <pmu>/<terms>/[<modifiers>]')
    return spelt(match[1], ['auto']), match[2] or '', match[3]


def set_format_term(event: PerfEvent, pmu: Pmu, name: str, text: str) -> None:
    field, bits = pmu.format_bits(name)
    if field not in config_fields:
        raise ValueError('%s is in %s, but DAMON takes only %s' %
                         (name, field, listed(config_fields)))
    value = _damon_perf.to_number(name, text, len(bits))
    config = getattr(event, field)
    for idx, bit in enumerate(bits):
        config = config & ~(1 << bit) | (value >> idx & 1) << bit
    setattr(event, field, config)


def set_rate(event: PerfEvent, name: str, text: str | None) -> None:
    if name == 'period' and (text or '').lower() == 'auto':
        event.follow_goal()
        return
    rate = _damon_perf.to_number(name, text or '', 63)
    if rate == 0:
        raise ValueError('%s should be 1 or more' % name)
    event.freq = name == 'freq'
    event.sample_freq, event.sample_period = (
            (rate, 0) if event.freq else (0, rate))


def unknown_term(name: str, pmu: Pmu | None) -> ValueError:
    msg = 'unknown term \'%s\'; every event takes: %s' % (
            name, listed(common_terms))
    if pmu is not None:
        msg += '; %s also takes: %s; its events are: %s' % (
                pmu.name, listed(pmu.formats()), listed(pmu.events()))
    return ValueError(msg)


def set_term(event: PerfEvent, pmu: Pmu | None, name: str,
             value: str | None) -> None:
    text = '1' if value is None else value
    raw = raw_pattern.fullmatch(name)
    if name in ['period', 'freq']:
        set_rate(event, name, value)
    elif name in ['cpus', *config_fields] and not value:
        raise ValueError('%s needs a value' % name)
    elif name in common_terms:
        event.set(name, text)
    elif pmu and name in pmu.formats():
        set_format_term(event, pmu, name, text)
    elif pmu and raw and value is None:
        event.set('config', '0x' + raw[1])
    elif name != 'name':    # perf's label for the event, of no use here
        raise unknown_term(name, pmu)


def expand_event_name(pmu: Pmu, terms: Terms) -> Terms:
    '''Replace an event's name with its terms, which the others override.'''
    names = [name for name, value in terms
             if value is None and name in pmu.events()]
    if not names:
        return terms
    if len(names) > 1:
        raise ValueError('%s are several events; give --perf_event for each' %
                         listed(names))
    given = [term for term in terms if term[0] != names[0]]
    preset = split_terms(pmu.read('events', names[0]) or '')
    for name, value in preset:
        if value == '?' and name not in dict(given):
            raise ValueError('%s needs %s=<number>' % (names[0], name))
    return [term for term in preset if term[1] != '?'] + given


def set_modifiers(event: PerfEvent, pmu: Pmu | None, modifiers: str) -> None:
    if set(modifiers) - set('ukhpP') or modifiers.count('p') > 3:
        raise ValueError(
                'wrong modifiers \'%s\'; there are u (user), k (kernel), '
                'h (hypervisor), p, pp, ppp (precise) and P (as precise as '
                'works)' % modifiers)
    if set(modifiers) & set('ukh'):
        if 'u' not in modifiers:
            raise ValueError('DAMON cannot exclude user mode; add \'u\'')
        event.exclude_kernel = 'k' not in modifiers
        event.exclude_hv = 'h' not in modifiers
    event.precise_ip = modifiers.count('p')
    if 'P' in modifiers and pmu:
        # Level 3 adds nothing to a data address, and is limited to a counter
        # that Intel's load latency event cannot use.
        event.precise_ip = min(pmu.max_precise() or 0, 2)
    # IBS refuses to exclude anything unless it is told to do so in software.
    if (event.exclude_kernel or event.exclude_hv) and (
            pmu and 'swfilt' in pmu.formats()):
        set_format_term(event, pmu, 'swfilt', '1')


def finish(event: PerfEvent, pmu: Pmu | None, terms: Terms,
           modifiers: str) -> PerfEvent:
    if not event.sample_period:
        set_rate(event, 'freq', '%d' % default_freq)
    if pmu:
        known = [*pmu.formats(), *pmu.events()]
        terms = [(spelt(name, known), value) for name, value in terms]
    if {'period', 'freq'} <= set(dict(terms)):
        raise ValueError('give period or freq, not both')
    for name, value in expand_event_name(pmu, terms) if pmu else terms:
        set_term(event, pmu, name, value)
    set_modifiers(event, pmu, modifiers)
    return event


def made_precise(event: PerfEvent, pmu: Pmu | None) -> PerfEvent:
    '''Where a PMU has precise events, only they have a data address.'''
    if pmu and pmu.max_precise() and event.address == 'data':
        event.precise_ip = event.precise_ip or 1
    return event


def pmu_event(pmu: Pmu, terms: Terms, modifiers: str) -> PerfEvent:
    event = PerfEvent(type=pmu.type())
    if event.type >= _damo_pmu.first_dynamic_type:
        event.pmu = pmu.name
    return finish(event, pmu, terms, modifiers)


def typed_pmu_event(pmu: Pmu, terms: Terms, modifiers: str) -> PerfEvent:
    '''As pmu_event(), with what perf would add for a memory event.'''
    names = [name.lower() for name, _ in terms]
    if 'mem-loads' not in names and 'mem-stores' not in names:
        return pmu_event(pmu, terms, modifiers)
    if 'mem-loads' in names and 'mem-loads-aux' in pmu.events():
        # It has a data source only in a group, and needs none to be a load.
        terms = [(name, value) for name, value in terms
                 if (name, str(value).lower()) != ('access', 'loads')]
    return made_precise(pmu_event(pmu, terms, modifiers), pmu)


def generic_events(event_type: int, config: int, terms: Terms,
                   modifiers: str) -> list[PerfEvent]:
    cores = _damo_pmu.core_pmus()
    pmus = {config: _damo_pmu.pmu_of_type(_damon_perf.type_raw)}
    if len(cores) > 1 and 'config' not in dict(terms):
        # The upper half of config names the core type's PMU.
        pmus = {core.type() << 32 | config: core for core in cores}
    events = []
    for config, pmu in pmus.items():
        events.append(finish(PerfEvent(type=event_type, config=config), pmu,
                             terms, modifiers))
        if event_type == _damon_perf.type_cache:
            made_precise(events[-1], pmu)
    return events


def events_of_perf(name: str, terms: Terms, modifiers: str) -> list[PerfEvent]:
    events = []
    for fields in _damo_perf_tool.resolve(name):
        event = PerfEvent()
        for field, value in fields.items():
            event.set(field, value)
        pmu = _damo_pmu.pmu_of_type(event.type)
        if pmu and event.type >= _damo_pmu.first_dynamic_type:
            event.pmu = pmu.name
        events.append(made_precise(finish(event, pmu, terms, modifiers), pmu))
    return events


def software_event(name: str, terms: Terms, modifiers: str) -> PerfEvent:
    event = PerfEvent(type=_damon_perf.type_software,
                      config=_damon_perf.software_events[name])
    if name.endswith('faults'):
        # A page faults once, so a fault that is skipped is a page missed.
        event.sample_period = 1
    return finish(event, None, terms, modifiers)


def unknown_name(name: str) -> ValueError:
    pmus = _damo_pmu.all_pmus()
    return ValueError(
            'no event or PMU is named \'%s\'; events are: %s; PMUs are: %s; %s' % (
                name,
                listed(['auto', 'r<hex>', *sorted(
                    {event for pmu in pmus for event in pmu.events()
                     if event.startswith('mem-')}),
                    *_damon_perf.software_events,
                    *_damon_perf.hardware_events, 'LLC-load-misses']),
                listed([pmu.name for pmu in pmus]),
                '\'perf list\' has more' if _damo_perf_tool.installed() else
                'the names of each CPU model need perf to be installed'))


def parse(spec: str) -> list[PerfEvent]:
    '''Return the events of spec: several if several PMUs know the name.'''
    name, terms_text, modifiers = split_spec(spec)
    terms = split_terms(terms_text)

    all_pmus = _damo_pmu.all_pmus()
    name = spelt(name, [
        *(event for pmu in all_pmus for event in pmu.events()),
        *_damon_perf.hardware_events, *_damon_perf.cache_events,
        *_damon_perf.software_events, *(pmu.name for pmu in all_pmus)])

    pmu = _damo_pmu.pmu_of_name(name)
    if pmu is not None:
        if '/' not in spec:
            raise ValueError(
                    '%s is a PMU; write %s/<terms>/; its events are: %s' %
                    (name, name, listed(pmu.events())))
        # Only the names of perf's tables have a dot.
        if terms and '.' in terms[0][0] and terms[0][1] is None:
            events = events_of_perf('%s/%s/' % (name, terms[0][0]), terms[1:],
                                    modifiers)
            if events:
                return events
        return [typed_pmu_event(pmu, terms, modifiers)]
    if name in _damon_perf.software_events:
        return [software_event(name, terms, modifiers)]
    for event_type, names in [
            (_damon_perf.type_hardware, _damon_perf.hardware_events),
            (_damon_perf.type_cache, _damon_perf.cache_events)]:
        if name in names:
            return generic_events(event_type, names[name], terms, modifiers)

    pmus = [pmu for pmu in all_pmus if name in pmu.events()]
    if pmus:
        return [typed_pmu_event(pmu, [(name, None), *terms], modifiers)
                for pmu in pmus]
    raw = raw_pattern.fullmatch(name)
    if raw is not None:
        return [finish(PerfEvent(type=_damon_perf.type_raw),
                       _damo_pmu.pmu_of_type(_damon_perf.type_raw),
                       [('config', '0x' + raw[1]), *terms], modifiers)]
    events = events_of_perf(name, terms, modifiers)
    if not events:
        raise unknown_name(name)
    return events
