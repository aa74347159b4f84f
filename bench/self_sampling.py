# SPDX-License-Identifier: GPL-2.0
"""A process that runs one workload and samples itself.

Arguments: the sampler's library, a directory for the results, and the workload.
"""

import ctypes
import json
import random
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

SIZE = 1 << 30
PERIOD_US = 200  # the default of 5,000 a second, all on one CPU
SAMPLES, HOT_SAMPLES = 4000, 25000
BURSTS, BURST_STEPS = 200, 1000
TIMED, ROUNDS = ('loads', 'chase', 'sqlite3', 'python'), 100
# Of each hot set, the number of pieces and their size.
HOT_SETS = {'contiguous': (1, 128 << 20), 'scattered': (4096, 64 << 10)}

Batch = Callable[[], object]


def sqlite() -> Batch:
    """Lookups and updates by key in a table in memory.  Each batch is two statements."""
    db = sqlite3.connect(':memory:', isolation_level=None)
    count = 'with recursive n(i) as (select 1 union all select i + 1 from n where i < {}) '
    db.execute('create table t(k integer primary key, n, v)')
    db.execute(count.format(400000) + 'insert into t select i, 0, hex(zeroblob(100)) from n')
    keys = count + 'select abs(random()) % 400000 from n'

    def batch() -> None:
        db.execute(f'select sum(length(v)) from t where k in ({keys.format(2000)})').fetchall()
        db.execute(f'update t set n = n + 1 where k in ({keys.format(500)})')
    return batch


def python() -> Batch:
    """The interpreter, on random entries of a large dictionary."""
    table = {f'key{i}': [i] for i in range(500000)}

    def batch() -> None:
        for _ in range(4000):
            entry = table[f'key{random.randrange(500000)}']
            entry[0] += len(entry)
    return batch


def hot_chunks(name: str) -> list[int]:
    nr, size = HOT_SETS[name]
    return random.Random(1).sample(range(SIZE // size), nr)


def main(library: str, directory: str, name: str) -> None:
    lib = ctypes.CDLL(library)
    result: dict[str, Any] = {}
    for function in lib.map_memory, lib.sampler_time, lib.sampler_time_clock:
        function.restype = ctypes.c_long
    if name in ('sqlite3', 'python'):
        batch = ctypes.CFUNCTYPE(None)(sqlite() if name == 'sqlite3' else python())
    else:
        result['start'] = lib.map_memory(ctypes.c_size_t(SIZE))
        batch = getattr(lib, f'run_{"hot" if name in HOT_SETS else name}')
    if name == 'chase':
        lib.prepare_chase()
    if name in HOT_SETS:
        nr, size = HOT_SETS[name]
        chunks = (ctypes.c_uint32 * nr)(*hot_chunks(name))
        lib.prepare_hot(chunks, ctypes.c_size_t(nr), ctypes.c_size_t(size))

    long = ctypes.c_long
    found = (ctypes.c_uint64 * (HOT_SAMPLES if name in HOT_SETS else SAMPLES))()
    lib.sampler_sample(batch, long(PERIOD_US), long(len(found)),
                       f'{directory}/samples'.encode(), found)
    result['found'] = list(found)
    if name not in HOT_SETS:
        # The other programs are a few short loops.
        bursts, gap_us = (BURSTS, 500) if name in ('sqlite3', 'python') else (BURSTS // 10, 20000)
        lib.sampler_step(batch, long(BURST_STEPS), long(bursts), long(gap_us),
                         f'{directory}/steps'.encode())
    if name in TIMED:
        kinds = [('sampler_time', 0), ('sampler_time_clock', PERIOD_US),
                 ('sampler_time', PERIOD_US)]
        result['times'] = []
        for _ in range(ROUNDS):
            times = {kind: getattr(lib, kind[0])(batch, long(kind[1]))
                     for kind in random.sample(kinds, len(kinds))}
            result['times'].append([times[kind] for kind in kinds])
    lib.snapshot_memory(f'{directory}/memory'.encode())
    Path(directory, 'json').write_text(json.dumps(result))


if __name__ == '__main__':
    main(*sys.argv[1:])
