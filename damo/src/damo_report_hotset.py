# SPDX-License-Identifier: GPL-2.0

"""
Tell how much memory serves what share of the accesses, and which.
"""

from __future__ import annotations

import argparse
import heapq
import json
import os
import re
import sys
from itertools import repeat
from operator import sub
from typing import Any

import _damo_cgroup
import _damo_event_name
import _damo_fmt_str
import _damo_hotset_groups
import _damo_hotset_plot
import _damo_ranking
import _damon
import _damon_cgroup
import _damon_perf_sysfs
import _damon_rate
import _damon_sysfs
from _damo_hotset import Curve, Part
from _damo_ranking import NoSamples, NotRunning, Ranking, RankingError

default_record = 'damon.data'
default_share = '90%'
nr_ranges_shown = 20


def to_share(text: str) -> float:
    match = re.fullmatch(r'(\d+\.?\d*|\.\d+) ?(%?)', text.strip())
    share = float(match[1]) if match else 0
    if match and (match[2] or share > 1):
        share /= 100
    if not 0 < share <= 1:
        raise ValueError('--share should be above 0 and up to 100%%, such as '
                         '90%% or 0.9, not \'%s\'' % text)
    return share


def live_rankings(kdamond_idx: int | None) -> list[Ranking]:
    if not _damo_ranking.supported():
        raise NotRunning('this kernel does not rank memory: it has no '
                         '/sys/kernel/mm/damon/admin/rankings/ '
                         '(CONFIG_DAMON_PERF)')
    rankings = []
    reason: RankingError = NotRunning(
            'DAMON is not running; start it with \'--perf_event auto\', or '
            'give a record with --input' if kdamond_idx is None else
            'kdamond %d is not running' % kdamond_idx)
    for idx in range(_damon_sysfs.nr_kdamonds()):
        try:
            if kdamond_idx in [None, idx]:
                rankings.append(_damo_ranking.take(idx))
        except NoSamples as e:
            reason = e
        except NotRunning:
            pass
    if not rankings:
        raise reason
    return rankings


def kdamond_of(cgroup: str) -> int:
    for idx in _damon_cgroup.idxs_of(cgroup) if _damo_ranking.supported() else []:
        return idx
    raise NotRunning('cgroup %s is not monitored' % cgroup)


def ranking_for(args: argparse.Namespace) -> Ranking:
    if args.input is None:
        _damon.ensure_root_permission()
        try:
            rankings = live_rankings(args.kdamond_idx if args.cgroup is None
                                     else kdamond_of(args.cgroup))
        except NotRunning:
            if not os.path.exists(default_record):
                raise
            args.input = default_record
            sys.stderr.write('nothing runs; reading %s\n' % default_record)
    if args.input is not None:
        rankings = [ranking for ranking in _damo_ranking.load(args.input)
                    if args.kdamond_idx in [None, ranking.kdamond_idx] and
                    args.cgroup in [None, ranking.cgroup]]
    if not rankings:
        raise RankingError('%s has no ranking of that %s' % (
            args.input, 'cgroup' if args.cgroup else 'kdamond'))
    if len(rankings) > 1 and all(ranking.cgroup for ranking in rankings):
        raise RankingError('choose with --cgroup: %s' % ', '.join(
            _damo_cgroup.printable(ranking.cgroup) for ranking in rankings))
    # They may count different events, or the same memory twice.
    if len(rankings) > 1:
        raise RankingError(
                'kdamonds %s each have a ranking; choose with --kdamond_idx' %
                ', '.join('%d' % ranking.kdamond_idx for ranking in rankings))
    if args.input is None:
        rankings[0].read_owners(args.by)
    return rankings[0]


def summary_of(curve: Curve, size: int) -> dict[str, Any]:
    ranking = curve.ranking
    share = curve.share_of(size)
    total_rate = curve.total_rate * ranking.rate_unit
    return {'bytes': size, 'share': round(share, 6),
            'event': ranking.event_name,
            'events_per_sec': round(total_rate * share, 3),
            'total_events_per_sec': round(total_rate, 3),
            'monitored_bytes': sum(t.monitored_bytes for t in ranking.targets),
            'nr_samples': ranking.nr_samples,
            **({'cgroup': ranking.cgroup} if ranking.cgroup else {}),
            'enough_samples': ranking.nr_samples >= curve.samples_needed()}


def groups_of(curve: Curve, parts: list[Part], by: str) -> list[dict[str, Any]]:
    unit = curve.ranking.rate_unit
    return [{'name': group.name, 'bytes': round(group.size),
             'share': round(group.rate / curve.total_rate, 6),
             'events_per_sec': round(group.rate * unit, 3),
             'total_events_per_sec': round(group.total_rate * unit, 3)}
            for group in _damo_hotset_groups.groups_of(curve.ranking, parts, by)]


def json_text(report: dict[str, Any], curve: Curve, parts: list[Part]) -> str:
    # A dict for each range would take several times as long.
    ranges: list[str] = []
    for part in parts:
        pid = ', "pid": %d' % part.target.pid if part.target.pid else ''
        ranges += map(('{"start": %d, "end": %d' + pid + '}').__mod__,
                      zip(*part.joined()))
    points = [{'bytes': size, 'share': round(share, 6)}
              for size, share in _damo_hotset_plot.points(curve, 2)]
    return '%s, "ranges": [%s]}' % (
            json.dumps({**report, 'curve': points})[:-1], ', '.join(ranges))


def group_lines(report: dict[str, Any], by: str, raw: bool) -> list[str]:
    def number(value: float) -> str:
        return str(_damo_fmt_str.format_nr(round(value), raw))

    row = '%13s %7s %19s %19s  %s'
    unit = '%s/s' % report['event']
    return [row % ('hot size', 'share', 'hot ' + unit, 'all ' + unit, by)] + [
            row % (_damo_fmt_str.format_sz(group['bytes'], raw),
                   '%.1f%%' % (group['share'] * 100),
                   number(group['events_per_sec']),
                   number(group['total_events_per_sec']), group['name'])
            for group in report['groups']
            if group['bytes'] or round(group['total_events_per_sec'])]


def range_lines(parts: list[Part], raw: bool) -> list[str]:
    ranges: list[tuple[int, int, int, int]] = []
    for part in parts:
        starts, ends = part.joined()
        ranges += zip(map(sub, starts, ends), repeat(part.target.pid), starts, ends)
    lines = ['%012x-%012x %13s%s' % (
        start, end, _damo_fmt_str.format_sz(end - start, raw),
        '  pid %d' % pid if len(parts) > 1 else '')
        for _, pid, start, end in heapq.nsmallest(nr_ranges_shown, ranges)]
    if len(ranges) > nr_ranges_shown:
        lines.append('and %s smaller ranges, which --format json lists' %
                     _damo_fmt_str.format_nr(len(ranges) - nr_ranges_shown, raw))
    return lines


def text(report: dict[str, Any], curve: Curve, args: argparse.Namespace) -> str:
    raw = args.raw_number
    lines = ['%s serve %.1f%% of the %s' % (
                _damo_fmt_str.format_sz(report['bytes'], raw),
                report['share'] * 100, _damo_event_name.noun(report['event'])),
             'monitored: %s, %s, from %s samples' % (
                _damo_fmt_str.format_sz(report['monitored_bytes'], raw),
                _damon_rate.format_rate(report['total_events_per_sec'],
                                        report['event'], raw),
                _damo_fmt_str.format_nr(report['nr_samples'], raw)), '']
    if args.by:
        lines += group_lines(report, args.by, raw)
    elif args.size is None and args.share is None:
        lines += _damo_hotset_plot.text_lines(curve, raw)
    else:
        lines += range_lines(curve.hottest(report['bytes']), raw)
    return '\n'.join(map(_damo_cgroup.printable, lines))


def report_hotset(args: argparse.Namespace) -> None:
    share = to_share(default_share if args.share is None else args.share)
    wanted = (None if args.size is None
              else _damon_rate.to_bytes('--size', args.size))
    if args.output is not None:
        _damo_hotset_plot.terminal_for(args.output)

    curve = Curve(ranking_for(args))
    if not curve.total_rate:
        raise RankingError('too few samples to tell: none has been credited '
                           'lately; \'damo report damon\' shows their counts')
    size = curve.size_for(share) if wanted is None else curve.fit(wanted)
    if wanted is not None and not size:
        raise ValueError('--size %s is less than a page; give a unit, as in 4G'
                         % args.size)
    parts = curve.hottest(size) if args.by or args.format == 'json' else []
    report = summary_of(curve, size)
    if args.by:
        report['groups'] = groups_of(curve, parts, args.by)
    if args.output is not None:
        _damo_hotset_plot.write_image(curve, size, args.output)
    print(json_text(report, curve, parts) if args.format == 'json'
          else text(report, curve, args), flush=True)
    if not report['enough_samples']:
        sys.stderr.write(
                'warning: too few samples to tell: %d, where it takes about %d; '
                'monitor for longer, or sample faster\n' %
                (report['nr_samples'], curve.samples_needed()))


def main(args: argparse.Namespace) -> None:
    try:
        report_hotset(args)
    except (RankingError, ValueError) as e:
        sys.stderr.write('%s\n' % e)
        sys.exit(1)
    except BrokenPipeError:
        # As with head(1).  Python would try the pipe again at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if args.input is None:
        _damon_perf_sysfs.pr_warnings()


def set_argparser(parser: argparse.ArgumentParser) -> None:
    parser.description = __doc__.strip()
    parser.add_argument(
            '--input', '-i', '--input_file', metavar='<file>',
            help='record to read; by default the running kdamond, or else %s' %
            default_record)
    parser.add_argument('--kdamond_idx', type=int, metavar='<index>',
                        help='which kdamond, if several sample')
    _damon_cgroup.add_option(parser, 'which cgroup, if several are monitored')
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument('--size', metavar='<bytes>',
                        help='the best memory of this size, e.g., 4G')
    choice.add_argument('--share', metavar='<percent>',
                        help='the least memory that serves this share of the '
                        'events (default: %s%%)' % default_share)
    parser.add_argument('--by', type=str.lower,
                        choices=list(_damo_hotset_groups.areas_by),
                        help='show it as a table with events a second')
    parser.add_argument('--format', type=str.lower, choices=['text', 'json'],
                        default='text', help='json lists every range')
    parser.add_argument('--output', '-o', metavar='<file>',
                        help='also draw the curve to a png, svg, pdf or jpeg '
                        'file, with gnuplot')
    parser.add_argument('--raw_number', action='store_true',
                        help='use machine-friendly raw numbers')
