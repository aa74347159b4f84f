# SPDX-License-Identifier: GPL-2.0
"""Configure and build the test kernels."""

import re
from dataclasses import dataclass
from pathlib import Path

from . import debian, host, sources
from .host import CACHE, REPO, Error
from .series import git

TREE = sources.LINUX.tree
CONFIGS = REPO / 'testbed/configs'
_ENV = {'CCACHE_DEPEND': '1', 'CCACHE_BASEDIR': str(CACHE),
        'KBUILD_BUILD_TIMESTAMP': '1970-01-01',
        'KBUILD_BUILD_USER': 'damon', 'KBUILD_BUILD_HOST': 'damon',
        # Keeps the commit id, and so a rebuild, out of the version.
        'LOCALVERSION': ''}
# "make deb" installs pahole and gawk, either of which would have every object compiled again.
_TEST_TOOLS = ('PAHOLE=none', 'AWK=mawk')
_NOT_BUILT = (':!Documentation', ':!MAINTAINERS', ':!tools/testing',
              ':!tools/memory-model')


@dataclass(frozen=True)
class Kernel:
    name: str
    arch: str
    image_path: str
    fragments: tuple[Path, ...]
    cross: str = ''
    tree: Path = TREE

    @property
    def directory(self) -> Path:
        # Directly below the source, kbuild uses relative paths throughout.
        return self.tree / f'.build-{self.name}'

    @property
    def image(self) -> Path:
        return self.directory / self.image_path

    def make(self, title: str, *args: str) -> str:
        if self.cross:
            debian.need(self.arch)
        return host.step(
            f'{title} {self.name}',
            ['make', f'-j{host.JOBS}', f'ARCH={self.arch}',
             f'O={self.directory.name}', f'CROSS_COMPILE={self.cross}',
             f'CC=ccache {self.cross}gcc', *(_TEST_TOOLS if self.fragments else ()), *args],
            self.tree, _ENV)

    def has(self, option: str) -> bool:
        return f'\nCONFIG_{option}=y\n' in (self.directory / '.config').read_text()

    def configure(self) -> None:
        """Merge the fragments over tinyconfig, if that may change anything."""
        def merge() -> None:
            self.make('Configuring', 'tinyconfig')
            host.run(['scripts/kconfig/merge_config.sh', '-m', '-O',
                      self.directory, self.directory / '.config',
                      *self.fragments], self.tree)
            self.make('Configuring', 'olddefconfig')

        host.when_changed(self.directory / 'config.stamp', host.digest(
            *self.fragments, _state(self.tree, '*Kconfig*')), merge)

    def build(self) -> Path:
        """Bring the image up to date with the repository and the tree."""
        def kbuild() -> None:
            wanted = ''.join(f.read_text() for f in self.fragments)
            for option in re.findall(r'(?m)^CONFIG_(\w+)=y', wanted):
                if not self.has(option) and f'CONFIG_{option} is not' not in wanted:
                    host.say(f'warning: {self.name} lacks CONFIG_{option}')
            log = self.make('Building', self.image.name)
            for warning in re.findall('^.*warning:.*', log, re.M):
                host.say(warning)

        with host.cache_lock():
            sources.linux().sync()
            self.configure()
            stamp = self.directory / 'build.stamp'
            if not self.image.exists():
                stamp.unlink(missing_ok=True)
            host.when_changed(stamp, host.digest(
                self.directory / '.config',
                _state(self.tree, '.', *_NOT_BUILT)), kbuild)
        return self.image


def _state(tree: Path, *paths: str) -> str:
    """A fingerprint of these paths in the tree, unsaved edits included."""
    new = git(tree, 'ls-files', '--others', '--exclude-standard', '--', *paths)
    return host.digest(sources.LINUX.resolve('base'),
                       re.sub(r'(?m)^index .*', '',
                              git(tree, 'diff', 'base', '--', *paths)),
                       *(tree / path for path in new.splitlines()))


def fragments(*names: str) -> tuple[Path, ...]:
    return tuple(CONFIGS / f'{name}.config' for name in names)


KERNELS = {
    **{name: Kernel(f'x86_64-{name}', 'x86_64', 'arch/x86/boot/bzImage',
                    fragments('common', 'x86_64', *[name] * (name != 'release')))
       for name in ('release', 'debug', 'kcsan')},
    'um': Kernel('um', 'um', 'vmlinux',
                 (*fragments('um'), TREE / 'mm/damon/tests/.kunitconfig')),
}
ARM64 = Kernel('arm64', 'arm64', 'arch/arm64/boot/Image',
               fragments('common', 'debug', 'arm64'), 'aarch64-linux-gnu-')


def get(name: str, arch: str = 'x86_64') -> Kernel:
    if arch == 'arm64' and name in ('release', 'debug'):
        return ARM64
    if arch != 'x86_64':
        raise Error(f'there is no KERNEL={name} for ARCH={arch}: the choices '
                    'are x86_64, and arm64 with KERNEL=release or debug')
    if name not in KERNELS:
        raise Error(f'KERNEL={name}: choose from {", ".join(KERNELS)}')
    return KERNELS[name]
