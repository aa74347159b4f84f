# SPDX-License-Identifier: GPL-2.0
"""python3 -m bench.decoded [PART...] prints the tables of docs/vm.md."""

import sys

from scripts import host

from . import guest, real

PARTS = {'real': real.measure, 'oracles': real.oracles, 'hot_sets': guest.hot_sets,
         'patterns': guest.patterns, 'instructions': guest.instructions,
         'wakeups': guest.wakeups}


def main() -> None:
    for name in set(sys.argv[1:]) - set(PARTS):
        sys.exit(f'no part "{name}"; there are: {", ".join(PARTS)}')
    try:
        for name in sys.argv[1:] or PARTS:
            print(f'## {name}\n\n{PARTS[name]()}\n', flush=True)
    except host.Error as error:
        sys.exit(f'bench: {error}')


main()
