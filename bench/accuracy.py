# SPDX-License-Identifier: GPL-2.0
"""Accuracy and CPU time on the four main patterns."""

import statistics

from . import page, released, score, svg
from .trial import (DEFAULT, FAST, FINE, KIB, MIB, SLOW, Json, Pattern, Setting,
                    Trial, hotset, label, runs)

SETTINGS = DEFAULT, FINE, FAST, SLOW
TARGETS = {Pattern(1, 128 * MIB): 0.98,
           Pattern(32, MIB): 0.95,
           Pattern(4, 256 * KIB): 0.95,
           Pattern(32, 256 * KIB, thp=True): 0.95}
SLOW_TARGET = 0.80


def _seeds(setting: Setting) -> tuple[int, ...]:
    return (1, 2) if setting in (FAST, SLOW) else (1, 2, 3)


TRIALS = [hotset(pattern, setting, seed) for pattern in TARGETS
          for setting in SETTINGS for seed in _seeds(setting)]


def _strips(regions: list[list[int]], truth: Json) -> list[str]:
    start, end = truth['hot'][0][:2]
    margin = 4 * (end - start)
    views = [(*truth['map'], 256), (start - margin, end + margin, 90)]
    return [bytes(score.strip(regions, *view)).hex() for view in views]


def reduce(trial: Trial, raw: Json) -> Json:
    row: Json = {
        'score': score.accuracy(raw['regions'], raw['truth']['hot']),
        'nr_regions': len(raw['regions']), **score.cpu(raw), **raw['stats']}
    if trial.pattern['seed'] == 1:
        row.update(map=_strips(raw['regions'], raw['truth']),
                   truth=_strips(raw['truth']['hot'], raw['truth']))
    return row


def _values(rows: Json, pattern: Pattern, setting: Setting,
            key: str) -> list[float]:
    return [run[key] for run in runs(rows, pattern.name, setting)]


def _scores(rows: Json) -> str:
    lines = []
    for pattern, target in TARGETS.items():
        default, fine, fast, slow = (_values(rows, pattern, setting, 'score')
                                     for setting in SETTINGS)
        lines.append([
            pattern.name, page.spread(default), page.spread(fine),
            page.spread(fast), f'{target}: {page.verdict(min(fast) >= target)}',
            page.spread(slow),
            f'{SLOW_TARGET:.2f}: {page.verdict(min(slow) >= SLOW_TARGET)}'])
    return page.table(['Hot set', DEFAULT.name, FINE.name, FAST.name, 'Target',
                       SLOW.name, 'Target'], lines)


def _cpu(rows: Json) -> str:
    lines = []
    for pattern in TARGETS:
        default, fine, fast, slow = (
            statistics.mean(_values(rows, pattern, setting, 'cpu'))
            for setting in SETTINGS)
        handlers = statistics.mean(_values(rows, pattern, FAST, 'handlers'))
        lines.append([
            pattern.name, f'{default:.2f}%', f'{fine:.1f}%',
            f'{fast:.2f}% ({handlers:.2f}%)', f'{slow:.2f}%',
            f'{fast / default:.2f}: {page.verdict(fast <= default)}',
            f'{fast / fine:.3f}: {page.verdict(fast <= fine / 20)}'])
    return page.table(
        ['Hot set', DEFAULT.name, FINE.name, f'{FAST.name} (of it, handlers)',
         SLOW.name, '5,000/s over default, at most 1',
         '5,000/s over fine, at most 0.05'], lines)


def _maps(rows: Json) -> str:
    panels = {}
    for pattern in TARGETS:
        first = {s.name: rows[label(pattern.name, s)] for s in SETTINGS}
        strips = {'truth': first[FAST.name]['truth'],
                  **{name: run['map'] for name, run in first.items()}}
        panels[pattern.name] = {name: [bytes.fromhex(view) for view in views]
                                for name, views in strips.items()}
    return svg.heat_maps(panels)


def _against_cost(rows: Json) -> str:
    return svg.chart(
        svg.Axis('kdamond and handlers, % of one CPU',
                 [0.1, 0.3, 1, 3, 10, 30, 100], log=True),
        svg.Axis('score', [0, 0.25, 0.5, 0.75, 1]),
        {setting.name: [point for pattern in TARGETS for point in zip(
            _values(rows, pattern, setting, 'cpu'),
            _values(rows, pattern, setting, 'score'))] for setting in SETTINGS})


def render(rows: Json) -> str:
    maps = _maps(rows)
    return page.join(
        '## Contiguous hot sets',
        'The workload maps 2 GiB, and sends 90% of its accesses to the hot set and the rest '
        'anywhere. The score is the share of the hot bytes among as many bytes of the '
        'first regions, after 5 s. The table gives its mean and range, with three seeds '
        'for page tables and up to two for samples. A target is met if every seed reaches it.',
        _scores(rows), released.table(rows),
        page.plot('heat-maps', 'The truth, and what each setting reports', maps),
        'Seed 1. A cell shows the highest `nr_accesses` in it, and each strip '
        'is scaled to its own peak.',
        '### CPU time',
        'This is the share of one CPU that kdamond and the overflow handlers took in '
        'the same runs. The interrupts come on top.',
        _cpu(rows),
        page.plot('accuracy-cost', 'Accuracy against cost, one point a run',
                  _against_cost(rows)))
