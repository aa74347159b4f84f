# SPDX-License-Identifier: GPL-2.0
"""Physical addresses, on fragmented memory."""

from . import page, ranking, released, scatter, score, truth, units
from .trial import (FAST, GIB, KIB, MIB, PAGE, Json, Pattern, Scatter, Trial, hotset, label,
                    measured)

SCATTERED: tuple[Pattern | Scatter, ...] = (
    Pattern(32, MIB, scatter=PAGE), Scatter(2 * GIB, 'power', 64 * KIB, scatter=PAGE),
    Scatter(2 * GIB, 'quarter', 2 * MIB, scatter=64 * KIB))
SPOTS = {f'{pattern.name}, physical': pattern for pattern in (
    Pattern(32, MIB), Pattern(32, MIB, scatter=64 * KIB), Pattern(4, 256 * KIB, scatter=PAGE))}

_SPOT_TRIALS = [hotset(pattern, FAST, name=label(name, FAST), ops='paddr')
                for name, pattern in SPOTS.items()]
TRIALS = [*(trial for case in SCATTERED for trial in scatter.trials(case, 'paddr')),
          *_SPOT_TRIALS]


def reduce(trial: Trial, raw: Json) -> Json:
    if trial not in _SPOT_TRIALS:
        return scatter.reduce(trial, raw)
    inside = score.in_ranges(raw['truth']['hot'])
    start, end = raw['truth']['map']
    hot = [(frame, frame + PAGE)
           for at, frame in zip(range(start, end, PAGE), truth.frames(raw['files']['pagemap']))
           if inside(at, at + PAGE)]
    return {'score': score.accuracy(raw['regions'], hot), **score.cpu(raw)}


def render(rows: Json) -> str:
    sampled = measured(rows, (case.name for case in SCATTERED))
    return page.join(
        '## Physical addresses',
        f'''
paddr monitors all of the guest's memory. To fragment it, the workload first touches
its mapping of 2 GiB in pieces of the given size, in random order. The table gives the share
of the accesses after {scatter.SECONDS} s, as above. The first row is scored on its best 32 MiB,
and the others on their best 512 MiB.
''',
        page.table(['Workload', 'Page tables', *ranking.HEADER],
                   [[name, scatter.page_tables(rows, name), *ranking.cells(row)]
                    for name, row in sampled.items()]),
        units.cost_table(sampled), units.accuracy_table(sampled),
        'Hot sets in fewer pieces than there are regions are scored as '
        '[contiguous ones](#contiguous-hot-sets) are, from one run each.',
        released.table(rows))
