# SPDX-License-Identifier: GPL-2.0

"""
Draw the curve of a hot set's size against its share of the events.
"""

from __future__ import annotations

import os
import subprocess

import _damo_fmt_str
from _damo_hotset import Curve
from _damo_ranking import RankingError

bar_width = 50

terminals = {'.png': 'png', '.svg': 'svg', '.pdf': 'pdf', '.jpeg': 'jpeg',
             '.jpg': 'jpeg'}


def points(curve: Curve, per_doubling: int) -> list[tuple[int, float]]:
    '''Sizes that grow by a fixed factor, from one page on, and their shares.'''
    page = curve.ranking.page_size
    nr_steps = (curve.total_bytes // page).bit_length() * per_doubling
    sizes = {curve.fit(int(page * 2**(step / per_doubling)))
             for step in range(nr_steps + 1)} | {curve.total_bytes}
    return [(size, curve.share_of(size)) for size in sorted(sizes)]


def text_lines(curve: Curve, raw: bool) -> list[str]:
    lines = ['%13s %7s' % ('hottest', 'share')]
    for size, share in points(curve, 1):
        if share >= 0.01:
            lines.append('%13s %6.1f%% |%-*s|' % (
                _damo_fmt_str.format_sz(size, raw), share * 100, bar_width,
                '*' * round(share * bar_width)))
        if share >= 0.9995:
            break
    return lines


def terminal_for(path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in terminals:
        raise ValueError('--output should end in one of %s, unlike \'%s\'' %
                         (', '.join(terminals), path))
    return terminals[suffix]


def write_image(curve: Curve, size: int, path: str) -> None:
    '''Mark the hot set of size.'''
    # gnuplot can run commands, so neither path nor a record's text may reach it.
    word = ''.join(c for c in curve.ranking.event_name
                   if c.isalnum() or c in '+-')
    script = [
            'set terminal %s' % terminal_for(path), 'set key off', 'set grid',
            'set logscale x 2', 'set format x "%.0b %BB"', 'set yrange [0:100]',
            'set xlabel "Hottest memory"',
            'set ylabel "Share of the %s (%%)"' % word,
            'set title "%s serve %.1f%%"' % (
                _damo_fmt_str.format_sz(size, False),
                curve.share_of(size) * 100),
            'plot "-" with lines linewidth 2, "-" with points pointtype 7',
            *('%d %f' % (x, share * 100) for x, share in points(curve, 8)), 'e',
            '%d %f' % (size, curve.share_of(size) * 100), 'e', '']
    try:
        image = subprocess.run(['gnuplot'], input='\n'.join(script).encode(),
                               capture_output=True, check=True).stdout
    except FileNotFoundError:
        raise RankingError('--output needs gnuplot; install gnuplot-nox'
                           ) from None
    except subprocess.CalledProcessError as e:
        raise RankingError('gnuplot failed: %s' % e.stderr.decode(
            errors='replace').strip()) from None
    try:
        with open(path, 'wb') as f:
            f.write(image)
    except OSError as e:
        raise RankingError('cannot write %s: %s' % (path, e.strerror)) from None
