# SPDX-License-Identifier: GPL-2.0
"""Real programs under a steady load.  bench/inputs.py makes what they read."""

import array
import itertools
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from .damon import pagemap

Process = subprocess.Popen[bytes]
SOCKETS = '/dev/shm'
# What ends each reply to a batch of requests.
END = b'DONE\r\n'


class Program:
    """A server, and a client that prints the process to watch once it is ready."""

    def __init__(self, options: dict[str, Any]) -> None:
        start = {'redis': _redis, 'sqlite': _sqlite, 'postgres': _postgres, 'graph': _graph}
        self.processes = start[options['program']](Path(options['inputs']), options['pause'])
        # pgbench prints its version first.
        pids = (int(line) for line in self.processes[-1].stdout or () if line.strip().isdigit())
        self.pid = next(pids, 0)
        if not self.pid:
            raise SystemExit(f'the load on {options["program"]} did not start')

    def check(self) -> None:
        if any(process.poll() is not None for process in self.processes):
            raise SystemExit('the program or its client ended early')

    def resident(self) -> list[int]:
        """The addresses of the pages in memory."""
        pages = []
        for line in Path(f'/proc/{self.pid}/maps').read_text().splitlines():
            span, mode = line.split()[:2]
            start, end = (int(n, 16) for n in span.split('-'))
            if mode[0] == 'r':
                entries = array.array('Q', pagemap(self.pid, start, end))
                pages += [page << 12 for page, entry
                          in enumerate(entries, start >> 12) if entry >> 63]
        return pages


def _client(server: Process, link: socket.socket, inputs: Path, pause: float) -> Process:
    return subprocess.Popen(
        [sys.executable, '-m', __name__, inputs / 'requests', str(pause), str(server.pid)],
        stdin=link.fileno(), stdout=subprocess.PIPE)


def _connect(server: Process, path: str) -> socket.socket:
    link = socket.socket(socket.AF_UNIX)
    while link.connect_ex(path):
        if server.poll() is not None:
            raise SystemExit(f'{server.args!r} did not start')
        time.sleep(0.1)
    return link


def _redis(inputs: Path, pause: float) -> list[Process]:
    server = subprocess.Popen(
        ['redis-server', '--port', '0', '--unixsocket', f'{SOCKETS}/redis', '--save', '',
         '--enable-debug-command', 'yes'], stdout=subprocess.DEVNULL)
    with _connect(server, f'{SOCKETS}/redis') as link:
        return [server, _client(server, link, inputs, pause)]


def _on_stdin(command: list[str], inputs: Path, pause: float) -> list[Process]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        server = subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno())
        return [server, _client(server, ours, inputs, pause)]


def _sqlite(inputs: Path, pause: float) -> list[Process]:
    return _on_stdin(['sqlite3', '-bail', '-newline', '\r\n', ':memory:'], inputs, pause)


def _graph(inputs: Path, pause: float) -> list[Process]:
    return _on_stdin([str(inputs / 'graph')], inputs, pause)


def _postgres(inputs: Path, pause: float) -> list[Process]:
    data, programs = inputs / 'data', inputs / 'bin'
    server = subprocess.Popen(
        [programs / 'postgres', '-D', data, '-k', SOCKETS], user=data.stat().st_uid, cwd='/')
    while subprocess.run([programs / 'pg_isready', '-qh', SOCKETS, '-U', 'postgres']).returncode:
        _connect(server, f'{SOCKETS}/.s.PGSQL.5432').close()
    return [server, subprocess.Popen(
        [programs / 'pgbench', '-h', SOCKETS, '-U', 'postgres', '-n', '-M', 'prepared',
         '-T', '100000', '--random-seed', '1', '-D', 'warm=0', '-D', f'pause={pause * 1e6:.0f}',
         '-f', inputs / 'requests', 'postgres'], stdout=subprocess.PIPE)]


def _ask(requests: str, pause: str, pid: str) -> None:
    """The first batch stores the data.  Batches keep the client's own accesses few."""
    def ask(batch: bytes) -> None:
        os.write(0, batch)
        reply = b''
        while not reply.endswith(END):
            if not (more := os.read(0, 65536)):
                raise SystemExit('the server has gone')
            reply = reply[-len(END):] + more

    first, *batches = Path(requests).read_bytes().split(b'\0')
    ask(first)
    print(pid, flush=True)
    for batch in itertools.cycle(batches):
        ask(batch)
        time.sleep(float(pause))


if __name__ == '__main__':
    _ask(*sys.argv[1:])
