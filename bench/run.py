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
SECTIONS = ['accuracy', 'patterns', 'paddr', 'moving', 'programs', 'cost',
            'budget', 'tiering']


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


def measure(names: list[str], match: str) -> None:
    """The sections' trials run together, so that they share boots."""
    owners = [(name, each) for name in names
              for each in getattr(_section(name), 'TRIALS', ())
              if re.search(match, f'{name}: {each.label}')]
    measured = bool(owners)
    for done, raw in trial.run([each for _, each in owners]):
        name = next(name for name, each in owners if each is done)
        section = _section(name)
        rows = {**_load(name), done.label: section.reduce(done, raw)}
        _store(name, {each.label: rows[each.label] for each in section.TRIALS
                      if each.label in rows})
    for name in names:
        if hasattr(_section(name), 'measure'):
            for label, row in _section(name).measure(match):
                _store(name, dict(sorted({**_load(name), label: row}.items())))
                measured = True
    if not measured:
        raise host.Error(f'no trial matches "{match}"')


def render() -> None:
    parts = []
    for name in SECTIONS:
        section, data = _section(name), _load(name)
        if data and all(each.label in data
                        for each in getattr(section, 'TRIALS', ())):
            parts.append(section.render(data))
        else:
            parts.append(f'## {name}\n\nNot measured: `make bench ONLY={name}`.')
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
    only = os.environ.get('ONLY', '').replace(',', ' ').split()
    try:
        for name in set(only) - set(SECTIONS):
            raise host.Error(f'no section "{name}"; ONLY takes '
                             + ', '.join(SECTIONS))
        if not parser.parse_args().render:
            measure(only or SECTIONS, os.environ.get('MATCH', ''))
        render()
    except (host.Error, re.error) as error:
        host.say(f'bench: {error}')
        return 1
    return 0


if __name__ == '__main__':
    sys.exit(main())
