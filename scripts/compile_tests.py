# SPDX-License-Identifier: GPL-2.0
"""Compile DAMON alone, where a whole kernel would take too long."""

import dataclasses
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from . import debian, host, kernel, sources, tap
from .host import CACHE, Error
from .kernel import Kernel, fragments
from .series import git
from .tap import Case

_X86 = fragments('common', 'x86_64', 'check')
CHECKS = {
    'x86_64': Kernel('check-x86_64', 'x86_64', '', _X86),
    'i386': Kernel('check-i386', 'i386', '',
                   fragments('common', 'check', 'i386')),
    'arm64': Kernel('check-arm64', 'arm64', '', fragments('common', 'check'),
                    'aarch64-linux-gnu-'),
}


def _sparse() -> str:
    """A sparse that can parse this kernel: kbuild quietly skips any other."""
    def works(program: str) -> bool:
        return host.run(['scripts/checker-valid.sh', program],
                        kernel.TREE).strip() == b'1'

    if shutil.which('sparse') and works('sparse'):
        return 'sparse'
    program = str(debian.program('forky', 'sparse', 'sparse'))
    if not works(program):
        raise Error('no sparse that can parse this kernel was found')
    return program


def _compile(name: str, build: Kernel, *args: str) -> Case:
    """Fail on any warning about DAMON's files or the test driver's."""
    directories = [d for d in ('mm/damon', 'drivers/perf/memsim')
                   if d == 'mm/damon' or build.has('MEMSIM_PMU')]
    for directory in directories:
        shutil.rmtree(build.directory / directory, ignore_errors=True)
    try:
        build.make('Preparing', 'prepare')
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
            headers = sorted(kernel.TREE.glob('mm/damon/*.h'))
            try:
                host.run(['tools/docs/kernel-doc', '-none', '-Werror',
                          'include/linux/damon.h', *headers], kernel.TREE)
                yield Case('compile-x86_64/kernel-doc', 'passed')
            except Error as error:
                yield Case('compile-x86_64/kernel-doc', 'failed', str(error))


def _without(tree: Path, arch: str, option: str) -> Kernel:
    fragment = CACHE / f'no-{option}.config'
    host.write(fragment, f'# CONFIG_{option} is not set\n'.encode())
    build = CHECKS[arch]
    return dataclasses.replace(build, name=f'{build.name}-no-{option}',
                               fragments=(*build.fragments, fragment), tree=tree)


def commits() -> Iterator[Case]:
    """Every commit with DAMON_PERF on and off; the tip in small kernels."""
    def attempt(title: str, build: Kernel, off: str = '') -> Case:
        build.configure()
        if off and build.has(off):
            return Case(title, 'failed', f'{off} cannot be switched off')
        return _compile(title, build, 'W=1')

    with host.cache_lock():
        tree, series = sources.plain_linux()
        for commit, subject in series:
            if not git(tree, 'diff', '--name-only', f'{commit}^', commit,
                       '--', 'mm', 'include'):
                continue
            git(tree, 'checkout', '--quiet', '--force', commit)
            build = dataclasses.replace(CHECKS['x86_64'], tree=tree)
            yield attempt(f'commits/{subject}', build)
            if build.has('DAMON_PERF'):
                yield attempt(f'commits/{subject}/DAMON_PERF=n',
                              _without(tree, 'x86_64', 'DAMON_PERF'),
                              'DAMON_PERF')
        # x86 cannot do without PERF_EVENTS.
        for arch, option in (('x86_64', 'SMP'), ('x86_64', 'DAMON_PADDR'),
                             ('arm64', 'PERF_EVENTS')):
            yield attempt(f'commits/tip/{option}=n',
                          _without(tree, arch, option), option)
