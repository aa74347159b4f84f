# SPDX-License-Identifier: GPL-2.0
"""What makes the postings fit to mail: their size, and tips that work."""

import re
from collections.abc import Iterator

from . import guest_tests, host, kernel, patches, sources, tap
from .guest_tests import Boot
from .series import Series
from .tap import Case

_BACKEND = 'mm/damon/vaddr.c'


def _limit(what: str, count: int, limit: int) -> Case:
    print(f'   {what}: {count} (at most {limit})')
    return tap.check(f'structure/{what}', f'{count} > {limit}' * (count > limit))


def structure(series: Series | None = None) -> Iterator[Case]:
    series = series or sources.linux()
    stored, commits = patches.load(series.root), patches.expand(series.root, series.read)
    own = {path for patch in stored for path in patch.adds}
    yield _limit('lines of patches/ on our own files', sum(
        p.diffs[path].count('\n') for p in stored for path in own & {*p.diffs}), 300)

    found = [i for i, patch in enumerate(stored) if re.search(
        r'(?im)^[-+].*perf(?![a-z])', patch.diffs.get(_BACKEND, ''))]
    if not found:
        raise host.Error(f'no patch adds the backend to {_BACKEND}')
    runs = re.findall(r'(?m)(?:^\+.*\n)+', stored[found[0]].diffs[_BACKEND])
    block = re.sub(r'(?m)^\+', '', max(runs, key=len)).encode()
    found += [i for i in range(found[0], len(commits))
              if (file := commits[i].files.get(_BACKEND)) and block not in file.data]
    yield _limit(f'patches on the backend in {_BACKEND}', len({*found}), 1)

    for name, (first, end) in patches.postings(series.root).items():
        yield _limit(f'patches in {name}', end - first, 15)
        if not name or not (series.root / 'patches' / name / 'cover.txt').exists():
            yield Case(f'structure/{name}', 'failed', 'a posting is a folder with a cover.txt')
        if first <= found[0] < end:
            tip = series.store(commits[:end], 'refs/series/posting')
            stat = series.git('diff', '--numstat', f'{tip}~{end - first}', tip, '--',
                              ':!*/tests/*', ':!tools/testing', ':!Documentation')
            yield _limit(f'lines that {name} adds outside tests and documents',
                         sum(int(line.split()[0]) for line in stat.splitlines()), 2000)


def tip(name: str, length: int) -> Iterator[Case]:
    """Boot the first patches, and run KUnit and the selftests that they add."""
    held = {path.removeprefix('tools/testing/selftests/damon/')
            for patch in patches.load(host.REPO)[:length] for path in patch.adds}
    with host.cache_lock(), sources.linux().first(length):
        yield from guest_tests.kunit('um', prefix=f'{name}-')
        yield from Boot(f'{name}-boot', {'KERNEL': 'release', 'KTAP': '0'}, ['true']).run()
        if kernel.get('release').has('DAMON_PERF'):  # UML has no perf
            yield from guest_tests.kunit('debug', prefix=f'{name}-')
        for boot in guest_tests.boots():
            if commands := [c for c in boot.commands if held & {*c.split()}]:
                yield from Boot(f'{name}-{boot.name}', {'KERNEL': 'release', **boot.options},
                                commands).run()
