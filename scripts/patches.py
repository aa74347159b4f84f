# SPDX-License-Identifier: GPL-2.0
"""A series as this repository stores it: real files plus patches/.

A patch file holds "Subject: ...", a blank line, the body, "---", an
"Adds: <path>" line for each real file that the commit adds, and a diff of
all else.  A real file shows its final form; its earlier forms come from
reversing the hunks that later patches hold for it.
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


@dataclass
class Commit:
    message: str
    files: Files  # what it changes, as it leaves them

    @property
    def subject(self) -> str:
        return self.message.partition('\n')[0]


@dataclass
class Patch:
    name: str
    message: str
    adds: list[str]
    diff: str

    @property
    def subject(self) -> str:
        return self.message.partition('\n')[0]

    @property
    def edits(self) -> list[str]:
        return sorted(set(re.findall(r'^(?:--- a|\+\+\+ b|diff --git a)/(\S+)',
                                     self.diff, re.M)))

    def text(self) -> str:
        adds = ''.join(f'Adds: {path}\n' for path in self.adds)
        return f'Subject: {self.message}---\n{adds}{self.diff}'


def parse(name: str, text: str) -> Patch:
    match = re.fullmatch(r'Subject: (\S.*?\n)---\n\n*((?:Adds: [^\n]*\n)*)(.*)',
                         text.rstrip('\n') + '\n', re.S)
    if not match:
        raise Error(f'patches/{name}: expected "Subject: ...", a blank line, '
                    'the body, and a line "---"')
    adds = [line[6:].strip() for line in match[2].splitlines()]
    patch = Patch(name, match[1].rstrip() + '\n', adds, match[3].lstrip('\n'))
    if re.search('^Adds: ', patch.diff, re.M) or (patch.diff
                                                  and not patch.edits):
        raise Error(f'patches/{name}: after "---" come the "Adds:" lines, '
                    'then a diff with a/ and b/ paths, and nothing else')
    for path in patch.adds + patch.edits:
        if path.startswith('/') or '..' in path.split('/'):
            raise Error(f'patches/{name}: {path} is outside the tree')
    return patch


def load(root: Path) -> list[Patch]:
    """The patches that root/patches/series lists."""
    series = root / 'patches/series'
    lines = series.read_text().splitlines() if series.exists() else []
    patches = []
    for name in filter(None, (x.partition('#')[0].strip() for x in lines)):
        name = name.removesuffix('.patch') + '.patch'
        path = series.with_name(name)
        if not path.is_file():
            raise Error(f'{series} lists {name}, which does not exist')
        patches.append(parse(name, path.read_text()))
    return patches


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


def _apply(patch: Patch, paths: list[str], work: Path, *flags: str) -> None:
    if not paths:
        return
    try:
        host.run(['git', 'apply', '--recount', '-C1', '--whitespace=nowarn',
                  *flags, *(f'--include={path}' for path in paths)],
                 work, patch.diff.encode(),
                 {'GIT_CEILING_DIRECTORIES': str(work.parent)})
    except Error as error:
        what = ('cannot be taken back out of the real file, which must hold '
                'its hunks' if flags else 'does not apply')
        reason = str(error).partition('\n')[2]
        raise Error(f'patches/{patch.name} {what}:\n{reason}') from None


def expand(root: Path, base: Callable[[list[str]], Files]) -> list[Commit]:
    """The commits that root describes; base() reads the base's files."""
    patches = load(root)
    added: list[str] = []
    for patch in patches:
        for path in patch.adds:
            if path in added:
                raise Error(f'patches/{patch.name}: {path} is added twice')
            if not (root / path).is_file():
                raise Error(f'patches/{patch.name} adds {root / path}, '
                            'which does not exist')
            added.append(path)
    edited = sorted({p for patch in patches for p in patch.edits} - {*added})
    for path, file in base(added).items():
        if file:
            raise Error(f'{path} is in the base: patch it, do not add it')

    commits = [Commit(patch.message, {}) for patch in patches]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write(work, read(root, added) | base(edited))
        for patch, commit in zip(patches, commits):
            paths = [p for p in patch.edits if p not in added]
            _apply(patch, paths, work)
            commit.files |= read(work, paths)
        for patch, commit in zip(patches[::-1], commits[::-1]):
            paths = [p for p in patch.edits if p in added]
            commit.files |= read(work, paths + patch.adds)
            write(work, dict.fromkeys(patch.adds))
            _apply(patch, paths, work, '--reverse')
    return commits
