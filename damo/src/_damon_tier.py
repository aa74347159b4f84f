# SPDX-License-Identifier: GPL-2.0

"""
The settings and statistics of a scheme whose action is 'tier'.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import _damo_fmt_str
import _damon_perf
import _damon_rate

action = 'tier'


@dataclasses.dataclass
class Tier:
    fast_nid: int
    slow_nid: int
    fast_bytes: int = 0     # zero is the whole node

    # The files of tier/stats/
    stats: dict[str, int] = dataclasses.field(default_factory=dict,
                                              compare=False)

    def to_str(self, raw: bool) -> str:
        size = (_damo_fmt_str.format_sz(self.fast_bytes, raw)
                if self.fast_bytes else 'all')
        return 'between %s of fast node %d and slow node %d' % (
                size, self.fast_nid, self.slow_nid)

    def to_kvpairs(self) -> dict[str, int]:
        return {'fast_nid': self.fast_nid, 'slow_nid': self.slow_nid,
                'fast_bytes': self.fast_bytes}


def from_kvpairs(scheme: dict[str, Any]) -> Tier | None:
    if scheme.get('action') != action:
        return None
    kv = scheme.get('tier')
    if not isinstance(kv, dict) or not {'fast_nid', 'slow_nid'} <= set(kv):
        raise ValueError('the tier action needs \'tier\', with \'fast_nid\' '
                         'and \'slow_nid\'')
    return Tier(_damon_perf.to_number('fast_nid', kv['fast_nid'], 31),
                _damon_perf.to_number('slow_nid', kv['slow_nid'], 31),
                _damon_rate.to_bytes('fast_bytes', kv.get('fast_bytes', 0)))
