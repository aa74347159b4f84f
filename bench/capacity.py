# SPDX-License-Identifier: GPL-2.0
"""Tiering by capacity: "damo tier" with its defaults, on scattered heat."""

import bisect
import collections
import json
import random
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from scripts import host, vm

from . import page, score, truth
from .ranking import Piece
from .trial import GIB, KIB, MIB, PAD_SAMPLES, PAGE, Json, Scatter

SIZE, HUGE = GIB, 2 * MIB
SETTLED, STEADY, MOVED = 55, 60, 70  # seconds
TARGET = 0.95


@dataclass(frozen=True)
class Case:
    heat: Scatter
    part: int = 4  # the fast size is 1 / this
    machine: bool = False
    pages: str = 'small'
    node: int = 1  # where it starts

    @property
    def name(self) -> str:
        return ', '.join(filter(None, [
            self.heat.name, f'1/{self.part} fast', 'huge pages' * (self.pages == 'thp'),
            'starts fast' * (not self.node), 'whole machine' * self.machine]))


QUARTER, POWER = Scatter(SIZE, 'quarter', 64 * KIB), Scatter(SIZE, 'power', PAGE)
CASES = (Case(QUARTER), Case(POWER), Case(QUARTER, machine=True),
         Case(Scatter(SIZE, 'quarter', HUGE), pages='thp', node=0),
         Case(Scatter(SIZE, 'power', 64 * KIB), 16), Case(POWER, 16, pages='thp'),
         Case(Scatter(SIZE, 'power', 64 * KIB), 2),
         Case(Scatter(SIZE, 'quarter', 64 * KIB, scatter=PAGE), machine=True))


def _counters(pieces: list[Piece], nr_samples: int, amount: int) -> float:
    """What a counter for each piece would place, from as many samples, drawn here."""
    counts = collections.Counter(random.Random(1).choices(
        pieces, [piece[2] for piece in pieces], k=nr_samples))
    return score.judge(pieces, amount)((a, b, n) for (a, b, _), n in counts.items())


def _served(pieces: list[Piece], on_fast: bytes) -> float:
    starts = [piece[0] for piece in pieces]
    found = (pieces[bisect.bisect(starts, starts[0] + i * PAGE) - 1]
             for i, fast in enumerate(on_fast) if fast)
    return sum(share * PAGE / (end - start) for start, end, share in found)


def run_case(case: Case) -> Json:
    amount = SIZE // case.part
    pattern = {**case.heat.options, 'seed': 1, 'pad': PAD_SAMPLES}
    request = {
        'mapping': {'size': SIZE, 'node': case.node, 'pages': case.pages,
                    'scatter': case.heat.scatter},
        'pattern': pattern,
        'command': f'damo tier --fast_size {amount}' + ' --target_pid $PID' * (not case.machine),
        'script': [(SETTLED, False, {}), (STEADY, True, {'seed': 2}), (MOVED, True, {})]}
    nodes = [vm.Node('1500M'), vm.Node('1500M', cpus=False, slow=True)]
    result = vm.run(f'cd {shlex.quote(str(host.REPO))} && python3 -m bench.guest.capacity '
                    + shlex.quote(json.dumps(request)),
                    vm.Guest(nodes=nodes, hmat=True, icount=True, timeout=3600))
    if result.status or result.splats:
        raise host.Error(f'tiering failed (kernel log: {result.log}):\n{result.stderr}')
    raw = json.loads(result.stdout)
    start, settled, steady, _ = raw['rows']
    before, after = (truth.virtual({**pattern, 'seed': seed}, raw['truth']) for seed in (1, 2))
    nr_samples = int(steady['samples'] - start['samples'])
    on_fast = result.files[str(STEADY)]
    return {
        'served': _served(before, on_fast), 'counters': _counters(before, nr_samples, amount),
        'after_move': _served(after, result.files[str(MOVED)]),
        'fill': on_fast.count(1) * PAGE / amount, 'rate': nr_samples / STEADY,
        'late': (steady['migrated'] - settled['migrated']) / amount,
        'cpu': (steady['kdamond_s'] - settled['kdamond_s']) / (steady['time'] - settled['time']),
        'migrated': (steady['migrated'] - start['migrated']) / amount,
        'split': steady['split_bytes'] / SIZE, 'rounds': steady['nr_rounds'],
        'states': raw['rows'], 'whole': _whole(before, amount) if case.pages == 'thp' else None}


def _whole(pieces: list[Piece], amount: int) -> float:
    """The most that huge pages could serve if none were split."""
    share = score.spread(pieces)
    return score.judge(pieces, amount)(
        (at, at + HUGE, share(at, at + HUGE)) for at in range(pieces[0][0], pieces[-1][1], HUGE))


def measure(match: str) -> Iterator[tuple[str, Json]]:
    for case in CASES:
        if re.search(match, f'capacity: {case.name}'):
            host.say(f'capacity: {case.name}')
            yield case.name, run_case(case)


def _row(name: str, row: Json) -> list[str]:
    def judged(text: str, ok: bool) -> str:
        return f'{text}: {page.verdict(ok)}'

    ratio, back = row['served'] / row['counters'], row['after_move'] / row['served']
    return [name, f'{row["served"]:.2f}',
            judged(f'{ratio:.3f}', ratio >= TARGET and row['fill'] <= 1),
            judged(f'{row["late"]:.1%}', row['late'] <= 0.02),
            judged(f'{row["cpu"]:.1%}', row['cpu'] <= 0.02), judged(f'{back:.2f}', back >= 0.9)]


def render(data: Json) -> str:
    rows = {case.name: data[case.name] for case in CASES if case.name in data}
    splits = [f'In "{name}", {row["split"]:.0%} of the memory was split; whole huge pages could '
              f'have served {row["whole"]:.2f} at best.'
              for name, row in rows.items() if row['whole']]
    missing = len(CASES) - len(rows)
    return page.join(
        '## Tiering by capacity',
        f"""`make bench ONLY=capacity` runs `damo tier --fast_size SIZE` once for each row, with the
emulated sampler at up to {max(row['rate'] for row in rows.values()):,.0f} samples/s of all loads.
The workload starts on a slow node unless the row says otherwise. Both nodes are equally fast
in QEMU, so this shows placement and no speed-up.

"Served" is the share of the accesses that goes to the fast node after {STEADY} s. The next column
compares it with one exact counter for each chunk of the true grain, fed as many modelled samples;
the target is {TARGET}, within the fast size.
In the last {STEADY - SETTLED} s of that time, at most 2% of the fast size
should migrate, and kdamond should take at most 2% of a CPU. Then all the heat moves, and
{MOVED - STEADY} s later 0.9 of the share should be back.""",
        page.table(['Workload', 'Served', 'Of exact counters', 'Migrated late', 'kdamond',
                    'Back after a move'], [_row(name, row) for name, row in rows.items()]),
        *splits,
        *[f'{missing} of the {len(CASES)} rows have not been run.'] * bool(missing))
