# SPDX-License-Identifier: GPL-2.0
"""Boot the packages: their kernel, a stock one, and damo's unit under systemd."""

import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import deb, debian, host, kernel, sources, tap, vm
from .guest_tests import Boot
from .host import LOGS, REPO
from .series import git
from .tap import Case
from .userland import PYTHON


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


def _promtool(metrics: bytes) -> Case:
    promtool = debian.program('trixie', 'promtool', 'promtool')
    try:
        host.run([promtool, 'check', 'metrics'], REPO, metrics)
    except host.Error as error:
        return Case('service/promtool', 'failed', str(error))
    return tap.check('service/promtool', 'no metrics' * (b'damon_tier_bytes' not in metrics))


def service() -> Iterator[Case]:
    """Two boots.  The second has only what the first left on its disk."""
    debian.need('service')
    # damon_stat runs from boot, as it does on Debian.
    guest = vm.Guest(cpus=1, nodes=2, mem='1G', append='damon_stat.enabled=1', timeout=1500)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        with host.cache_lock():
            deb.damo(work)
        # A guest would take a minute to compile the modules.
        host.run(['dpkg-deb', '--extract', *work.glob('*.deb'), work / 'root'])
        host.run([PYTHON, '-m', 'compileall', '-q', work / 'root'])
        for boot in 'install', 'reboot':
            result = vm.run(shlex.join([str(REPO / 'testbed/tests/systemd-boot'), name, boot]),
                            guest, log=LOGS / f'service-{boot}-kernel.log')
            host.write(LOGS / f'service-{boot}.log', (result.stdout + result.stderr).encode())
            yield from tap.parse(f'service/{boot}', result.stdout)
            if result.status or result.trouble:
                yield Case(f'service/{boot}', 'failed',
                           result.trouble or host.tail(result.stderr, 30))
                return
            host.write(work / 'disk.tar', result.files['disk.tar'])
        yield _promtool(result.files.get('damo.prom', b''))
