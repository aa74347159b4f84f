# SPDX-License-Identifier: GPL-2.0

"""
Keep the hottest pages on a fast NUMA node, and the rest on a slow one.
"""

from __future__ import annotations

import argparse
import json
import mmap
import os
import sys
from pathlib import Path

import _damo_cgroup
import _damo_nodes
import _damo_perf_auto
import _damo_perf_spec
import _damon
import _damon_args
import _damon_cgroup
import _damon_rate
import _damon_tier
import damo_start

apply_interval_us = 100 * 1000

# The action reads the heat itself, so more regions would only cost time.
max_regions = 32

# Far beyond today's memory, so that what comes online later is monitored.
physical_end = 1 << 46

numa_balancing = '/proc/sys/kernel/numa_balancing'


def to_size(option: str, text: str | None) -> int:
    if text is None:
        return 0
    size = _damon_rate.to_bytes(option, text)
    if size < mmap.PAGESIZE:
        raise ValueError('%s %s is less than a page; give a unit, as in 512M' %
                         (option, text))
    return size


def event_options(specs: list[str]) -> list[str]:
    '''A page that stays in the cache gains nothing, so prefer misses.'''
    words = []
    for spec in [s for text in specs for s in _damo_perf_spec.split_list(text)]:
        name, terms, modifiers = _damo_perf_spec.split_spec(spec)
        if name.lower() == 'none':
            raise ValueError('tiering needs samples, so --perf_event cannot '
                             'be none')
        choice = name == 'auto' and _damo_perf_auto.choose_misses(terms)
        if choice:
            spec = choice.to_spec(terms, modifiers)
            sys.stderr.write('auto chose %s: %s\n' % (choice.sampler, spec))
        words.append('--perf_event=' + spec)
    return words


def target_options(pids: list[int]) -> list[str]:
    for pid in pids:
        if not os.path.exists('/proc/%d' % pid):
            raise ValueError('there is no process %d' % pid)
    if not pids:
        return ['--ops', 'paddr', '--regions', '0-%d' % physical_end]
    return ['--ops', 'vaddr', '--nr_targets', str(len(pids)),
            *(word for pid in pids for word in ['--target_pid', str(pid)])]


def start_args(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='damo tier')
    damo_start.set_argparser(parser)
    return parser.parse_args(words)


def start(args: argparse.Namespace) -> None:
    tier = _damon_tier.Tier(*_damo_nodes.choose(args.fast_node, args.slow_node),
                            to_size('--fast_size', args.fast_size))
    rate = to_size('--max_migration', args.max_migration)
    pids = list(dict.fromkeys(args.target_pid))
    cgroup = ['--cgroup=' + args.cgroup] if args.cgroup else []
    options = start_args(cgroup + target_options(pids) +
                         event_options(args.perf_event or ['auto']) +
                         ['--monitoring_nr_regions_range', '10', str(max_regions)] +
                         ['--perf_rate=%s' % n for n in args.perf_rate or []])
    _damon.ensure_root_and_initialized(options)
    kdamonds, err = _damon_args.kdamonds_for(options)
    if err is not None:
        raise ValueError(err)
    scheme = _damon.Damos(
            action=_damon_tier.action, apply_interval_us=apply_interval_us,
            quotas=_damon.DamosQuotas(sz_bytes=rate, reset_interval_ms=1000),
            tier=tier)
    kdamonds[0].contexts[0].schemes = [scheme]

    damo_start.handle_modules(args)
    err, _ = _damon_cgroup.turn_damon_on(start_args([*cgroup, '--kdamonds', json.dumps(
        {'kdamonds': [kdamonds[0].to_kvpairs(raw=True)]})]))
    if err is not None:
        raise ValueError(err)
    print('Tiering %s %s.' % (
        'cgroup ' + _damo_cgroup.printable(args.cgroup) if args.cgroup else
        'process ' + ', '.join(map(str, pids)) if pids else 'the whole machine',
        tier.to_str(False)))
    if os.path.exists(numa_balancing) and int(Path(numa_balancing).read_text()):
        sys.stderr.write('warning: NUMA balancing will move the same pages; '
                         'turn it off with \'sysctl kernel.numa_balancing=0\'\n')


def main(args: argparse.Namespace) -> None:
    try:
        start(args)
    except ValueError as e:
        sys.exit('could not start tiering: %s' % e)


def set_argparser(parser: argparse.ArgumentParser) -> None:
    parser.description = __doc__.strip()
    for side in 'fast', 'slow':
        parser.add_argument(
                '--%s_node' % side, type=int, metavar='<node>',
                help='by default, from the kernel\'s memory tiers')
    parser.add_argument('--fast_size', metavar='<bytes>',
                        help='most to keep on the fast node, e.g., 4G; by '
                        'default the node less some headroom')
    parser.add_argument('--target_pid', type=int, metavar='<pid>', nargs='+',
                        action='extend', default=[],
                        help='these processes, not the whole machine')
    _damon_cgroup.add_option(parser, 'this cgroup and those below it; others '
                             'can be tiered beside it')
    parser.add_argument('--perf_event', metavar='<spec>', action='append',
                        help='what to sample (default: auto, which takes cache '
                        'misses where it can)')
    parser.add_argument('--perf_rate', metavar='<samples>', nargs=1,
                        help='usable samples a second on the whole machine')
    parser.add_argument('--max_migration', metavar='<bytes>',
                        help='most to migrate in a second, e.g., 200M')
    damo_start.set_modules_argparser(parser)
