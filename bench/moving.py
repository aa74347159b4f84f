# SPDX-License-Identifier: GPL-2.0
"""A hot set that moves after a steady load."""

import dataclasses

from . import page, score, svg
from .trial import (DEFAULT, FAST, FINE, MIB, SLOW, Json, Pattern, Setting,
                    Trial, hotset, label)

PATTERN = Pattern(32, MIB)
SETTINGS = DEFAULT, FINE, FAST, SLOW
TARGET, TARGET_SECONDS, SECONDS = 0.9, 1, 3
# Of the 50 aggregations before the move, ages must show at least this many.
MIN_AGE = 25


def _seeds(setting: Setting) -> tuple[int, ...]:
    return (1, 2, 3) if setting in (FAST, SLOW) else (1,)


TRIALS = [dataclasses.replace(hotset(PATTERN, setting, seed), then={'move': 1},
                              then_seconds=SECONDS)
          for setting in SETTINGS for seed in _seeds(setting)]


def reduce(trial: Trial, raw: Json) -> Json:
    old = score.in_ranges(raw['truth']['hot'])
    mapped = score.in_ranges([raw['truth']['map']])
    before = raw['regions']
    return {
        'hot_age': score.mean(before, 3, old),
        'cold_age': score.mean(before, 3, lambda a, b: mapped(a, b) - old(a, b)),
        'old_before': score.mean(before, 2, old),
        'old_after': score.mean(raw['timeline'][-1][1], 2, old),
        'scores': [[when, score.accuracy(regions, raw['new_truth']['hot'])]
                   for when, regions in raw['timeline'] if 0 <= when <= SECONDS]}


def _settled(run: Json) -> float | None:
    """From when on the new hot set scores the target."""
    since = None
    for when, value in run['scores']:
        since = (since or when) if value >= TARGET else None
    return since


def _line(setting: Setting, runs: list[Json]) -> list[str]:
    def column(key: str, digits: int) -> str:
        return page.spread([run[key] for run in runs], digits)

    def verdict(ok: bool) -> str:
        return f': {page.verdict(ok)}' if setting == FAST else ''

    times = [when for when in map(_settled, runs) if when is not None]
    settled = len(times) == len(runs)
    return [
        setting.name,
        (page.spread(times) if settled else f'over {SECONDS}')
        + verdict(settled and max(times) <= TARGET_SECONDS),
        f'{column("old_before", 1)}, then {column("old_after", 1)}'
        + verdict(all(run['old_after'] < 1 <= run['old_before'] for run in runs)),
        *(column(key, 0) + verdict(all(run[key] >= MIN_AGE for run in runs))
          for key in ('hot_age', 'cold_age'))]


def render(rows: Json) -> str:
    runs = {setting.name: [rows[label(PATTERN.name, setting, seed)]
                           for seed in _seeds(setting)] for setting in SETTINGS}
    return page.join(
        '## A hot set that moves',
        f'''
After 5 s of steady load, all of {PATTERN.name} moves to other places. Three seeds
for samples and one for page tables; the plot shows seed 1. Ages are means by size
just before the move, when 50 is the most that they can be.
''',
        page.table(['Setting',
                    f'Seconds until the score stays at {TARGET}, at most '
                    f'{TARGET_SECONDS}',
                    f"The old set's `nr_accesses`; {SECONDS} s later, below 1",
                    f'Age of hot memory, at least {MIN_AGE}',
                    f'Age of cold memory, at least {MIN_AGE}'],
                   [_line(setting, runs[setting.name]) for setting in SETTINGS]),
        page.plot('moving', 'The score of the new hot set over time', svg.chart(
            svg.Axis('seconds since the move', range(SECONDS + 1)),
            svg.Axis('score', [0, 0.25, 0.5, 0.75, 1]),
            {name: each[0]['scores'] for name, each in runs.items()}, True)))
