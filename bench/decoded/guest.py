# SPDX-License-Identifier: GPL-2.0
"""What needs a kernel with DAMON, in guests that have no sampler."""

import json
import random
import shlex
import tempfile
from typing import Any

from scripts import host, vm

from .. import accuracy, page, ranking, score
from . import real, subject

_BUSY_PYTHON = '''
table = {f'key{i}': [i] for i in range(5000)}
print(flush=True)
while True:
    for i in range(5000):
        table[f'key{i}'][0] += 1'''


def _run(function: str, argument: object, cpus: int = 1) -> tuple[Any, dict[str, bytes]]:
    guest = vm.run(
        f'python3 -m bench.guest.decoded {shlex.quote(json.dumps([function, argument]))}',
        vm.Guest(icount=True, plugin=False, cpus=cpus, mem='2304M', timeout=2400), echo=True)
    if guest.status or guest.trouble:
        raise host.Error(f'{function} failed: {guest.trouble or guest.status}')
    return json.loads(guest.files['json']), guest.files


def patterns() -> str:
    order = sorted(accuracy.TARGETS, key=lambda pattern: pattern.pages)
    results, _ = _run('patterns', [
        ({'size': order[0].size, 'pages': pages},
         [pattern.options for pattern in order if pattern.pages == pages])
        for pages in ('small', 'thp')])
    return page.table(['Hot set', 'Score', 'Samples credited', 'Unusable'], [
        [pattern.name, f'{score.accuracy(raw["regions"], raw["truth"]["hot"]):.3f}',
         f'{raw["stats"]["nr_credited"]:,}', f'{raw["stats"]["nr_unusable"]:,}']
        for pattern, raw in zip(order, results)])


def hot_sets() -> str:
    """Score this CPU's samples, and as many exact ones, with the kernel's accounting."""
    lists: list[list[int | None]] = []
    draw = random.Random(1)
    for name, (_, size) in subject.HOT_SETS.items():
        _, raw = real.record(name)
        offsets, chunks = [addr - raw['start'] for addr in raw['found']], subject.hot_chunks(name)
        lists.append([at if 0 <= at < subject.SIZE else None for at in offsets])
        lists.append([draw.choice(chunks) * size + draw.randrange(size) if draw.random() < 0.9
                      else draw.randrange(subject.SIZE) for _ in offsets])
    with tempfile.NamedTemporaryFile('w', dir=host.BUILD) as file:
        print(json.dumps(lists), file=file, flush=True)
        start, files = _run('replay', {'offsets': file.name, 'size': subject.SIZE,
                                       'align': 2 << 20, 'period': subject.PERIOD_US / 1e6})
    rows = []
    for i, (name, (nr, size)) in enumerate(subject.HOT_SETS.items()):
        hot = [(start + chunk * size, start + (chunk + 1) * size)
               for chunk in subject.hot_chunks(name)]
        decoded, exact = (
            score.accuracy(ranking.by_density(ranking.rates(files[f'{run}.ranking'])), hot)
            for run in (2 * i, 2 * i + 1))
        rows.append([f'{nr:,} x {size >> 10:,} KiB', f'{decoded:.3f}', f'{exact:.3f}',
                     f'{decoded / exact:.2f}'])
    return page.table(['Hot set', 'Decoded', 'Exact', 'Ratio'], rows)


def instructions() -> str:
    results, _ = _run('instructions', {'Random loads': ['access_hotset', '--size=16M'],
                                       'Python': ['python3', '-c', _BUSY_PYTHON]})
    return page.table(['Program', 'Instructions a sample'],
                      [[name, f'{count:,.0f}'] for name, count in results.items()])


def wakeups() -> str:
    results, _ = _run('wakeups', None, cpus=2)
    return page.table(['Setting', 'Interrupts a second'],
                      [[name, f'{count:,.0f}'] for name, count in results.items()])
