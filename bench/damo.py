# SPDX-License-Identifier: GPL-2.0
"""damo's reports of what a guest recorded.  On the host, they take no time."""

import json
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scripts import host, sources

from .trial import Json

SOURCE = sources.DAMO.tree / 'src'
# A ranking from the kernel, stored as "damo record" stores it.
_STORE = '''
import array, json, sys, _damon, _damo_ranking
ranking = _damo_ranking.Ranking(0, array.array('Q', sys.stdin.buffer.read()), 'loads')
print(json.dumps([ranking.to_kvpairs()]))
'''


def _report(kind: str, suffix: str, record: bytes, *options: str) -> str:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, f'record{suffix}').write_bytes(record)
        return host.run([sys.executable, SOURCE / 'damo.py', 'report', kind,
                         '--input', f'{directory}/record', *options]).decode()


def hotset(ranking: bytes, percent: int) -> Json:
    record = host.run([sys.executable, '-c', _STORE], SOURCE, ranking)
    return dict(json.loads(_report('hotset', '.ranking', record,
                                   '--share', f'{percent}%', '--format', 'json')))


def wss(timeline: Sequence[tuple[float, list[list[int]]]]) -> list[int]:
    """The quartiles, from aggregations written as "perf script" prints them."""
    text = ''.join(
        f'kdamond.0 1 [000] {1 + when:.6f}: damon:damon_aggregated: target_id=0 '
        f'nr_regions={len(regions)} {start}-{end}: {nr_accesses} {age}\n'
        for when, regions in timeline for start, end, nr_accesses, age in regions)
    report = _report('wss', '', text.encode(), '--range', '25', '76', '25', '--raw_number')
    return [int(size) for size in re.findall(r'^ *\d+ +(\d+)', report, re.M)]
