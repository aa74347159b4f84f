# SPDX-License-Identifier: GPL-2.0

"""
Events a second: the regions' rates, and the filter on them.

From samples, nr_accesses is a logarithm of heat and not a count, so neither a
frequency nor a bandwidth can be made of it.
"""

from __future__ import annotations

import bisect
import decimal
import itertools
import re
from typing import Any, Sequence

import _damo_fmt_str

tracepoint = 'damon_region_rate'

number_pattern = r'((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)\s*'


def to_bytes(name: str, value: object) -> int:
    match = re.fullmatch(number_pattern + r'(?:([kmgtp])i?)?b?',
                         str(value).strip().lower())
    if match is None:
        raise ValueError('%s should be a size such as 512M or 4G, not \'%s\'' %
                         (name, value))
    size = int(decimal.Decimal(match[1].replace(',', '')) *
               1024 ** ' kmgtp'.index(match[2] or ' '))
    if size >= 1 << 64:
        raise ValueError('%s is too large: %s' % (name, value))
    return size


def to_filter_bound(value: object) -> int:
    text = str(value).strip().lower()
    top: int = _damo_fmt_str.ulong_max
    if text in ['min', 'max']:
        return top if text == 'max' else 0
    match = re.fullmatch(number_pattern + '([kmg]?)', text)
    if match is not None:
        rate = (decimal.Decimal(match[1].replace(',', '')) *
                1000 ** ' kmg'.index(match[2] or ' '))
        if rate == int(rate) and rate <= top:
            return int(rate)
    raise ValueError('event_rate takes whole events a second for each MiB, '
                     'such as 500, 20k or max, not \'%s\'' % value)


def to_filter_range(values: Sequence[object] | None) -> list[int]:
    if values is None or len(values) != 2:
        raise ValueError('event_rate needs a minimum and a maximum')
    low, high = map(to_filter_bound, values)
    if low > high:
        raise ValueError('the minimum of event_rate is above its maximum')
    return [low, high]


def format_filter_bound(rate: int, raw: bool) -> str:
    if rate == _damo_fmt_str.ulong_max:
        return 'max'
    return str(_damo_fmt_str.format_nr(rate, raw))


def format_rate(rate: float, event_name: str, raw: bool) -> str:
    number = str(_damo_fmt_str.format_nr(round(rate), raw))
    return number if raw else '%s %s/s' % (number, event_name)


def format_region(region: Any, record: Any, raw: bool) -> str:
    '''Older records have no rates.  For them, give the level as it is.'''
    if region.events_per_sec is None:
        return str(_damo_fmt_str.format_percent(
            region.nr_accesses.percent, raw))
    return format_rate(region.events_per_sec, record.event_name, raw)


def format_per_mib(region: Any, record: Any, raw: bool) -> str:
    if region.events_per_sec is None:
        return 'unknown'
    return format_rate(region.events_per_sec * 2**20 / region.size(),
                       record.event_name, raw) + ('' if raw else '/MiB')


def format_total(snapshot: Any, record: Any, raw: bool) -> str:
    rates = [region.events_per_sec for region in snapshot.regions]
    if None in rates or record.event_name is None:
        return 'unknown'
    return format_rate(sum(rates), record.event_name, raw)


def all_sampled(records: list[Any]) -> bool:
    return bool(records) and all(r.event_name is not None for r in records)


class Spread:
    '''Amounts, each spread evenly over one of some sorted, disjoint ranges.'''

    def __init__(self, starts: Sequence[int], ends: Sequence[int],
                 amounts: Sequence[float]) -> None:
        self.starts, self.ends, self.amounts = starts, ends, amounts
        self.sums = [0, *itertools.accumulate(amounts)]

    def below(self, addr: int) -> float:
        idx = bisect.bisect_right(self.ends, addr)
        if idx == len(self.ends) or addr <= self.starts[idx]:
            return self.sums[idx]
        return self.sums[idx] + self.amounts[idx] * (
                addr - self.starts[idx]) / (self.ends[idx] - self.starts[idx])

    def within(self, start: int, end: int) -> float:
        return self.below(end) - self.below(start)


def set_mean_rates(regions: list[Any], snapshots: list[Any]) -> None:
    '''Give each region the mean of what the snapshots have at its place.'''
    spreads = []
    for snapshot in snapshots:
        if any(r.events_per_sec is None for r in snapshot.regions):
            continue
        known = sorted(snapshot.regions, key=lambda r: int(r.start))
        spreads.append(Spread([r.start for r in known], [r.end for r in known],
                              [r.events_per_sec for r in known]))
    for region in regions if spreads else []:
        region.events_per_sec = round(sum(
            s.within(region.start, region.end) for s in spreads) / len(spreads))


def trace_line(target_id: object, region: Any) -> str:
    return 'damon:%s: target_id=%s %d-%d: %d' % (
            tracepoint, target_id, region.start, region.end,
            region.events_per_sec)


def take_trace(fields: list[str], regions: dict[Any, Any]) -> bool:
    '''
    If fields is a line of the tracepoint, set the rate of its region, which
    the damon_aggregated before it has put into regions.
    '''
    if len(fields) != 5 or fields[1] not in [
            '%s:' % tracepoint, 'damon:%s:' % tracepoint]:
        return False
    start, end = map(int, fields[3].rstrip(':').split('-'))
    region = regions.pop((int(fields[2].partition('=')[2]), start, end), None)
    if region is not None:
        region.events_per_sec = int(fields[4])
    return True
