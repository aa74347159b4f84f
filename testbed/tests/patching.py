#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The guest survives while its kernel patches code that another CPU runs."""

import mmap
import os
import signal
import sys
import time

SECONDS = int(sys.argv[1])
# A static key in the page allocator
SWITCH = os.open('/proc/sys/vm/numa_stat', os.O_WRONLY)

child = os.fork()
if not child:
    os.sched_setaffinity(0, {1})
    while True:
        with mmap.mmap(-1, 1 << 16) as memory:
            memory.write(b'x' * len(memory))

os.sched_setaffinity(0, {0})
end, count = time.monotonic() + SECONDS, 0
while time.monotonic() < end:
    for value in b'0', b'1':
        os.pwrite(SWITCH, value, 0)
    count += 1
os.kill(child, signal.SIGKILL)
print(f'switched off and on {count} times')
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
