# SPDX-License-Identifier: GPL-2.0
"""The cost of a sample, how cost scales, lost reports, and kdamond's profile."""

import dataclasses

from . import page, score
from .trial import (FAST, KIB, MIB, NO_PHYS, Json, Pattern, Trial, hotset,
                    samples)

PATTERN = Pattern(32, MIB)
NS_PER_INSTRUCTION = 2

# The operations, memsim's config, and the fields that a report is made from.
HANDLERS = {
    'vaddr': ('vaddr', 0, ['ADDR']),
    'paddr': ('paddr', 0, ['ADDR', 'PHYS_ADDR']),
    'paddr, from a virtual address': ('paddr', NO_PHYS, ['ADDR', 'PHYS_ADDR'])}
SCALING = {
    'Samples, 5,000 to 50,000/s': ('5,000/s', '50,000/s'),
    '`min_nr_regions`, 400 to 4,000': ('400 regions', '4,000 regions'),
    'Spots, 100 to 1,000, with room for all': ('100 spots', '1,000 spots')}
LOSS = {'50,000/s': '50,000 samples/s',
        '1 s interval': '5,000 samples/s, 1 s sampling interval'}


def _handler_trials() -> list[Trial]:
    trials = []
    for name, (ops, config, fields) in HANDLERS.items():
        trial = hotset(PATTERN, samples(5000, config), name=f'{name}; DAMON',
                       ops=ops, seconds=1)
        trials += [trial, dataclasses.replace(trial, label=f'{name}; perf', perf={
            'config': config, 'freq': 5000,
            'fields': ['TID', 'CPU', 'DATA_SRC', *fields]})]
    return trials


TRIALS = [
    *_handler_trials(),
    *(hotset(PATTERN, samples(freq), name=f'{freq:,}/s', seconds=3)
      for freq in (5000, 50000)),
    *(hotset(PATTERN, samples(5000, extra={'nr_regions/max': 5 * nr // 2,
                                           'nr_regions/min': nr}),
             name=f'{nr:,} regions', seconds=3) for nr in (400, 4000)),
    *(hotset(Pattern(nr, 64 * KIB), samples(5000, extra={'nr_regions/max': 4 * nr}),
             name=f'{nr:,} spots', seconds=3) for nr in (100, 1000)),
    hotset(PATTERN, samples(5000, extra={'intervals/aggr_us': 20 * 10**6,
                                         'intervals/sample_us': 10**6}),
           name='1 s interval', snapshot=False),
    hotset(PATTERN, FAST, name='profile', profile=True, snapshot=False)]


def reduce(trial: Trial, raw: Json) -> Json:
    row = {'instructions':
           raw['handler_ns'] / raw['handler_calls'] / NS_PER_INSTRUCTION}
    if trial.perf:
        return row
    row.update(score.cpu(raw), **raw['stats'],
               nr_regions=len(raw.get('regions', ())),
               per_second=raw['handler_calls'] * 1e9 / raw['wall_ns'])
    if trial.profile:
        row['profile'] = score.profile(raw)
    return row


def _handlers(rows: Json) -> str:
    lines = []
    for name in HANDLERS:
        ours, perf = (rows[f'{name}; {path}']['instructions']
                      for path in ('DAMON', 'perf'))
        lines.append([name, f'{ours:.0f}', f'{perf:.0f}',
                      f'{ours / perf:.2f}: {page.verdict(ours <= perf / 2)}'])
    return page.table(['Handler', 'DAMON', "perf's output path",
                       'Ratio, at most 0.5'], lines)


def _scaling(rows: Json) -> str:
    lines = []
    for name, labels in SCALING.items():
        small, large = (rows[label] for label in labels)
        ratio = large['cpu'] / small['cpu']
        lines.append([name, f'{small["nr_regions"]:,} to {large["nr_regions"]:,}',
                      f'{small["cpu"]:.2f}% to {large["cpu"]:.2f}%',
                      f'{ratio:.1f}: {page.verdict(ratio <= 12)}'])
    return page.table(['Ten times the', 'Regions', 'Share of a CPU',
                       'Ratio, at most 12'], lines)


def _loss(rows: Json) -> str:
    return page.table(['Setting', 'Delivered a second', 'Samples', 'Lost'], [
        [name, f'{rows[label]["per_second"]:,.0f}',
         f'{rows[label]["nr_samples"]:,}',
         f'{rows[label]["nr_lost"]:,}: {page.verdict(not rows[label]["nr_lost"])}']
        for label, name in LOSS.items()])


def render(rows: Json) -> str:
    return page.join(
        '## Cost of a sample',
        '''
Instructions from the overflow handler's entry to its return, timed by the
emulated PMU's driver. perf's handler writes the same event to a mapped ring, with
the thread, the CPU, the data source and the addresses. Nothing reads that ring,
so perf's figure leaves out its consumer.
''',
        _handlers(rows),
        '## Scaling and loss',
        f'kdamond and the handlers over 3 s, on {PATTERN.name} or on spots of '
        '64 KiB.',
        _scaling(rows), _loss(rows),
        "## Where kdamond's time goes",
        f'A cpu-clock profile on {PATTERN.name} at 5,000 samples/s. Time with '
        'interrupts off is charged to the function that turns them on again.',
        page.profile(rows['profile']['profile']))
