# SPDX-License-Identifier: GPL-2.0
"""Sample programs on this machine's own CPU.  That needs no DAMON."""

import array
import collections
import json
import re
import statistics
from pathlib import Path

from scripts import decoder, host
from scripts.userland import PYTHON

from .. import page
from ..trial import Json
from . import subject

PROGRAMS = {'loads': 'Random loads', 'bytes': 'Random loads that overwrite their address',
            'updates': 'Random updates', 'chase': 'Pointer chase',
            'copy_small': '`memcpy`, 1 KiB', 'copy_medium': '`memcpy`, 64 KiB',
            'copy_large': '`memcpy`, 256 MiB', 'sqlite3': 'SQLite', 'python': 'Python'}
_WORDS, _SP = 38, 10  # the size of struct damon_cpu, and where its stack pointer is


def record(name: str) -> tuple[Path, Json]:
    directory = host.BUILD / 'bench' / f'decoded-{name}'
    directory.mkdir(parents=True, exist_ok=True)
    host.run([PYTHON, subject.__file__, decoder.sampler(), directory, name])
    return directory, json.loads((directory / 'json').read_text())


def _right(samples: list[list[int]], steps: list[list[int]]) -> tuple[float, float, float]:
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
    return near, exact, sum(checked.values()) / given.total()


def _instructions(directory: Path) -> float:
    """Those of damon_decode() and all that it calls, for each sample."""
    _, output = host.attempt([
        'valgrind', '--tool=callgrind', '--toggle-collect=damon_decode',
        f'--callgrind-out-file={directory}/callgrind', decoder.program('replay', 'x86_64'),
        'samples', directory / 'memory', directory / 'samples'])
    return int(re.findall(r'Collected : (\d+)', output)[0]) / subject.SAMPLES


def _on_stack(directory: Path, found: list[int]) -> float:
    pointers = array.array('Q', (directory / 'samples').read_bytes())[_SP::_WORDS]
    return statistics.fmean(abs(addr - sp) < 1 << 20 for addr, sp in zip(found, pointers))


def _slowdown(times: list[list[int]], column: int) -> str:
    low, median, high = statistics.quantiles(row[column] / row[0] for row in times)
    return f'{median:.3f} ({low:.2f} to {high:.2f})'


def cpu_model() -> str:
    fields = dict(re.findall(r'(?m)^(.*?)\s*: (.*)', Path('/proc/cpuinfo').read_text()))
    return (f'{fields["model name"]}, family {fields["cpu family"]}, model {fields["model"]}'
            + ', in a virtual machine' * ('hypervisor' in fields['flags']))


def measure() -> str:
    rows, slowdowns = [], []
    for name, title in PROGRAMS.items():
        directory, raw = record(name)
        samples, steps = (decoder.replay('x86_64', mode, directory / 'memory', directory / mode)
                          for mode in ('samples', 'steps'))
        shares = (statistics.fmean(map(bool, raw['found'])), _on_stack(directory, raw['found']),
                  *_right(samples, steps))
        rows.append([title, *(f'{share:.1%}' for share in shares),
                     f'{_instructions(directory):,.0f}'])
        if 'times' in raw:
            slowdowns.append([title, _slowdown(raw['times'], 1), _slowdown(raw['times'], 2)])
    return page.join(
        cpu_model(),
        page.table(['Program', 'Gives an address', 'On the stack', 'Right page', 'Right byte',
                    'Checked', 'Instructions'], rows),
        page.table(['Program', '`cpu-clock` alone', 'Signal and decoder'], slowdowns))


def oracles() -> str:
    return page.table(
        ['Code', 'Instructions', 'Unknown to the other', 'Accesses', 'With an address', 'Wrong'],
        [[f'{name}, {arch}', *(f'{counts[key]:,}' for key in (
            'instructions', 'unknown_to_oracle', 'accesses', 'addresses', 'wrong'))]
         for arch in ('x86_64', 'arm64') for name, counts, _ in decoder.cross_check(arch)])
