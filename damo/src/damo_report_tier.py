# SPDX-License-Identifier: GPL-2.0

"""
Show what is on each node, the share of accesses it serves, and what has moved.
"""

from __future__ import annotations

import argparse
import functools
import json
import sys
from typing import Any

import _damo_cgroup
import _damo_event_name
import _damo_fmt_str
import _damon
import _damon_args
import _damon_cgroup
import _damon_perf_sysfs
from _damon_tier import Tier

moves = {'promoted': 'Promoted', 'demoted': 'Demoted',
         'split': 'Huge pages split', 'failed': 'Could not be moved'}


def figures(tier: Tier) -> dict[str, Any]:
    stats = tier.stats
    share = stats['fast_share_bp']
    return {
        'fast': {'node': tier.fast_nid, 'bytes': stats['fast_used_bytes'],
                 'share': share / 10000, 'limit_bytes': stats['limit_bytes']},
        'slow': {'node': tier.slow_nid, 'bytes': stats['slow_used_bytes'],
                 'share': (10000 - share) / 10000},
        **{name + '_bytes': stats[name + '_bytes'] for name in moves}}


def to_text(found: dict[str, Any], raw: bool, timed: bool = False) -> str:
    size = functools.partial(_damo_fmt_str.format_sz, machine_friendly=raw)
    row = '%-5s %4s %14s %9s'
    return '\n'.join([
        row % ('Tier', 'Node', 'Size', 'CPU time' if timed else 'Accesses'),
        *(row % (side, found[side]['node'], size(found[side]['bytes']),
                 '%.1f%%' % (100 * found[side]['share']))
          for side in ['fast', 'slow']),
        '',
        'Room on the fast node: %s' % size(found['fast']['limit_bytes']),
        *('%s: %s' % (title, size(found[name + '_bytes']))
          for name, title in moves.items())])


def main(args: argparse.Namespace) -> None:
    _damon.ensure_root_and_initialized(args)
    err = _damon.update_schemes_stats()
    tiers = [(ctx, scheme.tier) for kdamond in _damon.current_kdamonds()
             if kdamond.state == 'on' for ctx in kdamond.contexts
             for scheme in ctx.schemes if scheme.tier is not None and
             args.cgroup in [None, ctx.cgroup]]
    if err is not None or not tiers:
        sys.exit(err or 'tiering is not running; start it with \'damo tier\'')
    for ctx, tier in tiers:
        cgroup, event = ctx.cgroup, _damo_event_name.of_events(ctx.perf_events.events)
        named = {'cgroup': cgroup} if cgroup else {}
        if cgroup and args.format != 'json':
            print('Cgroup %s' % _damo_cgroup.printable(cgroup))
        print(json.dumps({**named, **figures(tier)}) if args.format == 'json' else
              to_text(figures(tier), args.raw_number, event == _damo_event_name.time))
    _damon_perf_sysfs.pr_warnings()


def set_argparser(parser: argparse.ArgumentParser) -> None:
    parser.description = __doc__.strip()
    parser.add_argument('--format', type=str.lower, choices=['text', 'json'],
                        default='text', help='json gives one line a scheme')
    parser.add_argument('--raw_number', action='store_true',
                        help='use machine-friendly raw numbers')
    _damon_cgroup.add_option(parser, 'only this cgroup')
    _damon_args.add_interface_debug_args(parser)
