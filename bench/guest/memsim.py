# SPDX-License-Identifier: GPL-2.0
"""The emulated sampler's timing, cache, log and exact access counts."""

import os
import time
from pathlib import Path

from .damon import figures, write

DEBUGFS = '/sys/kernel/debug/memsim'


def put(name: str, value: object) -> None:
    write(f'{DEBUGFS}/{name}', value)


def get(name: str) -> bytes:
    return Path(DEBUGFS, name).read_bytes()


class Unseen:
    """Stops the counters of CPU 0.  A script makes far more accesses than a padded workload."""

    def __init__(self) -> None:
        self.fd = os.open(f'{DEBUGFS}/silent', os.O_WRONLY)

    def __enter__(self) -> 'Unseen':
        os.write(self.fd, b'0\n')
        return self

    def __exit__(self, *error: object) -> None:
        os.write(self.fd, b'\n')


def stats() -> dict[str, int]:
    return figures(f'{DEBUGFS}/stats')


def since(before: dict[str, int]) -> dict[str, int]:
    """The time in the interrupts includes that in the overflow handlers."""
    change = {name: value - before[name] for name, value in stats().items()}
    return {'handler_calls': change['timed'],
            'handler_ns': change['timed_ns'] - change['timed_empty_ns'],
            'interrupt_ns': change['interrupt_ns'], 'accesses': change['accesses']}


def warm_up(llc_size: int) -> None:
    """The cache fills only while something is counted."""
    put('llc', llc_size)
    put('exact', 1)
    time.sleep(1)
    put('exact', 0)


def count(pid: int, seconds: float, misses: bool) -> bytes:
    """A process's accesses or misses from now on, by virtual page."""
    put('exact_reset', 1)
    put('exact_pid', pid)
    put('exact_misses', int(misses))
    put('exact', 1)
    time.sleep(seconds)
    put('exact', 0)
    if stats()['exact_missed']:
        raise SystemExit('memsim could not count every access')
    return get('exact_virt')
