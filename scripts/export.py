# SPDX-License-Identifier: GPL-2.0
"""The series as mail, and applied to somebody's own tree."""

import re
import tempfile
from pathlib import Path

from . import host, patches, sources
from .host import REPO, Error
from .series import Series, git, make_base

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


def write(series: Series, out: Path, sender: str,
          signoff: bool = False) -> list[Path]:
    """Write the mails, see that "git am" takes them, and return the patches."""
    commits = series.commits()
    for old in out.glob('[0-9]*.patch'):
        old.unlink()
    if not commits:
        return []
    for commit in commits if signoff else []:
        commit.message += f'Signed-off-by: {sender}\n'
    series.store(commits, 'refs/heads/mail', sender)
    cover = series.root / 'patches/cover.txt'
    name, email = re.split(' ?[<>]', sender)[:2]
    description = (cover.read_text().removeprefix('Subject: ')
                   if cover.exists() else '')
    host.run(['git', '-c', f'branch.mail.description={description}',
              'format-patch', '--quiet', '--no-signature', '-o', out,
              *(['--cover-letter', '--cover-from-description=subject']
                if description else []), 'base..mail'], series.tree,
             env={'GIT_CONFIG_GLOBAL': '/dev/null', 'GIT_COMMITTER_NAME': name,
                  'GIT_COMMITTER_EMAIL': email})
    mails = sorted(set(out.glob('[0-9]*.patch')) - set(out.glob('0000-*')))

    final = {p: file for commit in commits for p, file in commit.files.items()}
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        patches.write(work, series.read('base', list(final)))
        make_base(work, 'base')
        git(work, 'am', *map(str, mails))
        if patches.read(work, final) != final:
            raise Error(f'"git am" of {out} does not reproduce the series')
    return mails


def apply(tree: Path) -> int:
    """Apply the whole series, or nothing; return the number of patches."""
    sources.linux_version(tree)
    tracked = (tree / '.git').exists()
    with tempfile.TemporaryDirectory() as directory:
        # The tree's own files are the base, so nothing has to be fetched.
        work = Path(directory, 'tree')
        work.mkdir()
        patches.write(work, patches.read(tree, (
            path for patch in patches.load(REPO)
            for path in [*patch.adds, *patch.diffs])))
        make_base(work, 'base')
        series = Series(REPO, work)
        try:
            commits = series.commits()
        except Error as error:
            raise Error(f'{tree} is unchanged: it has the series already, or '
                        f'differs too much from its base.\n{error}') from None
        if not tracked:
            for commit in commits:
                patches.write(tree, commit.files)
            return len(commits)
        if host.run(['git', 'status', '--porcelain', '-uno'], tree) or any(
                (tree / git(tree, 'rev-parse', '--git-path', name).strip())
                .exists() for name in ('rebase-apply', 'rebase-merge')):
            raise Error(f'{tree} has uncommitted changes or an unfinished '
                        'rebase: deal with those first')
        mails = write(series, Path(directory, 'mail'), author())
        try:
            host.run(['git', 'am', *mails], tree)
        except Error as error:
            try:
                host.run(['git', 'am', '--abort'], tree)
            finally:
                raise error
    return len(commits)
