#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Samples follow the target's address space, whatever its tasks do."""

import os

from _damon_perf import kdamond
from _damon_perf_machine import (
    AREA, HOT, OTHER, SIZE, Target, busy_target, check_no_counters, sampler,
    source)
from _damon_perf_test import (
    HERE, Skip, case, cases, check, check_eq, main, read, wait_for)

SOURCES = ('faults', 'sampler')


@cases(*SOURCES)
def last_exit_releases_counters(name):
    event, command = source(name)
    first, second = busy_target(command), busy_target(command, OTHER)
    k = kdamond().stage([event])
    k.set_targets('fvaddr', [first.pid, second.pid])
    k.state('on')
    k.wait_more()
    first.kill()
    k.wait_hot(OTHER, target=1)
    second.kill()
    wait_for('kdamond stop', lambda: not k.running())
    check_no_counters()
    check_eq(k.stats()['nr_cpus'], 0, 'nr_cpus')


@cases(*SOURCES)
def target_execs(name):
    event, command = source(name)
    target = busy_target(command)
    k = kdamond().start([event], target)
    k.wait_hot()
    target.do('exec')
    target.do(command, *OTHER)
    k.wait_hot(OTHER)


@case
def forked_child_is_not_the_target():
    target = Target()
    k = kdamond().start([sampler()], target)
    target.do('fork')
    target.do('access', *HOT)
    check_eq(k.wait_more('nr_unmatched', 500)['nr_credited'], 0, 'credited')


@cases('thread', 'clone')
def later_task_in_the_same_memory(how):
    target = Target()
    k = kdamond().start([sampler()], target)
    k.aggregations(1)
    check(target.do(how) != target.pid, 'no new task')
    target.do('access', *HOT)
    k.wait_hot()


@case
def target_named_by_thread_id():
    """The named thread sleeps, and a third one does the work."""
    target = Target()
    tid = target.do('thread')
    target.do('thread')
    target.do('access', *HOT)
    k = kdamond().stage([sampler()], target)
    k.set('targets/0/pid_target', tid)
    k.state('on')
    k.wait_hot()


@case
def target_is_32_bit():
    program, area = f'{HERE}/perf_target_32', 0xa0000000
    try:
        target = Target(argv=[program])
    except OSError as e:
        raise Skip(f'cannot run {program}: {e.strerror}')
    k = kdamond().start([sampler()], target, ranges=[(area, area + SIZE)])
    k.wait_hot(base=area)


def in_pid_namespace(*argv):
    if not os.path.exists('/proc/self/ns/pid'):
        raise Skip('needs CONFIG_PID_NS')
    return ['unshare', '--pid', '--fork', *argv]


@case
def target_in_pid_namespace():
    """Two processes are pid 1 of a namespace each; one is the target."""
    argv = in_pid_namespace(f'{HERE}/perf_target', str(SIZE), 'empty')
    target, twin = busy_target(argv=argv), busy_target(where=OTHER, argv=argv)
    check_eq(twin.do('thread'), 2, 'id inside the namespace')
    twin.do('access', *OTHER)
    target.pid = next(
        int(pid) for pid in os.listdir('/proc') if pid.isdigit() and
        int(pid) > target.child and parent_of(pid) == target.child)
    k = kdamond().start([sampler()], target)
    k.wait_hot()
    k.check_cold(AREA + OTHER[0], OTHER[1])


def parent_of(pid):
    try:
        return int(read(f'/proc/{pid}/stat').rpartition(')')[2].split()[1])
    except OSError:
        return None


@case
def writer_in_pid_namespace():
    """pid_target is a pid as the task that writes 'on' sees it."""
    k = kdamond().stage([sampler()])
    k.set_targets('fvaddr', [1])
    script = f'echo on > {k.dir}/state; exec {HERE}/perf_target {SIZE} empty'
    busy_target(argv=in_pid_namespace('sh', '-c', script))
    k.wait_hot()


main()
