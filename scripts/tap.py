# SPDX-License-Identifier: GPL-2.0
"""Test results, and reading them from KTAP with the kernel's own parser."""

import importlib
import io
import re
import site
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import host, sources


@dataclass
class Case:
    name: str
    status: Literal['passed', 'failed', 'skipped']
    detail: str = ''  # why it failed or was skipped


def check(name: str, problems: str) -> Case:
    """A case that passes if there is nothing to complain about."""
    return Case(name, 'failed' if problems.strip() else 'passed', problems)


def tool(name: str, command: host.Command, cwd: Path = host.REPO, **env: str) -> Case:
    """A case that passes if the command succeeds."""
    status, output = host.attempt(command, cwd, env)
    return check(name, output + f'exit status {status}' if status else '')


def _leaves(name: str, test: Any) -> list[Case]:
    cases = [case for sub in test.subtests for case in _leaves(f'{name}/{sub.name}', sub)]
    if not test.ok_status() and all(case.status != 'failed' for case in cases):
        return [*cases, Case(name, 'failed', '\n'.join(test.log[-30:]))]
    if test.status.name == 'SKIPPED' and not cases:
        # ksft.py prints no reason, so the selftests note it just before.
        note = ''.join(test.log[-1:]).partition(f'# {test.name}: ')[2]
        return [Case(name, 'skipped', test.skip_reason or note)]
    return cases or [Case(name, 'passed')]


def parse(name: str, text: str) -> list[Case]:
    """The innermost results.  Missing results or plans are failures too."""
    if skip := re.search(r'(?m)^1\.\.0 # SKIP ?(.*)', text):
        return [Case(name, 'skipped', skip[1])]
    site.addsitedir(str(sources.linux().tree / 'tools/testing/kunit'))
    kunit = importlib.import_module('kunit_parser')
    lines = kunit.extract_tap_lines(text.splitlines())
    said = io.StringIO()
    top = kunit.parse_test(lines, 0, [], False, kunit.Printer(output=said))
    problems = re.findall(r'\[ERROR\].*', said.getvalue())
    # kunit.py needs no plan, and stops reading where the plan ends.
    if top.expected_count is None or any(map(kunit.TEST_RESULT.match, lines)):
        problems.append('the plan is missing, or has too few tests')
    # It also takes "not ok ... # SKIP" for a skip.
    problems += re.findall(r'not ok \d+.* # SKIP.*', text)
    top.status = top.counts.get_status()
    return _leaves(name, top) + [Case(f'{name}/plan', 'failed', '\n'.join(
        [*problems[:5], host.tail(text, 30)]))] * bool(problems)
