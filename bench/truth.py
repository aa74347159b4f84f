# SPDX-License-Identifier: GPL-2.0
"""Where access_hotset's accesses go, from its own distribution."""

import array
from collections.abc import Iterator

from . import score
from .ranking import Piece
from .trial import PAGE, Json

PART_STEP = 3  # bits of grain from one part to the next


def shuffle(x: int, key: int, bits: int) -> int:
    """As in access_hotset.c."""
    for _ in range(3):
        x = (x + key) * 0x9e3779b1 % (1 << bits)
        x ^= x >> (bits + 1) // 2
    return x


def parts(pattern: Json, start: int, end: int) -> list[tuple[int, int, int]]:
    """The start, the end and the grain of each."""
    size = (end - start) // pattern['parts']
    return [(start + i * size, start + (i + 1) * size, pattern['grain'] << PART_STEP * i)
            for i in range(pattern['parts'])]


def _chunks(pattern: Json, truth: Json) -> Iterator[Piece]:
    hot = pattern['hot'] / 100

    def served(best: float) -> float:
        if pattern['shape'] == 'power':
            return float(best ** (1 / 8))
        return float(hot * min(4 * best, 1) + (1 - hot) * best)

    for start, end, grain in parts(pattern, *truth['map']):
        nr = (end - start) // grain
        for rank in range(nr):
            at = start + shuffle(rank, pattern['seed'], nr.bit_length() - 1) * grain
            yield at, at + grain, (served((rank + 1) / nr) - served(rank / nr)) / pattern['parts']


def _spots(pattern: Json, truth: Json) -> Iterator[Piece]:
    (at, end), hot = truth['map'], pattern['hot'] / 100
    anywhere = (1 - hot) / (end - at)
    total = sum(weight for _, _, weight in truth['hot'])
    for first, last, weight in truth['hot']:
        yield at, first, anywhere * (first - at)
        yield first, last, anywhere * (last - first) + hot * weight / total
        at = last
    yield at, end, anywhere * (end - at)


def virtual(pattern: Json, truth: Json) -> list[Piece]:
    pieces = (_spots if pattern['shape'] == 'spots' else _chunks)(pattern, truth)
    return sorted(piece for piece in pieces if piece[0] < piece[1])


def frames(pagemap: bytes) -> list[int]:
    """The physical address of each page."""
    return [entry % (1 << 55) * PAGE for entry in array.array('Q', pagemap)]


def physical(pieces: list[Piece], pagemap: bytes) -> list[Piece]:
    share, pages = score.spread(pieces), range(pieces[0][0], pieces[-1][1], PAGE)
    return sorted((frame, frame + PAGE, share(at, at + PAGE))
                  for at, frame in zip(pages, frames(pagemap)))
