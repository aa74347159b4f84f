# SPDX-License-Identifier: GPL-2.0
"""An ordinary perf_event_open(2) user with a mapped ring, on x86-64."""

import bisect
import collections
import ctypes
import mmap
import os
import struct

from .damon import machine

IP, TID, ADDR, CPU, DATA_SRC, PHYS_ADDR = (
    1 << bit for bit in (0, 1, 3, 7, 15, 19))
RING = 16 << 20
_SYS_PERF_EVENT_OPEN = 298
_FREQ = 1 << 10
_RECORD_SAMPLE = 9


class Recorder:
    """Records on CPU 0 until the ring is full; nothing reads it meanwhile."""

    def __init__(self, pmu: str, config: int, fields: int, *, pid: int = -1,
                 freq: int = 0, period: int = 0) -> None:
        attr = struct.pack('<IIQQQQQ', machine.pmu_type(pmu), 128, config,
                           freq or period, fields, 0, _FREQ if freq else 0)
        self.fd = ctypes.CDLL(None, use_errno=True).syscall(
            _SYS_PERF_EVENT_OPEN, attr.ljust(128, b'\0'), pid, 0, -1, 0)
        if self.fd < 0:
            raise OSError(ctypes.get_errno(), 'perf_event_open failed')
        self.ring = mmap.mmap(self.fd, mmap.PAGESIZE + RING)

    def finish(self) -> bytes:
        head, = struct.unpack_from('<Q', self.ring, 1024)
        if head > RING - mmap.PAGESIZE:
            raise SystemExit("perf's ring filled up")
        data = self.ring[mmap.PAGESIZE:mmap.PAGESIZE + head]
        self.ring.close()
        os.close(self.fd)
        return data


def start_profile(pid: int) -> Recorder:
    """Sample where a kernel thread runs, with cpu-clock."""
    return Recorder('software', 0, IP, pid=pid, period=23000)


def finish_profile(recorder: Recorder) -> dict[str, int]:
    """Samples by kernel function."""
    data, offset = recorder.finish(), 0
    with open('/proc/kallsyms') as file:
        symbols = sorted(file)
    hits: collections.Counter[str] = collections.Counter()
    while offset < len(data):
        kind, _, size, ip = struct.unpack_from('<IHHQ', data, offset)
        if kind == _RECORD_SAMPLE:
            line = symbols[bisect.bisect(symbols, f'{ip:016x}~') - 1]
            hits[line.split()[2]] += 1
        offset += size
    return dict(hits.most_common())
