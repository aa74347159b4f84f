# SPDX-License-Identifier: GPL-2.0
"""The overhead budget and the default rate goal, when the load jumps tenfold."""

import itertools

from . import page, score
from .trial import MIB, PAD_SAMPLES, Json, Pattern, Setting, Trial, hotset

PATTERN = Pattern(32, MIB)
BUDGET_PERCENT = 3
INTERRUPT_NS = 2000
PERIOD = 20
BUSY_PAD = 5
TARGET_SECONDS, SLACK = 2, 0.2

SETTING = Setting('budget', {
    'perf_events/nr_perf_events': 1, 'perf_events/0/type': 'memsim',
    'perf_events/0/sample_period': PERIOD,
    'perf_events/budget_bp': BUDGET_PERCENT * 100,
    'perf_events/interrupt_ns': INTERRUPT_NS}, PAD_SAMPLES)
AUTO = Setting('auto', {
    'perf_events/nr_perf_events': 1, 'perf_events/0/type': 'memsim',
    'perf_events/rate_goal': 'auto'}, PAD_SAMPLES)
TRIALS = [hotset(PATTERN, setting, name=name, seconds=3,
                 then={'pad': BUSY_PAD}, then_seconds=4, then_step=0.2)
          for name, setting in (('jump', SETTING), ('auto', AUTO))]


def reduce(trial: Trial, raw: Json) -> Json:
    hot = raw['truth']['hot']

    def heat(regions: list[list[int]]) -> Json:
        return {'heat': score.mean(regions, 2, score.in_ranges(hot)),
                'score': score.accuracy(regions, hot)}

    steps = []
    for a, b in itertools.pairwise(raw['readings'][::2]):
        change = {key: b[key] - a[key] for key in a}
        spent = (change['kdamond_ns'] + change['handler_ns']
                 + change['handler_calls'] * INTERRUPT_NS)
        steps.append({
            'start': a['time'], 'end': b['time'], 'period': b['rate'],
            'overhead': spent / change['time'] / 1e7,
            'reported': b['overhead_bp'] / 100,
            'per_second': change['handler_calls'] / change['time'],
            **heat([r for when, r in raw['timeline'] if when <= b['time']][-1])})
    return {'steps': steps, 'before': {
        'period': raw['stats']['rate'], **heat(raw['regions']),
        'reported': raw['stats']['overhead_bp'] / 100}}


def _table(row: Json) -> str:
    def rest(step: Json) -> list[str]:
        return [f'{step["reported"]:.2f}%', f'{step["period"]:,}',
                f'{step["heat"]:.1f}', f'{step["score"]:.2f}']

    return page.table(
        ['Seconds after the jump', 'Samples/s', 'Measured', '`overhead_bp`',
         'Period', "Hot set's `nr_accesses`", 'Score'],
        [['before', '', '', *rest(row['before'])]]
        + [[f'{step["start"]:.1f} to {step["end"]:.1f}',
            f'{step["per_second"]:,.0f}', f'{step["overhead"]:.2f}%',
            *rest(step)] for step in row['steps']])


def _late(row: Json) -> list[float]:
    """The cost as a share of the budget.  The last step before the deadline counts too."""
    return [step['overhead'] / BUDGET_PERCENT for step in row['steps']
            if step['end'] >= TARGET_SECONDS]


def render(rows: Json) -> str:
    ok = all(abs(ratio - 1) <= SLACK for ratio in _late(rows['jump']))
    auto = rows['auto']['steps']
    mean = (sum(step['overhead'] * (step['end'] - step['start']) for step in auto)
            / (auto[-1]['end'] - auto[0]['start']))
    return page.join(
        '## The overhead budget',
        f'''
A period of {PERIOD} accesses and a budget of {BUDGET_PERCENT}% of a CPU, on {PATTERN.name}.
After 3 s the workload drops most of its no-ops and makes ten times the accesses.
"Measured" is kdamond's CPU clock, the handlers as the PMU's driver times them,
and {INTERRUPT_NS:,} ns for each interrupt.
''',
        _table(rows['jump']),
        f'Within {SLACK:.0%} of the budget in {TARGET_SECONDS} s, and from then '
        f'on: {page.verdict(ok)}.',
        'The same jump with `rate_goal` set to `auto`, and nothing else:',
        _table(rows['auto']),
        f'The mean cost after the jump is {mean:.2f}%. Under {BUDGET_PERCENT}%: '
        f'{page.verdict(mean < BUDGET_PERCENT)}.')
