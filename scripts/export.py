# SPDX-License-Identifier: GPL-2.0
"""The series as mail, and applied to somebody's own tree."""

import contextlib
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from . import host, patches, sources
from .host import REPO, Error
from .series import Series, check_idle, git, make_base

NOBODY = 'A Developer <developer@example.org>'  # where no author is recorded


def author() -> str:
    """Whoever runs this, as git knows them."""
    try:
        ident = host.run(['git', '-c', 'user.useConfigOnly=true', 'var',
                          'GIT_AUTHOR_IDENT'], REPO).decode()
    except Error:
        raise Error('the patches need an author: set user.name and '
                    'user.email with "git config"') from None
    return ident[:ident.rindex('>') + 1]


def write(root: Path, base: patches.Base, out: Path, sender: str,
          signoff: bool = False, postings: Path | None = None) -> list[Path]:
    """Write the mails, see that "git am" takes them, and return the patches."""
    commits = patches.expand(root, base)
    for commit in commits if signoff else []:
        commit.message += f'Signed-off-by: {sender}\n'
    name, email = re.split(' ?[<>]', sender)[:2]

    def mail(first: int, end: int, cover: Path, to: Path) -> list[Path]:
        for old in to.glob('[0-9]*.patch'):
            old.unlink()
        text = cover.read_text().removeprefix('Subject: ') if cover.exists() else ''
        tip = series.store(commits[:end], 'refs/heads/mail', sender)
        git(work, '-c', f'branch.mail.description={text}', 'format-patch',
            '--no-signature', '--abbrev=12', '--cover-from-description=subject',
            '-o', str(to), *['--cover-letter'] * bool(text), f'mail~{end - first}..mail',
            GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email, GIT_COMMITTER_DATE='')
        mails = sorted(set(to.glob('[0-9]*.patch')) - set(to.glob('0000-*')))
        git(work, 'am', *map(str, mails))
        if git(work, 'diff', '--name-only', tip):
            raise Error(f'"git am" of {to} does not reproduce the series')
        return mails

    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        patches.write(work, base([path for c in commits for path in c.files]))
        make_base(work, 'base')
        series = Series(root, work)
        if postings:
            shutil.rmtree(postings, ignore_errors=True)
            for posting, (first, end) in patches.postings(root).items():
                mail(first, end, root / 'patches' / posting / 'cover.txt', postings / posting)
            git(work, 'reset', '--hard', 'base')
        return mail(0, len(commits), root / 'patches/cover.txt', out)


def apply(tree: Path) -> int:
    """Apply the whole series, or nothing; return the number of patches."""
    sources.linux_version(tree)
    # The tree's own files are the base, so nothing has to be fetched.
    base = partial(patches.read, tree)
    try:
        commits = patches.expand(REPO, base)
    except Error as error:
        raise Error(f'{tree} is unchanged: it has the series already, or '
                    f'differs too much from its base.\n{error}') from None
    if not (tree / '.git').exists():
        for commit in commits:
            patches.write(tree, commit.files)
        return len(commits)
    check_idle(tree)
    if host.run(['git', 'status', '--porcelain', '-uno'], tree):
        raise Error(f'{tree} has uncommitted changes: deal with those first')
    with tempfile.TemporaryDirectory() as out:
        mails = write(REPO, base, Path(out), author())
        try:
            host.run(['git', 'am', *mails], tree)
        except Error:
            with contextlib.suppress(Error):
                host.run(['git', 'am', '--abort'], tree)
            raise
    return len(commits)
