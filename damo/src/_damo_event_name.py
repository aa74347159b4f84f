# SPDX-License-Identifier: GPL-2.0

"""
Say in a word what a context's perf events count: the unit of its rates.
"""

from __future__ import annotations

import json
from typing import Any

import _damo_perf_spec
import _damo_pmu
import _damon_perf
from _damon_perf import PerfEvent

unknown = 'events'
time = 'CPU-ns'

# The first of these that is part of an event's name gives its word.
words = {'branch-miss': 'branch-misses', 'miss': 'misses', 'fault': 'faults',
         'clock': time, 'cycles': 'cycles', 'instructions': 'instructions',
         'branch': 'branches', 'load': 'loads', 'store': 'stores',
         'access': 'accesses', 'both': 'accesses', 'references': 'accesses'}

# Events that 'auto' chooses, and that Intel's driver does not list.
intel_words = {0x81d0: 'loads', 0x82d0: 'stores', 0x83d0: 'accesses'}


def has_term(event: PerfEvent, pmu: _damo_pmu.Pmu, term: str) -> bool:
    if term not in pmu.formats():
        return False
    field, bits = pmu.format_bits(term)
    return any(getattr(event, field, 0) >> bit & 1 for bit in bits)


def listed_names(event: PerfEvent, pmu: _damo_pmu.Pmu) -> list[str]:
    names = []
    for name in pmu.events():
        try:
            listed = _damo_perf_spec.pmu_event(pmu, [(name, None)], '')
        except ValueError:
            continue    # it needs a parameter
        if listed.config == event.config:
            names.append(name)
    return names


def word_in(names: list[str]) -> str:
    return next((word for part, word in words.items()
                 if any(part in name for name in names)), unknown)


def counted_by(event: PerfEvent) -> str:
    if not event.pmu and event.type in [_damon_perf.type_hardware,
                                        _damon_perf.type_cache,
                                        _damon_perf.type_software]:
        return word_in([event.name_and_terms()[0]])
    pmu = (_damo_pmu.pmu_of_name(event.pmu) if event.pmu
           else _damo_pmu.pmu_of_type(event.type))
    if pmu is None:
        return unknown
    if pmu.name == 'ibs_op':
        return 'ops' if has_term(event, pmu, 'cnt_ctl') else 'cycles'
    word = word_in(listed_names(event, pmu))
    if word == unknown and 'ldlat' in pmu.formats():
        return intel_words.get(event.config, unknown)
    return ('slow-loads' if word == 'loads' and has_term(event, pmu, 'ldlat')
            else word)


def of_event(event: PerfEvent) -> str:
    word = counted_by(event)
    if event.access == 'all' or word.endswith(event.access):
        return word
    if word in ['accesses', 'ops']:
        return event.access
    return '%s-%s' % (event.access[:-1], word)


def of_events(events: list[PerfEvent]) -> str | None:
    return '+'.join(dict.fromkeys(map(of_event, events))) or None


def noun(name: str) -> str:
    '''What a share of the events is a share of.'''
    return 'CPU time' if name == time else name


def name_records(records: list[Any], record_file: str) -> None:
    '''
    Set event_name where it is missing: in a fresh trace, and in the records of
    older versions.  The kdamonds that are stored beside them tell it.
    '''
    try:
        with open('%s.kdamonds' % record_file) as f:
            events = [[PerfEvent.from_kvpairs(event)
                       for ctx in kdamond['contexts']
                       for event in ctx.get('perf_events', {}).get('events', [])]
                      for kdamond in json.load(f)]
    except (OSError, ValueError, KeyError, TypeError):
        events = []
    for record in records:
        if record.event_name is not None:
            continue
        if any(region.events_per_sec is not None
               for snapshot in record.snapshots for region in snapshot.regions):
            # A trace does not say which kdamond a region is of.
            record.event_name = of_events(sum(events, [])) or unknown
        elif 0 <= record.kdamond_idx < len(events):
            record.event_name = of_events(events[record.kdamond_idx])
