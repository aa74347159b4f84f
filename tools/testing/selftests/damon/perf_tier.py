#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""The tier action, between the first two nodes that have memory."""

import ctypes
import glob
import os
import time

from _damon_perf import EVENTS, kdamond
from _damon_perf_machine import (
    AREA, HOT, MIB, OTHER, PAGE, SIZE, Target, meminfo_bytes, online_cpus,
    parse_list, sampler)
from _damon_perf_test import (
    Skip, case, cases, check, check_eq, defer, errno_of, main, mount_point,
    note, override, read, wait_for, write)

SYSCALLS = {'x86_64': dict(set_mempolicy=238, move_pages=279, vmsplice=278),
            'aarch64': dict(set_mempolicy=237, move_pages=239, vmsplice=75)}
POLICIES = dict(default=0, preferred=1, bind=2, interleave=3)
NODES = '/sys/devices/system/node'
KHUGEPAGED_SLEEP = ('/sys/kernel/mm/transparent_hugepage/khugepaged/'
                    'scan_sleep_millisecs')
TIER = 'schemes/0/tier'
LIMIT = 4 * MIB

libc = ctypes.CDLL(None, use_errno=True)


def syscall(name, *args):
    if os.uname().machine not in SYSCALLS:
        raise Skip('needs the numbers of this architecture\'s system calls')
    result = libc.syscall(SYSCALLS[os.uname().machine][name], *(
        ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args))
    check(result >= 0, f'{name}: {os.strerror(ctypes.get_errno())}')


def nodes():
    """Return the fast node and the slow one."""
    found = os.path.exists(NODES) and parse_list(read(f'{NODES}/has_memory'))
    if not found or len(found) < 2:
        raise Skip('needs two nodes with memory')
    override('/proc/sys/kernel/numa_balancing', 0)
    return found[:2]


def bytes_on(node, pid, offset=0, length=SIZE, base=AREA):
    count = length // PAGE
    pages = (ctypes.c_ulong * count)(
        *range(base + offset, base + offset + length, PAGE))
    status = (ctypes.c_int * count)()
    syscall('move_pages', pid, count, pages, 0, status, 0)
    return status[:].count(node) * PAGE


def set_policy(policy, node):
    mask = ctypes.c_ulong(0 if policy == 'default' else 1 << node)
    syscall('set_mempolicy', POLICIES[policy], ctypes.byref(mask), 64)


def new_cgroup(controller):
    root = mount_point('cgroup2')
    if controller not in read(f'{root}/cgroup.controllers').split():
        raise Skip(f'needs the {controller} controller')
    write(f'{root}/cgroup.subtree_control', f'+{controller}')
    os.mkdir(f'{root}/damon_tier')
    defer(os.rmdir, f'{root}/damon_tier')
    return f'{root}/damon_tier'


def target_on(node, pages='base', policy='preferred', cgroup=None, size=SIZE):
    """Start a target with all its memory on a node."""
    set_policy(policy, node)
    try:
        target = Target(pages, size, cgroup=cgroup)
    finally:
        set_policy('default', node)
    if pages == 'thp' and huge_bytes(target) < size:
        raise Skip('got no transparent huge pages')
    return target


def huge_bytes(target):
    return meminfo_bytes(f'/proc/{target.pid}/smaps_rollup', 'AnonHugePages')


def stage(target, limit=LIMIT, ops='fvaddr', **kwargs):
    fast, slow = nodes()
    k = kdamond().stage([sampler()], target, ops, **kwargs)
    k.set_scheme('tier')
    if not os.path.exists(f'{k.ctx}/{TIER}'):
        raise Skip('needs CONFIG_DAMON_TIER')
    k.set('schemes/0/access_pattern/sz/max', 2**63)
    for name, value in dict(fast_nid=fast, slow_nid=slow,
                            fast_bytes=limit).items():
        k.set(f'{TIER}/{name}', value)
    return k


def set_filter(k, **files):
    k.set('schemes/0/ops_filters/nr_filters', 1)
    for name, value in files.items():
        k.set(f'schemes/0/ops_filters/0/{name}', value)


def stat(k, name):
    k.state('update_schemes_stats')
    return int(k.get(f'{TIER}/stats/{name}'))


def wait_rounds(k, count):
    goal = stat(k, 'nr_rounds') + count
    wait_for(f'{count} rounds', lambda: stat(k, 'nr_rounds') >= goal)


def wait_promoted(target, where, limit=LIMIT):
    """Wait until a range is on the fast node, and the rest has made way.

    The last 1/64 of a gain are not hurried for.  The whole is counted first,
    as the range may be demoted between the two counts.
    """
    fast, _ = nodes()
    wait_for(f'{where} promoted', lambda: (bytes_on(fast, target.pid),
                                           bytes_on(fast, target.pid, *where)),
             lambda got: got[0] <= limit and got[1] >= where[1] * 0.95)


@case
def refusals_say_why_and_change_nothing():
    fast, slow = nodes()
    k = stage(target_on(slow))
    k.state('on')
    for path, bad, word in ((f'{TIER}/fast_nid', -1, 'fast_nid'),
                            (f'{TIER}/slow_nid', 1 << 20, 'slow_nid'),
                            (f'{TIER}/slow_nid', fast, 'same'),
                            (f'{TIER}/fast_bytes', 1, 'fast_bytes'),
                            ('monitoring_attrs/perf_events/nr_perf_events',
                             0, 'perf event')):
        good = k.get(path)
        k.set(path, bad)
        check_eq(errno_of(k.state, 'commit'), 'EINVAL', f'{path} = {bad}')
        check(word in k.get(f'{TIER}/error'), k.get(f'{TIER}/error'))
        k.set(path, good)
    k.set_events(sampler())
    set_filter(k, type='young')
    check_eq(errno_of(k.state, 'commit'), 'EINVAL', 'a young filter')
    wait_rounds(k, 1)
    check_eq(stat(k, 'limit_bytes'), LIMIT, 'the limit that runs')
    k.set('schemes/0/ops_filters/nr_filters', 0)
    k.state('commit')
    check_eq(k.get(f'{TIER}/error'), '', 'error after a good commit')


@cases('fvaddr base', 'fvaddr thp', 'paddr base', 'paddr thp')
def hot_pages_replace_cold_ones(variant):
    ops, pages = variant.split()
    fast, _ = nodes()
    # Room for one of the two ranges, and for the program itself.
    limit, first, second = 5 * MIB, (4 * MIB, 4 * MIB), (12 * MIB, 4 * MIB)
    target = target_on(fast, pages, cgroup=new_cgroup('memory'))
    target.do('access', *first)
    k = stage(target, limit, ops)
    set_filter(k, type='memcg', memcg_path='/damon_tier', matching='Y',
               allow='Y')
    k.state('on')
    wait_promoted(target, first, limit)
    # The room that the first range leaves may hold a part of the second.
    before = bytes_on(fast, target.pid, *second)
    target.do('access', *second)
    wait_promoted(target, second, limit)
    wait_for('the share', lambda: stat(k, 'fast_share_bp'), lambda s: s > 9000)
    # The kernel's count for a cgroup lags by up to two batches on each CPU.
    lag = 2 * 64 * PAGE * len(online_cpus()) if ops == 'paddr' else 0
    check(stat(k, 'fast_used_bytes') <= limit + lag, 'over the limit')
    wait_for('the limit', lambda: stat(k, 'fast_used_bytes'),
             lambda used: used <= limit)
    arrived = bytes_on(fast, target.pid, *second) - before
    counted = stat(k, 'promoted_bytes')
    note(f'{before} bytes were there, {arrived} came, {counted} are counted')
    check(counted >= arrived > second[1] // 2, 'promotions not counted')
    check_eq(huge_bytes(target), SIZE * (pages == 'thp'), 'huge bytes')


@cases('base', 'thp')
def a_large_target_is_placed_from_a_sample(pages):
    fast, slow = nodes()
    size, limit = 6 * SIZE, 4 * MIB
    target = target_on(slow, pages, size=size)
    k = stage(target, limit, ranges=[(AREA, AREA + size)])
    k.state('on')
    for where in (8 * MIB, limit), (size - limit, limit):
        target.do('access', *where)
        wait_promoted(target, where, limit)
        wait_for('the exact size', lambda: (
            stat(k, 'fast_used_bytes'), bytes_on(fast, target.pid, 0, size)),
            lambda got: got[0] == got[1] <= limit)


@case
def a_cgroup_has_those_below_it_and_no_others():
    fast, _ = nodes()
    parent = new_cgroup('memory')
    child = f'{parent}/child'
    write(f'{parent}/cgroup.subtree_control', '+memory')
    os.mkdir(child)
    defer(os.rmdir, child)
    neighbour, target = target_on(fast), target_on(fast, cgroup=child)
    target.do('access', *HOT)
    k = stage(target, ops='paddr')
    set_filter(k, type='memcg', memcg_path='/damon_tier', matching='Y',
               allow='Y')
    k.state('on')
    wait_promoted(target, HOT)
    wait_rounds(k, 2)
    check(bytes_on(fast, target.pid) >= LIMIT // 2, 'demoted too much')
    check_eq(bytes_on(fast, neighbour.pid), SIZE, 'bytes of the neighbour')


@case
def uniform_access_moves_next_to_nothing():
    target = target_on(nodes()[1])
    target.do('access', 0, SIZE)
    k = stage(target)
    k.state('on')
    wait_for('a full node', lambda: stat(k, 'fast_used_bytes') == LIMIT)
    wait_rounds(k, 3)
    check(stat(k, 'demoted_bytes') <= LIMIT // 4, stat(k, 'demoted_bytes'))


@case
def new_memory_beyond_the_limit_is_demoted():
    fast, _ = nodes()
    target = target_on(fast, 'empty')
    k = stage(target)
    k.state('on')
    wait_rounds(k, 1)
    target.do('touch', 0, SIZE)
    wait_for('demotion', lambda: bytes_on(fast, target.pid) == LIMIT)


@case
def a_growing_cgroup_keeps_its_hot_pages():
    fast, _ = nodes()
    target = target_on(fast, 'empty', cgroup=new_cgroup('memory'))
    target.do('touch', *HOT)
    target.do('access', *HOT)
    k = stage(target, ops='paddr')
    set_filter(k, type='memcg', memcg_path='/damon_tier', matching='Y',
               allow='Y')
    k.state('on')
    wait_for('a round', lambda: stat(k, 'nr_rounds'))
    for offset in range(0, SIZE, LIMIT):
        target.do('touch', offset, LIMIT)
        target.do('access', *HOT)
        wait_promoted(target, HOT)
    check(stat(k, 'promoted_bytes') < HOT[1] // 2, stat(k, 'promoted_bytes'))


@case
def a_settled_tier_samples_less_until_the_heat_moves():
    def goal():
        k.state('update_perf_events_stats')
        return int(k.get(f'{EVENTS}/effective_rate_goal'))

    *others, cpu = online_cpus(2)
    # A sixteenth of the default goal, and some slack.
    low = min(max(len(others) + 1, 30), 120) * 5000 // 30 // 14
    target = target_on(nodes()[1])
    target.pin(cpu)
    defer(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    os.sched_setaffinity(0, others)
    target.do('steady', *HOT, 100000)
    k = stage(target, HOT[1])
    k.set_events(sampler(cpus=cpu, freq=0, sample_period=0))
    k.set(f'{EVENTS}/rate_goal', 'auto')
    k.state('on')
    wait_promoted(target, HOT, HOT[1])
    wait_for('fewer samples', goal, lambda got: got <= low)
    target.do('steady', *OTHER, 100000)
    wait_for('more samples', goal, lambda got: got > low * 5 // 4)
    wait_promoted(target, OTHER, HOT[1])
    wait_for('fewer samples again', goal, lambda got: got <= low)
    # A pause costs the heat, which must be learnt again.
    for pause in 1, 0:
        k.set('pause', pause)
        k.state('commit')
        time.sleep(0.5)
    wait_for('more samples after a pause', goal, lambda got: got > low * 5 // 4)
    wait_for('fewer samples once more', goal, lambda got: got <= low)
    k.set(f'{EVENTS}/rate_goal', 2000)
    k.state('commit')
    wait_for("the user's goal", goal, lambda got: got == 2000)


@cases('fork', 'clone')
def shared_pages_move_once(how):
    _, slow = nodes()
    target = target_on(slow, 'shared')
    parent, target.pid = target.pid, target.do(how)
    target.do('touch', 0, SIZE)
    target.do('access', *HOT)
    k = stage(target, HOT[1])
    k.set_targets('fvaddr', [parent, target.pid])
    k.state('on')
    wait_promoted(target, HOT, HOT[1])
    before = stat(k, 'promoted_bytes')
    wait_rounds(k, 3)
    check(stat(k, 'promoted_bytes') - before <= HOT[1] // 20, 'still moving')
    check_eq((stat(k, 'fast_used_bytes'), stat(k, 'slow_used_bytes')),
             (HOT[1], SIZE - HOT[1]), 'fast and slow bytes')


@cases('bind', 'interleave', 'cpuset')
def placement_by_the_user_stays(how):
    fast, _ = nodes()
    if how == 'cpuset':
        cgroup = new_cgroup('cpuset')
        target = target_on(fast, cgroup=cgroup)
        write(f'{cgroup}/cpuset.mems', fast)
    else:
        target = target_on(fast, policy=how)
    k = stage(target)
    k.state('on')
    wait_for('failures', lambda: stat(k, 'failed_bytes') >= SIZE - LIMIT)
    check_eq(bytes_on(fast, target.pid), SIZE, 'bytes left in place')


@case
def held_pages_are_counted_and_not_retried_at_once():
    import mmap
    fast, _ = nodes()
    size = 16 * PAGE
    set_policy('preferred', fast)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.write(b'x' * size)
    set_policy('default', fast)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    ends = os.pipe()
    for end in ends:
        defer(os.close, end)
    syscall('vmsplice', ends[1], (ctypes.c_ulong * 2)(base, size), 1, 0)
    k = stage(None, PAGE)
    k.set_targets('fvaddr', [os.getpid()], [(base, base + size)])
    k.state('on')
    wait_rounds(k, 5)
    check_eq(bytes_on(fast, 0, 0, size, base), size, 'bytes left in place')
    check(size - PAGE <= stat(k, 'failed_bytes') < 4 * size,
          stat(k, 'failed_bytes'))


@case
def quota_limits_the_migration():
    target = target_on(nodes()[0])
    k = stage(target)
    k.set('schemes/0/quotas/bytes', MIB)
    k.set('schemes/0/quotas/reset_interval_ms', 3600 * 1000)
    k.state('on')
    wait_for('demotion', lambda: stat(k, 'demoted_bytes') >= MIB)
    time.sleep(1)
    check_eq((stat(k, 'demoted_bytes'), int(k.get('schemes/0/stats/sz_applied'))),
             (MIB, MIB), 'bytes moved')


@case
def a_huge_page_with_few_hot_pages_is_split():
    # khugepaged would join the pages, and they would be split twice.
    if os.path.exists(KHUGEPAGED_SLEEP):
        override(KHUGEPAGED_SLEEP, 3600 * 1000)
    target, hot = target_on(nodes()[1], 'thp'), (OTHER[0], 16 * PAGE)
    target.do('access', *hot, *hot)  # a split frees pages that hold only zeros
    k = stage(target, MIB)
    k.state('on')
    wait_promoted(target, hot, MIB)
    check_eq(SIZE - huge_bytes(target), stat(k, 'split_bytes'), 'split bytes')
    check(huge_bytes(target) >= SIZE // 2, 'cold huge pages were split')


@case
def memory_goes_offline_and_comes_back():
    _, slow = nodes()
    cgroup = new_cgroup('memory')
    target = target_on(slow, cgroup=cgroup)
    k = stage(target, ops='paddr')
    set_filter(k, type='memcg', memcg_path='/damon_tier', matching='Y',
               allow='Y')
    k.state('on')
    for block in glob.glob(f'{NODES}/node{slow}/memory[0-9]*/online'):
        if not errno_of(write, block, 0):
            defer(errno_of, write, block, 1)
            break
    else:
        raise Skip('no memory block could go offline')
    target.do('access', *HOT)
    wait_promoted(target, HOT)
    write(block, 1)
    target.do('access', *OTHER)
    wait_promoted(target, OTHER)


main()
