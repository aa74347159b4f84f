# SPDX-License-Identifier: GPL-2.0
"""Drive the access_hotset workload."""

import subprocess
from typing import Any

from .damon import machine


class Hotset:
    """A populated mapping that serves many patterns.  It starts paused."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self.process = subprocess.Popen(
            ['access_hotset', '--commands=1', '--paused=1',
             *(f'--{name}={value}' for name, value in options.items())],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.pid = self.process.pid
        self._truth()

    def set(self, **options: Any) -> dict[str, Any]:
        """Change the pattern; return the mapping and the hot ranges."""
        words = (f'{name}={value}' for name, value in options.items())
        print(*words, file=self.process.stdin, flush=True)
        return self._truth()

    def _truth(self) -> dict[str, Any]:
        truth: dict[str, Any] = {'hot': []}
        for line in self.process.stdout or ():
            word, *numbers = line.split()
            if word == 'ready':
                return truth
            if word == 'map':
                truth['map'] = [int(n, 0) for n in numbers]
            elif word == 'hot':
                truth['hot'].append([int(n, 0) for n in numbers])
        raise SystemExit('access_hotset ended early')

    def huge_bytes(self) -> int:
        return int(machine.meminfo_bytes(f'/proc/{self.pid}/smaps_rollup', 'AnonHugePages'))

    def close(self) -> None:
        self.process.communicate()
