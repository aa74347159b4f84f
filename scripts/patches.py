# SPDX-License-Identifier: GPL-2.0
"""A series as this repository stores it: real files plus patches/.

A patch file holds "Subject: ...", a blank line, the body, "---", an
"Adds: <path>" line for each real file that the commit adds, and a diff of
all else.  A real file shows its final form; its earlier forms come from
reversing the hunks that later patches hold for it.  Those hunks have no
context and are found by their text, so that the lines around them are free.
"""

import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import host
from .host import Error


class File(NamedTuple):
    data: bytes
    executable: bool = False


Files = dict[str, File | None]  # by relative path; None: does not exist
Base = Callable[[list[str]], Files]  # reads the unpatched source


@dataclass
class Commit:
    message: str
    files: Files  # what it changes, as it leaves them


@dataclass
class Patch:
    name: str  # below patches/
    message: str
    adds: list[str]
    diffs: dict[str, str]  # by path

    def text(self) -> str:
        adds = ''.join(f'Adds: {path}\n' for path in self.adds)
        return f'Subject: {self.message}---\n{adds}' + ''.join(self.diffs.values())


def parse(name: str, text: str) -> Patch:
    match = re.fullmatch(r'Subject: (\S.*?\n)---\n\n*((?:Adds: [^\n]*\n)*)(.*)',
                         text.rstrip('\n') + '\n', re.S)
    if not match:
        raise Error(f'patches/{name}: expected "Subject: ...", a blank line, '
                    'the body, and a line "---"')
    adds = [line[6:].strip() for line in match[2].splitlines()]
    stray, *diffs = re.split(r'(?m)^(?=diff --git a/\S)', match[3])
    patch = Patch(name, match[1].rstrip() + '\n', adds,
                  {diff.split()[2][2:]: diff for diff in diffs})
    if stray.strip() or '\nAdds: ' in match[3] or len(patch.diffs) < len(diffs):
        raise Error(f'patches/{name}: after "---" come the "Adds:" lines, then '
                    'one "diff --git" for each file, and nothing else')
    for path in [*adds, *patch.diffs]:
        if path.startswith('/') or '..' in path.split('/'):
            raise Error(f'patches/{name}: {path} is outside the tree')
    return patch


def order(name: str) -> str:
    """A sort key that puts 10 after 9."""
    return re.sub(r'\d+', lambda number: number[0].zfill(9), name)


def load(root: Path) -> list[Patch]:
    top = root / 'patches'
    names = (str(path.relative_to(top)) for path in top.rglob('[!.]*.patch'))
    return [parse(name, (top / name).read_text())
            for name in sorted(names, key=order)]


def postings(root: Path) -> dict[str, tuple[int, int]]:
    """Each folder of patches, and the slice of the series that it holds."""
    names = [patch.name.rpartition('/')[0] for patch in load(root)]
    return {n: (names.index(n), names.index(n) + names.count(n)) for n in names}


def read(root: Path, paths: Iterable[str]) -> Files:
    return {p: File((root / p).read_bytes(), host.is_executable(root / p))
            if (root / p).is_file() else None for p in paths}


def write(root: Path, files: Files) -> list[str]:
    """Bring files to the given state; return those that had to change."""
    changed = []
    for path, file in files.items():
        if file and host.write(root / path, *file):
            changed.append(path)
        elif not file and (root / path).exists():
            (root / path).unlink()
            changed.append(path)
    return changed


def _lines(text: str) -> list[str]:
    return re.findall(r'.*\n|.+', text)


def _side(hunk: str, sign: str) -> list[str]:
    """A hunk's lines before it ("-") or after it ("+")."""
    return [text + '\n' * (not unended) for text, unended in
            re.findall(rf'(?m)^[ {sign}](.*)\n(\\)?', hunk)]


def _places(lines: list[str], wanted: list[str]) -> list[int]:
    return [i for i in range(len(lines) + 1)
            if lines[i:i + len(wanted)] == wanted] if wanted else [0]


_HUNK = re.compile(r'^(@@ \S+ \+(\d+)\S* @@)(?: (\d+) of (\d+)$)?.*\n'
                   r'((?:[-+ \\].*\n)*)', re.M)


def anchor(diff: str, file: File | None) -> str:
    """Make each hunk of a "git diff -U0" that leads to file easy to find."""
    lines = _lines(file.data.decode(errors='replace') if file else '')

    def mark(hunk: re.Match[str]) -> str:
        head, body, at = hunk[1], hunk[5], max(int(hunk[2]) - 1, 0)
        if not _side(body, '+') and int(hunk[2]):
            # A removal has no text of its own to be found by.
            start = int(re.split('[-, ]', head)[2]) - 1
            body = f' {lines[at]}{body}'
            head = f'@@ -{start},{len(_side(body, "-"))} +{at + 1} @@'
        places = _places(lines, _side(body, '+'))
        which = f' {places.index(at) + 1} of {len(places)}'
        return f'{head}{which * (len(places) > 1)}\n{body}'

    return _HUNK.sub(mark, diff)


def _take_out(patch: Patch, path: str, file: File) -> File:
    """A real file as it was before the patch."""
    lines, found = _lines(file.data.decode(errors='surrogateescape')), []
    for head, line, nth, total, body in _HUNK.findall(patch.diffs[path]):
        where, new = f'patches/{patch.name}, hunk "{head}"', _side(body, '+')
        places = _places(lines, new)
        if not places:
            raise Error(f'{path} no longer holds these lines of {where}:\n'
                        f'{"".join(new)}Make the same edit in that hunk.')
        at = min(places, key=lambda place: abs(place + 1 - int(line)))
        if total == str(len(places)) and 0 < int(nth) <= len(places):
            at = places[int(nth) - 1]
        elif len(places) > 1:
            host.say(f'warning: {path} holds the lines of {where} more than '
                     f'once.  If line {at + 1} is the one, end that header with '
                     f'"{places.index(at) + 1} of {len(places)}".')
        found.append((at, at + len(new), _side(body, '-')))
    limit = len(lines)
    for start, end, old in sorted(found, reverse=True):
        if end > limit:
            raise Error(f'patches/{patch.name}: two hunks claim line {end} of {path}')
        lines[start:end], limit = old, start
    return File(''.join(lines).encode(errors='surrogateescape'), file.executable)


def expand(root: Path, base: Base) -> list[Commit]:
    """The commits that root describes."""
    patches = load(root)
    added = [path for patch in patches for path in patch.adds]
    real, stock = read(root, added), base(added)
    for patch in patches:
        for path in patch.adds:
            if problem := ('does not exist' if not real[path] else
                           'is added twice' if added.count(path) > 1 else
                           stock[path] and 'the base already has'):
                raise Error(f'patches/{patch.name} adds {path}, which {problem}')

    commits = [Commit(patch.message, {}) for patch in patches]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write(work, base([path for patch in patches for path in patch.diffs]))
        for patch, commit in zip(patches, commits):
            diffs = {p: diff for p, diff in patch.diffs.items() if p not in added}
            try:
                host.run(['git', 'apply', '--recount', '-C1', '--allow-empty',
                          '--whitespace=nowarn'], work,
                         ''.join(diffs.values()).encode(),
                         {'GIT_CEILING_DIRECTORIES': str(work.parent)})
            except Error as error:
                raise Error(f'patches/{patch.name} does not apply: {error}') from None
            commit.files |= read(work, diffs)
    for patch, commit in zip(patches[::-1], commits[::-1]):
        commit.files |= {path: real.pop(path) for path in patch.adds}
        for path in filter(added.__contains__, patch.diffs):
            if not (file := real.get(path)):
                raise Error(f'patches/{patch.name} edits {path} before it is added')
            commit.files[path], real[path] = file, _take_out(patch, path, file)
    return commits
