# SPDX-License-Identifier: GPL-2.0
"""Heat in tens of thousands of pieces."""

from scripts import host

from . import page, ranking, score, truth, units
from .trial import (DEFAULT, FAST, GIB, KIB, MIB, PAGE, Json, Pattern, Scatter,
                    Trial, hotset, label, measured, samples, size_text)

SECONDS, LONG_SECONDS = 20, 300
TARGET = 0.95
SMALL_CAP = 256 * KIB

CASES = (Scatter(GIB, 'power', PAGE), Scatter(GIB, 'power', 64 * KIB),
         Scatter(GIB, 'quarter', 64 * KIB), Scatter(GIB, 'power', PAGE, parts=4),
         Scatter(GIB, 'quarter', PAGE, parts=4), Scatter(GIB, 'quarter', 16 * KIB),
         Scatter(GIB, 'quarter', 64 * KIB, offset=20 * KIB), Scatter(16 * GIB, 'power', 256 * KIB),
         Scatter(16 * GIB, 'quarter', 2 * MIB), Scatter(64 * GIB, 'quarter', 2 * MIB))
LONG, CAPPED = CASES[:2]


def trials(case: Pattern | Scatter, ops: str) -> list[Trial]:
    sampled = hotset(case, FAST, ops=ops, seconds=SECONDS, ranked=True)
    return [sampled] if case.pages == 'zero' else [sampled, hotset(case, DEFAULT, ops=ops)]


TRIALS = [
    *(trial for case in CASES for trial in trials(case, 'vaddr')),
    hotset(CAPPED, samples(5000, extra={'perf_events/heat_max_bytes': SMALL_CAP}),
           name='capped', seconds=SECONDS, ranked=True),
    hotset(LONG, FAST, name='long', earlier=SECONDS, seconds=LONG_SECONDS, ranked=True,
           time_reading=True)]


def _check(pieces: list[ranking.Piece], seen: list[ranking.Sample]) -> None:
    """The workload must do what its distribution says."""
    best = sorted(pieces, key=lambda p: p[2] / (p[1] - p[0]))[-len(pieces) // 8:]
    inside, some = score.in_ranges(best), seen[::10]
    got, want = sum(inside(at, at + 1) for at, _ in some) / len(some), sum(p[2] for p in best)
    if abs(got - want) > 0.05:
        raise host.Error(f'memory that should get {want:.2f} of the samples got {got:.2f}')


def _true_grain(parts: list[tuple[int, int, int]],
                seen: list[ranking.Sample]) -> list[ranking.Piece]:
    pieces = []
    for start, end, grain in parts:
        inside = ((at - start, period) for at, period in seen if start <= at < end)
        pieces += [(start + a, start + b, heat) for a, b, heat in ranking.counters(inside, grain)]
    return pieces


def reduce(trial: Trial, raw: Json) -> Json:
    pattern, (start, end) = trial.pattern, raw['truth']['map']
    physical = trial.ops == 'paddr'
    pieces = truth.virtual(pattern, raw['truth'])
    if physical:
        pieces = truth.physical(pieces, raw['files']['pagemap'])
    amount = sum(b - a for a, b, _ in raw['truth']['hot']) or (end - start) // 4
    memory = (raw['regions'][0][0], raw['regions'][-1][1]) if physical else (start, end)
    judge = score.judge(pieces, amount, score.in_ranges([memory]))

    def of(look: Json, name: str) -> Json:
        row = {'regions': judge(look['regions']), **score.cpu(look)}
        if not trial.ranked:
            return row
        seen, data = ranking.samples(raw, look['logged'], physical), raw['files'][name]
        _check(pieces, seen)
        if not physical:
            row['true_grain'] = judge(_true_grain(truth.parts(pattern, start, end), seen))
        return {**row, **ranking.compare(judge, data, seen), **units.costs(look),
                **units.accuracy(look, data, seen, pieces)}

    row = {**of(raw, 'ranking'), 'best': judge(ranking.by_density(pieces)),
           'resident': 0 if trial.workload['pages'] == 'zero' else end - start}
    if trial.earlier:
        row.update(earlier=of(raw['earlier'], 'earlier.ranking'), reading={
            **raw['reading'], 'nr_ranges': len(ranking.rates(raw['files']['timed.ranking']))})
    return row


def _scores(row: Json, *keys: str) -> list[str]:
    return [f'{row[key]:.3f}' for key in keys]


def page_tables(rows: Json, name: str) -> str:
    row = rows.get(label(name, DEFAULT))
    return f'{row["regions"]:.3f} at {row["cpu"]:.1f}%' if row else page.NOT_RUN


def _ranking(rows: Json, sampled: Json) -> str:
    lines = []
    for name, row in sampled.items():
        ratio = row['ranking'] / row['true_grain']
        lines.append([name, page_tables(rows, name), *_scores(
            row, 'regions', 'ranking', 'small', 'huge', 'true_grain', 'best'),
            f'{ratio:.3f}: {page.verdict(ratio >= TARGET)}'])
    return page.table(['Workload', 'Page tables', 'Regions', 'Ranking', 'Per 4 KiB', 'Per 2 MiB',
                       'True grain', 'Best', f'Over true grain, at least {TARGET}'], lines)


def _long(long: Json) -> str:
    return page.join(
        f'These are two looks at one run of "{LONG.name}".',
        page.table(['After', 'Samples', 'Regions', 'Ranking', 'True grain', 'Best'],
                   [[f'{seconds} s', f'{row["samples"]:,}',
                     *_scores(row, 'regions', 'ranking', 'true_grain'), *_scores(long, 'best')]
                    for seconds, row in ((SECONDS, long['earlier']), (LONG_SECONDS, long))]),
        'The later ranking must be the better: '
        f'{page.verdict(long["ranking"] > long["earlier"]["ranking"])}. It must also reach '
        f'{TARGET} of the counters, which forget nothing: '
        f'{page.verdict(long["ranking"] >= TARGET * long["true_grain"])}.')


def _capped(rows: Json) -> str:
    row, free = rows['capped'], rows[label(CAPPED.name, FAST)]
    return (f'With `heat_max_bytes` at {size_text(SMALL_CAP)}, heat took '
            f'{row["heat_bytes"] / KIB:.0f} KiB on "{CAPPED.name}": '
            f'{page.verdict(row["heat_bytes"] <= SMALL_CAP)}. The ranking then scored '
            f'{row["ranking"]:.3f}, against {free["ranking"]:.3f} with the default cap.')


def render(rows: Json) -> str:
    sampled, long = measured(rows, (case.name for case in CASES)), rows.get('long')
    every = {**sampled, f'{LONG.name}, {LONG_SECONDS} s': long} if long else sampled
    return page.join(
        '## Scattered heat',
        f'''
The workload cuts its memory into chunks and gives each a random rank. Under the
power law, the best x of the chunks get x^(1/8) of the accesses. A hot quarter
gets 90% of the accesses, and the rest go anywhere. With 4 grains, the mapping has
four equally busy parts, with chunks of 4 KiB, 32 KiB, 256 KiB and 2 MiB.
The unaligned mapping starts 20 KiB past a boundary, as memory from `malloc()` can.

The tables give the share of the accesses that the best quarter of memory serves,
after {SECONDS} s at 5,000 samples/s, from one run each. Chance is 0.25. The truth is
the workload's own distribution. The page-table check gathers no evidence over time, so
it runs for 5 s, and its share of a CPU stands beside its score. The workloads of 16 and
64 GiB read huge zero pages, which the check skips, so it is not run on them.
''',
        _ranking(rows, sampled),
        '### Five minutes',
        _long(long) if long else 'This has not been run.',
        '### Cost',
        'The shares of a CPU end before the ranking is taken. The lost samples include '
        'those that found the ring full while kdamond made the ranking.',
        units.cost_table(every), _capped(rows) if 'capped' in rows else '',
        '### Events a second, and the size of the hot set',
        units.ACCURACY, units.accuracy_table(every),
        '### Reading the ranking',
        units.reading(long['reading']) if long else 'This has not been run.')
