# SPDX-License-Identifier: GPL-2.0
"""Debian packages of the patched kernel and damo, for a real machine."""

import getpass
import os
import shutil
import tempfile
import time
from pathlib import Path

from . import debian, host, patches, sources
from .host import Error
from .kernel import Kernel
from .series import git

_OPTIONS = ('PERF_EVENTS', 'DAMON', 'DAMON_VADDR', 'DAMON_PADDR', 'DAMON_SYSFS',
            'DAMON_PERF')
_ARCHES = {'aarch64': 'arm64', 'ppc64le': 'powerpc'}
_KEYS = ('SYSTEM_TRUSTED_KEYS', 'SYSTEM_REVOCATION_KEYS')
_CONFIG = 'etc/damo/service.conf'
# Nothing here enables the unit.  An upgrade restarts it if it runs.
_DAMO_SCRIPTS = {
    'postinst': '''py3compile -p damo
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    deb-systemd-invoke try-restart damo.service || true
fi''',
    'prerm': '''if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    systemctl disable damo.service
    deb-systemd-invoke stop damo.service || true
fi
py3clean -p damo''',
}


def kernel() -> Kernel:
    machine = os.uname().machine
    return Kernel('deb', _ARCHES.get(machine, machine), '', (),
                  tree=host.CACHE / 'linux-plain')


def _revision() -> str:
    """Rises from build to build, so that apt installs the later package."""
    return time.strftime('%Y%m%d%H%M%S', time.gmtime())


def _linux(config: Path, out: Path) -> None:
    """The series alone, without memsim, on the user's configuration."""
    debian.need('deb')
    series, build = sources.linux(), kernel()
    tree = build.tree  # a second one, so that no test kernel is built again
    if not tree.exists():
        series.git('worktree', 'add', '--force', '--detach', str(tree), 'base')
    git(tree, 'checkout', '--quiet', '--force', series.store(
        patches.expand(series.root, series.read), 'refs/series/plain'))
    host.write(build.directory / '.config', config.read_bytes())
    # A distribution's configuration names keys that only its builders have.
    host.run(['scripts/config', '--file', build.directory / '.config',
              *(x for option in _OPTIONS for x in ('--enable', option)),
              *(x for key in _KEYS for x in ('--set-str', key, '')),
              '--undefine', 'MODULE_SIG_KEY', '--disable', 'LOCALVERSION_AUTO'],
             tree)
    build.make('Configuring', 'olddefconfig')
    for option in _OPTIONS:
        if not build.has(option):
            raise Error(f'{config} rules out CONFIG_{option}')
    for old in tree.glob('*.deb'):
        old.unlink()
    build.make('Packaging', 'LOCALVERSION=-damon-perf', 'bindeb-pkg',
               f'KDEB_PKGVERSION={sources.linux_version(tree)}-{_revision()}',
               'DEB_BUILD_PROFILES=pkg.linux-upstream.nokerneldbg')
    for package in tree.glob('*.deb'):
        # The series leaves the user-space headers as they are.
        if not package.name.startswith('linux-libc-dev'):
            shutil.copy(package, out)
        package.unlink()


def damo(out: Path) -> None:
    """A package that takes the place of Debian's."""
    series = sources.damo().sync()
    version = series.git('log', '-1', '--format=%s', 'base').split()[1]
    user = getpass.getuser()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name, 'damo')
        for module in series.tree.glob('src/*.py'):
            host.write(root / 'usr/lib/python3/dist-packages/damo' / module.name,
                       module.read_bytes())
        host.write(root / 'usr/bin/damo', b'#!/usr/bin/python3\nimport sys\n'
                   b'from damo.damo import main\nsys.exit(main())\n', True)
        host.write(root / 'DEBIAN/control', (
            f'Package: damo\nVersion: {version}+perf{_revision()}\n'
            'Architecture: all\n'
            f'Maintainer: {user} <{user}@{os.uname().nodename}>\n'
            'Depends: python3\n'
            'Recommends: gnuplot-nox | gnuplot, python3-yaml\n'
            'Description: DAMON user-space tool, with perf event sampling\n'
        ).encode())
        for path in 'usr/lib/systemd/system/damo.service', _CONFIG:
            host.write(root / path, (series.tree / 'packaging' / Path(path).name).read_bytes())
        host.write(root / 'DEBIAN/conffiles', f'/{_CONFIG}\n'.encode())
        for script, text in _DAMO_SCRIPTS.items():
            host.write(root / 'DEBIAN' / script, f'#!/bin/sh\nset -e\n{text}\n'.encode(), True)
        host.run(['chmod', '-R', 'a+rX,go-w', root])
        host.run(['dpkg-deb', '--root-owner-group', '--build', root, out])


def build(config: Path, out: Path) -> list[Path]:
    if not config.is_file():
        raise Error(f'{config} does not exist: name a kernel configuration '
                    'with CONFIG=file')
    out.mkdir(parents=True, exist_ok=True)
    # Each build has a new version, and apt takes only one of a package.
    for old in out.glob('*.deb'):
        old.unlink()
    with host.cache_lock():
        damo(out)
        _linux(config, out)
    return sorted(out.glob('*.deb'))
