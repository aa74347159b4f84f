# SPDX-License-Identifier: GPL-2.0
"""The decoder on this machine's own CPU, in programs that sample themselves."""

import array
import collections
import json
import random
import re
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scripts import decoder, host
from scripts.userland import PYTHON

from . import decoded, page, ranking, score, self_sampling
from .self_sampling import HOT_SETS, SIZE
from .trial import Json, size_text

# Each has a title, and the least share of its samples that must give an address.
PROGRAMS = {
    'loads': ('Random loads', 0.9), 'bytes': ('Loads that overwrite their address', 0.9),
    'modulo': ('The same, after a division', 0.9), 'updates': ('Random updates', 0.9),
    'chase': ('Pointer chase', 0.9), 'copy_small': ('`memcpy`, 1 KiB', 0),
    'copy_medium': ('`memcpy`, 64 KiB', 0), 'copy_large': ('`memcpy`, 256 MiB', 0),
    'sqlite3': ('SQLite', 0.75), 'python': ('Python', 0.75)}
MIN_OF_EXACT = 0.9
_WORDS, _SP = 38, 10  # the size of struct damon_cpu, and where its stack pointer is


def _record(name: str) -> tuple[Path, Json]:
    directory = host.BUILD / 'bench' / f'hardware-{name}'
    directory.mkdir(parents=True, exist_ok=True)
    host.run([PYTHON, self_sampling.__file__, decoder.sampler(), directory, name])
    return directory, json.loads((directory / 'json').read_text())


def _right(samples: list[list[int]], steps: list[list[int]]) -> Json:
    """The shares in a page touched nearby, of the very address, and of those checked.

    Single-stepping has no stalls, so its points are weighted by where the timer
    stopped the program, and by which instruction the decoder then chose.
    """
    verdicts = collections.defaultdict(list)
    for step in steps:
        verdicts[tuple(step[:3])].append(step[4:])
    given = collections.Counter(tuple(sample[:3]) for sample in samples if len(sample) > 1)
    checked = {key: count for key, count in given.items() if key in verdicts}
    near, exact = (sum(count * statistics.fmean(verdict[i] for verdict in verdicts[key])
                       for key, count in checked.items()) / sum(checked.values()) for i in (0, 1))
    return {'near': near, 'exact': exact, 'checked': sum(checked.values()) / given.total()}


def _program(name: str) -> Json:
    directory, raw = _record(name)
    pointers = array.array('Q', (directory / 'samples').read_bytes())[_SP::_WORDS]
    row: Json = {'given': statistics.fmean(map(bool, raw['found'])),
                 'stack': statistics.fmean(abs(addr - sp) < 1 << 20
                                           for addr, sp in zip(raw['found'], pointers)),
                 **_right(*(decoder.replay('x86_64', mode, directory / 'memory', directory / mode)
                            for mode in ('samples', 'steps')))}
    if 'start' in raw:
        row['mapping'] = statistics.fmean(0 <= addr - raw['start'] < SIZE for addr in raw['found'])
    if 'times' in raw:
        row['slowdowns'] = [statistics.quantiles(times[i] / times[0] for times in raw['times'])
                            for i in (1, 2)]
    return row


def _hot_sets() -> Json:
    """Score this CPU's samples, and as many exact ones, with the kernel's accounting."""
    lists: list[list[int | None]] = []
    draw = random.Random(1)
    for name, (_, size) in HOT_SETS.items():
        _, raw = _record(name)
        offsets = [addr - raw['start'] for addr in raw['found']]
        chunks = self_sampling.hot_chunks(name)
        lists.append([at if 0 <= at < SIZE else None for at in offsets])
        lists.append([draw.choice(chunks) * size + draw.randrange(size) if draw.random() < 0.9
                      else draw.randrange(SIZE) for _ in offsets])
    with tempfile.NamedTemporaryFile('w', dir=host.BUILD) as file:
        print(json.dumps(lists), file=file, flush=True)
        start, files = decoded.in_guest('replay', {
            'offsets': file.name, 'size': SIZE, 'align': 2 << 20,
            'period': self_sampling.PERIOD_US / 1e6})
    scores = {}
    for i, (name, (nr, size)) in enumerate(HOT_SETS.items()):
        hot = [(start + chunk * size, start + (chunk + 1) * size)
               for chunk in self_sampling.hot_chunks(name)]
        scores[f'{nr:,} x {size_text(size)}'] = [
            score.accuracy(ranking.by_density(ranking.rates(files[f'{run}.ranking'])), hot)
            for run in (2 * i, 2 * i + 1)]
    return {'scores': scores}


def _oracles() -> Json:
    return {'counts': {f'{name}, {arch}': counts for arch in ('x86_64', 'arm64')
                       for name, counts, _ in decoder.cross_check(arch)}}


def _cpu_model() -> str:
    fields = dict(re.findall(r'(?m)^(.*?)\s*: (.*)', Path('/proc/cpuinfo').read_text()))
    return (f'{fields["model name"]} (family {fields["cpu family"]}, model {fields["model"]}'
            + ', with AMX' * ('amx_tile' in fields['flags']) + ')'
            + ', in a virtual machine' * ('hypervisor' in fields['flags']))


def measure(match: str) -> Iterator[tuple[str, Json]]:
    others = {'hot sets': _hot_sets, 'oracles': _oracles}
    for label in *PROGRAMS, *others:
        if re.search(match, f'hardware: {label}'):
            row = others[label]() if label in others else _program(label)
            yield label, {**row, 'cpu': _cpu_model()}


def _addresses(rows: Json) -> str:
    lines = []
    for name, (title, least) in PROGRAMS.items():
        row = rows[name]
        given = f'{row["given"]:.1%}'
        lines.append([
            title, page.judged(f'{given}, at least {least:.0%}', row['given'] >= least)
            if least else given,
            f'{row["mapping"]:.1%} in the mapping' if 'mapping' in row
            else f'{row["stack"]:.1%} on the stack',
            page.judged(f'{row["near"]:.1%}', row['near'] >= decoder.MIN_RIGHT),
            f'{row["exact"]:.1%}', f'{row["checked"]:.1%}'])
    return page.table(['Program', 'Samples with an address', 'Samples that are',
                       f'Right page, at least {decoder.MIN_RIGHT:.0%}', 'Right byte', 'Checked'],
                      lines)


def render(rows: Json) -> str:
    rate = 10**6 // self_sampling.PERIOD_US
    return page.join(
        '## Decoded addresses on a real CPU',
        f'''
**This section alone is measured on hardware:**
{" and ".join(dict.fromkeys(row["cpu"] for row in rows.values()))}.
The kernel's decoder is built into a program, which samples itself with a timer signal
{rate:,} times a second. DAMON does not run there, and no arm64 CPU was measured.

Each program gave {self_sampling.SAMPLES:,} samples. The loops and `memcpy` work on a mapping of
{size_text(SIZE)}. glibc copies the three sizes with vectors, with `rep movsb`, and past the cache.
SQLite looks up and updates rows in memory, and Python works on a large dictionary.

Each program was then single-stepped in bursts, and the decoder was run at every step, with
Zydis to say what each step accessed. An address is in the right page if the program touched that
page within 64 instructions. It is the right byte if the very instruction that the decoder chose
ran and had that address. The steps are weighted by how often the timer stopped at the same place
and the decoder chose the same instruction. "Checked" is the share of the timer's addresses for
which there was such a step.
''',
        _addresses(rows),
        '### Finding a hot set',
        f'''
A loop sends 90% of its loads to a hot set in {size_text(SIZE)}. Its {self_sampling.HOT_SAMPLES:,}
samples from this CPU were replayed to DAMON in a guest, as page faults at the same addresses and
pace. As many exact samples, drawn from the loop's distribution, went the same way. The score is
the share of the hot bytes among as many bytes of the ranking. A timer weighs each access by its
time, and the loop waits longer for a cold load than for a hot one. So the decoded samples show
less contrast than the exact ones, and take longer to reach the same score.
''',
        page.table(['Hot set', 'Decoded', 'Exact', f'Ratio, at least {MIN_OF_EXACT}'], [
            [name, f'{ours:.3f}', f'{exact:.3f}',
             page.judged(f'{ours / exact:.3f}', ours / exact >= MIN_OF_EXACT)]
            for name, (ours, exact) in rows['hot sets']['scores'].items()]),
        '### Slow-down',
        f'''
All {rate:,} samples a second of the default rate fall on the program's one CPU here. The table
gives the thread's CPU time for a batch of work, over that of a batch with no sampling. It has the
median and the quartiles of {self_sampling.ROUNDS} rounds, each with the three settings in random
order. The first column is perf's timer with nobody to take its samples. The second also pays for
a signal and for system calls, which the kernel's handler does not need. So DAMON's handler should
lie between the two. kdamond's time is in neither.
''',
        page.table(['Program', '`cpu-clock` alone', 'Timer, signal and decoder'], [
            [PROGRAMS[name][0], *(f'{median:.3f} ({low:.2f} to {high:.2f})'
                                  for low, median, high in rows[name]['slowdowns'])]
            for name in self_sampling.TIMED]),
        '### Against other decoders',
        '''
Every instruction in the code of three programs was also given to Zydis (x86-64) or Capstone
(arm64), with random registers. Ours is wrong if it differs in the length, the address, the flow or
the target, or leaves out a register that is written. It may give no address. This runs no code.
''',
        page.table(
            ['Code', 'Instructions', 'Unknown to the other', 'Accesses', 'With an address',
             'Wrong, none allowed'],
            [[name, *(f'{counts[key]:,}' for key in (
                'instructions', 'unknown_to_oracle', 'accesses', 'addresses')),
              page.judged(f'{counts["wrong"]:,}', not counts['wrong'])]
             for name, counts in rows['oracles']['counts'].items()]))
