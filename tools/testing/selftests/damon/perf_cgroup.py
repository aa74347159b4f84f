#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""A context that is confined to a cgroup, beside a busy neighbour."""

import os
import re
import struct

from _damon_perf import Kdamond, kdamond
from _damon_perf_machine import (
    HOT, MAJOR_FAULTS, MIB, PAGE, SIZE, Target, check_no_counters, huge_target,
    online_cpus, parse_list, sampler, sampler_cpus, sampler_stat)
from _damon_perf_test import (
    KDAMONDS, Skip, case, check, check_eq, defer, errno_of, main, mount_point,
    override, read, wait_for, write)

OURS, THEIRS = '/damon_ours', '/damon_theirs'
KPF_IDLE = 1 << 25


def new_cgroup(path, controller='memory'):
    """Return the directory of a new cgroup, which ends with the case."""
    root = mount_point('cgroup2')
    if 'memory' not in read(f'{root}/cgroup.controllers').split():
        raise Skip('needs the memory controller')
    if controller:
        write(f'{os.path.dirname(root + path)}/cgroup.subtree_control',
              f'+{controller}')
    os.mkdir(root + path)
    defer(errno_of, os.rmdir, root + path)
    return root + path


def target_in(cgroup):
    target = Target('empty', cpu=online_cpus()[0])
    write(f'{cgroup}/cgroup.procs', target.pid)
    return target


def filled_target_in(cgroup):
    target = target_in(cgroup)
    target.do('touch', 0, SIZE)
    return target


def start(path, k=None):
    k = (k or kdamond()).stage([sampler()], ops='paddr')
    k.set('cgroup_path', path)
    k.state('on')
    return k


def ranking(k):
    """Return the monitored bytes, and the rate of each page."""
    k.state('update_ranking')
    with open(k.dir.replace('kdamonds', 'rankings'), 'rb') as f:
        _, target, *rows = struct.iter_unpack('4Q', f.read())
    check_eq(target[2], len(rows), 'number of ranges')
    return target[1], {page: rate * PAGE / (end - start)
                       for start, end, rate, _ in rows
                       for page in range(start, end, PAGE)}


def wait_share(k, frames):
    """Wait until these pages have most of the ranking's heat."""
    def share():
        rates = ranking(k)[1]
        return (sum(rates.get(frame, 0) for frame in frames) /
                (sum(rates.values()) or 1))

    wait_for('the heat on the hot pages', share, lambda value: value > 0.8)


@case
def a_neighbour_gives_no_heat():
    new_cgroup(OURS)
    neighbour = filled_target_in(new_cgroup(THEIRS))
    k = start(OURS)
    neighbour.do('access', *HOT)
    check_eq(k.wait_more('nr_unmatched', 500)['nr_credited'], 0, 'credited')
    k.check_cold(0, 2**62)


@case
def the_ranking_has_just_the_pages_of_the_subtree():
    """The two take their frames in turn, and ours comes after the start."""
    top = new_cgroup(OURS)
    k = start(OURS)
    ours = target_in(new_cgroup(f'{OURS}/below'))
    theirs = target_in(new_cgroup(THEIRS))
    for offset in range(HOT[0], HOT[0] + 2 * MIB, 8 * PAGE):
        for target in ours, theirs:
            target.do('touch', offset, 8 * PAGE)
    for target in ours, theirs:
        target.do('access', *HOT)
    wait_share(k, ours.frames(*HOT))

    nr_bytes, rates = ranking(k)
    check_eq(set(ours.frames(0, SIZE)) - set(rates), set(), 'missing pages')
    check_eq(set(theirs.frames(0, SIZE)) & set(rates), set(), 'foreign pages')
    check_eq(nr_bytes, len(rates) * PAGE, 'monitored bytes')
    check(nr_bytes <= int(read(f'{top}/memory.current')), 'more than charged')


@case
def huge_pages_are_ranked_whole():
    ours = huge_target(cgroup=new_cgroup(OURS))
    theirs = huge_target(cgroup=new_cgroup(THEIRS))
    k = start(OURS)
    k.wait_more()
    pages = set(ranking(k)[1])
    check_eq(set(ours.frames(0, SIZE)) - pages, set(), 'missing pages')
    check_eq(set(theirs.frames(0, SIZE)) & pages, set(), 'foreign pages')


@case
def page_tables_show_no_neighbour():
    new_cgroup(OURS)
    neighbour = filled_target_in(new_cgroup(THEIRS))
    # As in wide_target(), switches between us and it flush the TLB.
    defer(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    for pid in 0, neighbour.pid:
        os.sched_setaffinity(pid, online_cpus()[:1])
    neighbour.do('access', 0, SIZE)
    k = kdamond().stage([], ops='paddr', ranges=[
        (frame, frame + PAGE) for frame in sorted(neighbour.frames(*HOT)[:16])])
    k.set('cgroup_path', THEIRS)
    k.state('on')
    k.wait_regions('accesses', lambda regions: regions.heat(0, 2**62))
    k.state('off')
    k.set('cgroup_path', OURS)
    k.state('on')
    k.check_cold(0, 2**62)


@case
def schemes_leave_a_neighbour_alone():
    """Its memory looks cold, so a pageout would take it first."""
    def passed():
        k.state('update_schemes_stats')
        return int(k.get('schemes/0/stats/sz_ops_filter_passed'))

    ours = filled_target_in(new_cgroup(OURS))
    theirs = filled_target_in(new_cgroup(THEIRS))
    k = kdamond()
    k.set_scheme('lru_deprio')
    k.set('cgroup_path', OURS)
    for target in ours, theirs:
        frame = target.frames(*HOT)[0]
        k.start([], ops='paddr', ranges=[(frame, frame + PAGE)])
        wait_for('a try', lambda: (passed(), k.get('schemes/0/stats/nr_tried')),
                 lambda stats: int(stats[1]) > 1)
        check_eq(passed() > 0, target is ours, 'the page was taken')
        k.state('off')


@case
def tiering_counts_and_moves_only_the_cgroup():
    """With no filter to say so."""
    def anon_bytes(cgroup):
        line = re.search('(?m)^anon .*', read(f'{cgroup}/memory.numa_stat'))[0]
        return {int(node): int(nr) for node, nr in re.findall(r'N(\d+)=(\d+)', line)}

    def used():
        k.state('update_schemes_stats')
        return int(k.get('schemes/0/tier/stats/fast_used_bytes'))

    path = '/sys/devices/system/node/has_memory'
    nodes = parse_list(read(path)) if os.path.exists(path) else []
    if len(nodes) < 2:
        raise Skip('needs two nodes with memory')
    override('/proc/sys/kernel/numa_balancing', 0)
    top, beside = new_cgroup(OURS), new_cgroup(THEIRS)
    ours = filled_target_in(new_cgroup(f'{OURS}/below'))
    filled_target_in(beside)
    ours.do('access', *HOT)
    fast = max(nodes, key=anon_bytes(top).get)
    slow, limit = min({*nodes} - {fast}), 4 * MIB

    k = kdamond()
    k.set_scheme('tier')
    if not os.path.exists(f'{k.ctx}/schemes/0/tier'):
        raise Skip('needs CONFIG_DAMON_TIER')
    for name, value in ('fast_nid', fast), ('slow_nid', slow), ('fast_bytes', limit):
        k.set(f'schemes/0/tier/{name}', value)
    k.set('schemes/0/access_pattern/sz/max', 2**63)
    start(OURS, k)
    wait_for('the cgroup at its limit', lambda: (anon_bytes(top)[fast], used()),
             lambda sizes: limit // 2 < min(sizes) and max(sizes) <= limit)
    check_eq(anon_bytes(beside)[slow], 0, 'demoted bytes of the neighbour')


@case
def reclaim_keeps_the_accessed_bits_of_a_neighbour():
    """They are the evidence of the neighbour's own kdamond."""
    ours = filled_target_in(new_cgroup(OURS))
    theirs = filled_target_in(new_cgroup(THEIRS))
    k = kdamond()
    k.set_scheme('lru_deprio', min_age=1)
    k.set('cgroup_path', OURS)
    for target in ours, theirs:
        frame = target.frames(*HOT)[0]
        k.start([MAJOR_FAULTS], ops='paddr', ranges=[(frame, frame + PAGE)])
        k.aggregations(5)
        k.state('off')
        with open('/proc/kpageflags', 'rb') as f:
            flags, = struct.unpack('Q', os.pread(f.fileno(), 8, frame // PAGE * 8))
        check_eq(bool(flags & KPF_IDLE), target is ours, 'the page was marked idle')


@case
def a_commit_changes_the_cgroup():
    ours, theirs = (filled_target_in(new_cgroup(path))
                    for path in (OURS, THEIRS))
    k = start(OURS)
    ours.do('access', *HOT)
    wait_share(k, ours.frames(*HOT))

    k.set('cgroup_path', '/damon_none')
    check_eq(errno_of(k.state, 'commit'), 'ENOENT', 'commit of no cgroup')
    k.wait_more()

    k.set('cgroup_path', THEIRS)
    k.state('commit')
    check_eq(sum(ranking(k)[1].values()), 0, 'inherited heat')
    theirs.do('access', *HOT)
    wait_share(k, theirs.frames(*HOT))


@case
def only_a_memory_cgroup_will_do():
    new_cgroup(OURS)
    new_cgroup(f'{OURS}/bare', controller=None)
    for path in f'{OURS}/bare', '/damon_none', OURS[1:], 'x' * 4095:
        check_eq(errno_of(start, path), 'ENOENT', f'start with {path:.20}')
    start('\n').wait_more('nr_samples')


@case
def virtual_addresses_ignore_it():
    """A tool that knows no cgroup_path leaves it staged."""
    k = kdamond()
    k.set('cgroup_path', '/damon_none')
    target = Target()
    target.do('access', *HOT)
    k.start([sampler()], target).wait_hot()


@case
def a_second_cgroup_joins_and_a_removed_one_ends():
    cgroups = [new_cgroup(path) for path in (OURS, THEIRS)]
    ours, theirs = map(filled_target_in, cgroups)
    first = start(OURS)
    ours.do('access', *HOT)
    pid, before = first.pid(), first.wait_more()['nr_credited']

    for nr in 2, 1:
        write(f'{KDAMONDS}/min_nr_kdamonds', nr)
        check_eq(read(f'{KDAMONDS}/nr_kdamonds'), '2', 'nr_kdamonds')
    for bad in -1, 'x', 2**31 - 1:
        check(errno_of(write, f'{KDAMONDS}/min_nr_kdamonds', bad), f'{bad}')
    second = start(THEIRS, Kdamond(1).reset())
    theirs.do('access', *HOT)
    wait_share(second, theirs.frames(*HOT))
    check_eq(first.pid(), pid, 'the first kdamond')
    check(first.stats()['nr_credited'] > before, 'counts restarted')

    ours.kill()
    os.rmdir(cgroups[0])
    os.mkdir(cgroups[0])    # Another cgroup, despite its name
    wait_for('the first to stop', lambda: not first.running())
    second.wait_more()
    check_eq(sampler_stat('events'), len(sampler_cpus()), 'counters')
    second.state('off')
    check_no_counters()


main()
