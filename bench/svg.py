# SPDX-License-Identifier: GPL-2.0
"""The two kinds of plot on the results page."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

COLOURS = '#999999', '#e69f00', '#0072b2', '#56b4e9', '#009e73', '#cc79a7'


def _text(x: float, y: float, text: str, anchor: str = 'start',
          more: str = '') -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{more}>'
            f'{text}</text>')


def _document(width: int, height: int, body: Sequence[str]) -> str:
    return '\n'.join([
        '<!-- SPDX-License-Identifier: GPL-2.0 -->',
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        *body, '</svg>', ''])


def _strip(x: float, y: int, width: int, cells: Sequence[int]) -> list[str]:
    body = [f'<rect x="{x}" y="{y}" width="{width}" height="18" fill="#eee"/>']
    step, peak = width / len(cells), max(cells)
    for value, run in itertools.groupby(cells):
        span = len(list(run)) * step
        if value:
            body.append(f'<rect x="{x:g}" y="{y}" width="{span:g}" height="18" '
                        f'fill="#b30000" opacity="{value / peak:.2f}"/>')
        x += span
    return body


def heat_maps(panels: Mapping[str, Mapping[str, Sequence[Sequence[int]]]]) -> str:
    """For each title and row, the whole mapping and a close-up."""
    body, y = [], 0
    for title, rows in panels.items():
        y += 24
        body += [_text(8, y, title, more=' font-weight="bold"'),
                 _text(420, y, 'the whole mapping', 'middle'),
                 _text(782, y, 'around the first spot', 'middle')]
        y += 8
        for name, (whole, near) in rows.items():
            body += [_text(8, y + 13, name), *_strip(164, y, 512, whole),
                     *_strip(692, y, 180, near)]
            y += 22
    return _document(880, y + 8, body)


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]
    log: bool = False

    def place(self, value: float) -> float:
        low, here, high = (math.log(v) if self.log else v
                           for v in (self.ticks[0], value, self.ticks[-1]))
        return (here - low) / (high - low)


def chart(x_axis: Axis, y_axis: Axis,
          series: Mapping[str, Sequence[tuple[float, float]]],
          lines: bool = False) -> str:
    def x(value: float) -> float:
        return round(60 + 480 * x_axis.place(value), 1)

    def y(value: float) -> float:
        return round(280 - 260 * y_axis.place(value), 1)

    body = [_text(300, 318, x_axis.title, 'middle'),
            _text(-150, 18, y_axis.title, 'middle', ' transform="rotate(-90)"')]
    for tick in x_axis.ticks:
        body += [f'<path d="M{x(tick)} 20V280" stroke="#ddd"/>',
                 _text(x(tick), 298, f'{tick:g}', 'middle')]
    for tick in y_axis.ticks:
        body += [f'<path d="M60 {y(tick)}H540" stroke="#ddd"/>',
                 _text(52, y(tick) + 4, f'{tick:g}', 'end')]
    for i, (name, points) in enumerate(series.items()):
        colour, places = COLOURS[i], [(x(a), y(b)) for a, b in points]
        body.append(_text(572, 34 + 20 * i, name))
        body += [f'<circle cx="{a}" cy="{b}" r="{2.5 if lines else 4}" '
                 f'fill="{colour}" opacity="0.8"/>'
                 for a, b in (*places, (562, 30 + 20 * i))]
        if lines:
            body.append(f'<polyline fill="none" stroke="{colour}" points="'
                        + ' '.join(f'{a},{b}' for a, b in places) + '"/>')
    return _document(720, 330, body)
