# SPDX-License-Identifier: GPL-2.0
"""Packages: the system's own, and newer ones that stay inside the cache."""

import functools
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from . import host
from .host import CACHE, Error

PACKAGES = {
    'build': 'bc bison ccache flex gcc git libc6-dev libelf-dev mawk perl xz-utils',
    'guest': 'busybox-static cpio file less linux-perf procps util-linux',
    'lint': 'flake8 mypy shellcheck',
    'checkpatch': 'python3-git python3-ply',
    'docs': 'python3-sphinx python3-yaml',
    'damo': 'file gnuplot-nox python3-yaml',
    'arm64': 'gcc-aarch64-linux-gnu libc6-dev-arm64-cross',
    'decoder': 'libcapstone-dev libzydis-dev qemu-user',
    'bench': 'file postgresql redis-server sqlite3',
    'deb': ('build-essential cpio debhelper dwarves gawk kmod libdw-dev '
            'libssl-dev lz4 rsync zstd'),
    'service': 'systemd',
    'fetch': 'debian-archive-keyring python-apt-common',
}
_KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg'
_KNOWN_MIRRORS = Path('/usr/share/python-apt/templates/Debian.info')


@functools.cache
def need(group: str) -> None:
    """Install what is missing of a group of the system's packages."""
    if not shutil.which('dpkg-query'):
        return  # another distribution: a missing program is named when run
    installed = re.findall(r'^.i. (\S+)', host.run(
        ['dpkg-query', '-W', '-f', '${db:Status-Abbrev} ${Package}\n']
    ).decode(), re.M)
    missing = [p for p in PACKAGES[group].split() if p not in installed]
    if not missing:
        return
    advice = f'as root, run: apt-get install {" ".join(missing)}'
    apt = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-y',
           '-o', 'DPkg::Lock::Timeout=300']
    if os.geteuid():
        if not shutil.which('sudo'):
            raise Error(f'packages are missing; {advice}')
        apt.insert(0, 'sudo')
    host.say(f'Missing packages: {" ".join(missing)}')
    try:
        host.step('Updating the package lists', [*apt, 'update'])
    except Error:
        host.say('warning: not every package list could be updated')
    try:
        host.step('Installing packages',
                  [*apt, 'install', '--no-install-recommends', *missing])
    except Error as error:
        raise Error(f'{error}\nTo go on, {advice}') from None


def _mirror() -> str:
    """The system's own Debian mirror, or else the one that apt suggests."""
    if os.environ.get('DEBIAN_MIRROR'):
        return os.environ['DEBIAN_MIRROR']
    own = host.run(['apt-get', 'indextargets', '--format', '$(REPO_URI)',
                    'Label: Debian']).decode().split()
    if not own and _KNOWN_MIRRORS.exists():
        own = re.findall(r'^BaseURI: (\S+/debian/?)$',
                         _KNOWN_MIRRORS.read_text(), re.M)
    if not own:
        raise Error('no Debian mirror is known: name one with DEBIAN_MIRROR=')
    return own[0]


def unpack(suite: str, packages: str, root: Path, libraries: bool = False,
           arch: str = '') -> str:
    """Unpack packages of any Debian suite in root; return the first's version.

    apt checks the signatures as usual, but sees none of the system's state.
    """
    package = packages.split()[0]
    if not shutil.which('apt-get'):
        raise Error(f'{package} is fetched with apt-get, which is missing: '
                    'use Debian or Ubuntu, or a container of either')
    need('fetch')
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE, prefix='apt-') as name:
        work = Path(name)
        for directory in 'lists/partial', 'archives/partial', 'none':
            (work / directory).mkdir(parents=True)
        (work / 'status').touch()
        (work / 'sources.list').write_text(
            f'deb [signed-by={_KEYRING} target=Packages] {_mirror()} '
            f'{suite} main\n')
        apt = ['apt-get', '-y', *(f'-o{option}' for option in (
            f'Dir::Etc::SourceList={work}/sources.list',
            f'Dir::Etc::SourceParts={work}/none',
            f'Dir::Etc::Preferences={work}/status',
            f'Dir::Etc::PreferencesParts={work}/none',
            f'Dir::State::Lists={work}/lists',
            f'Dir::State::status={work}/status',
            f'Dir::State::extended_states={work}/extended_states',
            f'Dir::Cache={work}', 'Debug::NoLocking=1', 'Acquire::Retries=3',
            'APT::Update::Error-Mode=any'))]
        if arch:
            apt += [f'-oAPT::Architecture={arch}', f'-oAPT::Architectures={arch}']
        host.step(f'Reading Debian {suite}', [*apt, 'update'])
        host.step(f'Fetching {package}', [*apt, *(
            ['install', '--download-only', '--no-install-recommends']
            if libraries else ['download']), *packages.split()],
            work / 'archives')
        root.mkdir(parents=True, exist_ok=True)
        for deb in work.glob('archives/*.deb'):
            host.run(['dpkg-deb', '--extract', deb, root])
        deb, = work.glob(f'archives/{package}_*.deb')
        return host.run(['dpkg-deb', '--field', deb, 'Version']).decode().strip()


def program(suite: str, package: str, name: str, arguments: str = '') -> Path:
    """A program that the system lacks, run on its own suite's libraries.

    arguments is shell text, in which $root is where the package is unpacked.
    """
    root = CACHE / 'programs' / package
    wrapper = root / name
    with host.cache_lock():
        if not wrapper.exists():
            shutil.rmtree(root, ignore_errors=True)
            version = unpack(suite, package, root, libraries=True)
            host.say(f'Using {package} {version}')
            loader = next(root.glob('usr/lib/*/ld-linux*'))
            lib = f'"$root"/{shlex.quote(str(loader.parent.relative_to(root)))}'
            host.write(wrapper, (
                '#!/bin/sh\nroot=$(dirname "$0")\n'
                f'exec {lib}/{loader.name} --library-path {lib} '
                f'"$root"/usr/bin/{name} {arguments} "$@"\n').encode(), True)
    return wrapper
