# SPDX-License-Identifier: GPL-2.0
"""Contiguous patterns must keep the scores that the first release had."""

import json
import statistics
from pathlib import Path

from . import page
from .trial import Json

COMMIT, SLACK = 'f3e5894', 0.02


def table(rows: Json) -> str:
    """released.json has that commit's mean scores, by pattern and setting."""
    scores = json.loads(Path(__file__).with_suffix('.json').read_text())
    cells: dict[str, dict[str, str]] = {}
    for pattern, settings in scores.items():
        for setting, before in settings.items():
            if runs := [row['score'] for name, row in rows.items()
                        if name.startswith(f'{pattern}; {setting};')]:
                now = statistics.mean(runs)
                cells.setdefault(pattern, {})[setting] = (
                    f'{before:.3f}, now {now:.3f}: {page.verdict(now >= before - SLACK)}')
    if not cells:
        return ''
    header = list(dict.fromkeys(setting for line in cells.values() for setting in line))
    return page.join(f'The mean scores may be at most {SLACK} below those of commit {COMMIT}.',
                     page.table(['Hot set', *header],
                                [[pattern, *(line.get(name, page.NOT_RUN) for name in header)]
                                 for pattern, line in cells.items()]))
