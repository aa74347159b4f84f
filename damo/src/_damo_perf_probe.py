# SPDX-License-Identifier: GPL-2.0

"""
Try an event on this process.  A driver may list one that gives no addresses,
as PEBS does in a KVM guest, and only its samples show that.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import struct
from typing import Iterator

import _damo_pmu
from _damon_perf import PerfEvent

# The numbers of perf_event_open() and PERF_EVENT_IOC_REFRESH
calls = {'x86_64': (298, 0x2402), 'aarch64': (241, 0x2402),
         'ppc64': (319, 0x20002402), 'ppc64le': (319, 0x20002402)}

# From linux/perf_event.h
sample_addr = 1 << 3
format_time_running = 1 << 1
flag_disabled = 1 << 0
flag_exclude_guest = 1 << 20
precise_ip_shift = 15
record_sample = 9
data_head_offset = 1024

# The PMU's own refusals.  Any other error is about us, not about the event.
refusals = [errno.EINVAL, errno.EOPNOTSUPP, errno.ENOENT]

period = 1024
# Perf stops the event after so many, and they fit into one page.
max_samples = 200
# In each round, the interpreter makes some 100,000 accesses.
nr_rounds = 20


def open_event(event: PerfEvent, call: int, flags: int) -> int:
    attr = struct.pack(
            'IIQQQQQIIQQ', event.type, 72, event.config, period, sample_addr,
            format_time_running,
            flags | flag_disabled | event.precise_ip << precise_ip_shift,
            1, 0, event.config1, event.config2)
    fd = int(ctypes.CDLL(None, use_errno=True).syscall(
            ctypes.c_long(call), ctypes.create_string_buffer(attr),
            *map(ctypes.c_long, [0, -1, -1, 0])))
    # As the kernel's own counters: a mediated vPMU needs it, IBS refuses it.
    if fd < 0 and flags:
        return open_event(event, call, 0)
    if fd < 0:
        raise OSError(ctypes.get_errno(), 'perf_event_open')
    return fd


def addresses_in(ring: mmap.mmap) -> Iterator[int]:
    head, = struct.unpack_from('Q', ring, data_head_offset)
    at = mmap.PAGESIZE
    while at < min(mmap.PAGESIZE + head, len(ring) - 16):
        kind, _, size, address = struct.unpack_from('IHHQ', ring, at)
        if kind == record_sample:
            yield address
        at += size


@contextlib.contextmanager
def on_cpus_of(event: PerfEvent) -> Iterator[None]:
    '''A hybrid CPU's event counts only on its own type of core.'''
    pmu = _damo_pmu.pmu_of_type(event.type)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed & (pmu.cpus() if pmu else set()) or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def take_samples(event: PerfEvent) -> list[int] | None:
    '''The samples' addresses, or None if the event had no chance to give one.'''
    call, refresh = calls[os.uname().machine]
    # Larger than the inner caches, for the events that leave their hits out.
    memory = bytearray(4 << 20)
    with open(open_event(event, call, flag_exclude_guest), 'rb', 0) as f, \
            mmap.mmap(f.fileno(), 3 * mmap.PAGESIZE) as ring, on_cpus_of(event):
        fcntl.ioctl(f, refresh, max_samples)
        for _ in range(nr_rounds):
            for at in range(0, len(memory), 4096 + 64):
                memory[at] ^= 1
            found = list(addresses_in(ring))
            if any(map(is_address, found)) or len(found) >= max_samples:
                break
        count, time_running = struct.unpack('QQ', f.read(16))
    # POWER counts only the few accesses that it follows.
    too_rare = not found and 0 < count < 8 * period
    return None if too_rare or not time_running else found


def is_address(value: int) -> bool:
    '''For none, PEBS and IBS say 0, and POWER says all ones.'''
    return value not in [0, (1 << 64) - 1]


def is_useless(event: PerfEvent) -> bool:
    '''False if that cannot be told, as while DAMON has IBS's one counter.'''
    if os.uname().machine not in calls:
        return False
    try:
        found = take_samples(event)
    except OSError as e:
        return e.errno in refusals
    if found is None or (not found and event.may_be_quiet):
        return False
    return not any(map(is_address, found))
