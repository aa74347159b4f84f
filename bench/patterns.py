# SPDX-License-Identifier: GPL-2.0
"""Harder patterns than the main four, and spots of different heat."""

import dataclasses
import itertools

from . import page, ranking, released, score
from .trial import (DEFAULT, FAST, FINE, KIB, MIB, SLOW, Json, Pattern, Setting,
                    Trial, hotset, runs, samples)

SETTINGS = DEFAULT, FINE, FAST, SLOW
PATTERNS = (Pattern(256, 256 * KIB), Pattern(64, 16 * KIB),
            Pattern(32, MIB, hot=30), Pattern(8, MIB, hot=5))
GRADED = Pattern(4, 4 * MIB, graded=True)
# Each hot page gets 710 times the accesses of a cold one.
CONTRAST = Pattern(26, MIB)
SHORT = {f'{nr} sampling intervals': samples(5000, extra={'intervals/aggr_us': 5000 * nr})
         for nr in (1, 2, 4)}


def _seeds(setting: Setting) -> tuple[int, ...]:
    return (1, 2) if setting in (FAST, SLOW) else (1,)


TRIALS = [*(hotset(pattern, setting, seed) for pattern in PATTERNS
            for setting in SETTINGS for seed in _seeds(setting)),
          *(hotset(GRADED, dataclasses.replace(setting, pad=DEFAULT.pad), seed,
                   ranked=setting in (FAST, SLOW))
            for setting in SETTINGS for seed in _seeds(setting)),
          *(hotset(CONTRAST, setting, name=name, seconds=3) for name, setting in SHORT.items())]


def reduce(trial: Trial, raw: Json) -> Json:
    regions, hot = raw['regions'], raw['truth']['hot']
    row: Json = {'score': score.accuracy(regions, hot),
                 'nr_regions': len(regions), **score.cpu(raw)}
    if trial.pattern['graded']:
        row['heat'] = [score.mean(regions, 2, score.in_ranges([spot]))
                       for spot in hot]
    if trial.ranked:
        for name, pieces in (('rates', raw['rates']),
                             ('ranking', ranking.rates(raw['files']['ranking']))):
            rates = [score.spread(pieces)(*spot[:2]) for spot in hot]
            row[name] = [16 * rate / sum(rates) for rate in rates]
    if trial.label in SHORT:
        inside, mapped = score.in_ranges(hot), score.in_ranges([raw['truth']['map']])
        row['hot'] = score.mean(regions, 2, inside)
        row['cold'] = score.mean(regions, 2, lambda a, b: mapped(a, b) - inside(a, b))
    return row


def _graded(rows: Json) -> str:
    lines = []
    for key, name in (('heat', '`nr_accesses`'), ('rates', "the regions' events a second"),
                      ('ranking', 'the ranking')):
        for setting in SETTINGS if key == 'heat' else (FAST, SLOW):
            heats = [run[key] for run in runs(rows, GRADED.name, setting)]
            if not heats:
                continue
            ordered = sum(all(a < b for a, b in itertools.pairwise(heat)) for heat in heats)
            lines.append([
                setting.name, name, *(page.spread(spot, 1) for spot in zip(*heats)),
                f'{ordered} of {len(heats)}'
                + f': {page.verdict(ordered == len(heats))}' * (key != 'heat')])
    return page.table(['Setting', 'By', 'Weight 1', '3', '5', '7', 'Runs in order'], lines)


def render(rows: Json) -> str:
    def cell(seeds: list[Json]) -> str:
        if not seeds:
            return page.NOT_RUN
        cpu = sum(run['cpu'] for run in seeds) / len(seeds)
        return f'{page.spread([run["score"] for run in seeds])} at {cpu:.1f}%'

    return page.join(
        '## Harder patterns',
        'These have more spots, smaller ones, or more noise: "30% hot" sends 30% of the '
        'accesses to the hot set. Each cell gives the score and the share of a CPU, with up to '
        'two seeds for samples and one for page tables.',
        page.table(['Hot set', *(setting.name for setting in SETTINGS)],
                   [[pattern.name, *(cell(runs(rows, pattern.name, setting))
                                     for setting in SETTINGS)]
                    for pattern in PATTERNS]),
        released.table(rows),
        '### Spots of different heat',
        'Four spots of 4 MiB, whose accesses are as 1 : 3 : 5 : 7, must rank in order. '
        'Rates are scaled so that they add up to 16.',
        _graded(rows),
        'From samples, `nr_accesses` rises by one for each doubling of the '
        'accesses, so spots less than twice apart can tie. A tie counts as out '
        'of order.',
        '### Short aggregations',
        f'On {CONTRAST.name}, cold memory is 700 times cooler than hot memory. '
        'It must read less than half as much, even when `nr_accesses` has few steps.',
        page.table(['Aggregation', "Hot memory's mean `nr_accesses`", "Cold memory's"], [
            [name, f'{rows[name]["hot"]:.2f}', f'{rows[name]["cold"]:.2f}: '
             + page.verdict(rows[name]['cold'] < rows[name]['hot'] / 2)]
            for name in SHORT if name in rows]))
