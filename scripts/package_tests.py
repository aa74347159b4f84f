# SPDX-License-Identifier: GPL-2.0
"""Boot kernels that are no test kernels: the packaged one, and the stock one."""

import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import deb, host, kernel, sources
from .guest_tests import Boot
from .host import REPO
from .series import git
from .tap import Case

_OPTIONS = {'PLUGIN': '0'}


def _packaged(work: Path) -> Iterator[Case]:
    """The configuration lacks DAMON, as a user's may."""
    release = kernel.get('release')
    sources.linux().sync()
    release.configure()
    (work / 'config').write_text(re.sub(
        r'.*DAMON.*', '', (release.directory / '.config').read_text()))
    deb.build(work / 'config', work)
    package, = work.glob('linux-image-*.deb')
    host.run(['dpkg-deb', '--extract', package, work / 'root'])
    test = shlex.join([str(REPO / 'testbed/tests/packages.py'), str(work)])
    yield from Boot('deb', _OPTIONS, [test]).run(*work.glob('root/boot/vmlinuz-*'))


def _stock() -> Iterator[Case]:
    """The package's build less the series, so that little is compiled again."""
    build = deb.kernel()
    git(build.tree, 'checkout', '--quiet', '--force', 'base')
    build.make('Building stock', 'olddefconfig', 'bzImage')
    test = shlex.join([str(REPO / 'testbed/damo/test_commands.py'), 'stock_kernel'])
    yield from Boot('stock-kernel', _OPTIONS, [test]).run(
        build.directory / 'arch/x86/boot/bzImage')


def run() -> Iterator[Case]:
    with host.cache_lock(), tempfile.TemporaryDirectory() as name:
        yield from _packaged(Path(name))
        yield from _stock()
