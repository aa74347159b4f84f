# SPDX-License-Identifier: GPL-2.0
"""unittest_tap.py DIRECTORY: run its unittest tests and print TAP."""

import sys
import unittest
from collections.abc import Iterator


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def main() -> None:
    del sys.path[0]  # this directory's modules must not shadow the tested ones
    tests = list(flatten(unittest.defaultTestLoader.discover(sys.argv[1])))
    print(f'1..{len(tests)}')
    for number, test in enumerate(tests, 1):
        result = unittest.TestResult()
        result.buffer = True
        unittest.TestSuite([test]).run(result)
        for _, trace in result.errors + result.failures:
            print('# ' + trace.rstrip().replace('\n', '\n# '))
        verdict = 'ok' if result.wasSuccessful() else 'not ok'
        skip = f' # SKIP {result.skipped[0][1]}' if result.skipped else ''
        print(f'{verdict} {number} {test.id()}{skip}', flush=True)


if __name__ == '__main__':
    main()
