# SPDX-License-Identifier: GPL-2.0
"""One busy process among many targets."""

from . import page, score
from .trial import FAST, GIB, MIB, Json, Pattern, Trial, hotset

PATTERN = Pattern(32, MIB, size=GIB)  # which leaves the others room
NR_OTHERS, SLACK = 999, 0.02
ALONE = 'none'
TRIALS = [hotset(PATTERN, FAST, name=ALONE),
          hotset(PATTERN, FAST, name=f'{NR_OTHERS} asleep', others=NR_OTHERS),
          hotset(PATTERN, FAST, name=f'{NR_OTHERS} that have exited', others=NR_OTHERS,
                 others_exit=True)]


def reduce(trial: Trial, raw: Json) -> Json:
    return {'score': score.accuracy(raw['regions'], raw['truth']['hot']), **score.cpu(raw),
            'heat_bytes': raw['stats']['heat_bytes']}


def render(rows: Json) -> str:
    return page.join(
        '## Many targets',
        f'''
The process with {PATTERN.name} is the last of the context's targets, and the only busy one.
`max_nr_regions` stays at 1,000, although each target needs three regions. The score is that
of the [contiguous hot sets](#contiguous-hot-sets), at 5,000 samples/s, from one run each.
''',
        page.table(
            ['Other targets', f'Score, at most {SLACK} lower', 'kdamond and handlers',
             "Heat's MiB"],
            [[name, f'{row["score"]:.3f}'
              + f': {page.verdict(row["score"] >= rows[ALONE]["score"] - SLACK)}' * (name != ALONE),
              f'{row["cpu"]:.2f}%', f'{row["heat_bytes"] / MIB:.2f}']
             for name, row in rows.items()]))
