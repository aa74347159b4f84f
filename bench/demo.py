# SPDX-License-Identifier: GPL-2.0
"""Show what the page-table check and the samples make of a known hot set, and tiering."""

import dataclasses
import sys

from scripts import host

from . import placement, score, trial
from .trial import DEFAULT, FAST, GIB, KIB, MIB, PAD_SAMPLES, Json, Pattern, Scatter, size_text

PATTERN = Pattern(8, 512 * KIB, size=GIB)
SECONDS = 3
WIDTH = 64
SHADES = '.:-=+*#@'
ENOUGH = 0.9

HEAT = Scatter(128 * MIB, 'quarter', 64 * KIB)
TIER_SECONDS = 8
TIER_ENOUGH = 0.8
BAR = 20


def _map(name: str, regions: list[list[int]], start: int, end: int) -> str:
    """Shaded from 0 to the highest nr_accesses of all the regions."""
    cells = score.strip(regions, start, end, WIDTH)
    peak = max(1, *(region[2] for region in regions))
    return f'  {name:12}' + ''.join(
        SHADES[cell * (len(SHADES) - 1) // peak] for cell in cells)


def report(tables: Json, sampled: Json) -> bool:
    """Print the comparison; return whether the samples found the hot set."""
    (start, end), hot = sampled['truth']['map'], sampled['truth']['hot']
    runs = {'page tables': tables, 'samples': sampled}
    maps = {'truth': hot, **{
        name: [r for r in run['regions'] if r[0] < end and start < r[1]]
        for name, run in runs.items()}}
    margin = PATTERN.spot_size * 7 // 2
    print(f'\nA program maps {size_text(PATTERN.size)} and sends {PATTERN.hot}% '
          f'of its accesses to {PATTERN.name}.\nDAMON watched it for {SECONDS} s '
          f'in each way.  "{SHADES}" runs from cold to hot.')
    for title, view in (('The whole mapping', (start, end)),
                        ('Around the first spot',
                         (hot[0][0] - margin, hot[0][1] + margin))):
        print(f'\n{title}, {size_text((view[1] - view[0]) // WIDTH)} a column:')
        for name, regions in maps.items():
            print(_map(name, regions, *view))

    print(f'\n{"":14}hot bytes found   regions   CPU (without interrupts)')
    for name, run in runs.items():
        print(f'  {name:12}{score.accuracy(run["regions"], hot):15.0%}'
              f'{len(run["regions"]):10}{score.cpu(run)["cpu"]:6.1f}%')
    print('\n{nr_samples:,} samples: {nr_credited:,} credited, {nr_lost:,} lost, '
          '{nr_unusable:,} unusable, {nr_unmatched:,} unmatched.'
          .format(**sampled['stats']))
    print('The sampler is emulated (memsim, in QEMU); its samples arrive in NMI '
          'context.')
    return score.accuracy(sampled['regions'], hot) >= ENOUGH


def show_tiering() -> bool:
    """Print the fast node's share over time; return whether "damo tier" placed the heat."""
    size = HEAT.size // 4
    commands = {'damo tier': f'damo tier --fast_size {size} --target_pid $PID',
                'NUMA balancing': ''}
    outcomes = list(placement.follow([
        placement.Run({'size': HEAT.size, 'node': 1, 'pages': 'small'},
                      {**HEAT.options, 'seed': 1, 'pad': PAD_SAMPLES}, command,
                      [(1, {})] * TIER_SECONDS, size + size // 8)
        for command in commands.values()]))
    print(f'\nNow a program has {size_text(HEAT.size)} on a slow node.  A quarter of it is hot, '
          f'in scattered\nchunks of {size_text(HEAT.grain)}, and the fast node has room for about '
          'that much.\nThis share of the accesses goes to the fast node:\n')
    print(f'{"":10}' + ''.join(f'{name:{BAR + 8}}' for name in commands).rstrip())
    for step in range(TIER_SECONDS):
        shares = (got.served(step) for got in outcomes)
        print(f'  {step + 1:4} s  ' + ''.join(
            f'{share:4.0%} {"#" * round(share * BAR):{BAR + 3}}' for share in shares).rstrip())
    moved = (got.change('migrated', -1, TIER_SECONDS - 1) / MIB for got in outcomes)
    print('  moved   ' + ''.join(f'{f"{mib:.0f} MiB":{BAR + 8}}' for mib in moved).rstrip())
    return outcomes[0].served(TIER_SECONDS - 1) >= TIER_ENOUGH


def main() -> int:
    settings = DEFAULT, dataclasses.replace(FAST, pad=DEFAULT.pad)
    try:
        tables, sampled = (raw for _, raw in trial.run(
            [trial.hotset(PATTERN, setting, seconds=SECONDS)
             for setting in settings]))
        if not report(tables, sampled):
            raise host.Error(f'the samples found less than {ENOUGH:.0%} of the hot set')
        if not show_tiering():
            raise host.Error(f'the fast node serves less than {TIER_ENOUGH:.0%} of the accesses')
    except host.Error as error:
        host.say(f'demo: {error}')
        return 1
    return 0


if __name__ == '__main__':
    sys.exit(main())
