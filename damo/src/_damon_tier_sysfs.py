# SPDX-License-Identifier: GPL-2.0

"""
The files in a scheme's tier/.
"""

from __future__ import annotations

import os
from typing import Any

import _damon_perf_sysfs
import _damon_tier


def from_files(scheme: dict[str, Any]) -> _damon_tier.Tier | None:
    if scheme['action'].strip() != _damon_tier.action:
        return None
    files = scheme['tier']
    return _damon_tier.Tier(
            int(files['fast_nid']), int(files['slow_nid']), int(files['fast_bytes']),
            {name: int(text) for name, text in files['stats'].items()})


def write_dir(scheme_dir: str, scheme: Any) -> str | None:
    if scheme.action != _damon_tier.action:
        return None
    if scheme.tier is None:
        return 'the tier action needs its nodes; use \'damo tier\''
    if not os.path.isdir(os.path.join(scheme_dir, 'tier')):
        return 'this kernel has no tier action (CONFIG_DAMON_TIER)'
    return _damon_perf_sysfs.write_files(os.path.join(scheme_dir, 'tier'),
                                         scheme.tier.to_kvpairs())
