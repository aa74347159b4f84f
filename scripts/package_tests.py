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


def run() -> Iterator[Case]:
    def boot(name: str, image: Path, test: str, argument: str) -> Iterator[Case]:
        command = shlex.join([str(REPO / test), argument])
        return Boot(name, {'PLUGIN': '0'}, [command]).run(image)

    with host.cache_lock(), tempfile.TemporaryDirectory() as name:
        work, release, build = Path(name), kernel.get('release'), deb.kernel()
        sources.linux().sync()
        release.configure()
        # The configuration lacks DAMON, as a user's may.
        (work / 'config').write_text(re.sub(
            r'.*DAMON.*', '', (release.directory / '.config').read_text()))
        deb.build(work / 'config', work)
        host.run(['dpkg-deb', '--extract', *work.glob('linux-image-*.deb'), work / 'root'])
        image, = work.glob('root/boot/vmlinuz-*')
        yield from boot('deb', image, 'testbed/tests/packages.py', name)

        # The package's build less the series, so that little is compiled again.
        git(build.tree, 'checkout', '--quiet', '--force', 'base')
        build.make('Building stock', 'olddefconfig', 'bzImage')
        yield from boot('stock-kernel', build.directory / release.image_path,
                        'testbed/damo/test_commands.py', 'stock_kernel')
