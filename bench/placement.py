# SPDX-License-Identifier: GPL-2.0
"""Runs in which access_hotset's memory is tiered, and the share that the fast node serves."""

import dataclasses
import functools
import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scripts import host, vm

from . import truth
from .ranking import Piece
from .trial import MIB, PAGE, Json

# A node holds the workload and this much more, unless it is to be shrunk.
SPARE_MIB, SMALL_NODE_MIB = 476, 192

Step = tuple[float, Json]  # seconds to run for, after a change to the workload


@dataclass(frozen=True)
class Run:
    mapping: Json  # access_hotset's fixed options
    pattern: Json  # and its others
    command: str  # starts the tiering; with none, NUMA balancing does it
    steps: Sequence[Step]
    room: int = 0  # shrink the fast node until it holds just this much


@dataclass
class Outcome:
    run: Run
    raw: Json
    pagemaps: list[bytes]  # after each step

    def state(self, step: int) -> Json:
        """The counters after a step, or at the start if it is -1."""
        return dict(self.raw['rows'][step + 1])

    def change(self, name: str, first: int, last: int) -> float:
        return float(self.state(last)[name] - self.state(first)[name])

    def pieces(self, step: int) -> list[Piece]:
        pattern: Json = functools.reduce(
            lambda old, new: old | new[1], self.run.steps[:step + 1], self.run.pattern)
        return truth.virtual(pattern, self.raw['truth'])

    def on_fast(self, step: int) -> list[bool]:
        return [0 < frame < self.raw['slow'][0] for frame in truth.frames(self.pagemaps[step])]

    def served(self, step: int) -> float:
        on_fast, base = self.on_fast(step), self.raw['truth']['map'][0]
        return sum(share * PAGE / (end - start)
                   * sum(on_fast[(start - base) // PAGE:(end - base) // PAGE])
                   for start, end, share in self.pieces(step))


def boot(module: str, request: object, fast_mib: int, slow_mib: int) -> vm.Result:
    """Run a module of bench/guest/ on one CPU and two tiers."""
    nodes = [vm.Node(f'{fast_mib}M'), vm.Node(f'{slow_mib}M', cpus=False, slow=True)]
    return vm.run(f'cd {shlex.quote(str(host.REPO))} && python3 -m bench.guest.{module} '
                  + shlex.quote(json.dumps(request)),
                  vm.Guest(nodes=nodes, hmat=True, icount=True, timeout=3600))


def check(result: vm.Result) -> None:
    if result.status or result.splats:
        raise host.Error(f'tiering failed (kernel log: {result.log}):\n{result.stderr}')


def follow(runs: Sequence[Run]) -> Iterator[Outcome]:
    """They share a boot."""
    if not runs:
        return
    mib = max(run.mapping['size'] for run in runs) // MIB + SPARE_MIB
    result = boot('capacity', [dataclasses.asdict(run) for run in runs],
                  SMALL_NODE_MIB if runs[0].room else mib, mib)
    for i, run in enumerate(runs):
        if f'{i}.json' in result.files and not result.splats:
            yield Outcome(run, json.loads(result.files[f'{i}.json']),
                          [result.files[f'{i}.{step}'] for step in range(len(run.steps))])
    check(result)
