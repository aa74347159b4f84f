# SPDX-License-Identifier: GPL-2.0
"""Compile DAMON alone, where a whole kernel would take too long."""

import dataclasses
import functools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from . import debian, host, kernel, patches, sources, tap
from .host import CACHE, Error
from .kernel import Kernel, fragments
from .series import git
from .tap import Case

_DIRECTORIES = ('mm/damon', 'drivers/perf/memsim')
_X86 = fragments('common', 'x86_64', 'check')
CHECKS = {
    'x86_64': Kernel('check-x86_64', 'x86_64', '', _X86),
    'i386': Kernel('check-i386', 'i386', '',
                   fragments('common', 'check', 'i386')),
    'arm64': Kernel('check-arm64', 'arm64', '', fragments('common', 'check'),
                    'aarch64-linux-gnu-'),
}


def _sparse() -> Path:
    program = debian.program('forky', 'sparse', 'sparse')
    # kbuild would quietly go on without it.
    if host.run(['scripts/checker-valid.sh', program], kernel.TREE).strip() != b'1':
        raise Error(f'{program} cannot parse this kernel')
    return program


@functools.cache
def _clean(build: Kernel) -> None:
    """Once in a run: a file that is not compiled again has shown its warnings already."""
    for directory in _DIRECTORIES:
        shutil.rmtree(build.directory / directory, ignore_errors=True)


def _compile(name: str, build: Kernel, *args: str) -> Case:
    """Fail on any warning about DAMON's files or the test driver's."""
    directories = [d for d in _DIRECTORIES if d == 'mm/damon' or build.has('MEMSIM_PMU')]
    _clean(build)
    try:
        log = build.make('Compiling', *args, *(f'{d}/' for d in directories))
    except Error as error:
        return Case(name, 'failed', str(error))
    return tap.check(name, '\n'.join(dict.fromkeys(
        line for line in log.splitlines()
        if re.search(r'(?i)\b(warning|error):', line) and re.search(
            r'(mm|linux|events)/damon|perf/memsim|not up to date', line))))


def warnings(arch: str) -> Iterator[Case]:
    """W=1, which includes kernel-doc, and sparse."""
    build = CHECKS[arch]
    with host.cache_lock():
        sources.linux().sync()
        build.configure()
        if not build.has('DAMON_PERF'):
            raise Error(f'{build.name} lacks CONFIG_DAMON_PERF')
        yield _compile(f'compile-{arch}/W=1 and sparse', build,
                       'W=1', 'C=1', f'CHECK={_sparse()}')
        if arch == 'x86_64':
            yield tap.tool('compile-x86_64/kernel-doc', [
                'tools/docs/kernel-doc', '-none', '-Werror', *git(
                    kernel.TREE, 'ls-files', 'include/linux/damon*.h', 'mm/damon/*.h'
                ).split()], kernel.TREE)


def _without(title: str, option: str, arch: str = 'x86_64') -> Case:
    fragment = CACHE / f'no-{option}.config'
    host.write(fragment, f'# CONFIG_{option} is not set\n'.encode())
    build = dataclasses.replace(CHECKS[arch], name=f'check-{arch}-no-{option}',
                                fragments=(*CHECKS[arch].fragments, fragment))
    build.configure()
    if build.has(option):
        return Case(title, 'failed', f'{option} cannot be switched off')
    return _compile(f'{title}/{option}=n', build, 'W=1')


def commits() -> Iterator[Case]:
    """Every commit with DAMON_PERF on and off; the tip in small kernels."""
    build, series = CHECKS['x86_64'], sources.linux()
    with host.cache_lock():
        with series.first(0):
            for length, patch in enumerate(patches.load(host.REPO), 1):
                if any(p.startswith(('mm/', 'include/')) for p in [*patch.adds, *patch.diffs]):
                    series.hold(length)
                    build.configure()
                    yield _compile(f'commits/{patch.name}', build, 'W=1')
                    if build.has('DAMON_PERF'):
                        yield _without(f'commits/{patch.name}', 'DAMON_PERF')
        yield _without('commits/tip', 'SMP')
        yield _without('commits/tip', 'DAMON_PADDR')
        yield _without('commits/tip', 'PERF_EVENTS', 'arm64')  # x86 cannot do without
