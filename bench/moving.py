# SPDX-License-Identifier: GPL-2.0
"""A hot set that moves after a steady load."""

from . import page, score, svg
from .trial import (DEFAULT, FAST, FINE, MIB, SLOW, Json, Pattern, Setting,
                    Trial, hotset, label)

PATTERN = Pattern(32, MIB)
TARGET, TARGET_SECONDS, SECONDS = 0.9, 1, 3
# Of the 50 aggregations before the move, ages must show at least this many.
MIN_AGE = 25


def _trials(setting: Setting, nr_seeds: int, step: float = 0) -> list[Trial]:
    # Each seed moves one aggregation later: heat is not refreshed at every one.
    case = PATTERN.name + ', disturbed' * bool(step)
    return [hotset(PATTERN, setting, seed, name=label(case, setting, seed),
                   seconds=5 + (seed - 1) / 10, then={'move': 1},
                   then_seconds=SECONDS, then_step=step)
            for seed in range(1, nr_seeds + 1)]


CASES = {DEFAULT.name: _trials(DEFAULT, 1), FINE.name: _trials(FINE, 1),
         FAST.name: _trials(FAST, 4), SLOW.name: _trials(SLOW, 2),
         '5,000/s, disturbed': _trials(FAST, 2, 0.2),
         '1,000/s, disturbed': _trials(SLOW, 2, 0.2)}
TRIALS = [trial for trials in CASES.values() for trial in trials]


def reduce(trial: Trial, raw: Json) -> Json:
    old = score.in_ranges(raw['truth']['hot'])
    mapped = score.in_ranges([raw['truth']['map']])
    new = score.in_ranges(raw['new_truth']['hot'])
    before, after = raw['regions'], raw['timeline'][-1][1]
    first, *_, last = raw['readings']
    return {
        'hot_age': score.mean(before, 3, old),
        'cold_age': score.mean(before, 3, lambda a, b: mapped(a, b) - old(a, b)),
        'old_before': score.mean(before, 2, old),
        'old_after': score.mean(after, 2, old),
        'cold_after': score.mean(
            after, 2, lambda a, b: mapped(a, b) - old(a, b) - new(a, b)),
        'samples': last.get('nr_credited', 0) - first.get('nr_credited', 0),
        'scores': [[when, score.accuracy(regions, raw['new_truth']['hot'])]
                   for when, regions in raw['timeline'] if 0 <= when <= SECONDS]}


def _settled(run: Json) -> float | None:
    """From when on the new hot set scores the target."""
    since = None
    for when, value in run['scores']:
        since = (since or when) if value >= TARGET else None
    return since


def _line(name: str, runs: list[Json]) -> list[str]:
    def column(key: str, digits: int) -> str:
        return page.spread([run[key] for run in runs], digits)

    def verdict(ok: bool) -> str:
        return f': {page.verdict(ok)}' if name == FAST.name else ''

    times = [when for when in map(_settled, runs) if when is not None]
    settled = len(times) == len(runs)
    ends = [run['scores'][-1][1] for run in runs]
    return [
        name, str(len(runs)),
        column('samples', 0) if runs[0].get('samples') else '',
        (page.spread(times) if settled else
         f'failed in {len(runs) - len(times)}, ending at {min(ends):.2f}')
        + verdict(settled and max(times) <= TARGET_SECONDS)
        + f': {page.verdict(settled)}' * name.endswith('disturbed'),
        f'{column("old_before", 1)}, then {column("old_after", 1)}',
        column('cold_after', 1)
        + verdict(all(run['old_after'] < run['cold_after'] + 1 <= run['old_before']
                      for run in runs)),
        *(column(key, 0) + verdict(all(run[key] >= MIN_AGE for run in runs))
          for key in ('hot_age', 'cold_age'))]


def render(rows: Json) -> str:
    runs = {name: each for name, trials in CASES.items()
            if (each := [rows[trial.label] for trial in trials if trial.label in rows])}
    return page.join(
        '## A hot set that moves',
        f'''
After 5 s of steady load, all of {PATTERN.name} moves to other places. The old set
then gets the same background accesses as the rest, so it has cooled when it reads
less than 1 above the rest. Ages are means by size just before the move, when they
can be about 50. The plot shows seed 1.

In the disturbed runs, a Python process wakes five times a second after the move.
It makes accesses far faster than the workload, so perf's frequency mode swings
the period, and the samples' weights with it. There the new set need only be found
within the {SECONDS} s. A run that never gets there is shown as failed, with its last score.
n samples span about (n - 1) / (n + 1) of a spot, so no method reaches {TARGET} with fewer than
about 600 samples.
''',
        page.table(['Setting', 'Seeds', 'Samples after the move',
                    f'Seconds until the score stays at {TARGET}, at most '
                    f'{TARGET_SECONDS}',
                    f"The old set's `nr_accesses`, and {SECONDS} s later",
                    'The rest, which it must have cooled to',
                    f'Age of hot memory, at least {MIN_AGE}',
                    f'Age of cold memory, at least {MIN_AGE}'],
                   [_line(name, each) for name, each in runs.items()]),
        page.plot('moving', 'The score of the new hot set over time', svg.chart(
            svg.Axis('seconds since the move', range(SECONDS + 1)),
            svg.Axis('score', [0, 0.25, 0.5, 0.75, 1]),
            {name: each[0]['scores'] for name, each in runs.items()}, True)))
