# SPDX-License-Identifier: GPL-2.0
"""Real programs under a steady, skewed load."""

import array
import itertools
import os
import socket
import subprocess
import sys
import time

SOCKET = '/dev/shm/redis.sock'
NR_ROWS = 100000
VALUE_SIZE = 1000
BATCH = 50

# A key is NR_ROWS * u^4 for a uniform u, so 1% of the keys get 32% of the
# look-ups.  Keys are popular in the order in which they were stored.
SKEW = 4

SQL = f'''
CREATE TABLE t(k INTEGER PRIMARY KEY, v BLOB);
INSERT INTO t SELECT value, zeroblob({VALUE_SIZE})
    FROM generate_series(0, {NR_ROWS - 1});
SELECT 'ready';
SELECT count(*) FROM generate_series(1, 1000000000) CROSS JOIN t
    ON k = CAST({NR_ROWS} * pow(value * 2654435761 % 4294967296 / 4294967296.0,
                                {SKEW}) AS INTEGER)
    WHERE substr(v, -1) = x'00';
'''


class Program:
    def __init__(self, name: str) -> None:
        self.processes = _redis() if name == 'redis' else _sqlite()
        self.pid = self.processes[0].pid
        output = self.processes[-1].stdout
        if not output or output.readline() != b'ready\n':
            raise SystemExit(f'the load on {name} did not start')

    def check(self) -> None:
        if any(process.poll() is not None for process in self.processes):
            raise SystemExit('the program or its client ended early')

    def resident(self) -> list[int]:
        """The addresses of the pages in memory."""
        pages = []
        with open(f'/proc/{self.pid}/pagemap', 'rb') as pagemap, \
                open(f'/proc/{self.pid}/maps') as maps:
            for line in maps:
                span, mode = line.split()[:2]
                start, end = (int(n, 16) >> 12 for n in span.split('-'))
                if mode[0] == 'r':
                    entries = array.array('Q', os.pread(
                        pagemap.fileno(), (end - start) * 8, start * 8))
                    pages += [page << 12 for page, entry
                              in enumerate(entries, start) if entry >> 63]
        return pages

    def close(self) -> None:
        for process in reversed(self.processes):
            process.kill()
            process.wait()


def _sqlite() -> list['subprocess.Popen[bytes]']:
    return [subprocess.Popen(['stdbuf', '-oL', 'sqlite3', ':memory:', SQL],
                             stdout=subprocess.PIPE)]


def _redis() -> list['subprocess.Popen[bytes]']:
    server = subprocess.Popen(
        ['redis-server', '--port', '0', '--unixsocket', SOCKET, '--save', '',
         '--enable-debug-command', 'yes'], stdout=subprocess.DEVNULL)
    with socket.socket(socket.AF_UNIX) as client:
        while client.connect_ex(SOCKET):
            if server.poll() is not None:
                raise SystemExit('redis-server did not start')
            time.sleep(0.1)
        client.sendall(b'DEBUG POPULATE %d key %d\r\n' % (NR_ROWS, VALUE_SIZE))
        if client.recv(100) != b'+OK\r\n':
            raise SystemExit('redis-server did not fill its keys')
        return [server, subprocess.Popen([sys.executable, '-m', __name__],
                                         stdin=client.fileno(),
                                         stdout=subprocess.PIPE)]


def _ask_redis(client: socket.socket) -> None:
    """Batches keep the client's own accesses few, and the server's buffers small."""
    keys = [NR_ROWS * (i * 2654435761 % 2**32 / 2**32) ** SKEW
            for i in range(NR_ROWS // 2 // BATCH * BATCH)]
    batches = [b'GET key:%d\r\n' * BATCH % tuple(keys[i:i + BATCH])
               for i in range(0, len(keys), BATCH)]
    replies = bytearray(BATCH * (len(b'$%d\r\n\r\n' % VALUE_SIZE) + VALUE_SIZE))
    print('ready', flush=True)
    for batch in itertools.cycle(batches):
        client.sendall(batch)
        client.recv_into(replies, 0, socket.MSG_WAITALL)


if __name__ == '__main__':
    _ask_redis(socket.socket(fileno=0))
