# SPDX-License-Identifier: GPL-2.0
"""Real programs, judged on the cache misses that they make afterwards."""

import itertools
import struct

from . import inputs, page, ranking, scatter, score, units
from .trial import (DEFAULT, FAST, MIB, MISSES, PAGE, Json, Setting, Trial, label,
                    measured, samples, size_text)

# Seconds that the client sleeps after each batch, under the sampler.
PAUSES = {'redis': 0.002, 'sqlite': 0.002, 'postgres': 0.0005}
LLC = 4 * MIB
SECONDS, LATER = 20, 10
FULL_SPEED_SECONDS, FULL_SPEED_LATER = 5, 1
FEW_KEYS, MAX_REGIONS = 2000, 1000
FEW = f'redis, {FEW_KEYS:,} keys'


def _trial(name: str, setting: Setting, program: str, keys: int = 0) -> Trial:
    sampled = setting != DEFAULT
    return Trial(label(name, setting),
                 {'program': program, 'keys': keys, 'llc': 0 if keys else LLC,
                  'pause': PAUSES[program] * sampled},
                 attrs=setting.attrs, ranked=sampled,
                 seconds=SECONDS if sampled else FULL_SPEED_SECONDS,
                 later=LATER if sampled else FULL_SPEED_LATER)


TRIALS = [*(_trial(program, setting, program) for setting in (samples(5000, MISSES), DEFAULT)
            for program in PAUSES),
          *(_trial(FEW, setting, 'redis', FEW_KEYS) for setting in (FAST, DEFAULT))]


def _least_cover(pages: list[int]) -> int:
    """The fewest bytes that regions can hold these in.  Each gap left out takes two."""
    pages = sorted(pages)
    gaps = sorted((b - a - PAGE for a, b in itertools.pairwise(pages)), reverse=True)
    return len(pages) * PAGE + sum(gaps[MAX_REGIONS // 2:])


def reduce(trial: Trial, raw: Json) -> Json:
    pieces = [(at, at + PAGE, count)
              for at, count in struct.iter_unpack('<QQ', raw['files']['counts'])]
    resident = {*raw['resident'], *(at for at, _, _ in pieces)}
    size = score.in_ranges((at, at + PAGE) for at in resident)
    judge = score.judge(pieces, len(resident) * PAGE / 4, size)
    row = {'regions': judge(raw['regions']), 'best': judge(pieces), **score.cpu(raw),
           'resident': len(resident) * PAGE, 'touched': len(pieces) * PAGE,
           'cover': _least_cover([at for at, _, _ in pieces]),
           'counted': sum(count for _, _, count in pieces),
           'wss': sum(end - start for start, end, nr, _ in raw['regions'] if nr)}
    if trial.ranked:
        data, seen = raw['files']['ranking'], ranking.samples(raw, raw['logged'], False)
        row.update(**ranking.compare(judge, data, seen), **units.costs(raw),
                   **units.claim(data, pieces), found=[
                       score.top(order, row['touched'], score.in_ranges(pieces), size)
                       / row['touched'] for order in (ranking.by_density(ranking.rates(data)),
                                                      ranking.counters(seen, PAGE))])
    return row


def _few(row: Json, tables: Json | None) -> str:
    return f'''
In "{FEW}", the client reads only so many scattered keys, all equally often.
They fit in the cache, so that run samples all accesses. It touches
{row['touched'] / MIB:.1f} MiB. Most samples fall on the server's stack and buffers. The
ranking has {row['found'][0]:.0%} of the touched pages among as many of its first, and a counter
for each 4 KiB has {row['found'][1]:.0%}. The regions with an `nr_accesses` above 0, which is what
`damo report wss` adds up, hold {row['wss'] / MIB:.1f} MiB. {MAX_REGIONS:,} regions that knew
the truth would still hold {row['cover'] / MIB:.1f} MiB, so for scattered memory ask
`damo report hotset`.
''' + (f'From page tables they hold {tables["wss"] / MIB:.1f} MiB.' if tables else '')


def render(rows: Json) -> str:
    sampled = measured(rows, (*PAUSES, FEW))
    return page.join(
        '## Real programs',
        f'''
`redis-server` answers `GET`s, and `sqlite3` looks up rows of a table in memory. Each
holds {inputs.NR_KEYS:,} values of {inputs.VALUE_SIZE:,} bytes, and is asked for
{inputs.BATCH} keys at a time, drawn by Zipf {inputs.ZIPF} from shuffled keys. PostgreSQL
answers pgbench's `SELECT` on {inputs.PG_SCALE * 100000:,} shuffled accounts, all in its shared
buffers, by Zipf 1.001, which is the least that pgbench takes. DAMON watches the one backend.

The event is the misses of a modelled cache of {size_text(LLC)}. The table gives the share of
the misses that fall in the best quarter of the program's resident memory. The ranking is
taken after {SECONDS} s, and the misses are counted exactly over the {LATER} s after that.
"Best" ranks by those very counts, so nothing can reach it. Under the sampler the clients
sleep between batches, which is cheap to emulate. The page-table check needs a high access
rate, so there they run at full speed, for {FULL_SPEED_SECONDS} s. One run each.
On a CPU that is often idle, perf's frequency mode delivers fewer samples than it is asked
for. The cost then has no verdict, since its target is for 5,000 a second.
''',
        page.table(['Program', 'Page tables', *ranking.HEADER], [
            [f'{name}, {row["resident"] / MIB:.0f} MiB', scatter.page_tables(rows, name),
             *ranking.cells(row)] for name, row in sampled.items() if name != FEW]),
        _few(sampled[FEW], rows.get(label(FEW, DEFAULT))) if FEW in sampled else '',
        units.cost_table(sampled),
        f'`damo report hotset --share {units.PERCENT}%` gives these answers.',
        page.table(['Program', *units.CLAIM_HEADER],
                   [[name, *units.claim_cells(row)] for name, row in sampled.items()]))
