# SPDX-License-Identifier: GPL-2.0

"""
Examine each kdamond: does it run, does it see, and what has it found?

The result holds only plain numbers and text.  Nothing is committed.
"""

from __future__ import annotations

import dataclasses
import time
from typing import Any

import _damo_cgroup
import _damo_ranking
import _damon
import _damon_cgroup
import _damon_perf_sysfs
import _damon_sysfs
import damo_report_tier
from _damo_hotset import Curve
from _damon_perf import PerfEvent

# From the best to the worst, with their exit codes
statuses = {'ok': 0, 'degraded': 1, 'blind': 2, 'off': 2}
fates = ['credited', 'lost', 'unusable', 'unmatched']
shares = [0.5, 0.9, 0.99]

# With more of the samples lost, the heat misses whole bursts.
max_lost_share = 0.01

Figures = dict[str, Any]

# A status, and the reason for it
Finding = tuple[str, str]


@dataclasses.dataclass
class Window:
    '''An event, and by how much its counts have grown in these seconds.'''
    event: PerfEvent
    growth: dict[str, int]
    seconds: float

    def findings(self) -> list[Finding]:
        found = []
        error = self.event.error
        if error.startswith('too few samples'):
            found.append(('degraded', error))
        elif error.endswith('checking page tables)'):
            found.append(('blind', error))
        elif not self.event.stats['nr_cpus']:
            found.append(('off', 'no counter runs; watermarks may hold the '
                          'kdamond idle'))
        if self.growth['nr_lost'] > max_lost_share * self.growth['nr_samples']:
            found.append(('degraded', '%d of the last %d samples were lost; '
                          'lower the rate' % (self.growth['nr_lost'],
                                              self.growth['nr_samples'])))
        if self.growth['nr_throttled']:
            found.append(('degraded', 'perf throttles the event; lower the rate'))
        return found

    def figures(self) -> Figures:
        return {'event': self.event.to_spec(),
                'nr_cpus': self.event.stats['nr_cpus'],
                'samples': {f: self.event.stats['nr_' + f] for f in fates},
                'samples_per_sec': {
                    f: round(self.growth['nr_' + f] / self.seconds, 1)
                    for f in fates}}


def worst(found: list[str]) -> str:
    return max(found, key=list(statuses).index)


def judged(figures: Figures, findings: list[Finding]) -> Figures:
    return {**figures, 'status': worst(['ok', *(s for s, _ in findings)]),
            'reasons': list(dict.fromkeys(reason for _, reason in findings))}


def heat_figures(idx: int) -> Figures:
    try:
        ranking = _damo_ranking.take(idx)
    except _damo_ranking.RankingError:
        return {}   # It has just stopped, or the kernel does not rank.
    curve = Curve(ranking)
    return {'monitored_bytes': sum(t.monitored_bytes for t in ranking.targets),
            'event': ranking.event_name,
            'events_per_sec': round(curve.total_rate * ranking.rate_unit, 3),
            'enough_samples': bool(curve.total_rate) and
            ranking.nr_samples >= curve.samples_needed(),
            'hot_sets': [{'share': share, 'bytes': curve.size_for(share)}
                         for share in shares if curve.total_rate]}


def sampling_figures(perf: Any, windows: list[Window]) -> Figures:
    known = {'overhead': perf.overhead_bp / 10000, 'heat_bytes': perf.heat_bytes,
             'rate_goal': perf.effective_rate_goal or None}
    return {'events': [window.figures() for window in windows],
            **{key: value for key, value in known.items() if value is not None}}


def ended(idx: int | None, cgroup: str | None) -> Figures:
    reason = (_damo_cgroup.fault(cgroup) if cgroup else None) or (
            'it is not monitored' if idx is None else 'its kdamond has stopped')
    return judged({'kdamond': idx, 'cgroup': cgroup}, [('off', reason)])


def examine(idx: int, kdamond: Any, before: list[PerfEvent],
            seconds: float) -> Figures:
    ctx = kdamond.contexts[0]
    if not _damon_cgroup.is_on(idx):
        return ended(idx, ctx.cgroup)
    figures = {'kdamond': idx, 'cgroup': ctx.cgroup}
    if _damon.target_has_pid(ctx.ops):
        figures['pids'] = [int(target.pid) for target in ctx.targets]
    if ctx.pause:
        return judged(figures, [('off', 'it is paused')])
    # A count that has fallen was started anew by a commit.
    windows = [Window(event, {name: max(count - old.stats[name], 0)
                              for name, count in event.stats.items()}, seconds)
               for event, old in zip(ctx.perf_events.events, before)]
    if windows:
        figures.update(sampling_figures(ctx.perf_events, windows),
                       **heat_figures(idx))
    figures['tiers'] = [damo_report_tier.figures(scheme.tier)
                        for scheme in ctx.schemes if scheme.tier]
    return judged(figures, [f for w in windows for f in w.findings()])


def refresh(idxs: list[int]) -> dict[int, list[PerfEvent]]:
    events = {}
    for idx in idxs:
        sampling = idx in _damon_perf_sysfs.sampling_kdamond_idxs()
        err = sampling and _damon_perf_sysfs.write_files(
                _damon_sysfs.kdamond_dir_of(idx),
                {'state': 'update_perf_events_stats'})
        if err and _damon_cgroup.is_on(idx):
            raise OSError(err)
        events[idx] = _damon_perf_sysfs.perf_events_of(idx).events
    return events


def monitors(cgroups: list[str], seconds: float) -> list[Figures]:
    '''Those of cgroups, or else all.  Raises OSError.'''
    known = {idx: _damon_cgroup.cgroup_of(idx)
             for idx in range(_damon_sysfs.nr_kdamonds())}
    chosen = [idx for idx, cgroup in known.items()
              if cgroup in cgroups or not cgroups]
    live = list(filter(_damon_cgroup.is_on, chosen))
    start = time.monotonic()
    before = refresh(live)
    if any(before.values()):
        time.sleep(seconds)
    seconds = max(time.monotonic() - start, seconds)
    refresh(live)
    for idx in live:
        _damon_sysfs.update_schemes_stats([idx])
    kdamonds = _damon_sysfs.current_kdamonds()
    return [*(examine(idx, kdamonds[idx], before[idx], seconds) if idx in live
              else ended(idx, known[idx])
              for idx in chosen if idx in live or known[idx]),
            *(ended(None, cgroup) for cgroup in dict.fromkeys(cgroups)
              if cgroup not in known.values())]


def report(cgroups: list[str], seconds: float) -> Figures:
    found, reason = [], 'DAMON is not running'
    try:
        if _damon_sysfs.supported():
            found = monitors(cgroups, seconds)
        else:
            reason = 'this kernel has no DAMON sysfs interface'
    except OSError as e:
        reason = 'DAMON cannot be examined: %s' % e
    return summary(found, reason)


def summary(found: list[Figures], reason_for_none: str) -> Figures:
    status = worst([monitor['status'] for monitor in found] or ['off'])
    return {'status': status, 'code': statuses[status],
            'reasons': [] if found else [reason_for_none], 'monitors': found}
