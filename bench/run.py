# SPDX-License-Identifier: GPL-2.0
"""Measure, keep the results in bench/results/, and write docs/results.md.

A section is a module with render(data), which returns Markdown.  Its data
comes from its TRIALS, each put through reduce(trial, raw), or from
measure(match), which yields labels and rows.
"""

import argparse
import importlib
import json
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from scripts import host

from . import page, trial
from .trial import Json

HERE = Path(__file__).parent
SECTIONS = ['scatter', 'paddr', 'programs', 'service',
            'accuracy', 'patterns', 'moving', 'forgetting', 'targets',
            'cost', 'budget', 'defaults',
            'capacity', 'peers', 'goals', 'tiering',
            'decoded', 'hardware']


def _section(name: str) -> ModuleType:
    return importlib.import_module(f'bench.{name}')


def _load(name: str) -> Json:
    path = HERE / f'results/{name}.json'
    return dict(json.loads(path.read_text())) if path.exists() else {}


def _store(name: str, data: Json) -> None:
    short = json.loads(json.dumps(data),
                       parse_float=lambda text: float(f'{float(text):.6g}'))
    lines = (f'{json.dumps(key)}: {json.dumps(value)}'
             for key, value in short.items())
    host.write(HERE / f'results/{name}.json',
               ('{\n' + ',\n'.join(lines) + '\n}\n').encode())


def measure(names: list[str], match: str, rescore: bool) -> None:
    """The sections' trials run together, so that they share boots."""
    owners = [(name, each) for name in names
              for each in getattr(_section(name), 'TRIALS', ())
              if re.search(match, f'{name}: {each.label}')]
    measured, trials = bool(owners), [each for _, each in owners]
    for done, raw in trial.kept(trials) if rescore else trial.run(trials):
        name = next(name for name, each in owners if each is done)
        section = _section(name)
        rows = {**_load(name),
                done.label: {**section.reduce(done, raw), 'commit': raw['commit']}}
        _store(name, {each.label: rows[each.label] for each in section.TRIALS
                      if each.label in rows})
    for name in names:
        if hasattr(_section(name), 'measure') and not rescore:
            for label, row in _section(name).measure(match):
                rows = {**_load(name), label: {**row, 'commit': trial.commit()}}
                _store(name, dict(sorted(rows.items())))
                measured = True
    if not measured:
        raise host.Error(f'no trial matches "{match}"')


def _is_stock(label: str) -> bool:
    return bool(re.search('page.table|NUMA balancing', label))


def _origin(data: Json) -> str:
    """Which code was measured.  Rows can be kept from earlier runs."""
    commits: dict[str, dict[str, None]] = {}
    for label, row in data.items():
        commits.setdefault('the rest' if _is_stock(label) else 'samples', {})[row['commit']] = None
    if len({commit for some in commits.values() for commit in some}) == 1:
        return f'Measured at commit {row["commit"]}.'
    return 'Measured at commit ' + ', and at '.join(
        f'{" or ".join(commits[kind])} for {kind}'
        for kind in ('samples', 'the rest') if kind in commits) + '.'


def render() -> None:
    """A section leaves out the rows that it lacks, or raises KeyError if it needs them."""
    parts, unmeasured = [], []
    for name in SECTIONS:
        section, data = _section(name), _load(name)
        trials = getattr(section, 'TRIALS', ())
        missing = sum(each.label not in data for each in trials)
        try:
            if all(map(_is_stock, data)):
                raise KeyError(name)
            parts += [section.render(data), _origin(data)]
        except KeyError:
            if trials and not missing:
                raise
            unmeasured.append(f'`{name}`')
            continue
        if missing:
            parts[-1] += (f' Of the {len(trials)} runs of `make bench ONLY={name}`, '
                          f'{missing} have not been made.')
    if unmeasured:
        parts.insert(0, f'**These sections have not been measured:** {", ".join(unmeasured)}.')
    body = page.join(*parts)
    met = len(re.findall(rf'[:|] {page.MET}\b', body))
    method = (HERE / 'method.md').read_text().format(
        met=met, missed=body.count(page.MISSED),
        sections=', '.join(f'`{name}`' for name in SECTIONS))
    host.write(page.DOCS / 'results.md', f'{page.join(method, body)}\n'.encode())
    print(f'docs/results.md: {met} targets met, '
          f'{body.count(page.MISSED)} missed')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--render', action='store_true',
                        help='only write the page, from the kept results')
    parser.add_argument('--rescore', action='store_true',
                        help='score what build/bench/ holds again, with no guest')
    args = parser.parse_args()
    only = os.environ.get('ONLY', '').replace(',', ' ').split()
    try:
        for name in set(only) - set(SECTIONS):
            raise host.Error(f'no section "{name}"; ONLY takes '
                             + ', '.join(SECTIONS))
        if not args.render:
            measure(only or SECTIONS, os.environ.get('MATCH', ''), args.rescore)
        render()
    except (host.Error, re.error) as error:
        host.say(f'bench: {error}')
        return 1
    return 0


if __name__ == '__main__':
    sys.exit(main())
