# SPDX-License-Identifier: GPL-2.0
"""Monitor PostgreSQL's cgroup beside Redis, and then count both exactly.

    python3 -m bench.guest.service JSON
"""

import contextlib
import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from . import damon, memsim
from .damon import driver, write
from .programs import SOCKETS, Program
from .trials import lean_path

ROOT = '/sys/fs/cgroup'


@contextlib.contextmanager
def inside(cgroup: str) -> Iterator[None]:
    os.mkdir(f'{ROOT}/{cgroup}')
    write(f'{ROOT}/{cgroup}/cgroup.procs', 0)
    yield
    write(f'{ROOT}/cgroup.procs', 0)


def make_holes(size: int, grain: int) -> mmap.mmap:
    """Hold every second piece of some memory.  The free ones are handed out first."""
    held = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    for at in range(0, size, 2 * grain):
        held.madvise(mmap.MADV_DONTNEED, at, grain)
    return held


def postgres(inputs: Path, clients: int, pause: float) -> list[subprocess.Popen[bytes]]:
    """The clients stay outside the cgroup."""
    link = ['-h', SOCKETS, '-U', 'postgres']
    with inside('db'):
        # Backends that wait for overlayfs to copy a table would fail with EINTR.
        for table in inputs.glob('data/base/*/16???'):
            table.open('r+b').close()
        server = subprocess.Popen([inputs / 'bin/postgres', '-D', inputs / 'data', '-k', SOCKETS],
                                  user=(inputs / 'data').stat().st_uid, cwd='/')
    while subprocess.run([inputs / 'bin/pg_isready', '-q', *link]).returncode:
        if server.poll() is not None:
            raise SystemExit('PostgreSQL did not start')
        time.sleep(0.5)
    load = subprocess.Popen(
        [inputs / 'bin/pgbench', *link, '-n', '-M', 'prepared', '-T', '100000', '-c', str(clients),
         '--random-seed', '1', '-D', 'warm=0', '-D', f'pause={pause * 1e6:.0f}',
         '-f', inputs / 'requests', 'postgres'], stdout=subprocess.PIPE)
    # Each client prints its backend's pid when it is ready.
    ready = (line for line in load.stdout or () if line.strip().isdigit())
    if len(list(zip(range(clients), ready))) < clients:
        raise SystemExit('pgbench did not start')
    return [server, load]


def main() -> None:
    case, out = json.loads(sys.argv[1]), Path(os.environ['VM_OUT'])
    write(f'{ROOT}/cgroup.subtree_control', '+memory')
    write('/proc/sys/vm/compaction_proactiveness', 0)
    with make_holes(case['mixed_bytes'], case['grain']), inside('noisy'):
        neighbour = Program({'program': 'redis', 'inputs': f'{case["inputs"]}/redis',
                             'pause': case['redis_pause']})
    # Stopped, it costs the emulator nothing while the others start.
    neighbour.processes[-1].send_signal(signal.SIGSTOP)
    ours = postgres(Path(case['inputs'], 'postgres'), case['clients'], case['postgres_pause'])
    ours[-1].send_signal(signal.SIGSTOP)
    subprocess.run(['damo', 'start', '--cgroup', 'db'], check=True, stdout=2,
                   env={**os.environ, 'PATH': lean_path()})
    for client in neighbour.processes[-1], ours[-1]:
        client.send_signal(signal.SIGCONT)

    kdamond = driver.Kdamond(0)
    time.sleep(case['seconds'])
    (out / 'ranking').write_bytes(damon.ranking(kdamond))
    kdamond.state('off')
    events = range(int(kdamond.get(f'{driver.EVENTS}/nr_perf_events')))
    result = {name: sum(kdamond.stat(name, event) for event in events)
              for name in ('nr_credited', 'nr_unmatched', 'nr_lost')}

    memsim.count(0, case['later'], False)
    for client in neighbour.processes[-1], ours[-1]:
        client.send_signal(signal.SIGSTOP)
    neighbour.check()
    if any(process.poll() is not None for process in ours):
        raise SystemExit('PostgreSQL or pgbench ended early')
    (out / 'counts').write_bytes(memsim.get('exact_phys'))
    # It refuses a read that is no multiple of 8 bytes, as read_bytes() makes.
    with open('/proc/kpagecgroup', 'rb') as owners, (out / 'owners').open('wb') as copy:
        shutil.copyfileobj(owners, copy)
    print(json.dumps({
        **result, 'charged': int(damon.read(f'{ROOT}/db/memory.current')),
        'nr_processes': len(damon.read(f'{ROOT}/db/cgroup.procs').split()),
        **{name: os.stat(f'{ROOT}/{name}').st_ino for name in ('db', 'noisy')}}))


if __name__ == '__main__':
    main()
