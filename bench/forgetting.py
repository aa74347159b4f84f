# SPDX-License-Identifier: GPL-2.0
"""A working set that keeps moving, and memory that goes away."""

import dataclasses

from . import damo, page, ranking, score
from .trial import ADDRESS, DEFAULT, FAST, MIB, Json, Pattern, Trial, hotset, label, size_text

SIZE = 256 * MIB
WORKING_SETS = [Pattern(1, size * MIB, hot=100, size=SIZE) for size in (10, 100)]
STAY, NR_MOVES, WSS_ERROR = 3, 4, 0.1

LEAVING = Pattern(8, MIB, size=SIZE)
ENDS: dict[str, Json] = {'only goes idle': {'paused': 1}, 'execs': {'leave': 'exec'},
                         'unmaps its memory': {'leave': 'unmap'}}
BEFORE, AFTER = 5, 1.5

# After an exec, the new mapping is at the same address.  The unmapping comes last.
TRIALS = [
    dataclasses.replace(trial, workload={**trial.workload, 'address': ADDRESS}) for trial in (
        *(hotset(pattern, setting, seconds=STAY, then={'move': 1}, then_step=STAY,
                 then_seconds=STAY * NR_MOVES, then_again=True)
          for pattern in WORKING_SETS for setting in (DEFAULT, FAST)),
        *(hotset(LEAVING, FAST, name=name, seconds=BEFORE, ranked=True, then=command,
                 then_seconds=AFTER) for name, command in ENDS.items()))]


def reduce(trial: Trial, raw: Json) -> Json:
    if not trial.ranked:
        return {'quartiles': damo.wss(raw['timeline'])}
    return {name: score.spread(ranking.rates(raw['files'][file]))(*raw['truth']['map'])
            for name, file in (('before', 'ranking'), ('after', 'after.ranking'))}


def render(rows: Json) -> str:
    lines = []
    for pattern in WORKING_SETS:
        tables = rows.get(label(pattern.name, DEFAULT), {}).get('quartiles', ())
        sampled = rows[label(pattern.name, FAST)]['quartiles']
        lines.append([
            size_text(pattern.spot_size),
            *(', '.join(f'{size / MIB:.1f}' for size in sizes) or page.NOT_RUN
              for sizes in (tables, sampled)),
            page.verdict(all(abs(size / pattern.spot_size - 1) <= WSS_ERROR for size in sampled))])
    return page.join(
        '## A working set that keeps moving',
        f'''
All accesses go to one range of a {size_text(SIZE)} mapping, and it moves every {STAY} s.
The table gives the quartiles that `damo report wss` prints for {NR_MOVES} moves, in MiB.
''',
        page.table(['Working set', DEFAULT.name, FAST.name, f'Within {WSS_ERROR:.0%}'], lines),
        '## Memory that goes away',
        f'''
After {BEFORE} s on {LEAVING.name}, the process stops using its mapping. After an exec, it
maps new memory at the same address and leaves it idle. The table gives the ranking's
events a second at those addresses. The first row is there to compare with.
''',
        page.table(['The process', 'Before', f'{AFTER} s later', 'Nothing left'], [
            [name, f'{rows[name]["before"]:,.0f}', f'{rows[name]["after"]:,.0f}',
             page.verdict(not rows[name]['after']) * ('leave' in command)]
            for name, command in ENDS.items() if name in rows]))
