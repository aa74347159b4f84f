# SPDX-License-Identifier: GPL-2.0
"""The patched source trees in the cache."""

from .host import CACHE, REPO
from .series import Driver, Series

LINUX = Series(REPO, CACHE / 'linux',
               Driver('testbed/memsim/kernel', 'drivers/perf/memsim'))
DAMO = Series(REPO / 'damo', CACHE / 'damo')
DAMO_STOCK = CACHE / 'damo-stock'


def linux() -> Series:
    return LINUX


def damo() -> Series:
    return DAMO
