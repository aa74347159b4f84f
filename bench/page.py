# SPDX-License-Identifier: GPL-2.0
"""Pieces of the results page."""

import statistics
from collections.abc import Sequence

from scripts import host

DOCS = host.REPO / 'docs'
MET, MISSED, NOT_RUN = 'met', '**missed**', 'not run'


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f'| {" | ".join(row)} |' for row in (header, *rows)]
    lines.insert(1, '|---' * len(header) + '|')
    return '\n'.join(lines)


def verdict(ok: bool) -> str:
    return MET if ok else MISSED


def judged(text: str, ok: bool) -> str:
    return f'{text}: {verdict(ok)}'


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The mean, and the range if it shows."""
    if not values:
        return NOT_RUN
    mean, low, high = (f'{value:.{digits}f}' for value in (
        statistics.mean(values), min(values), max(values)))
    return mean if low == high else f'{mean} ({low} to {high})'


def profile(shares: Sequence[tuple[str, float]]) -> str:
    return table(['Function', 'Share'],
                 [[f'`{name}`', f'{share:.1f}%'] for name, share in shares])


def plot(name: str, description: str, svg: str) -> str:
    """Write a plot, and return the Markdown that shows it."""
    host.write(DOCS / f'plots/{name}.svg', svg.encode())
    return f'![{description}](plots/{name}.svg)'


def join(*blocks: str) -> str:
    return '\n\n'.join(block.strip() for block in blocks if block)
