# SPDX-License-Identifier: GPL-2.0
"""What guests need beside a kernel, built on the host, where it is fast."""

import shutil
import tempfile
from pathlib import Path

from . import host, patches, sources
from .host import CACHE, REPO

PYTHON = '/usr/bin/python3'  # the distribution's: shims are slow in a guest
GUEST = CACHE / 'guest'
BIN = GUEST / 'bin'
SELFTESTS = GUEST / 'selftests/damon'


def _compile_python(directory: Path) -> None:
    # A file with a syntax error reports it when a guest runs it.
    host.run([PYTHON, '-c', 'import compileall, sys; '
              'compileall.compile_dir(sys.argv[1], quiet=2)', directory],
             env={'PYTHONPYCACHEPREFIX': ''})


def initramfs() -> Path:
    image = GUEST / 'initramfs.cpio'
    files = {'init': REPO / 'testbed/guest/init',
             'busybox': Path('/bin/busybox')}

    def pack() -> None:
        with tempfile.TemporaryDirectory() as work:
            for name, path in files.items():
                host.write(Path(work, name), path.read_bytes(), True)
            host.write(image, host.run(['cpio', '-o', '-H', 'newc', '-R', '0:0'],
                                       Path(work), '\n'.join(files).encode()))

    host.when_changed(GUEST / 'initramfs.stamp', host.digest(*files.values()),
                      pack)
    return image


def plugin() -> Path | None:
    """memsim's QEMU plugin."""
    memsim = REPO / 'testbed/memsim'
    code = sorted(memsim.glob('plugin/*.c'))
    if not code:
        return None
    library = GUEST / 'memsim.so'
    host.when_changed(
        GUEST / 'memsim.stamp',
        host.digest(*code, *sorted(memsim.rglob('*.h'))),
        lambda: host.run(['gcc', '-shared', '-fPIC', '-O2', '-Wall', '-Wextra',
                          '-pthread', '-I', memsim / 'kernel', '-o', library,
                          *code, '-lm']))
    return library


def memsim_programs() -> None:
    """memsim's control command, and its own test."""
    memsim = REPO / 'testbed/memsim'
    test = memsim / 'tests/memsim_test.c'
    host.write(BIN / 'memsim-ctl', (memsim / 'memsim-ctl').read_bytes(), True)
    host.when_changed(
        GUEST / 'memsim_test.stamp', host.digest(test),
        lambda: host.run(['gcc', '-O2', '-Wall', '-Wextra', '-o',
                          BIN / test.stem, test]))


def selftests() -> None:
    """DAMON's selftests and ours, with the helpers that they include."""
    source = sources.LINUX.tree / 'tools/testing/selftests'
    files = patches.read(source, sorted(
        str(path.relative_to(source)) for name in ('damon', 'kselftest')
        for path in (source / name).iterdir() if path.is_file()))

    def build() -> None:
        shutil.rmtree(SELFTESTS.parent, ignore_errors=True)
        patches.write(SELFTESTS.parent, files)
        host.step('Building the selftests',
                  ['make', f'-j{host.JOBS}', '-C', source / 'damon',
                   f'OUTPUT={SELFTESTS}'])
        _compile_python(SELFTESTS.parent)

    host.when_changed(GUEST / 'selftests.stamp', host.digest(files), build)


def damo() -> None:
    series = sources.damo()
    series.sync()
    for name, tree in ('damo', series.tree), ('damo-stock', sources.DAMO_STOCK):
        _compile_python(tree / 'src')
        # Through a link, or damo would run "git describe" at each start.
        link = GUEST / name
        if link.resolve() != tree / 'src':
            link.unlink(missing_ok=True)
            link.symlink_to(tree / 'src')
        host.write(BIN / name, (
            f'#!{PYTHON}\nimport sys\nsys.path[0] = {str(link)!r}\n'
            'import damo\nsys.exit(damo.main())\n').encode(), True)
