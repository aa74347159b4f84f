# SPDX-License-Identifier: GPL-2.0

"""
Tell whether monitoring works.  Exit with 0 if it runs and sees, 1 if it is
degraded, and 2 if it is blind or off.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from typing import Any, Iterator

import _damo_cgroup
import _damo_fmt_str
import _damo_health
import _damo_prometheus
import _damon_cgroup

window_sec = 1


def size(nr_bytes: int) -> str:
    return str(_damo_fmt_str.format_sz(nr_bytes, False))


def title_of(monitor: dict[str, Any]) -> str:
    if monitor['cgroup']:
        return 'cgroup %s' % monitor['cgroup']
    pids = monitor.get('pids', [])
    return 'kdamond %d (%s)' % (
            monitor['kdamond'], 'physical memory' if not pids else
            'process %d' % pids[0] if len(pids) == 1 else
            '%d processes' % len(pids))


def detail_lines(monitor: dict[str, Any]) -> Iterator[str]:
    yield from monitor['reasons']
    for event in monitor.get('events', []):
        yield 'samples a second of %s: %s' % (event['event'], ', '.join(
            '{:,.0f} {}'.format(rate, fate)
            for fate, rate in event['samples_per_sec'].items()))
    if 'overhead' in monitor:
        yield 'overhead: %.2f%% of a CPU' % (100 * monitor['overhead'])
    if monitor.get('hot_sets'):
        yield 'of %s, %s of the %s%s' % (
            size(monitor['monitored_bytes']), ', '.join(
                '%s serve %g%%' % (size(hot['bytes']), 100 * hot['share'])
                for hot in monitor['hot_sets']), monitor['event'],
            '' if monitor['enough_samples'] else ' (from few samples)')
    for tier in monitor.get('tiers', []):
        for side in 'fast', 'slow':
            yield '%s node %d: %s, serving %.1f%%' % (
                    side, tier[side]['node'], size(tier[side]['bytes']),
                    100 * tier[side]['share'])


def text(report: dict[str, Any]) -> str:
    lines = [': '.join([report['status'], *report['reasons']])]
    for monitor in report['monitors']:
        lines.append('%s: %s' % (title_of(monitor), monitor['status']))
        lines += ['    ' + line for line in detail_lines(monitor)]
    return '\n'.join(map(_damo_cgroup.printable, lines))


def replace_file(path: str, content: str) -> None:
    '''A collector must never read half of it.'''
    path = os.path.realpath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(0, 'it is not a regular file')
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path),
                                     prefix='.damo') as parent:
        new = os.path.join(parent, 'new')
        with open(new, 'w', encoding='utf-8') as f:
            f.write(content)
        os.chmod(new, 0o644)
        os.replace(new, path)


formats: dict[str, Any] = {
        'text': text, 'json': json.dumps, 'prometheus': _damo_prometheus.text}


def main(args: argparse.Namespace) -> None:
    report = (_damo_health.summary([], 'run as root') if os.geteuid() else
              _damo_health.report(args.cgroup, window_sec))
    content = formats[args.format](report) + '\n'
    if args.output is None:
        sys.stdout.write(content)
    else:
        try:
            replace_file(args.output, content)
        except OSError as e:
            sys.stderr.write('cannot write %s: %s\n' % (args.output, e.strerror))
            sys.exit(_damo_health.statuses['off'])
    sys.exit(report['code'])


def set_argparser(parser: argparse.ArgumentParser) -> None:
    parser.description = __doc__.strip()
    parser.add_argument('--format', type=str.lower, choices=list(formats),
                        default='text', help='by default, text')
    parser.add_argument('--output', '-o', metavar='<file>',
                        help='replace this file at once, and print nothing')
    _damon_cgroup.add_option(
            parser, 'only this cgroup, which must be monitored; can be repeated',
            action='append', default=[])
