# SPDX-License-Identifier: GPL-2.0
"""Turn a stored series into commits in a work tree, and save commits back.

The tag "base" is the unpatched source.  APPLIED is what the repository last
described, so whatever differs from it in the tree is the user's unsaved work.
"""

import contextlib
import difflib
import io
import os
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import host, patches
from .host import Error
from .patches import Commit, File, Files, Patch

APPLIED = 'refs/series/applied'
TEST_ONLY = 'TEST ONLY: add the test bed\'s driver'
# One fixed identity and date, so that equal series give equal commit ids.
_NAME, _EMAIL, _DATE = 'series', 'series@localhost', '1000000000 +0000'
_GIT_ENV = {
    'GIT_CONFIG_GLOBAL': os.devnull, 'GIT_EDITOR': 'true',
    **{f'GIT_{who}_{key}': value for who in ('AUTHOR', 'COMMITTER')
       for key, value in (('NAME', _NAME), ('EMAIL', _EMAIL),
                          ('DATE', _DATE))}}


def git(tree: Path, *args: str, **env: str) -> str:
    return host.run(['git', *args], tree, env=_GIT_ENV | env).decode()


def check_idle(tree: Path) -> None:
    if any(Path(tree, git(tree, 'rev-parse', '--git-dir').strip()).glob('rebase-*')):
        raise Error(f'finish or abort the rebase in {tree} first')


def make_base(tree: Path, description: str) -> None:
    """Record the files in tree as the base."""
    git(tree, 'init', '--quiet', '--initial-branch=series')
    git(tree, 'config', 'gc.auto', '0')
    (tree / '.git/info').mkdir(exist_ok=True)
    (tree / '.git/info/exclude').write_text('__pycache__/\n/.build-*\n')
    # The threshold streams every file into one pack, which is much faster.
    git(tree, '-c', 'core.bigFileThreshold=1', '-c', 'core.compression=1',
        'add', '--force', '--', '.', ':!.build-*')
    git(tree, 'commit', '--quiet', '--allow-empty', '--message', description)
    git(tree, 'tag', 'base')
    git(tree, 'update-ref', APPLIED, 'HEAD')


@dataclass
class Series:
    root: Path  # holds patches/ and the real files
    tree: Path
    # A directory that only test kernels build: in the repository, and in the tree.
    driver: tuple[str, str] | None = None
    length: int | None = None  # of the part that sync() checks out

    def git(self, *args: str) -> str:
        return git(self.tree, *args)

    def resolve(self, revision: str) -> str:
        return self.git('rev-parse', '--verify', revision).strip()

    def read(self, paths: list[str], revision: str = 'base') -> Files:
        files: Files = dict.fromkeys(paths)
        if not paths:
            return files
        entries = [line.split(None, 3) for line in self.git(
            'ls-tree', '-z', revision, '--', *paths).split('\0') if line]
        blobs = io.BytesIO(host.run(
            ['git', 'cat-file', '--batch'], self.tree,
            ''.join(f'{entry[2]}\n' for entry in entries).encode()))
        for mode, _, _, path in entries:
            size = int(blobs.readline().split()[2])
            files[path] = File(blobs.read(size + 1)[:-1], mode == '100755')
        return files

    def store(self, commits: list[Commit], ref: str, author: str = '') -> str:
        """Make commits on the base, touching no file; return the tip."""
        def data(content: bytes) -> bytes:
            return b'data %d\n%b\n' % (len(content), content)

        who = (f'{author} {int(time.time())} {time.strftime("%z")}' if author
               else f'{_NAME} <{_EMAIL}> {_DATE}')
        stream = [f'reset {ref}\nfrom {self.resolve("base")}\n'.encode()]
        for commit in commits:
            stream.append(f'commit {ref}\ncommitter {who}\n'.encode()
                          + data(commit.message.encode()))
            stream += [f'M {755 if file.executable else 644} inline {path}\n'.encode()
                       + data(file.data) if file else f'D {path}\n'.encode()
                       for path, file in commit.files.items()]
        host.run(['git', 'fast-import', '--quiet', '--force'], self.tree,
                 b''.join(stream), _GIT_ENV)
        return self.resolve(ref)

    def _driver_commits(self) -> list[Commit]:
        if not self.driver:
            return []
        source, target = self.root / self.driver[0], self.driver[1]
        names = sorted(str(p.relative_to(source)) for p in source.rglob('*')
                       if p.is_file() and p.name[0] != '.')
        files = {f'{target}/{name}': file
                 for name, file in patches.read(source, names).items()}
        parent, _, directory = target.rpartition('/')
        hooks = {f'{parent}/Kconfig': f'source "{target}/Kconfig"\n',
                 f'{parent}/Makefile': f'obj-y += {directory}/\n'}
        for path, file in self.read(list(hooks)).items():
            files[path] = File((file.data if file else b'')
                               + hooks[path].encode())
        return [Commit(TEST_ONLY + '\n', files)]

    def _describe(self) -> str:
        commits = patches.expand(self.root, self.read)[:self.length]
        return self.store(self._driver_commits() + commits, 'refs/series/next')

    def _checkout(self, tip: str) -> None:
        # git writes only the files that differ, and refuses to lose an edit.
        self.git('checkout', '--quiet', '--no-overwrite-ignore',
                 '-B', 'series', tip)
        self.git('update-ref', APPLIED, tip)

    def sync(self) -> 'Series':
        """Bring the tree up to the repository, keeping unsaved work."""
        tip, applied = self._describe(), self.resolve(APPLIED)
        if tip == applied:
            return self
        check_idle(self.tree)
        if self.resolve('HEAD') not in (applied, tip):
            raise Error(f'{self.root} has changed, and {self.tree} has '
                        'unsaved commits.  "make save" merges them; '
                        f'"git reset --hard {APPLIED}" there drops them.')
        try:
            self._checkout(tip)
        except Error as error:
            raise Error(f'{self.root} has changed files that have unsaved '
                        f'edits in {self.tree}.  Commit them there and run '
                        f'"make save", or drop them.\n{error}') from None
        return self

    def hold(self, length: int | None) -> None:
        """Hold the tree at its first patches, for every build and guest."""
        self.length = length
        self.sync()

    @contextlib.contextmanager
    def first(self, length: int) -> Iterator[None]:
        """Hold the tree, and bring back the whole series afterwards."""
        try:
            self.hold(length)
            yield
        finally:
            self.hold(None)

    def _squash(self) -> None:
        """Fold in fixup commits, without causing a rebuild."""
        if not re.search('^(fixup|squash|amend)! ',
                         self.git('log', '--format=%s', 'base..'), re.M):
            return
        paths = self.git('diff', '--name-only', '--diff-filter=d',
                         'base', 'HEAD').splitlines()
        before = patches.read(self.tree, paths)
        times = {p: (self.tree / p).stat().st_mtime_ns for p in paths}
        try:
            self.git('rebase', '--interactive', '--autosquash', 'base')
        except Error:
            self.git('rebase', '--abort')
            raise Error('a fixup conflicts with another commit: run "git '
                        f'rebase -i --autosquash base" in {self.tree}, then '
                        'save again') from None
        finally:
            for path, file in patches.read(self.tree, paths).items():
                if file == before[path]:
                    os.utime(self.tree / path, ns=(times[path], times[path]))

    def _render(self, tip: str) -> Files:
        """The repository's files for base..tip."""
        files: Files = {}
        made: list[Patch] = []
        for commit in self.git('rev-list', '--reverse', f'base..{tip}').split():
            message = self.git('log', '-1', '--format=%B', commit).rstrip() + '\n'
            diff = ('diff', '--no-renames', f'{commit}^', commit)
            new = self.read(self.git(*diff, '--name-only', '--diff-filter=A').splitlines(), tip)
            if self.driver and message.startswith(TEST_ONLY):
                files |= {p.replace(self.driver[1], self.driver[0]): f
                          for p, f in new.items()}
                continue
            if '\n---\n' in message:
                raise Error(f'commit {commit:.12}: a message cannot hold a "---" line')
            adds = {path: file for path, file in new.items() if file}
            diffs = {}
            for path in self.git(*diff, '--name-only').splitlines():
                if path in files:
                    diffs[path] = patches.anchor(
                        re.sub(r'(?m)^--- a/.*\n.*\n', '', self.git(*diff, '-U0', '--', path), 1),
                        self.read([path], commit)[path])
                elif path not in adds:
                    diffs[path] = self.git(*diff, '--', path)
            files |= adds
            made.append(Patch('', message, list(adds), diffs))
        _name(made, patches.load(self.root))
        return files | {f'patches/{patch.name}': File(
            re.sub(r'(?m)^index \w+\.\..*\n', '', patch.text()).encode()) for patch in made}

    def save(self) -> list[str]:
        """Save the tree's commits; return the repository's changed files."""
        check_idle(self.tree)
        dirty = self.git('status', '--porcelain')
        if dirty:
            raise Error(f'commit these in {self.tree} first ("git commit '
                        f'--fixup COMMIT" amends a patch):\n{dirty.rstrip()}')
        self._squash()
        if self.resolve('HEAD') == self.resolve(APPLIED):
            return []
        old, ours, theirs = map(self._render, (APPLIED, 'HEAD', self._describe()))
        # A new file must not replace one that is no part of the series.
        present = patches.read(self.root, ours) | theirs
        updates = {
            path: _merge(path, old.get(path), ours.get(path), present.get(path))
            for path in sorted(old | ours)
            if _gist(old.get(path)) != _gist(ours.get(path))}
        backup = patches.read(self.root, updates)
        changed = patches.write(self.root, updates)
        try:
            tip = self._describe()
            if old == theirs and self._render(tip) != ours:
                # A hunk whose line numbers were left stale went astray.
                backup = patches.read(self.root, ours) | backup
                changed += patches.write(self.root, ours)
                tip = self._describe()
        except Error:
            patches.write(self.root, backup)
            raise
        self._checkout(tip)
        return changed


def _name(made: list[Patch], stored: list[Patch]) -> None:
    """Name new patches so that they sort, with the stored names where they fit."""
    old, new = ([p.message.partition('\n')[0] for p in x] for x in (stored, made))
    known = dict(zip(old, (patch.name for patch in stored)))
    # Those that kept their place, reworded or not.
    kept = {j + n: stored[i + n].name for _, i, i_end, j, j_end in
            difflib.SequenceMatcher(None, old, new, False).get_opcodes()
            if i_end - i == j_end - j for n in range(i_end - i)
            if new[j + n] == old[i + n] or new[j + n] not in old}
    last = os.path.join(os.path.dirname(stored[0].name) if stored else '', '00-')
    for i, patch in enumerate(made):
        following = re.sub(r'(\d*)[^/]+$', lambda m: f'{int(m[1] or 0) + 1:02}-', last, count=1)
        if asked := re.search(r'(?m)^Patch-file: *(.*)\n', patch.message):
            patch.message = patch.message.replace(asked[0], '').rstrip() + '\n'
            patch.name = asked[1].removesuffix('.patch') + '.patch'
            if (not re.fullmatch(r'(\d+-[-\w]+/)?\d+-[-\w]+\.patch', patch.name)
                    or i and patches.order(patch.name) <= patches.order(last)):
                raise Error(f'{asked[0].strip()}: expected a name like '
                            f'2-posting/01-short that sorts after {last}')
        elif i in kept and patches.order(kept[i]) > patches.order(following):
            patch.name = kept[i]
        else:
            words = re.findall(r'\w+', new[i].rpartition(': ')[2].lower())
            short = re.sub(r'^(.*/)?\d*-?', '', kept.get(i) or known.get(new[i])
                           or '-'.join(words[:4]) + '.patch')
            patch.name = following + short
        last = patch.name


def _gist(file: File | None) -> File | None:
    """Leave out a patch's line numbers: alone, they are not worth a change."""
    if not file or not file.data.startswith(b'Subject: '):
        return file
    return File(re.sub(rb'(?m)^@@ .*?( \d+ of \d+)?$', rb'@@\1', file.data))


def _merge(path: str, old: File | None, ours: File | None,
           theirs: File | None) -> File | None:
    if _gist(theirs) in (_gist(old), _gist(ours)):
        return ours
    if old and ours and theirs:
        with tempfile.TemporaryDirectory() as name, contextlib.suppress(Error):
            patches.write(Path(name), {'1': ours, '2': old, '3': theirs})
            return File(host.run(['git', 'merge-file', '-p', '1', '2', '3'], Path(name)),
                        ours.executable)
    raise Error(f'{path} has changed both in the repository and in the tree.  '
                'Nothing was saved: undo one of the changes.')
