# SPDX-License-Identifier: GPL-2.0
"""Tiering by capacity: "damo tier" with its defaults, on scattered heat."""

import collections
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from . import page, placement, score
from .placement import Outcome, Step
from .ranking import Piece
from .trial import GIB, KIB, MIB, PAD_SAMPLES, PAGE, Json, Scatter, size_text

HUGE = 2 * MIB
TARGET = 0.95

# A small workload has as many samples for each page as a large one.
LARGE, SMALL = GIB, 256 * MIB
DEFAULT_RATE, SMALL_RATE = 5000, 1250

STEADY_S, LATE_S, MOVED_S, SCANNED_S, UNIFORM_S = 60, 5, 10, 3, 15
PAD = 2 * PAD_SAMPLES
SCAN_LOADS = 8  # from each page

STEPS: list[Step] = [
    (STEADY_S / 2, {}), (STEADY_S / 2 - LATE_S, {}), (LATE_S, {}), (MOVED_S, {'seed': 2}),
    (MOVED_S, {}), (SCANNED_S, {'scan': SCAN_LOADS}), (UNIFORM_S, {'shape': 'quarter', 'hot': 0})]
HALF, SETTLED, STEADY, MOVED, RESETTLED, SCANNED, UNIFORM = range(len(STEPS))


@dataclass(frozen=True)
class Case:
    heat: Scatter
    part: int = 4  # the fast size is 1 / this
    scope: str = 'process'
    pages: str = 'small'
    node: int = 1  # where it starts
    upset: bool = False  # by a scan, and then by uniform access

    @property
    def name(self) -> str:
        return ', '.join(filter(None, [
            self.heat.name, f'1/{self.part} fast', 'huge pages' * (self.pages == 'thp'),
            'starts fast' * (not self.node), self.scope * (self.scope != 'process')]))

    @property
    def amount(self) -> int:
        return self.heat.size // self.part

    @property
    def rate(self) -> int:
        return SMALL_RATE if self.heat.size == SMALL else DEFAULT_RATE

    @property
    def run(self) -> placement.Run:
        size = self.heat.size
        return placement.Run(
            {'size': size, 'node': self.node, 'pages': self.pages, 'scatter': self.heat.scatter},
            {**self.heat.options, 'seed': 1, 'pad': PAD},
            f'damo tier --fast_size {self.amount}'
            + ' --target_pid $PID' * (self.scope == 'process')
            + f' --perf_rate {self.rate}' * (self.rate != DEFAULT_RATE),
            STEPS[:None if self.upset else RESETTLED])


CASES = (Case(Scatter(LARGE, 'quarter', 64 * KIB)),
         Case(Scatter(LARGE, 'quarter', 64 * KIB), scope='whole machine'),
         Case(Scatter(SMALL, 'power', PAGE), upset=True),
         Case(Scatter(SMALL, 'power', 64 * KIB), 16),
         Case(Scatter(SMALL, 'power', 64 * KIB, scatter=PAGE), 2),
         Case(Scatter(SMALL, 'quarter', 64 * KIB), node=0, upset=True),
         Case(Scatter(SMALL, 'quarter', HUGE), pages='thp', node=0),
         Case(Scatter(SMALL, 'power', PAGE), 16, pages='thp'),
         Case(Scatter(SMALL, 'quarter', 64 * KIB, scatter=PAGE), scope='whole machine'))


def _counters(pieces: list[Piece], nr_samples: int, amount: int) -> float:
    """What a counter for each piece would place, from as many samples, drawn here."""
    counts = collections.Counter(random.Random(1).choices(
        pieces, [piece[2] for piece in pieces], k=nr_samples))
    return score.judge(pieces, amount)((a, b, n) for (a, b, _), n in counts.items())


def _whole(pieces: list[Piece], amount: int) -> float:
    """The most that huge pages could serve if none were split."""
    share = score.spread(pieces)
    return score.judge(pieces, amount)(
        (at, at + HUGE, share(at, at + HUGE)) for at in range(pieces[0][0], pieces[-1][1], HUGE))


def reduce(case: Case, got: Outcome) -> Json:
    def migrated(first: int, last: int) -> float:
        return got.change('migrated', first, last) / case.amount

    def cpu(first: int) -> float:
        return got.change('kdamond_s', first, STEADY) / got.change('time', first, STEADY)

    def counters(first: int, last: int) -> float:
        nr = max(got.change('samples', first, last), case.rate * got.change('time', first, last))
        return _counters(got.pieces(last), int(nr), case.amount)

    row = {'served': got.served(STEADY), 'counters': counters(-1, STEADY),
           'after_move': got.served(MOVED), 'counters_after_move': counters(STEADY, MOVED),
           'fill': max(sum(got.on_fast(step)) for step in range(len(got.pagemaps)))
           * PAGE / case.amount,
           'rate': got.change('samples', -1, STEADY) / STEADY_S,
           'late': migrated(SETTLED, STEADY), 'migrated': migrated(-1, STEADY),
           'cpu': cpu(SETTLED), 'cpu_half': cpu(HALF),
           'split': got.state(STEADY)['split_bytes'] / case.heat.size,
           'whole': _whole(got.pieces(STEADY), case.amount) if case.pages == 'thp' else None,
           'steps': [[*(got.change(name, step - 1, step)
                        for name in ('time', 'kdamond_s', 'migrated', 'nr_rounds')),
                      got.served(step)] for step in range(len(got.pagemaps))]}
    if case.upset:
        row |= {'before_scan': got.served(RESETTLED), 'after_scan': got.served(SCANNED),
                'scan_s': got.change('time', RESETTLED, SCANNED) - SCANNED_S,
                'scan_migrated': migrated(RESETTLED, SCANNED),
                'uniform_migrated': migrated(SCANNED, UNIFORM)}
    return row


def measure(match: str) -> Iterator[tuple[str, Json]]:
    """The whole machine's rows have a boot each, as others would fragment its memory."""
    cases = [case for case in CASES if re.search(match, f'capacity: {case.name}')]
    for group in ([case for case in cases if case.scope == 'process'],
                  *([case] for case in cases if case.scope != 'process')):
        for got, case in zip(placement.follow([case.run for case in group]), group):
            yield case.name, reduce(case, got)


def _row(name: str, row: Json) -> list[str]:
    ratio, back = row['served'] / row['counters'], row['after_move'] / row['served']
    return [name, f'{row["served"]:.2f}',
            page.judged(f'{ratio:.3f}', ratio >= TARGET and row['fill'] <= 1),
            page.judged(f'{row["late"]:.1%}', row['late'] <= 0.02),
            page.judged(f'{row["cpu"]:.1%} ({row["cpu_half"]:.1%})', row['cpu'] <= 0.02),
            page.judged(f'{back:.2f} ({row["counters_after_move"] / row["counters"]:.2f})',
                        back >= 0.9)]


def _upset(name: str, row: Json) -> list[str]:
    kept = row['after_scan'] / row['before_scan']
    return [name, f'{row["scan_s"]:.1f} s', page.judged(f'{kept:.2f}', kept >= TARGET),
            f'{row["scan_migrated"]:.1%}',
            page.judged(f'{row["uniform_migrated"]:.1%}',
                        row['uniform_migrated'] <= 0.02 * UNIFORM_S / LATE_S)]


def render(data: Json) -> str:
    rows = {case.name: data[case.name] for case in CASES if case.name in data}
    splits = [f'In "{name}", {row["split"]:.0%} of the memory was split, and the fast node served '
              f'{row["served"]:.2f}. Whole huge pages could have served {row["whole"]:.2f} at best.'
              for name, row in rows.items() if row['whole']]
    upsets = [_upset(name, row) for name, row in rows.items() if 'scan_s' in row]
    missing = [f'"{case.name}"' for case in CASES if case.name not in data]
    return page.join(
        '## Tiering by capacity',
        f"""`make bench ONLY=capacity` runs `damo tier --fast_size SIZE` once for each row, with the
emulated sampler on all loads. Its rate is the default, {DEFAULT_RATE:,} samples/s, which falls once
the tier has settled.
The rows of {size_text(SMALL)} are held to {SMALL_RATE:,} samples/s, so that a page gets about as
many as at {size_text(LARGE)}. They have less to read and to migrate, which flatters their CPU time.
The workload starts on a slow node unless the row says otherwise. Both nodes are equally fast
in QEMU, so this shows placement and no speed-up.

"Served" is the share of the accesses that goes to the fast node after {STEADY_S} s. The next column
compares it with one exact counter for each chunk of the true grain, fed modelled samples at the
full rate all the time.
The target is {TARGET}, with never more than the fast size on the node.
In the last {LATE_S} s of that time, at most 2% of the fast size should migrate, and kdamond
should take at most 2% of a CPU. Its share of the last {STEADY_S // 2} s is in brackets.
Then all the heat moves, and {MOVED_S} s later 0.9 of the share should be back. The brackets
give what the exact counters would have back, if they were told of the move and pages moved
in no time.""",
        page.table(['Workload', 'Served', 'Of exact counters', 'Migrated late', 'kdamond',
                    'Back after a move'], [_row(name, row) for name, row in rows.items()]),
        *splits,
        *[f"""Some rows go on. After another {MOVED_S} s the workload stops to scan all its memory
once, and {SCANNED_S} s later the fast node should serve {TARGET} of what it did before. Then it
accesses all pages alike for {UNIFORM_S} s, in which at most 2% of the fast size should migrate
for each {LATE_S} s.""",
          page.table(['Workload', 'The scan took', 'Share kept', 'Migrated in the scan',
                      'Migrated under uniform access'], upsets)] * bool(upsets),
        *[f'These rows have not been measured: {"; ".join(missing)}.'] * bool(missing))
