# SPDX-License-Identifier: GPL-2.0
"""Physical addresses, where the hot pages may be scattered."""

import heapq

from . import oracle, page, score
from .trial import (DEFAULT, FAST, FINE, KIB, MIB, PAGE, Json, Pattern, Setting,
                    Trial, hotset, label)

MAX_REGIONS = 1000
TARGET = 0.9
PATTERNS = (Pattern(32, MIB),
            Pattern(32, MIB, scatter=64 * KIB),
            Pattern(4, 256 * KIB, scatter=PAGE),
            Pattern(32, MIB, scatter=PAGE))


def _seeds(setting: Setting) -> tuple[int, ...]:
    return (1, 2) if setting == FAST else (1,)


TRIALS = [hotset(pattern, setting, seed, ops='paddr', counts='phys')
          for pattern in PATTERNS for setting in (DEFAULT, FINE, FAST)
          for seed in _seeds(setting)]
PROFILED = PATTERNS[1]
TRIALS.append(hotset(PROFILED, FAST, name='profile', ops='paddr', profile=True))


def reduce(trial: Trial, raw: Json) -> Json:
    if trial.profile:
        return {'profile': score.profile(raw)}
    counts, regions = raw['counts'], raw['regions']
    nr_hot = trial.pattern['spots'] * trial.pattern['spot-size'] // PAGE
    hot = heapq.nlargest(nr_hot, counts, key=counts.__getitem__)
    row = {'score': score.page_accuracy(regions, hot), **score.cpu(raw),
           'nr_regions': len(regions),
           'pieces': len(set(hot) - {address + PAGE for address in hot})}
    if raw['stats']:
        nr_pages = sum(r[1] - r[0] for r in regions) // PAGE
        row['best'] = oracle.best_score(
            oracle.beliefs(counts, hot, nr_pages, raw['stats']['nr_samples']),
            hot, MAX_REGIONS)
    return row


def _cpu(runs: list[Json]) -> float:
    return float(sum(run['cpu'] for run in runs)) / len(runs)


def render(rows: Json) -> str:
    lines = []
    for pattern in PATTERNS:
        default, fine, fast = (
            [rows[label(pattern.name, setting, seed)] for seed in _seeds(setting)]
            for setting in (DEFAULT, FINE, FAST))
        ratios = [run['score'] / run['best'] for run in fast]
        lines.append([
            pattern.name, page.spread([run['pieces'] for run in fast], 0),
            *(page.spread([run['score'] for run in runs])
              + f' at {_cpu(runs):.1f}%' for runs in (default, fine, fast)),
            page.spread([run['best'] for run in fast]),
            f'{page.spread(ratios)}: {page.verdict(min(ratios) >= TARGET)}',
            f'{_cpu(fast) / _cpu(default):.2f}: '
            + page.verdict(_cpu(fast) <= _cpu(default))])
    return page.join(
        '## Physical addresses',
        f'''
paddr monitors all of the guest's memory. To fragment it, the workload first
touches its mapping in chunks of the given size, in random order. The hot pages
are those with the highest exact counts, as many as the hot set has. A few
belong to the measuring script, which adds pieces.

"Best" is an offline search for at most {MAX_REGIONS:,} regions. It sees as many
samples as DAMON got in the whole run, drawn anew from the exact counts, and has
its two parameters tuned against the truth. It is no strict bound, so a ratio can
pass 1. Score and share of a CPU, with two seeds for samples and one for page tables.
''',
        page.table(['Hot set', 'Physical pieces', DEFAULT.name, FINE.name,
                    FAST.name, 'Best', f'Samples over best, at least {TARGET}',
                    'CPU over default, at most 1'], lines),
        f'''
With thousands of pieces the region limit binds, and the search gains by picking
pieces that happen to lie close together.

On fragmented memory the samples keep hundreds of regions, where the default check
keeps a few dozen. kdamond's profile on {PROFILED.name}:
''',
        page.profile(rows['profile']['profile']))
