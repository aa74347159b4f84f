# SPDX-License-Identifier: GPL-2.0
"""What a ranking costs, and whether its rates and shares are true."""

import bisect
from collections.abc import Mapping, Sequence

from . import damo, page, ranking, score
from .trial import MIB, PAGE, Json

CPU_PERCENT = 1.5
FULL_RATE = 4500  # with fewer samples a second, a low cost proves nothing
MIN_CAP = 8 * MIB
ENOUGH_SAMPLES, RATE_ERROR = 200, 0.15
PERCENT, SHARE_ERROR = 90, 0.05
NR_RANGES = 100_000


def costs(look: Json) -> Json:
    return {'heat_bytes': look['stats']['heat_bytes'], 'lost': look['stats']['nr_lost'],
            'per_second': look['handler_calls'] * 1e9 / look['wall_ns']}


def claim(data: bytes, pieces: Sequence[score.Region]) -> Json:
    """What damo calls the hot set, and the share that this really serves."""
    answer, gain = damo.hotset(data, PERCENT), score.spread(pieces)
    return {'claimed': answer['share'], 'claimed_bytes': answer['bytes'],
            'enough': answer['enough_samples'],
            'served': sum(gain(r['start'], r['end']) for r in answer['ranges'])
            / gain(*score.EVERYWHERE)}


def accuracy(look: Json, data: bytes, seen: Sequence[ranking.Sample],
             pieces: Sequence[ranking.Piece]) -> Json:
    share, addresses = score.spread(pieces), sorted(address for address, _ in seen)
    per_second, errors = look['accesses'] * 1e9 / look['wall_ns'], []
    for start, end, rate in look['rates']:
        nr = bisect.bisect_left(addresses, end) - bisect.bisect_left(addresses, start)
        # The measuring script's own pages are outside the distribution.
        if nr >= ENOUGH_SAMPLES and share(start, end):
            errors.append([abs(estimate / share(start, end) - 1)
                           for estimate in (rate / per_second, nr / len(seen))])
    return {'nr_rated': len(errors), 'worst': max((ours for ours, _ in errors), default=0),
            'nr_off': [sum(error[i] > RATE_ERROR for error in errors) for i in (0, 1)],
            **claim(data, pieces)}


def cost_table(rows: Mapping[str, Json]) -> str:
    def cap(row: Json) -> int:
        return int(max(MIN_CAP, row['resident'] // PAGE))

    def cpu(row: Json) -> str:
        ok = row['cpu'] <= CPU_PERCENT
        return f'{row["cpu"]:.2f}%' + f': {page.verdict(ok)}' * (
            not ok or row['per_second'] >= FULL_RATE)

    return page.table(
        ['Workload', 'Samples/s', 'Lost', f'kdamond and handlers, at most {CPU_PERCENT}%',
         'With the interrupts', 'Ranges', f"Heat's MiB, at most {MIN_CAP // MIB}"],
        [[name, f'{row["per_second"]:,.0f}', f'{row["lost"]:,}',
          cpu(row),
          f'{row["with_interrupts"]:.2f}%', f'{row["nr_ranges"]:,}',
          f'{row["heat_bytes"] / MIB:.2f}: {page.verdict(row["heat_bytes"] <= cap(row))}']
         for name, row in rows.items()])


CLAIM_HEADER = ['Hot set, MiB', 'Claimed share', f'True share, within {SHARE_ERROR}']


def claim_cells(row: Json) -> list[str]:
    return [f'{row["claimed_bytes"] / MIB:,.0f}',
            f'{row["claimed"]:.3f}' + ', "too few samples"' * (not row['enough']),
            f'{row["served"]:.3f}: '
            + page.verdict(abs(row['served'] - row['claimed']) <= SHARE_ERROR)]


ACCURACY = f'''
Each region that got {ENOUGH_SAMPLES} samples in the run must have its events a second within
{RATE_ERROR:.0%} of the truth. Chance alone puts some further off, so the table also says how many
a plain count of the same samples gets wrong. The last columns are the answer of
`damo report hotset --share {PERCENT}%`, and the share that its ranges really serve.
'''


def _rate_cells(row: Json) -> list[str]:
    if not row['nr_rated']:
        return [''] * 3
    ours, plain = row['nr_off']
    return [f'{ours}: {page.verdict(not ours)}', f'{row["worst"]:.0%}', str(plain)]


def accuracy_table(rows: Mapping[str, Json]) -> str:
    """A kept row is marked `disturbed` if its regions were read after its ranking."""
    return page.join(
        page.table(['Workload', 'Such regions', 'Further off, none allowed', 'Worst',
                    'By a plain count', *CLAIM_HEADER],
                   [[name + ', disturbed' * ('disturbed' in row), str(row['nr_rated']),
                     *_rate_cells(row), *claim_cells(row)] for name, row in rows.items()]),
        'In the disturbed runs, the rates were read just after the ranking had been taken. That '
        'takes the CPU from the workload and can lose samples, while the truth is the mean of '
        'the whole run.' * any('disturbed' in row for row in rows.values()))


def reading(times: Json) -> str:
    nr = times['nr_ranges']
    scale = max(1, NR_RANGES / nr)
    return page.join(
        f'''
Reading {NR_RANGES:,} ranges may take as long as `damo report access` takes for 100 regions.
These are guest times after the five minutes, while the workload still shares the CPU.
''' + f'The ranking had fewer ranges, so the ratios are scaled up by {scale:.2f}.' * (scale > 1),
        page.table(['What', 'Seconds', 'Ratio, at most 1'], [
            [f'`damo report access`, {times["nr_regions"]} regions', f'{times["access"]:.2f}', ''],
            *([f'{name}, {nr:,} ranges', f'{times[key]:.2f}',
               f'{scale * times[key] / times["access"]:.2f}: '
               + page.verdict(scale * times[key] <= times['access'])]
              for key, name in (('read', '`update_ranking` and a read of the file'),
                                ('hotset', f'`damo report hotset --share {PERCENT}%`')))]))
