# SPDX-License-Identifier: GPL-2.0
"""python3 -m scripts TARGET: a make target, with options in the environment."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from . import host, kernel, sources, vm
from .host import Error


def option(name: str, default: str = '') -> str:
    return os.environ.get(name) or default


def number(name: str) -> int | None:
    if option(name) and not option(name).isdecimal():
        raise Error(f'{name}={option(name)}: expected a whole number')
    return int(option(name)) if option(name) else None


def make_tree() -> None:
    with host.cache_lock():
        for series in sources.linux(), sources.damo():
            series.sync()
            print(series.tree)


def make_save() -> None:
    with host.cache_lock():
        for series in sources.linux(), sources.damo():
            for path in series.save():
                print(f'saved {(series.root / path).relative_to(host.REPO)}')


def make_kernel() -> None:
    print(kernel.get(option('KERNEL', 'release')).build())


def make_vm() -> int:
    nodes = number('NODES')
    guest = vm.Guest(
        kernel=option('KERNEL', 'release'), cpus=number('CPUS'),
        mem=option('MEM', '2G'), nodes=1 if nodes is None else nodes,
        icount=bool(number('ICOUNT')), append=option('APPEND'),
        plugin_args=option('PLUGIN_ARGS'), timeout=number('TIMEOUT'))
    result = vm.run(option('CMD') or None, guest, echo=True)
    host.write(host.LOGS / 'guest.log', result.log.read_bytes())
    for name, data in result.files.items():
        host.write(Path(option('OUT', str(host.BUILD / 'out')), name), data)
    trouble = {vm.TIMED_OUT: ['timed out'],
               vm.DIED: ['stopped early']}.get(result.status, [])
    for line in trouble + result.splats[:5]:
        host.say(f'guest: {line.strip()} (kernel log: {result.log})')
    if not trouble and not result.splats:
        result.log.unlink()
    return result.status


TARGETS: dict[str, Callable[[], int | None]] = {
    'tree': make_tree, 'save': make_save, 'kernel': make_kernel, 'vm': make_vm,
}


def main() -> int:
    # Unwind, so that no guest outlives us.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        if len(sys.argv) != 2 or sys.argv[1] not in TARGETS:
            raise Error(f'usage: python3 -m scripts {"|".join(TARGETS)}')
        return TARGETS[sys.argv[1]]() or 0
    except Error as error:
        host.say(f'error: {error}')
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


sys.exit(main())
