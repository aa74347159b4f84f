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
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import ModuleType

from scripts import host, vm

from . import page, trial
from .trial import Json, Trial

HERE = Path(__file__).parent
SECTIONS = ['scatter', 'paddr', 'programs', 'service',
            'accuracy', 'patterns', 'moving', 'forgetting', 'targets',
            'cost', 'budget', 'defaults',
            'capacity', 'peers', 'goals', 'tiering',
            'decoded', 'hardware']
TIMED = 'hardware'  # by the host's clock, so it runs alone

Rows = Iterator[tuple[str, str, Json]]  # each with its section and label

_storing = threading.Lock()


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


def _keep(name: str, label: str, row: Json) -> None:
    with _storing:
        rows = {**_load(name), label: row}
        order = [each.label for each in getattr(_section(name), 'TRIALS', ())] or sorted(rows)
        _store(name, {each: rows[each] for each in order if each in rows})


def _section_rows(name: str, match: str) -> Rows:
    for label, row in _section(name).measure(match):
        yield name, label, {**row, 'commit': trial.commit()}


def _trial_rows(trials: list[Trial], owners: list[tuple[str, Trial]], rescore: bool) -> Rows:
    for done, raw in trial.kept(trials) if rescore else trial.run(trials):
        name = next(name for name, each in owners if each is done)
        yield name, done.label, {**_section(name).reduce(done, raw), 'commit': raw['commit']}


def _gather(rows: Rows) -> int:
    count = 0
    for count, row in enumerate(rows, 1):
        _keep(*row)
        host.say(f'measured {row[0]}: {row[1]}')
    return count


def measure(names: list[str], match: str, rescore: bool) -> None:
    """Guests count instructions, so each core runs one.  A failure does not stop the others."""
    owners = [(name, each) for name in names
              for each in getattr(_section(name), 'TRIALS', ())
              if re.search(match, f'{name}: {each.label}')]
    boots = trial.by_boot(each for _, each in owners)
    sections = {name: _section_rows(name, match) for name in names
                if hasattr(_section(name), 'measure') and not rescore}
    timed = sections.pop(TIMED, iter(()))
    with ThreadPoolExecutor(host.JOBS) as pool:
        try:
            jobs = [pool.submit(_gather, rows) for rows in (
                *sections.values(), *(_trial_rows(each, owners, rescore) for each in boots))]
            wait(jobs)
        except BaseException:
            vm.STOP.set()
            pool.shutdown(cancel_futures=True)
            raise
    count = _gather(timed)
    failures = [error for job in jobs if (error := job.exception())]
    for error in failures[1:]:
        host.say(f'bench: {error}')
    if failures:
        raise failures[0]
    if not count + sum(job.result() for job in jobs):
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
