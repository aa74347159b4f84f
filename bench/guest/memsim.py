# SPDX-License-Identifier: GPL-2.0
"""The emulated sampler's handler timing and exact access counts."""

import os

from .damon import figures, write

DEBUGFS = '/sys/kernel/debug/memsim'


def stats() -> dict[str, int]:
    return figures(f'{DEBUGFS}/stats')


def handler_cost(before: dict[str, int]) -> dict[str, int]:
    """Calls of overflow handlers since `before`, and the time in them."""
    change = {name: value - before[name] for name, value in stats().items()}
    return {'handler_calls': change['timed'],
            'handler_ns': change['timed_ns'] - change['timed_empty_ns']}


def start_counting(pid: int) -> None:
    write(f'{DEBUGFS}/exact_reset', 1)
    write(f'{DEBUGFS}/exact_pid', pid)
    write(f'{DEBUGFS}/exact', 1)


def stop_counting() -> None:
    write(f'{DEBUGFS}/exact', 0)


def save_counts(kind: str, name: str) -> None:
    """Hand the 'phys' or 'virt' counts to the host."""
    if stats()['exact_missed']:
        raise SystemExit('memsim could not count every access')
    with open(f'{DEBUGFS}/exact_{kind}', 'rb') as counts, \
            open(f'{os.environ["VM_OUT"]}/{name}', 'wb') as out:
        out.write(counts.read())
