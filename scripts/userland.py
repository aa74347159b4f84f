# SPDX-License-Identifier: GPL-2.0
"""What guests need beside a kernel, built on the host, where it is fast."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from . import debian, host, patches, sources
from .host import CACHE, REPO

PYTHON = '/usr/bin/python3'  # the distribution's: shims are slow in a guest
MEMSIM = REPO / 'testbed/memsim'
_FOREIGN_SUITE = 'trixie'
_FOREIGN_PACKAGES = ('bash busybox-static coreutils dash file findutils grep '
                     'libc-bin mount procps python3 python3-yaml sed util-linux')


def _gcc(out: Path, *args: str | Path, cross: str = '') -> Path:
    """Compile if need be, with the warnings that the kernel's W=1 has."""
    def build() -> None:
        status, output = host.attempt([
            f'{cross}gcc', '-O2', '-Wall', '-Wextra', '-Wno-sign-compare',
            '-Wno-missing-field-initializers', '-o', out, *args])
        sys.stderr.write(output)
        if status:
            raise host.Error(f'{out.name} does not compile')

    host.when_changed(out.with_suffix('.stamp'), host.digest(
        *args, *sorted(MEMSIM.rglob('*.h'))), build)
    return out


def plugin() -> Path:
    """memsim's QEMU plugin."""
    return _gcc(CACHE / 'guest/memsim.so', '-shared', '-fPIC', '-pthread',
                f'-I{MEMSIM}/kernel', *sorted(MEMSIM.glob('plugin/*.c')), '-lm')


@dataclass(frozen=True)
class Userland:
    directory: Path
    foreign: str = ''  # a Debian architecture, if the host's programs won't do
    cross: str = ''

    @property
    def bin(self) -> Path:
        return self.directory / 'bin'

    @property
    def selftests(self) -> Path:
        return self.directory / 'selftests/damon'

    @property
    def initramfs(self) -> Path:
        return self.directory / 'initramfs.cpio'

    @property
    def root(self) -> Path:
        """The programs' root.  A foreign one is laid over the host's."""
        return self.directory / 'root' if self.foreign else Path('/')

    def build(self) -> None:
        if self.foreign:
            host.when_changed(self.directory / 'root.stamp', _FOREIGN_PACKAGES,
                              self._fetch_root)
        else:
            host.write(self.bin / 'memsim-ctl', (MEMSIM / 'memsim-ctl').read_bytes(), True)
            _gcc(self.bin / 'memsim_test', MEMSIM / 'tests/memsim_test.c')
        _gcc(self.bin / 'access_hotset', REPO / 'testbed/guest/access_hotset.c',
             cross=self.cross)
        self._pack_initramfs()
        self._build_selftests()
        self._install_damo()

    def _fetch_root(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        debian.unpack(_FOREIGN_SUITE, _FOREIGN_PACKAGES, self.root,
                      libraries=True, arch=self.foreign)
        self._compile_python(self.root / 'usr/lib')

    def _compile_python(self, directory: Path) -> None:
        python = (str(debian.program(_FOREIGN_SUITE, 'python3', 'python3'))
                  if self.foreign else PYTHON)
        # A file with a syntax error reports it when a guest runs it.
        host.run([python, '-I', '-c', 'import compileall, sys; '
                  'compileall.compile_dir(sys.argv[1], quiet=2)', directory])

    def _pack_initramfs(self) -> None:
        busybox = self.root / ('usr/bin/busybox' if self.foreign else 'bin/busybox')
        for path in REPO / 'testbed/guest/init', busybox:
            host.write(self.directory / path.name, path.read_bytes(), True)
        host.write(self.initramfs, host.run(['cpio', '-o', '-H', 'newc', '-R', '0:0'],
                                            self.directory, b'init\nbusybox'))

    def _build_selftests(self) -> None:
        """DAMON's selftests and ours, with the helpers that they include."""
        source = sources.LINUX.tree / 'tools/testing/selftests'
        files = patches.read(source, sorted(
            str(path.relative_to(source)) for name in ('damon', 'kselftest')
            for path in (source / name).iterdir() if path.is_file()))

        def build() -> None:
            shutil.rmtree(self.selftests.parent, ignore_errors=True)
            patches.write(self.selftests.parent, files)
            host.step('Building the selftests', [
                'make', f'-j{host.JOBS}', '-C', source / 'damon',
                f'OUTPUT={self.selftests}', f'CROSS_COMPILE={self.cross}',
                *([f'ARCH={self.foreign}'] if self.foreign else [])])
            self._compile_python(self.selftests.parent)

        host.when_changed(self.directory / 'selftests.stamp',
                          host.digest(files), build)

    def _install_damo(self) -> None:
        for name, tree in (('damo', sources.damo().sync().tree),
                           ('damo-stock', sources.DAMO_STOCK)):
            self._compile_python(tree / 'src')
            # Through a link, or damo would run "git describe" at each start.
            link = self.directory / name
            if link.resolve() != tree / 'src':
                link.unlink(missing_ok=True)
                link.symlink_to(tree / 'src')
            host.write(self.bin / name, (
                f'#!{PYTHON}\nimport sys\nsys.path[0] = {str(link)!r}\n'
                'import damo\nsys.exit(damo.main())\n').encode(), True)


USERLANDS = {
    'x86_64': Userland(CACHE / 'guest'),
    'arm64': Userland(CACHE / 'guest-arm64', 'arm64', 'aarch64-linux-gnu-'),
}
