# SPDX-License-Identifier: GPL-2.0
"""Tiering real programs: "damo tier" and its peers, by a model of the time that they cost."""

import json
import re
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import inputs, page, placement
from .trial import MIB, PAGE, Json, size_text

# Seconds that the client sleeps after each batch.
PAUSES = {'redis': 0.002, 'postgres': 0.0005, 'graph': 0.002}
LLC = MIB
WARM_S, SECONDS = 60, 8
SLOW_MIB = 1024

FAST_NS, SLOW_NS = 100, 250
GUEST_NS, INSTRUCTION_NS = 2, 0.5  # for an instruction: in the guest, and in the model
NEAR = 1.1

NONE, OURS, BALANCING, DAMON = 'no tiering', 'damo tier', 'NUMA balancing', 'page-table DAMON'
COMMAND = 'damo tier --perf_event memsim/cache-misses,period=auto/'


def _balancing(scan_ms: int = 0, hot_ms: int = 1000, mib: int = 65536) -> Json:
    """Scans are timed by the task's CPU time, so a program that pauses needs a short period."""
    knobs = {'hot_threshold_ms': hot_ms, 'scan_delay_ms': scan_ms or 1000,
             'scan_period_min_ms': scan_ms or 1000, 'scan_period_max_ms': scan_ms or 60000}
    return {'balancing': {
        **{f'/sys/kernel/debug/sched/numa_balancing/{name}': n for name, n in knobs.items()},
        '/proc/sys/kernel/numa_balancing_promote_rate_limit_MBps': mib}}


def _damon(tuner: str = 'temporal', mib: int = 200, percent: int = 4, regions: int = 10) -> Json:
    return {'damon': {'tuner': tuner, 'quota': mib * MIB, 'access_bp': 100 * percent,
                      'min_regions': regions}}


# The first of each peer has its defaults.
RUNS: dict[tuple[str, str], Json] = {
    (OURS, 'the process'): {'command': f'{COMMAND} --target_pid $PID'},
    (OURS, 'the machine'): {'command': COMMAND},
    (BALANCING, 'defaults'): _balancing(),
    (BALANCING, 'scans 200 ms apart'): _balancing(200),
    (BALANCING, 'scans 200 ms apart, hot within 100 ms'): _balancing(200, 100),
    (BALANCING, 'scans 50 ms apart, hot within 20 ms, 8 MB/s'): _balancing(50, 20, 8),
    (DAMON, 'defaults'): _damon('consist'),
    (DAMON, 'temporal tuner'): _damon(),
    (DAMON, 'temporal tuner, 8 MiB/s'): _damon(mib=8),
    (DAMON, 'temporal tuner, 32 MiB/s, goal 20%, 200 regions'):
        _damon(mib=32, percent=20, regions=200),
    **{(BALANCING, f'usual watermarks, {name}'): {**_balancing(*args), 'usual_watermarks': True}
       for name, args in (('defaults', ()), ('scans 200 ms apart', (200,)),
                          ('scans 200 ms apart, hot within 100 ms', (200, 100)))},
}


def _label(program: str, method: str, setting: str = '') -> str:
    return '; '.join(filter(None, (program, method, setting)))


def _reduce(raw: Json, misses: bytes, size: int) -> Json:
    pages = list(struct.iter_unpack('<QQ', misses))
    counts = sorted((count for _, count in pages), reverse=True)
    return {**raw, 'size': size, 'misses': sum(counts), 'best': sum(counts[:size // PAGE]),
            'fast': sum(count for at, count in pages if at < raw['slow_start'])}


def _boot(program: str, chosen: list[tuple[str, str]]) -> Iterator[tuple[str, Json]]:
    """Each boot begins without tiering, and the others' CPU time is set against that."""
    with tempfile.TemporaryDirectory() as directory:
        inputs.prepare(program, 0, Path(directory))
        result = placement.boot('peers', {
            'program': program, 'inputs': directory, 'pause': PAUSES[program], 'llc': LLC,
            'warm_s': WARM_S, 'seconds': SECONDS, 'runs': [{}, *(RUNS[key] for key in chosen)]},
            placement.SMALL_NODE_MIB, SLOW_MIB)
    rows = [_reduce(json.loads(result.files[f'{i}.json']), result.files[f'{i}.misses'],
                    int(result.files['size']))
            for i in range(len(chosen) + 1) if f'{i}.json' in result.files and not result.splats]
    for key, row in zip([(NONE, ''), *chosen], rows):
        work_ns = rows[0]['busy_ns'] * row['accesses'] / rows[0]['accesses']
        yield _label(program, *key), {**row, 'extra_ns': row['busy_ns'] - work_ns}
    placement.check(result)


def measure(match: str) -> Iterator[tuple[str, Json]]:
    for program in PAUSES:
        chosen = [key for key in RUNS if re.search(match, f'peers: {_label(program, *key)}')]
        # What NUMA balancing promotes depends on the runs before it in the same boot.
        alone = [key for key in chosen if key[0] == BALANCING]
        for group in [key for key in chosen if key not in alone], *([key] for key in alone):
            if group:
                yield from _boot(program, group)


def _stall(row: Json, fast: str = 'fast') -> float:
    """Nanoseconds for each access of the program."""
    return float((FAST_NS * row[fast] + SLOW_NS * (row['misses'] - row[fast])) / row['accesses'])


def _cost(row: Json) -> float:
    """The method's CPU time, likewise."""
    return float(max(row['extra_ns'], 0) * INSTRUCTION_NS / GUEST_NS / row['accesses'])


def _paused(row: Json) -> float:
    return _stall(row) + _cost(row)


def _busy(row: Json) -> float:
    """Without pauses the work is done sooner, and the method runs for only that long."""
    work_ns = (row['busy_ns'] - row['extra_ns']) * INSTRUCTION_NS / GUEST_NS
    part = (work_ns + _stall(row) * row['accesses']) / (row['seconds'] * 1e9)
    return _stall(row) + _cost(row) * float(min(part, 1))


def _program(program: str, data: Json) -> str:
    base = data[_label(program, NONE)]
    rows = {key: data[_label(program, *key)] for key in ((NONE, ''), *RUNS)
            if _label(program, *key) in data}
    unit, best = _stall(base), _stall(base, 'best')
    table = [[', '.join(filter(None, key)), f'{row["fast"] / row["misses"]:.2f}',
              f'{row["fast_used"] / MIB:.0f}', f'{row["migrated"] / row["seconds"] / MIB:.1f}',
              *(f'{ns / unit:.2f}' for ns in (_stall(row), _paused(row), _busy(row)))]
             for key, row in rows.items()]
    table.append(['best static placement', f'{base["best"] / base["misses"]:.2f}',
                  f'{base["size"] / MIB:.0f}', '0.0', *[f'{best / unit:.2f}'] * 3])
    text = (f'**{program}** makes {base["misses"] / base["seconds"]:,.0f} misses a second, and '
            f'keeps the CPU {base["busy_ns"] / base["seconds"] / 1e9:.0%} busy.')
    peers = [row for key, row in rows.items() if key[0] != OURS]
    verdicts = []
    for key in (key for key in rows if key[0] == OURS):
        for when, total in ('With its cost', _paused), ('With no pauses', _busy):
            own, peer = total(rows[key]), min(map(total, peers))
            verdicts.append([', '.join(key), when, f'{own / peer:.2f}: {page.verdict(own < peer)}',
                             f'{own / best:.2f}: {page.verdict(own <= NEAR * best)}'])
    missing = [f'"{", ".join(key)}"' for key in RUNS if _label(program, *key) not in data]
    return page.join(
        text + f' These have not been measured: {"; ".join(missing)}.' * bool(missing),
        page.table(['Method', 'Misses on fast', 'On fast, MiB', 'Migrated, MiB/s', 'Stall',
                    'With its cost', 'With no pauses'], table),
        page.table(['Method', 'Time', 'Over the best peer, below 1',
                    f'Over the best placement, at most {NEAR}'], verdicts))


def render(data: Json) -> str:
    return page.join(
        '## Tiering real programs',
        f"""**These times are a model.** `make bench ONLY=peers` runs Redis and PostgreSQL as
[above](#real-programs), and a server that searches a graph of a million vertices
breadth-first. The fast node has room for a quarter of the program, and starts with pages
chosen by chance. Its watermarks are set low, so that all methods have about the same room.
`damo tier` runs with its defaults, once for the server's process and once for
the whole machine, on which the peers always work. After {WARM_S} s, the misses of a
modelled cache of {size_text(LLC)} are counted exactly for {SECONDS} s, so what a method spent to
get there is left out. One run each, so a round of migration that falls into those seconds can
multiply a method's cost.

"Stall" takes {FAST_NS} ns for a miss on the fast node and {SLOW_NS} ns on the slow one. The next
column adds all the CPU time beyond that of the same work without tiering, which covers sampling,
faults, scans and migration, at {INSTRUCTION_NS} ns for an instruction. The clients pause most of
the time, which is cheap to emulate but sets a whole second of each method's cost against little
work. So the last column works out what a busy program would see, if each method kept its placement
and its share of the CPU. All three are relative to no tiering. The targets are to take less time
than every peer, and at most {NEAR} times that of the best static placement. That placement is
chosen from the very misses that judge it, and costs nothing.

NUMA balancing runs in its tiering mode, with demotion. Low watermarks slow that demotion, so it
also runs with the usual ones, on a node that is wider by as much. It can then hold more than
the others. Each of its runs has a boot of its own, because NUMA balancing can promote far less
after another run, for a reason that is not known. The other methods share a boot.
Page-table DAMON runs the recipe of the kernel's `samples/damon/mtier.c`,
which has quota goals and tuned intervals. Its
default tuner starts from a quota of next to nothing, and is slow to raise it.""",
        *(_program(program, data) if _label(program, NONE) in data else
          f'**{program}** has not been measured.' for program in PAUSES))
