#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Keep the static keys of perf's fault events on for the rest of the boot.

Patching a key on the page fault path puts an int3 there for a moment.  A guest
under multi-threaded TCG has run that int3 after it was gone, and died.  With
one more user the keys never flip, and still take the hotplug lock.
"""

import ctypes
import os
import signal
import struct

_PERF_EVENT_OPEN = 298  # x86-64
_SOFTWARE, _ATTR_SIZE, _DISABLED = 1, 64, 1
_FAULTS, _MINOR_FAULTS, _MAJOR_FAULTS = 2, 5, 6


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for config in _FAULTS, _MINOR_FAULTS, _MAJOR_FAULTS:
        attr = struct.pack('IIQ24xQ16x', _SOFTWARE, _ATTR_SIZE, config, _DISABLED)
        if libc.syscall(_PERF_EVENT_OPEN, attr, -1, 0, -1, 0) < 0:
            raise OSError(ctypes.get_errno(), 'perf_event_open')
    if not os.fork():
        os.closerange(0, 3)
        signal.pause()


main()
