# SPDX-License-Identifier: GPL-2.0

"""
A process whose hot memory is known, for 'damo perf_check'.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import random
import signal
import struct

spot_size = 2 << 20
# One spot in this many is hot.
hot_one_in = 8

# Each access is to another page and cache line, out of a prefetcher's reach.
stride = 4096 + 64


class Workload:
    '''Nine accesses in ten go to the hot spots, and the rest anywhere.'''

    def __init__(self, size: int) -> None:
        nr_spots = size // spot_size
        self.size = nr_spots * spot_size
        self.memory = mmap.mmap(-1, self.size + spot_size, mmap.MAP_PRIVATE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        first = -self.address % spot_size
        self.spots = range(first, first + self.size, spot_size)
        self.random = random.Random(0)
        self.hot = self.random.sample(self.spots, nr_spots // hot_one_in)
        self.progress = ctypes.c_ulong.from_buffer(mmap.mmap(-1, 8))
        self.pid = 0

    def touch(self, spot: int, offset: int, step: int) -> None:
        # Python runs these as tight loops: one of loads, one of stores.
        part = slice(spot + offset, spot + spot_size, step)
        self.memory[part] = self.memory[part]

    def run(self, parent: int) -> None:
        try:
            self.memory.madvise(mmap.MADV_HUGEPAGE)
        except OSError:
            pass    # small pages will do
        for spot in self.spots:
            self.touch(spot, 0, mmap.PAGESIZE)
        while os.getppid() == parent:
            offset = self.random.randrange(0, stride, 64)
            for spot in self.random.choices(self.hot, k=9):
                self.touch(spot, offset, stride)
            self.touch(self.random.choice(self.spots), offset, stride)
            self.progress.value += 1

    def start(self) -> None:
        parent = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self.run(parent)
            finally:
                os._exit(1)

    def alive(self) -> bool:
        return os.waitid(os.P_PID, self.pid,
                         os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)

    def probes(self) -> list[tuple[int, bool]]:
        '''Addresses spread evenly over the memory, and if each is hot.'''
        hot = set(self.hot)
        step = spot_size // 8
        return [(self.address + spot + offset, spot in hot)
                for spot in self.spots
                for offset in range(step // 2, spot_size, step)]

    def physical_probes(self) -> tuple[list[tuple[int, bool]], bool]:
        '''The probes' physical addresses, and if they are in huge pages.'''
        probes = []
        nr_huge = 0
        with open('/proc/%d/pagemap' % self.pid, 'rb', buffering=0) as f:
            for address, hot in self.probes():
                entry, = struct.unpack('Q', os.pread(
                    f.fileno(), 8, address // mmap.PAGESIZE * 8))
                if entry >> 63:     # present
                    physical = (entry & ((1 << 55) - 1)) * mmap.PAGESIZE
                    probes.append((physical, hot))
                    nr_huge += (physical - address) % spot_size == 0
        return probes, nr_huge > len(probes) * 0.95
