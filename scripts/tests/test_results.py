# SPDX-License-Identifier: GPL-2.0
"""Nothing that went wrong may be counted as passed."""

import contextlib
import io
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

from scripts import guest_tests, host_tests, suites, tap, vm
from scripts.host import Error

HEAD = 'KTAP version 1\n'
KUNIT = '''[    1.000000] KTAP version 1
[    1.000000] 1..1
[    1.000000]     KTAP version 1
[    1.000000]     # Subtest: ring
[    1.000000]     1..3
[    1.000000]     ok 1 good
[    1.000000]     # bad: EXPECTATION FAILED
[    1.000000]     not ok 2 bad
[    1.000000]     ok 3 absent # SKIP no PMU
[    1.000000] not ok 1 ring
'''


def statuses(cases):
    return [case.status for case in cases]


class Tap(unittest.TestCase):
    def test_nested(self):
        self.assertEqual(tap.parse('k', KUNIT), [
            tap.Case('k/ring/good', 'passed'),
            tap.Case('k/ring/bad', 'failed', '    # bad: EXPECTATION FAILED'),
            tap.Case('k/ring/absent', 'skipped', 'no PMU')])

    def test_incomplete_output_fails(self):
        suite = f'1..1\n    {HEAD}    # Subtest: suite\n'
        self.assertEqual(statuses(tap.parse('t', f'{HEAD}{suite}1..1\nok 1 a\nok 1 suite')),
                         ['passed'])
        for text in ('', 'hello', '1..0', 'ok 1 a', '1..2\nok 1 a', '1..2\nok 1 a\nok 1 a',
                     '1..1\nok 1 a\nnot ok 2 b', '1..1\nnot ok 1 a # SKIP',
                     suite + '    1..2\n    ok 1 a\nok 1 suite',
                     suite + '    1..1\n    ok 1 a\nnot ok 1 suite',
                     suite + '    1..1\n    ok 1 a'):
            with self.subTest(text):
                self.assertIn('failed', statuses(tap.parse('t', HEAD + text)))
                self.assertIn('failed', statuses(tap.parse('t', text)))

    def test_kselftest_skip(self):
        self.assertEqual(tap.parse('t', 'TAP version 13\n1..1\n# a: no PMU\nok 1 a # SKIP'),
                         [tap.Case('t/a', 'skipped', 'no PMU')])

    def test_all_skipped(self):
        self.assertEqual(statuses(tap.parse('t', '1..0 # SKIP why')), ['skipped'])


class Boots(unittest.TestCase):
    def outcome(self, files, log='', status=0, options=''):
        with tempfile.TemporaryDirectory() as work:
            Path(work, 'log').write_text(log)
            result = vm.Result(status, '', '', files, Path(work, 'log'))
            with mock.patch.object(vm, 'run', return_value=result), \
                    mock.patch.object(guest_tests, 'LOGS', Path(work)):
                boot, = guest_tests.parse_boots(f'name {options} -- test')
                return statuses(boot.run())

    def test_verdicts(self):
        good = {'0': b'TAP version 13\n1..1\nok 1 a\n', '0.status': b'0\n'}
        self.assertEqual(self.outcome(good), ['passed'])
        self.assertIn('failed', self.outcome(good | {'0.status': b'1\n'}))
        self.assertIn('failed', self.outcome(good | {'0': b''}))
        self.assertIn('failed', self.outcome({'0': good['0']}, status=vm.TIMED_OUT))
        self.assertIn('failed', self.outcome(good, '[ 1.0] BUG: KASAN: use-after-free\n'))
        self.assertIn('failed', self.outcome(good, '[ 1.0] WARNING: possible deadlock\n'))

    def test_exit_status_only(self):
        for status, wanted in (b'0', 'passed'), (b'1', 'failed'), (b'4', 'skipped'):
            self.assertEqual(self.outcome({'0.status': status}, options='KTAP=0'), [wanted])

    def test_list(self):
        boot, = guest_tests.parse_boots("# x\na APPEND='b=1 c' -- \\\n 'd e' f\n")
        self.assertEqual(boot, guest_tests.Boot('a', {'APPEND': 'b=1 c'}, ['d e', 'f']))
        for text in 'a b', 'a --', 'a CPU=1 -- b', 'a x -- b', "a -- 'b":
            self.assertRaises(Error, guest_tests.parse_boots, text)


class Unittest(unittest.TestCase):
    def test_verdicts(self):
        for body, wanted in (('def test(self): "Doc."', ['passed']),
                             ('def test(self): self.skipTest("why")', ['skipped']),
                             ('def test(self): self.fail()', ['failed']),
                             ('import missing', ['failed']), ('pass', ['failed'])):
            with self.subTest(body), tempfile.TemporaryDirectory() as work:
                Path(work, 'test_it.py').write_text(
                    f'import unittest\nclass It(unittest.TestCase):\n    {body}\n')
                self.assertEqual(statuses(host_tests._unittest('u', work, work)), wanted)


class Summary(unittest.TestCase):
    def test_empty_and_broken_suites_fail(self):
        def broken():
            yield tap.Case('a', 'passed')
            raise Error('no compiler')

        with contextlib.redirect_stdout(io.StringIO()) as out:
            self.assertEqual(suites.run({'empty': list, 'broken': broken}), 1)
        self.assertEqual(out.getvalue().splitlines()[-1], '1 passed, 2 failed, 0 skipped')

    def test_guests_with_one_cpu_run_side_by_side(self):
        both = threading.Barrier(2, timeout=60)

        def meet(status):
            both.wait()
            yield tap.Case('a', status)

        with (mock.patch.object(suites, 'JOBS', 2),
              contextlib.redirect_stdout(io.StringIO()) as out):
            self.assertEqual(suites.run({'existing-timed': lambda: meet('passed'),
                                         'existing-leak': lambda: meet('failed')}), 1)
        self.assertEqual(out.getvalue().splitlines()[-1], '1 passed, 1 failed, 0 skipped')

    def test_unknown_suite_is_refused(self):
        self.assertRaisesRegex(Error, 'there are: lint', suites.choose, {'lint': list}, 'lnt')
