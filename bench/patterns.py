# SPDX-License-Identifier: GPL-2.0
"""Harder patterns than the main four, and spots of different heat."""

import dataclasses
import itertools

from . import page, score
from .trial import (DEFAULT, FAST, FINE, KIB, MIB, SLOW, Json, Pattern, Setting,
                    Trial, hotset, label)

SETTINGS = DEFAULT, FINE, FAST, SLOW
PATTERNS = (Pattern(256, 256 * KIB), Pattern(64, 16 * KIB),
            Pattern(32, MIB, hot=30), Pattern(8, MIB, hot=5))
GRADED = Pattern(4, 4 * MIB, graded=True)


def _seeds(setting: Setting) -> tuple[int, ...]:
    return (1, 2) if setting in (FAST, SLOW) else (1,)


TRIALS = [*(hotset(pattern, setting, seed) for pattern in PATTERNS
            for setting in SETTINGS for seed in _seeds(setting)),
          *(hotset(GRADED, dataclasses.replace(setting, pad=DEFAULT.pad), seed)
            for setting in SETTINGS for seed in _seeds(setting))]


def reduce(trial: Trial, raw: Json) -> Json:
    regions, hot = raw['regions'], raw['truth']['hot']
    row: Json = {'score': score.accuracy(regions, hot),
                 'nr_regions': len(regions), **score.cpu(raw)}
    if trial.pattern['graded']:
        row['heat'] = [score.mean(regions, 2, score.in_ranges([spot]))
                       for spot in hot]
    return row


def _runs(rows: Json, pattern: Pattern, setting: Setting) -> list[Json]:
    return [rows[label(pattern.name, setting, seed)] for seed in _seeds(setting)]


def _graded(rows: Json) -> str:
    lines = []
    for setting in SETTINGS:
        heats = [run['heat'] for run in _runs(rows, GRADED, setting)]
        ordered = sum(all(a < b for a, b in itertools.pairwise(heat))
                      for heat in heats)
        lines.append([
            setting.name, *(page.spread(spot, 1) for spot in zip(*heats)),
            f'{ordered} of {len(heats)}'
            + f': {page.verdict(ordered == len(heats))}' * (setting == FAST)])
    return page.table(['Setting', 'Weight 1', '3', '5', '7', 'Runs in order'],
                      lines)


def render(rows: Json) -> str:
    def cell(runs: list[Json]) -> str:
        cpu = sum(run['cpu'] for run in runs) / len(runs)
        return f'{page.spread([run["score"] for run in runs])} at {cpu:.1f}%'

    return page.join(
        '## Harder patterns',
        'More spots, smaller ones, and more noise: "30% hot" sends 30% of the '
        'accesses to the hot set. Score and share of a CPU, with two seeds '
        'for samples and one for page tables. These have no targets.',
        page.table(['Hot set', *(setting.name for setting in SETTINGS)],
                   [[pattern.name, *(cell(_runs(rows, pattern, setting))
                                     for setting in SETTINGS)]
                    for pattern in PATTERNS]),
        'Spots of different heat must rank in order. The mean `nr_accesses` of '
        'four 4 MiB spots whose accesses are as 1 : 3 : 5 : 7:',
        _graded(rows),
        'From samples, `nr_accesses` rises by one for each doubling of the '
        'accesses, so spots less than twice apart can tie. A tie counts as out '
        'of order.')
