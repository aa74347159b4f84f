#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Every allocation of start, commit and CPU online fails once.

Needs CONFIG_FAILSLAB and CONFIG_FAULT_INJECTION_DEBUG_FS, and kmemleak for
the last case.
"""

import itertools
import os
import time

from _damon_perf import kdamond
from _damon_perf_machine import (
    FAULTS, MAJOR_FAULTS, Target, busy_target, check_no_counters, online_cpus,
    pluggable_cpu, sampler, set_online, source)
from _damon_perf_test import (
    Skip, case, cases, check, check_eq, errno_of, main, mount_point, note,
    override, read, wait_for, write)

SOURCES = ('faults', 'sampler')
NO_ORDER = 99  # larger than any allocation


def allow_failures():
    debugfs = mount_point('debugfs')
    override(f'{debugfs}/failslab/ignore-gfp-wait', 'N')
    override(f'{debugfs}/failslab/verbose', 0)
    if os.path.exists(f'{debugfs}/fail_page_alloc'):
        override(f'{debugfs}/fail_page_alloc/ignore-gfp-wait', 'N')
        override(f'{debugfs}/fail_page_alloc/min-order', 0)
        override(f'{debugfs}/fail_page_alloc/verbose', 0)


def write_failing(nth, path, value):
    """Fail the nth allocation of a write.  Return (was there one, errno)."""
    fd = os.open(path, os.O_WRONLY)
    control = os.open('/proc/thread-self/fail-nth', os.O_RDWR)
    value, nth = value.encode(), str(nth).encode()
    os.write(control, nth)
    error = errno_of(os.write, fd, value)
    left = os.pread(control, 16, 0)
    os.write(control, b'0')
    os.close(control)
    os.close(fd)
    return int(left) == 0, error


def each_failure(path, value):
    """Write with each allocation failing in turn, and yield the errno.

    A slab's refill shifts the count of allocations, so that one can be passed
    over.  Hence two rounds in which pages do not count, before one with them.
    """
    min_order = f'{mount_point("debugfs")}/fail_page_alloc/min-order'
    faults = refused = 0
    for order in NO_ORDER, NO_ORDER, 0:
        if os.path.exists(min_order):
            write(min_order, order)
        for nth in itertools.count(1):
            injected, error = write_failing(nth, path, value)
            check(error is None or injected and error == 'ENOMEM',
                  f'{error} with allocation {nth} failing')
            refused += bool(error)
            yield error
            if not injected:
                break
            faults += 1
    note(f'{faults} faults injected, {refused} writes refused')
    check(refused > 3, 'the faults did not get through')


@case
def make_directories():
    allow_failures()
    k = kdamond()
    path = f'{k.ctx}/monitoring_attrs/perf_events/nr_perf_events'
    for error in each_failure(path, '1'):
        check_eq(read(path), '0' if error else '1', 'nr_perf_events')
        write(path, 0)


@cases(*SOURCES)
def start(name):
    allow_failures()
    event, command = source(name)
    target = Target()
    k = kdamond().stage([event], target)
    for error in each_failure(f'{k.dir}/state', 'on'):
        check_eq(k.running(), not error, f'running after {error}')
        if not error:
            k.wait_cpus(len(online_cpus()))
            k.state('off')
    check_no_counters()
    target.do(command, 0, 1 << 20)
    k.state('on')
    k.wait_more()


@cases(*SOURCES)
def commit(name):
    """One event stays, one is replaced."""
    allow_failures()
    event, command = source(name)
    target = Target()
    old, new = dict(FAULTS, config=2), event
    k = kdamond().start([MAJOR_FAULTS, old], target)
    k.set_events(MAJOR_FAULTS, new)
    for error in each_failure(f'{k.dir}/state', 'commit'):
        check(k.running(), f'kdamond stopped after {error}')
        k.wait_cpus(len(online_cpus()), index=1)
        if not error:
            k.commit(MAJOR_FAULTS, old)
            k.set_events(MAJOR_FAULTS, new)
    check_no_counters()
    target.do(command, 0, 1 << 20)
    k.state('commit')
    k.wait_more(index=1)


@case
def commit_inside_kdamond():
    """DAMON stops a kdamond whose commit fails late; counters must go too."""
    allow_failures()
    k = kdamond().stage([FAULTS], Target())
    event, stopped = sampler(), 0
    for nth in itertools.count(1):
        k.set_events(FAULTS)
        k.state('commit' if k.running() else 'on')
        k.set_events(event)
        control = f'/proc/{k.pid()}/fail-nth'
        k.stats()
        write(control, nth)
        error = errno_of(k.state, 'commit')
        try:
            injected = read(control) == '0'
            write(control, 0)
        except OSError:
            injected = True
        check(error is None or injected, f'{error} with no fault')
        if error and errno_of(k.state, 'update_schemes_stats'):
            wait_for('kdamond stop', lambda: not k.running())
            stopped += 1
        if not injected:
            break
    note(f'{nth - 1} faults injected, kdamond stopped {stopped} times')
    check(nth > 1, 'the faults did not get through')
    k.state('off')
    check_no_counters()


@cases(*SOURCES)
def cpu_online(name):
    """Counters are made in other tasks, so fail their slab cache instead."""
    event, command = source(name)
    allow_failures()
    cpu, nr_cpus = pluggable_cpu(), len(online_cpus())
    # Left to itself, it would move to the CPU that goes unsampled.
    target = busy_target(command, cpu=online_cpus()[0])
    k = kdamond().start([event], target)
    set_online(cpu, False)
    failslab = f'{mount_point("debugfs")}/failslab'
    override('/sys/kernel/slab/perf_event/failslab', 1)
    override(f'{failslab}/cache-filter', 'Y')
    override(f'{failslab}/times', -1)
    override(f'{failslab}/probability', 100)
    set_online(cpu, True)
    note(wait_for('an error', k.error))
    check_eq(k.wait_more()['nr_cpus'], nr_cpus - 1, 'nr_cpus')
    write(f'{failslab}/probability', 0)
    k.wait_cpus(nr_cpus)
    target.pin(cpu)
    wait_for('error clear', lambda: not k.error())
    k.wait_more()


@case
def kmemleak_finds_nothing():
    path = f'{mount_point("debugfs")}/kmemleak'
    if errno_of(write, path, 'scan'):
        raise Skip('needs kmemleak')
    # An object is reported at its second scan, if it is five seconds old.
    time.sleep(5)
    write(path, 'scan')
    with open(path) as f:
        leaks = [leak for leak in f.read().split('unreferenced object')
                 if 'damon' in leak or 'perf' in leak]
    check(not leaks, f'{len(leaks)} leaks:{"".join(leaks[:3])}')


main()
