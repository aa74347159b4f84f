# SPDX-License-Identifier: GPL-2.0
"""DAMON's own quota goals and tuned intervals, on samples: the commands of docs/tiering.md."""

import re
from collections.abc import Iterator

from . import page, placement, score
from .tiering import documented
from .trial import MIB, PAD_SAMPLES, PAGE, Json, Scatter, size_text

HEAT = Scatter(256 * MIB, 'power', 2 * MIB)
AMOUNT, QUOTA = 64 * MIB, 8 * MIB  # the quota is that of the commands
SECONDS = 15
TARGET = 0.95

# What counts towards each goal at the start.
GOALS = {'node goal': 'FAST_USED', 'cgroup goal': '0'}


def _run(goal: str) -> placement.Run:
    return placement.Run(
        {'size': HEAT.size, 'node': 1, 'pages': 'thp'},
        {**HEAT.options, 'seed': 1, 'pad': PAD_SAMPLES},
        f'GOAL=$((({GOALS[goal]} + {AMOUNT}) * 10000 / FAST_TOTAL)); '
        + documented(goal, 'paddr'), [(SECONDS, {})])


def measure(match: str) -> Iterator[tuple[str, Json]]:
    goals = [goal for goal in GOALS if re.search(match, f'goals: {goal}')]
    for got, goal in zip(placement.follow([_run(goal) for goal in goals]), goals):
        moved, pieces = sum(got.on_fast(0)) * PAGE, got.pieces(0)
        reached = got.raw['free_at_start'] - got.state(0)['fast_free']
        yield goal, {'reached': reached if goal == 'node goal' else moved, 'moved': moved,
                     'served': got.served(0), 'best': score.judge(pieces, moved)(
                         (start, end, share / (end - start)) for start, end, share in pieces),
                     'sample_us': got.state(0)['sample_us']}


def render(data: Json) -> str:
    return page.join(
        '## Quota goals on samples',
        f"""`make bench ONLY=goals` runs the [commands with quota goals](tiering.md#quota-goals)
for {SECONDS} s, once each, with the emulated sampler. The workload is {HEAT.name}, in huge
pages on the slow node. Each goal is {size_text(AMOUNT)} more on the fast node. It should be reached
to within one quota of {size_text(QUOTA)}, with pages that serve {TARGET} of what the best pages of
that size would.""",
        page.table(['Goal', 'Reached, MiB', 'Served', 'Of the best', 'Tuned sampling interval'], [
            [goal, page.judged(f'{row["reached"] / MIB:.0f}',
                               abs(row['reached'] - AMOUNT) <= QUOTA),
             f'{row["served"]:.2f}',
             page.judged(f'{row["served"] / row["best"]:.3f}',
                         row['served'] >= TARGET * row['best']),
             f'{row["sample_us"] / 1000:.0f} ms'] for goal, row in data.items()]))
