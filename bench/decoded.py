# SPDX-License-Identifier: GPL-2.0
"""address=decoded in the kernel, in guests that have no sampler."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from scripts import host, vm

from . import accuracy, page, score
from .trial import Json

MIN_SCORE, MAX_INSTRUCTIONS = 0.95, 3000

_PYTHON = '''
table = {f'key{i}': [i] for i in range(5000)}
print(flush=True)
while True:
    for i in range(5000):
        table[f'key{i}'][0] += 1'''
_SQLITE = '''
import sqlite3
db = sqlite3.connect(':memory:')
count = 'with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000) '
db.execute('create table t(k integer primary key, v)')
db.execute(count + 'insert into t select i, hex(zeroblob(100)) from n')
print(flush=True)
while True:
    db.execute(count + 'select sum((select length(v) from t where k = i * 997 % 5000)) from n')'''
_PROGRAMS = {'Random loads': ['access_hotset', '--size=16M'],
             'SQLite': ['python3', '-c', _SQLITE], 'Python': ['python3', '-c', _PYTHON]}


def in_guest(function: str, argument: object, cpus: int = 1) -> tuple[Any, dict[str, bytes]]:
    """The result of a function of bench/guest/decoded.py, and its files."""
    guest = vm.run(
        f'python3 -m bench.guest.decoded {shlex.quote(json.dumps([function, argument]))}',
        vm.Guest(icount=True, plugin=False, cpus=cpus, mem='2304M', timeout=2400), echo=True)
    if guest.status or guest.trouble:
        raise host.Error(f'{function} failed: {guest.trouble or guest.status}')
    return json.loads(guest.files['json']), guest.files


def _patterns() -> Json:
    order = sorted(accuracy.TARGETS, key=lambda pattern: pattern.pages)
    results, _ = in_guest('patterns', [
        ({'size': order[0].size, 'pages': pages},
         [pattern.options for pattern in order if pattern.pages == pages])
        for pages in ('small', 'thp')])
    return {pattern.name: {'score': score.accuracy(raw['regions'], raw['truth']['hot']),
                           **raw['stats']} for pattern, raw in zip(order, results)}


def measure(match: str) -> Iterator[tuple[str, Json]]:
    for label, part in (('patterns', _patterns),
                        ('instructions', lambda: in_guest('instructions', _PROGRAMS)[0]),
                        ('wakeups', lambda: in_guest('wakeups', None, cpus=2)[0])):
        if re.search(match, f'decoded: {label}'):
            yield label, {'found': part()}


def render(rows: Json) -> str:
    return page.join(
        '## Decoded addresses, emulated',
        '''
These guests have no memsim, so `damo start --perf_event auto` takes
[a timer and decodes the instructions](vm.md) that it interrupts. QEMU interrupts any
instruction alike, which no real CPU does. So this section shows that the kernel's part works,
and [the next](#decoded-addresses-on-a-real-cpu) shows what the method finds.

The patterns and the score are those of the [contiguous hot sets](#contiguous-hot-sets), after
5 s, from one run each. The workload runs no no-ops here. The rate is the default, which
the kernel lowers to keep its cost under 3% of this slow CPU.
''',
        page.table(
            ['Hot set', f'Score, at least {MIN_SCORE}', 'Samples credited', 'Unusable',
             '`overhead_bp`'],
            [[name, page.judged(f'{row["score"]:.3f}', row['score'] >= MIN_SCORE),
              f'{row["nr_credited"]:,}', f'{row["nr_unusable"]:,}',
              f'{row["overhead_bp"] / 100:.2f}%']
             for name, row in rows['patterns']['found'].items()]),
        '''
The next table gives the instructions of DAMON's whole overflow handler, from the time that the
kernel counts for it. The timer's interrupt and perf's core come on top.
''',
        page.table(['Program', f'Instructions a sample, at most {MAX_INSTRUCTIONS:,}'],
                   [[name, page.judged(f'{count:,.0f}', count <= MAX_INSTRUCTIONS)]
                    for name, count in rows['instructions']['found'].items()]),
        '''
`cpu-clock` fires on idle CPUs too. Under `period=auto`, which `auto` uses, the kernel slows it
there, but does not stop it. The table counts the interrupts of the idle one of two CPUs.
''',
        page.table(['Setting', 'Interrupts a second'],
                   [[name, f'{count:,.1f}'] for name, count in rows['wakeups']['found'].items()]))
