# SPDX-License-Identifier: GPL-2.0
"""The rate goal on many CPUs, and what a pageout scheme takes of memory in use."""

import json
import re
import shlex
from collections.abc import Callable, Iterator

from scripts import guest_tests, host, vm

from . import page
from .trial import MIB, Json, size_text

CPUS, BIG = 8, 512
GOAL, SLACK, TARGET_SECONDS = 5000, 0.25, 2
HIGH, LOW, STEP = 10**7, 10**5, 0.5
CHANGES = ['From idle', 'A hundredfold fall', 'A hundredfold rise']
HOT, WARM, EVERY, AGE, SECONDS = MIB, 128 * MIB, 1.5, 5, 20


def _in_guest(function: str, cpus: int, **arguments: object) -> Json:
    result = vm.run(f'python3 -m bench.guest.defaults {function} '
                    + shlex.quote(json.dumps(arguments)),
                    vm.Guest(icount=True, cpus=cpus, timeout=1200))
    if result.status or result.trouble:
        raise host.Error(f'"{function}" failed: {result.trouble}\n{result.stderr}')
    return dict(json.loads(result.stdout))


def _simulation() -> Json:
    """What the KUnit suite prints."""
    def rows(pattern: str) -> list[list[int]]:
        return [list(map(int, row)) for row in re.findall(pattern, log)]

    if any(case.status != 'passed'
           for case in guest_tests.kunit('um', 'damon-rate-goal', prefix='bench-')):
        raise host.Error('the simulation of the rate goal failed')
    log = (host.LOGS / 'bench-kunit-um.log').read_text()
    return {'changes': rows(r'goal (\d+), phase \d: \d+/s for 2 s, then (\d+)/s'),
            'costs': rows(
                r'(\d+) CPUs, (\d+)% usable: (\d+)/s of (\d+), (\d+) bp, kdamond (\d+) bp')}


RUNS: dict[str, Callable[[], Json]] = {
    'rate': lambda: _in_guest('rate', CPUS, goal=GOAL, loads=[HIGH, LOW, HIGH], step=STEP,
                              steps=int(TARGET_SECONDS / STEP) + 1, idle=10),
    'simulation': _simulation,
    'refaults': lambda: _in_guest('refaults', 1, hot=HOT, warm=WARM, every=EVERY, age=AGE,
                                  seconds=SECONDS)}


def measure(match: str) -> Iterator[tuple[str, Json]]:
    return ((name, run()) for name, run in RUNS.items() if re.search(match, f'defaults: {name}'))


def _rate(row: Json) -> str:
    one, every = row['idle']
    each = (every - one) / (CPUS - 1)
    return page.join(
        f'''`make bench ONLY=defaults` sets a goal of {GOAL:,} samples a second in a guest
with {CPUS} CPUs. Each CPU has half the load of the one before, and together they make
{HIGH:,} or {LOW:,} loads a second. The table gives the usable samples a second after each change.
From {TARGET_SECONDS} s on, they should be within {SLACK:.0%} of the goal.''',
        page.table(
            ['Change', *(f'{i * STEP:g} to {(i + 1) * STEP:g} s'
                         for i in range(len(row['rates'][0])))],
            [[name, *(f'{rate:,.0f}' for rate in early),
              page.judged(f'{last:,.0f}', abs(last / GOAL - 1) <= SLACK)]
             for name, (*early, last) in zip(CHANGES, row['rates'])]),
        f'''With no load, and loads and stores under `auto`, kdamond takes {one:.3f}% of a CPU with
counters on one CPU, and {every:.3f}% with counters on all. Each idle CPU thus costs {each:.4f}%,
and {BIG} would cost {each * BIG:.1f}% of one CPU.''')


def _simulated(row: Json) -> str:
    worst = max(abs(got / goal - 1) for goal, got in row['changes'])
    return page.join(
        f'''The KUnit suite `damon-rate-goal` runs the real controller on simulated counters.
Of each 16 CPUs, one makes a billion events a second, three a tenth of that, four a hundredth, and
eight none. On {BIG} CPUs, over {len(row["changes"])} starts and hundredfold changes, the rate after
{TARGET_SECONDS} s is at most {worst:.0%} off the goal: {page.verdict(worst <= SLACK)}.
The next table is for `auto`. **Its costs are modelled,** with the prices in
`mm/damon/perf/tests/rate-sim.c`, and are shares of one CPU. The limit is 3% of one CPU or
0.1% of the machine.''',
        page.table(
            ['CPUs', 'Interrupts with an address', 'Interrupts/s', 'Usable/s', 'kdamond', 'In all'],
            [[f'{cpus}', f'{share}%', f'{interrupts:,}', f'{usable:,}', f'{own / 100:.1f}%',
              page.judged(f'{cost / 100:.1f}%', cost <= max(300, 10 * cpus))]
             for cpus, share, usable, interrupts, cost, own in row['costs']
             if cpus in (CPUS, BIG)]))


def _refaults(row: Json) -> str:
    return page.join(
        f'''A process loads from {size_text(HOT)} all the time, and stores to each page of
another {size_text(WARM)} every {EVERY} s. For {SECONDS} s, a scheme pages out what has had
no access for {AGE} s. No event should cause more refaults than page tables do.
The last row turns the protection off.''',
        page.table(['Source', 'MiB swapped in again'], [
            ['Page tables', f'{row["tables"]:.1f}'],
            *([name, page.judged(f'{row[key]:.1f}', row[key] <= row['tables'])] for key, name in (
                ('sampler', 'Loads and stores, under `auto`'), ('loads', 'Loads alone'),
                ('faults', 'Minor faults'))),
            ['Loads alone, with a filter that allows young pages', f'{row["young"]:.1f}']]))


def render(data: Json) -> str:
    return page.join('## The rate goal', _rate(data['rate']), _simulated(data['simulation']),
                     '## Reclaim', _refaults(data['refaults']))
