# SPDX-License-Identifier: GPL-2.0
"""Test results, and reading them from KTAP."""

import re
from dataclasses import dataclass
from typing import Literal

Status = Literal['passed', 'failed', 'skipped']


@dataclass
class Case:
    name: str
    status: Status
    detail: str = ''  # why it failed or was skipped


def check(name: str, problems: str) -> Case:
    """A case that passes if there is nothing to complain about."""
    return Case(name, 'failed' if problems.strip() else 'passed', problems)


_LINE = re.compile(r'( *)(?:1\.\.(\d+)|(ok|not ok) \d+ ?(?:- )?([^#]*))(.*)')


def parse(name: str, text: str) -> list[Case]:
    """The innermost results.  Missing results or plans are failures too."""
    cases: list[Case] = []
    levels: dict[int, list[Case]] = {}  # by indentation: its leaves so far
    plans: dict[int, int] = {}
    seen: dict[int, int] = {}
    notes: list[str] = []

    def close(depth: int) -> list[Case]:
        found, plan = seen.pop(depth, 0), plans.pop(depth, None)
        leaves = levels.pop(depth, [])
        # KUnit's parameterised tests do not always know their plan.
        if plan != found and (plan is not None or not depth):
            leaves.append(Case('plan', 'failed', '\n'.join(
                [f'{found} results, {plan or "none"} planned', *notes[-30:]])))
        return leaves

    for line in text.splitlines():
        line = re.sub(r'^\[ *\d+\.\d+\] ', '', line)
        match = _LINE.fullmatch(line)
        if not match:
            notes.append(line)
            continue
        depth = len(match[1])
        skip = re.match(r'\s*#\s*SKIP\b\s*(.*)', match[5], re.I)
        if match[2]:
            plans[depth] = int(match[2])
            if skip and not plans[depth] and not depth:
                cases.append(Case('all', 'skipped', skip[1]))
            continue
        title = match[4].strip()
        if skip and not title:  # ksft.py puts the name after the directive
            title = skip[1]
        inner = [Case(f'{title}/{case.name}', case.status, case.detail)
                 for deeper in sorted({*levels, *plans}) if deeper > depth
                 for case in close(deeper)]
        if match[3] == 'not ok':
            if all(case.status != 'failed' for case in inner):
                inner.append(Case(title, 'failed', '\n'.join(notes[-30:])))
        elif not inner:
            note = ''.join(notes[-1:]).removeprefix(f'# {title}: ')
            inner = [Case(title, 'skipped', skip[1] or note) if skip
                     else Case(title, 'passed')]
        levels.setdefault(depth, []).extend(inner)
        seen[depth] = seen.get(depth, 0) + 1
        notes.clear()
    for depth in sorted({0, *levels, *plans}):
        cases += close(depth)
    cases = cases or [Case('plan', 'failed', 'no results')]
    return [Case(f'{name}/{c.name}', c.status, c.detail) for c in cases]
