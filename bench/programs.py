# SPDX-License-Identifier: GPL-2.0
"""Real programs, against exact access counts."""

from . import page, score
from .guest.programs import NR_ROWS, VALUE_SIZE
from .trial import DEFAULT, FAST, FINE, MIB, PAGE, Json, Trial, label

PROGRAMS = 'redis', 'sqlite'
SETTINGS = DEFAULT, FINE, FAST
PERCENTS = 1, 5, 25
SECONDS = 3
TRIALS = [Trial(label(program, setting), {'program': program},
                attrs=setting.attrs, counts='virt', seconds=SECONDS)
          for program in PROGRAMS for setting in SETTINGS]


def reduce(trial: Trial, raw: Json) -> Json:
    counts = raw['counts']
    resident = dict.fromkeys([*raw['resident'], *counts], 1)
    total, ordered = sum(counts.values()), sorted(counts.values(), reverse=True)
    amounts = [len(resident) * percent // 100 for percent in PERCENTS]
    gain, size = score.in_pages(counts), score.in_pages(resident)
    return {'found': [100 * score.top(raw['regions'], amount, gain, size) / total
                      for amount in amounts],
            'best': [100 * sum(ordered[:amount]) / total for amount in amounts],
            'mib': len(resident) * PAGE / MIB, 'nr_regions': len(raw['regions']),
            **score.cpu(raw)}


def render(rows: Json) -> str:
    lines = []
    for program in PROGRAMS:
        default, fine, fast = (rows[label(program, s)] for s in SETTINGS)
        for i, percent in enumerate(PERCENTS):
            shares = [run['found'][i] for run in (default, fine, fast)]
            lines.append([
                f'{program}, {fast["mib"]:.0f} MiB', f'{percent}%',
                *(f'{share:.2f}%' for share in (*shares, fast['best'][i])),
                *(page.verdict(shares[2] > other) for other in shares[:2])])
        lines.append([program, 'share of a CPU', *(
            f'{run["cpu"]:.1f}%' for run in (default, fine, fast)), '', '', ''])
    return page.join(
        '## Real programs',
        f'''
`redis-server` answers pipelined `GET`s on a Unix socket, and `sqlite3` looks up
rows of a table in memory. Each holds {NR_ROWS:,} values of {VALUE_SIZE:,} bytes, and
1% of the keys get 32% of the look-ups. The table gives the share of the
program's accesses, counted exactly, that fall in the part of its resident memory
that DAMON ranks first after {SECONDS} s. One run each.

With no cache model every access counts, and most go to a few pages. A sampler
of cache misses would see a flatter picture.
''',
        page.table(['Program', 'First', *(s.name for s in SETTINGS),
                    'Best possible', 'Ahead of default', 'Ahead of fine'], lines))
