# SPDX-License-Identifier: GPL-2.0
"""Choose test suites, run them, and count the results."""

import fnmatch
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from textwrap import indent

from . import (compile_tests, decoder, doc_tests, drgn_tests, guest_tests, host_tests,
               kernel, package_tests, patches, posting_tests, vm)
from .host import JOBS, REPO, Error
from .tap import Case

Suites = dict[str, Callable[[], Iterable[Case]]]


def _boots(arch: str, long: bool = False) -> Suites:
    return {boot.name: boot.run for boot in guest_tests.boots(arch, long)}


def usual(arch: str = 'x86_64') -> Suites:
    """What "make test" runs, the quickest first."""
    kernel.get('debug', arch)  # refuses an unknown one
    if arch != 'x86_64':
        return {f'kunit-{arch}': partial(guest_tests.kunit, 'debug', '', arch),
                **_boots(arch)}
    return {
        'structure': posting_tests.structure,
        'lint': host_tests.lint,
        'unit': host_tests.unit,
        'damo-unit': host_tests.damo,
        'checkpatch': host_tests.checkpatch,
        'decoder': decoder.run,
        'litmus': host_tests.litmus,
        'docs': doc_tests.run,
        **{f'compile-{arch}': partial(compile_tests.warnings, arch)
           for arch in compile_tests.CHECKS},
        **{f'kunit-{name}': partial(guest_tests.kunit, name)
           for name in ('um', 'debug')},
        **_boots(arch),
    }


def long() -> Suites:
    return {**_boots('x86_64', True), 'existing-drgn': drgn_tests.run,
            'deb': package_tests.run, 'service': package_tests.service}


def commits() -> Suites:
    return {'commits': compile_tests.commits,
            **{f'posting-{name}': partial(posting_tests.tip, f'posting-{name}', end)
               for name, (_, end) in patches.postings(REPO).items()}}


def choose(suites: Suites, patterns: str) -> Suites:
    """Those that match a glob; "kunit" also stands for "kunit-*"."""
    chosen: Suites = {}
    for pattern in patterns.replace(',', ' ').split() or ['*']:
        names = (fnmatch.filter(suites, pattern)
                 or fnmatch.filter(suites, f'{pattern}-*'))
        if not names:
            raise Error(f'no suite matches "{pattern}"; there are: '
                        + ' '.join(suites))
        chosen |= {name: suites[name] for name in names}
    return chosen


def _cases(name: str, suite: Callable[[], Iterable[Case]]) -> Iterator[Case]:
    try:
        cases = iter(suite())
        yield next(cases, Case(name, 'failed', 'no results'))
        yield from cases
    except (Error, OSError) as error:
        yield Case(name, 'failed', str(error))


def _run(name: str, suite: Callable[[], Iterable[Case]]) -> list[Case]:
    print(f'== {name}', flush=True)
    start, cases = time.monotonic(), []
    for case in _cases(name, suite):
        cases.append(case)
        if case.status != 'passed':
            print(f'{case.status.upper()} {case.name}\n'
                  + indent(case.detail.rstrip(), '    '), flush=True)
    passed = sum(case.status == 'passed' for case in cases)
    print(f'   {name}: {passed} of {len(cases)} ok in '
          f'{time.monotonic() - start:.0f} s', flush=True)
    return cases


def run(suites: Suites) -> int:
    """Guests that keep only one core busy come last, one for each core."""
    light = [boot.name for long in (False, True) for boot in guest_tests.boots(long=long)
             if boot.one_cpu and boot.name in suites]
    cases = [case for name in suites if name not in light for case in _run(name, suites[name])]
    with ThreadPoolExecutor(JOBS) as pool:
        try:
            for found in pool.map(lambda name: _run(name, suites[name]), light):
                cases += found
        except BaseException:
            vm.STOP.set()
            raise
    for case in cases:
        if case.status == 'failed':
            print(f'FAILED {case.name}')
    count = Counter(case.status for case in cases)
    print(f'{count["passed"]} passed, {count["failed"]} failed, '
          f'{count["skipped"]} skipped')
    return int(count['failed'] > 0)
