# SPDX-License-Identifier: GPL-2.0
"""Build DAMON's pages with Sphinx, and see where patches would be mailed."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import debian, host, sources, tap
from .series import git
from .tap import Case
from .userland import PYTHON

_PAGES = ('mm/damon', 'admin-guide/mm/damon')
_INDEX = '''DAMON
=====

.. toctree::

   mm/damon/index
   admin-guide/mm/damon/index

.. kernel-abi:: testing
'''
_LISTS = ('damon@lists.linux.dev', 'linux-perf-users@vger.kernel.org')


def _sphinx(tree: Path) -> str:
    """Build in a tree that has no other pages; return the warnings."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        source = work / 'Documentation'
        for directory in 'include', 'mm', 'scripts', 'tools':
            (work / directory).symlink_to(tree / directory)
        for pages in _PAGES:
            shutil.copytree(tree / 'Documentation' / pages, source / pages)
        for abi in tree.glob('Documentation/ABI/testing/*damon*'):
            host.write(work / abi.relative_to(tree), abi.read_bytes())
        (work / 'MAINTAINERS').touch()  # an extension insists
        host.write(source / 'filesystems/sysfs.rst', b':orphan:\n')  # linked to
        (source / 'index.rst').write_text(_INDEX)
        host.step('Building the documentation', [
            PYTHON, '-m', 'sphinx', '-b', 'html', '-c', tree / 'Documentation',
            '-w', work / 'warnings', source, work / 'out'], source,
            {'srctree': name, 'PYTHONDONTWRITEBYTECODE': '1'})
        # Graphviz is optional, and these pages have no graph.
        return re.sub(r'.*dot\(1\) not found.*', '',
                      (work / 'warnings').read_text())


def run() -> Iterator[Case]:
    debian.need('docs')
    with host.cache_lock():
        tree = sources.linux().sync().tree
        yield tap.check('docs/sphinx', _sphinx(tree))
        files = git(tree, 'ls-files', 'mm/damon/perf*').split()
        yield tap.check('docs/get_maintainer', '\n'.join(
            f'{path} is not mailed to {name}' for path in files
            for found in [host.run(['scripts/get_maintainer.pl', '--nogit-fallback',
                                    '-f', path], tree).decode()]
            for name in _LISTS if not re.search(f'^{name}', found, re.M))
            if files else 'no file matches mm/damon/perf*')
