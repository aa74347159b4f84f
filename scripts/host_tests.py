# SPDX-License-Identifier: GPL-2.0
"""The tests that need no kernel: linters, unit tests and litmus tests."""

import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import debian, export, host, sources, tap
from .host import BUILD, REPO
from .tap import Case
from .userland import PYTHON


def _files(suffix: str, interpreter: str = '(?!)') -> list[Path]:
    """Our files of one language, known by their suffix or their #! line."""
    found = []
    for path in sorted(REPO.rglob('*')):
        parts = path.relative_to(REPO).parts
        if path.is_file() and parts[0] not in ('.git', 'build') and (
                path.suffix == suffix or not path.suffix and re.match(
                    rf'#!.*\b{interpreter}\b'.encode(), path.read_bytes())):
            found.append(path.relative_to(REPO))
    return found


def _is_test(path: Path) -> bool:
    return (path.name.startswith('test_')
            or bool({'tests', 'selftests'} & set(path.parts)))


def lint() -> Iterator[Case]:
    debian.need('lint')
    python = _files('.py', 'python3')
    yield tap.tool('shellcheck', ['shellcheck', *_files('.sh', '(ba)?sh')])
    yield tap.tool('flake8', [PYTHON, '-m', 'flake8', *python])
    # A directory at a time: scripts import their neighbours by bare name.
    typed = [path for path in python if not _is_test(path)]
    for directory in sorted({path.parent for path in typed}):
        search, flags = [REPO], []
        if directory.parts[0] == 'damo':
            # damo's own modules have no annotations.
            with host.cache_lock():
                search = [sources.damo().sync().tree / 'src']
            flags = ['--follow-imports=silent', '--allow-untyped-calls']
        yield tap.tool(f'mypy/{directory}', [
            PYTHON, '-m', 'mypy', '--strict', '--cache-dir', BUILD / 'mypy',
            *flags, *(path for path in typed if path.parent == directory)],
            MYPYPATH=':'.join(map(str, search)))


def _unittest(name: str, directory: Path, path: Path) -> list[Case]:
    status, output = host.attempt([PYTHON, '-m', 'unittest', 'discover', '-vbs', directory], path)
    cases = [Case(f'{name}/{test}', 'skipped' if why else 'passed', why) for test, why in
             re.findall(r'(?m)^(.*?)(?: \.\.\. |^)(?:ok|skipped (.*))$', output)]
    if status or not cases:
        cases.append(Case(name, 'failed', output.partition('=' * 70)[2] or output))
    return cases


def unit() -> Iterator[Case]:
    debian.need('build')
    for directory in sorted({path.parent for path in _files('.py')
                             if path.name.startswith('test_')
                             and path.parts[0] in ('scripts', 'bench')}):
        yield from _unittest(str(directory), REPO / directory, REPO)


def damo() -> Iterator[Case]:
    with host.cache_lock():
        tree = sources.damo().sync().tree
    yield from _unittest('damo', tree / 'tests/unit', tree / 'src')


# Advice to use what only the kernel's headers have.
_KERNEL_ONLY = 'PREFER_KERNEL_TYPES,PREFER_DEFINED_ATTRIBUTE_MACRO,BIT_MACRO'


def checkpatch() -> Iterator[Case]:
    def check(name: str, *args: str | Path) -> Case:
        return tap.tool(f'checkpatch/{name}', [
            'scripts/checkpatch.pl', '--strict', '--no-signoff', '--quiet',
            '--show-types', *args], series.tree, PATH='/usr/bin:/bin')

    debian.need('checkpatch')
    with host.cache_lock(), tempfile.TemporaryDirectory() as out:
        series = sources.linux().sync()
        with ThreadPoolExecutor(host.JOBS) as pool:
            # DAMON's entries in MAINTAINERS cover whole directories.
            yield from pool.map(
                lambda mail: check(mail.stem, '--ignore', 'FILE_PATH_CHANGES', mail),
                export.write(REPO, series.read, Path(out), export.NOBODY))
        code = sorted(REPO.glob('testbed/**/*.[ch]'))
        driver = [path for path in code  # the plugin shares abi.h
                  if path.parent.name == 'kernel' and path.name != 'abi.h']
        # <linux/nmi.h> does not bring in x86's NMI handlers.
        yield check('test driver', '--ignore', 'INCLUDE_LINUX', '--file', *driver)
        zydis = REPO / 'testbed/decode/oracle-x86_64.c'  # that library's names are in camel case
        yield check('test oracle', '--ignore', f'{_KERNEL_ONLY},CAMELCASE', '--file', zydis)
        yield check('test programs', '--ignore', _KERNEL_ONLY, '--file',
                    *(path for path in code if path not in (*driver, zydis)))


_WEAKER = {r'smp_[rw]mb\(\);': '',
           r'smp_load_acquire\((\w+)\)': r'READ_ONCE(*\1)',
           r'smp_store_release\((\w+),': r'WRITE_ONCE(*\1,'}


def _weaken(text: str, barrier: str) -> str:
    """Take the ordering out of the lines that end in "// (barrier)"."""
    for strong, weak in _WEAKER.items():
        text = re.sub(rf'{strong}(?=.*// \({barrier}\))', weak, text)
    return text


def litmus() -> Iterator[Case]:
    """Each outcome must be forbidden, and allowed without any one barrier."""
    model = sources.linux().tree / 'tools/memory-model'
    herd = debian.program('forky', 'herdtools7', 'herd7',
                          '-set-libdir "$root"/usr/share/herdtools7/herd')

    def check(name: str, text: str, wanted: str) -> Case:
        with tempfile.NamedTemporaryFile('w', suffix='.litmus') as file:
            print(text, file=file, flush=True)
            _, output = host.attempt([herd, '-conf', 'linux-kernel.cfg', file.name], model)
        found = re.findall(r'^Observation \S+ (\w+)', output, re.M)
        racy = '\nFlag ' in output
        good = found == [wanted] and not (racy and wanted == 'Never')
        good |= racy and wanted == 'Sometimes'
        return tap.check(f'litmus/{name}',
                         '' if good else f'expected {wanted}\n{output}')

    for path in _files('.litmus'):
        text = (REPO / path).read_text()
        yield check(path.stem, text, 'Never')
        for barrier in sorted(set(re.findall(r'// \((\w)\)', text))):
            yield check(f'{path.stem}-without-{barrier}',
                        _weaken(text, barrier), 'Sometimes')
