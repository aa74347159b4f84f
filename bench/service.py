# SPDX-License-Identifier: GPL-2.0
"""The hot set of a service in a cgroup, beside a busier neighbour."""

import array
import bisect
import itertools
import json
import re
import shlex
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scripts import host, vm

from . import damo, inputs, page
from .trial import KIB, MIB, PAGE, Json, size_text

LABEL = 'postgres beside redis'
CASE: Json = {'clients': 4, 'postgres_pause': 0.003, 'redis_pause': 0.002,
              'mixed_bytes': 256 * MIB, 'grain': 32 * KIB, 'seconds': 20, 'later': 5}
# damo's default is the share that the target is for.
PERCENTS, JUDGED, SIZE_ERROR = (50, 90, 99), 90, 0.2


def _reduce(raw: Json, files: dict[str, bytes]) -> Json:
    owners = array.array('Q', files['owners'])
    ours, theirs = ({at: count for at, count in struct.iter_unpack('<QQ', files['counts'])
                     if at // PAGE < len(owners) and owners[at // PAGE] == raw[name]}
                    for name in ('db', 'noisy'))
    sums = list(itertools.accumulate(sorted(ours.values(), reverse=True)))
    row = {**raw, 'busier': sum(theirs.values()) / sums[-1]}
    del row['db'], row['noisy']
    for percent in PERCENTS:
        answer = damo.hotset(files['ranking'], percent)
        pages = [at for r in answer['ranges'] for at in range(r['start'], r['end'], PAGE)]
        row['monitored'] = answer['monitored_bytes']
        row[str(percent)] = {
            'bytes': answer['bytes'],
            'exact': (bisect.bisect_left(sums, sums[-1] * percent / 100) + 1) * PAGE,
            'served': sum(ours.get(at, 0) for at in pages) / sums[-1],
            'foreign': sum(owners[at // PAGE] == raw['noisy'] for at in pages) * PAGE}
    return row


def measure(match: str) -> Iterator[tuple[str, Json]]:
    if not re.search(match, f'service: {LABEL}'):
        return
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for program in 'postgres', 'redis':
            Path(name, program).mkdir()
            inputs.prepare(program, 0, Path(name, program))
        result = vm.run(
            f'python3 -m bench.guest.service {shlex.quote(json.dumps({**CASE, "inputs": name}))}',
            vm.Guest(icount=True, timeout=1800))
    if result.status or result.trouble:
        raise host.Error(f'"{LABEL}" failed: {result.trouble or result.stderr}')
    for name, data in {**result.files, 'json': result.stdout.encode()}.items():
        host.write(host.BUILD / 'bench/service' / name, data)
    yield LABEL, _reduce(json.loads(result.stdout), result.files)


def _cells(percent: int, found: Json) -> list[str]:
    error = found['bytes'] / found['exact'] - 1
    return [f'{percent}%', f'{found["bytes"] // KIB:,}', f'{found["exact"] // KIB:,}',
            f'{error:+.0%}' + f': {page.verdict(abs(error) <= SIZE_ERROR)}' * (percent == JUDGED),
            f'{found["served"]:.3f}',
            f'{found["foreign"] // KIB}: {page.verdict(not found["foreign"])}']


def render(rows: Json) -> str:
    row = rows[LABEL]
    return page.join(
        '## A service in a cgroup',
        f'''
PostgreSQL answers {CASE['clients']} pgbench clients, with the tables and the query of
"Real programs". Its {row['nr_processes']} processes are in one cgroup, and Redis runs in another,
where it makes {row['busier']:.1f} times as many accesses. Before they start,
{size_text(CASE['mixed_bytes'])} of memory are cut up, so that their pages alternate there every
{size_text(CASE['grain'])}. `damo start --cgroup` runs with no other option. Its answer after
{CASE['seconds']} s is compared with the exact counts of all user accesses in the next
{CASE['later']} s, on the pages that `/proc/kpagecgroup` gives to PostgreSQL. One run.

Of the samples, {row['nr_credited']:,} were credited, {row['nr_unmatched']:,} were of other
memory, and {row['nr_lost']:,} were lost. The ranking lists {row['monitored'] / MIB:.0f} MiB, where
the cgroup is charged for {row['charged'] / MIB:.0f} MiB.
''',
        page.table(['Share asked for', 'Hot set, KiB', 'By exact counts, KiB',
                    f'Difference, within {SIZE_ERROR:.0%} at {JUDGED}%', 'True share',
                    "Redis's KiB in it, none allowed"],
                   [_cells(percent, row[str(percent)]) for percent in PERCENTS]))
