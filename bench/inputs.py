# SPDX-License-Identifier: GPL-2.0
"""What the real programs read, made on the host, where that is fast."""

import os
import random
import shutil
from pathlib import Path

from scripts import host

NR_KEYS, VALUE_SIZE, ZIPF = 100_000, 1000, 0.99
BATCH, NR_BATCHES = 20, 25_000
PG_SCALE = 10

# pgbench's Zipf takes no exponent below 1.001.  The backend reads the tables
# itself, so that all of them are in its own page tables.
PGBENCH = rf'''
\if :warm = 0
SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey');
SELECT pg_backend_pid() AS pid \gset
\shell echo :pid
\set warm 1
\endif
\set aid 1 + permute(random_zipfian(0, {PG_SCALE} * 100000 - 1, 1.001), {PG_SCALE} * 100000)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\sleep :pause us
'''


def _batches(nr_used: int) -> list[list[int]]:
    """Zipf over shuffled keys, or else `nr_used` of them, equally often."""
    rng = random.Random(1)
    keys = rng.sample(range(NR_KEYS), nr_used or NR_KEYS)
    weights = None if nr_used else [rank ** -ZIPF for rank in range(1, NR_KEYS + 1)]
    drawn = rng.choices(keys, weights, k=BATCH * NR_BATCHES)
    return [drawn[i:i + BATCH] for i in range(0, len(drawn), BATCH)]


def _database(directory: Path) -> None:
    programs = max(Path('/usr/lib/postgresql').glob('*/bin'), default=None)
    if not programs:
        raise host.Error('PostgreSQL is missing: install postgresql')
    (directory / 'bin').symlink_to(programs)
    data, user = directory / 'data', []
    if not os.geteuid():  # which PostgreSQL refuses
        shutil.chown(directory, 'nobody')
        user = ['setpriv', '--reuid=nobody']

    def run(name: str, *args: str | Path) -> None:
        host.run([*user, directory / 'bin' / name, *args], directory)

    run('initdb', '-NU', 'postgres', '--no-locale', data)
    with (data / 'postgresql.conf').open('a') as file:
        file.write("listen_addresses = ''\nport = 5432\nshared_buffers = 160MB\n"
                   'autovacuum = off\nfsync = off\njit = off\nlog_min_messages = panic\n')
    run('pg_ctl', '-D', data, '-l', directory / 'log', '-o', f'-k {directory}', 'start')
    try:
        link: list[str | Path] = ['-h', directory, '-U', 'postgres']
        run('pgbench', *link, '-iqI', 'dtGvp', '-s', str(PG_SCALE), 'postgres')
        run('psql', *link, '-c', 'CREATE EXTENSION pg_prewarm')
    finally:
        run('pg_ctl', '-D', data, 'stop')


def prepare(program: str, nr_used: int, directory: Path) -> None:
    if program == 'postgres':
        _database(directory)
        batches = [PGBENCH]
    elif program == 'graph':
        host.run(['gcc', '-O2', '-Wall', '-o', directory / 'graph', 'bench/guest/graph.c'],
                 host.REPO)
        batches = [f'{root}\n' for root in range(NR_BATCHES)]
    elif program == 'redis':
        batches = [f'{text}ECHO DONE\r\n' for text in (
            f'DEBUG POPULATE {NR_KEYS} key {VALUE_SIZE}\r\n',
            *(''.join(f'GET key:{key}\r\n' for key in keys) for keys in _batches(nr_used)))]
    else:
        batches = [
            'CREATE TABLE t(k INTEGER PRIMARY KEY, v BLOB); INSERT INTO t SELECT value, '
            f"zeroblob({VALUE_SIZE}) FROM generate_series(0, {NR_KEYS - 1}); SELECT 'DONE';\n",
            *(f"SELECT sum(substr(v, -1) = x'00') || 'DONE' FROM t "
              f'WHERE k IN {tuple(keys)};\n' for keys in _batches(nr_used))]
    (directory / 'requests').write_text('\0'.join(batches))
