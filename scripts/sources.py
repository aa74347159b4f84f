# SPDX-License-Identifier: GPL-2.0
"""The source trees in the cache, fetched when first needed."""

import gzip
import os
import re
import shutil
import tempfile
from pathlib import Path

from . import debian, host
from .host import CACHE, REPO, Error
from .series import Series, make_base

LINUX_VERSION, LINUX_SUITE = '7.3', 'trixie-backports'
DAMO_VERSION, DAMO_SUITE = '3.4.1', 'forky'

LINUX = Series(REPO, CACHE / 'linux', ('testbed/memsim/kernel', 'drivers/perf/memsim'))
DAMO = Series(REPO / 'damo', CACHE / 'damo')
DAMO_STOCK = CACHE / 'damo-stock'


def linux_version(tree: Path) -> str:
    """The version of a kernel tree, with a warning if it is not ours."""
    makefile = tree / 'Makefile'
    parts = re.findall(r'^(?:VERSION|PATCHLEVEL|SUBLEVEL) = (\d+)$',
                       makefile.read_text() if makefile.exists() else '', re.M)
    if len(parts) != 3 or not (tree / 'mm/damon').is_dir():
        raise Error(f'{tree} is not a Linux source tree with DAMON')
    if '.'.join(parts[:2]) != LINUX_VERSION:
        host.say(f'warning: the series is written for Linux {LINUX_VERSION}.y')
    return '.'.join(parts)


def _unpack_linux(source: Path, tree: Path) -> None:
    if (source / '.git').exists():
        archive = tree.with_name('linux.tar')
        host.step('Exporting the kernel', ['git', 'archive', '--prefix=linux/',
                                           '-o', archive, 'HEAD'], source)
        source = archive
    if source.is_dir():
        linux_version(source)
        host.step('Copying the kernel', ['cp', '-a', source, tree])
        if (tree / '.config').exists():
            host.step('Cleaning the copy', ['make', 'mrproper'], tree)
    elif source.is_file():
        tree.mkdir()
        host.step('Unpacking the kernel', [
            'tar', '-xf', source, '--strip-components=1', '--no-same-owner'],
            tree)
    else:
        raise Error(f'LINUX_SOURCE={source} does not exist')
    # Debian ignores everything at the top, which would hide our new files.
    ignore = tree / '.gitignore'
    if ignore.exists():
        ignore.write_text(ignore.read_text().replace('\n/*\n', '\n'))


@host.cache_lock()
def linux() -> Series:
    """The kernel: Debian's, or the tree or tarball in LINUX_SOURCE."""
    debian.need('build')
    own = os.environ.get('LINUX_SOURCE')
    source = Path(own).expanduser().resolve() if own else None
    if LINUX.tree.exists():
        if source and f'from {source}\n' not in LINUX.git('log', '-1', 'base'):
            raise Error(f'{LINUX.tree} holds another base than {source}: '
                        'remove it, or set DAMON_PERF_CACHE to a new directory')
        return LINUX
    with tempfile.TemporaryDirectory(dir=CACHE, prefix='new-') as name:
        work, origin = Path(name), str(source)
        if not source:
            package = f'linux-source-{LINUX_VERSION}'
            version = debian.unpack(LINUX_SUITE, package, work)
            origin = f"Debian's {package} {version}"
            source = next(work.glob(f'usr/src/{package}.tar.*'))
        _unpack_linux(source, work / 'linux')
        description = f'Linux {linux_version(work / "linux")} from {origin}'
        host.say(f'Recording the base, for about a minute: {description}')
        make_base(work / 'linux', description)
        (work / 'linux').rename(LINUX.tree)
    return LINUX


@host.cache_lock()
def damo() -> Series:
    """Debian's damo, laid out as upstream's repository is."""
    debian.need('build')
    debian.need('damo')
    if DAMO.tree.exists():
        return DAMO
    with tempfile.TemporaryDirectory(dir=CACHE, prefix='new-') as name:
        work, tree = Path(name), Path(name, 'damo')
        version = debian.unpack(DAMO_SUITE, 'damo', work)
        host.say(f'Using damo {version}')
        if not version.startswith(f'{DAMO_VERSION}-'):
            host.say(f'warning: the patches are written for {DAMO_VERSION}')
        shutil.copytree(work / 'usr/lib/python3/dist-packages/damo',
                        tree / 'src')
        for doc in 'README.md', 'USAGE.md', 'release_note':
            for packed in work.glob(f'usr/share/doc/damo/{doc}.gz'):
                (tree / doc).write_bytes(gzip.decompress(packed.read_bytes()))
        shutil.copytree(tree, DAMO_STOCK, dirs_exist_ok=True)
        make_base(tree, f'damo {version}')
        tree.rename(DAMO.tree)
    return DAMO
