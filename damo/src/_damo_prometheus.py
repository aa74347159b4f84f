# SPDX-License-Identifier: GPL-2.0

"""
Write a health report in the text format of Prometheus.
"""

from __future__ import annotations

from typing import Any, Iterator

import _damo_cgroup
import _damo_health

prefix = 'damon_'

# One that ends in _total is a counter, and the others are gauges.
metrics = {
    'health': 'The worst of all monitors: 0 ok, 1 degraded, 2 blind or off.',
    'monitor_health': 'Of one monitor: 0 ok, 1 degraded, 2 blind or off.',
    'samples_total': 'Samples, by what became of them.',
    'samples_per_second': 'Samples a second lately, by what became of them.',
    'sample_goal_per_second': 'The usable samples a second that are aimed at.',
    'overhead_ratio': 'The cost of the monitor, as a share of one CPU.',
    'heat_bytes': 'The kernel memory that holds the heat.',
    'monitored_bytes': 'The memory that is monitored.',
    'events_per_second': 'The sampled kind of events in that memory.',
    'enough_samples': 'Whether the hot sets rest on enough samples.',
    'hot_set_bytes': 'The least memory that serves a share of the events.',
    'tier_bytes': 'The memory on a tier.',
    'tier_access_ratio': 'The share of the events that a tier serves.',
    'tier_limit_bytes': 'The room on the fast tier.',
    'tier_moved_bytes_total': 'The memory that tiering has moved, or failed to.',
}

# The keys of a monitor's figures that are one metric each
plain = {'rate_goal': 'sample_goal_per_second', 'overhead': 'overhead_ratio',
         'heat_bytes': 'heat_bytes', 'monitored_bytes': 'monitored_bytes',
         'events_per_sec': 'events_per_second',
         'enough_samples': 'enough_samples'}

Sample = tuple[str, dict[str, Any], float]


def tier_samples(tier: dict[str, Any]) -> Iterator[Sample]:
    for side in 'fast', 'slow':
        labels = {'tier': side, 'node': tier[side]['node']}
        yield 'tier_bytes', labels, tier[side]['bytes']
        yield 'tier_access_ratio', labels, tier[side]['share']
    yield 'tier_limit_bytes', {}, tier['fast']['limit_bytes']
    for move in 'promoted', 'demoted', 'failed':
        yield 'tier_moved_bytes_total', {'move': move}, tier[move + '_bytes']


def samples_of(monitor: dict[str, Any]) -> Iterator[Sample]:
    yield 'monitor_health', {}, _damo_health.statuses[monitor['status']]
    for key, name in plain.items():
        if key in monitor:
            yield name, {}, monitor[key]
    # By its index, since the spec changes with the rate and may come twice.
    for idx, event in enumerate(monitor.get('events', [])):
        for fate, count in event['samples'].items():
            labels = {'event': idx, 'fate': fate}
            yield 'samples_total', labels, count
            yield 'samples_per_second', labels, event['samples_per_sec'][fate]
    for hot_set in monitor.get('hot_sets', []):
        yield 'hot_set_bytes', {'share': hot_set['share']}, hot_set['bytes']
    for idx, tier in enumerate(monitor.get('tiers', [])):
        for name, labels, value in tier_samples(tier):
            yield name, {'scheme': idx, **labels}, value


def quoted(value: object) -> str:
    text = _damo_cgroup.printable(str(value))
    return '"%s"' % text.replace('\\', '\\\\').replace('"', '\\"')


def text(report: dict[str, Any]) -> str:
    lines: dict[str, list[str]] = {name: [] for name in metrics}
    lines['health'].append('%shealth %d' % (prefix, report['code']))
    # Two names can be written alike, and one series twice spoils the whole file.
    cgroups = [quoted(monitor['cgroup']) for monitor in report['monitors']]
    for monitor in report['monitors']:
        # A cgroup keeps its series when it comes back on another kdamond.
        own = {'cgroup': monitor['cgroup']} if monitor['cgroup'] else {}
        if not own or cgroups.count(quoted(monitor['cgroup'])) > 1:
            own['kdamond'] = monitor['kdamond']
        for name, labels, value in samples_of(monitor):
            lines[name].append('%s%s{%s} %s' % (prefix, name, ','.join(
                '%s=%s' % (key, quoted(label))
                for key, label in {**own, **labels}.items()), +value))
    return '\n'.join(line for name, found in lines.items() if found for line in [
        '# HELP %s%s %s' % (prefix, name, metrics[name]),
        '# TYPE %s%s %s' % (prefix, name,
                            'counter' if name.endswith('_total') else 'gauge'),
        *found])
