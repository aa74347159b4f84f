#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""A bad event is refused with a reason, and what ran before runs on."""

import ctypes
import errno
import os

from _damon_perf import MAX_EVENTS, check_refusal, kdamond
from _damon_perf_machine import (
    CPU_CLOCK, FAULTS, MAX_RATE, PMUS, Target, busy_target, check_no_counters,
    has_core_pmu, online_cpus, personality, pmu_type, sampler, sampler_cpus)
from _damon_perf_test import (
    Skip, case, cases, check, check_eq, defer, errno_of, main, mount_point,
    override, read, write)

PARANOID = '/proc/sys/kernel/perf_event_paranoid'
NOBODY = 65534


def unused_type():
    return max(map(pmu_type, os.listdir(PMUS))) + 100


def no_hardware_pmu():
    if has_core_pmu():
        raise Skip('this machine has a hardware PMU')
    return dict(CPU_CLOCK, type=0)


def cycles():
    """Arm takes precise_ip, and still gives no data address."""
    if not has_core_pmu():
        personality('pebs')
    return dict(CPU_CLOCK, type=0,
                precise_ip=int(os.uname().machine == 'aarch64'))


def of_pmu(pmu):
    return dict(type=pmu_type(pmu), sample_period=4096)


def uprobe():
    """One that its PMU takes: config1 points to the name of a file."""
    fd = os.memfd_create('probed')
    defer(os.close, fd)
    os.write(fd, bytes(4096))
    name = ctypes.create_string_buffer(b'/proc/self/fd/%d' % fd)
    defer(len, name)  # keeps it alive
    return dict(of_pmu('uprobe'), config1=ctypes.addressof(name))


def of_personality(name):
    return of_pmu(personality(name)[0])


# name: (event, errnos, words of which error must have one)
REFUSALS = {
    'unknown_pmu': (lambda: dict(FAULTS, type=unused_type()),
                    'ENOENT', ['PMU']),
    'no_hardware_pmu': (no_hardware_pmu, 'ENOENT', ['PMU']),
    'zero_period': (lambda: dict(FAULTS, sample_period=0, sample_freq=100),
                    'EINVAL', ['sample_period']),
    'zero_frequency': (lambda: dict(FAULTS, freq=1),
                       'EINVAL', ['sample_freq']),
    'huge_period': (lambda: dict(FAULTS, sample_period=2**63),
                    'EINVAL', ['sample_period']),
    'frequency_over_limit': (
        lambda: dict(FAULTS, freq=1, sample_freq=int(read(MAX_RATE)) + 1),
        'EINVAL', ['perf_event_max_sample_rate']),
    'bad_precise_ip': (lambda: dict(FAULTS, precise_ip=4),
                       'EINVAL', ['precise_ip']),
    'no_address': (lambda: CPU_CLOCK,
                   'EOPNOTSUPP', ['address']),
    'cycles_have_no_address': (cycles, 'EOPNOTSUPP', ['address']),
    'tracepoint': (lambda: dict(type=2, config=1, sample_period=1),
                   'EOPNOTSUPP', ['racepoint']),
    'breakpoint': (lambda: dict(type=5, sample_period=1),
                   'EOPNOTSUPP', ['reakpoint', 'atchpoint']),
    'uprobe': (uprobe, 'EOPNOTSUPP', ['probe']),
    'uprobe_of_nothing': (lambda: of_pmu('uprobe'), 'EINVAL', ['probe']),
    'counting_only': (lambda: of_personality('counting'),
                      'EOPNOTSUPP EINVAL', ['sampl']),
    'aux_only': (lambda: of_personality('aux'), 'EOPNOTSUPP', ['AUX']),
}


@cases(*REFUSALS)
def refused(name):
    event, errnos, words = REFUSALS[name]
    check_refusal([event()], errnos, words)


def lower_rate_limit(limit):
    # At 0 or 100 percent the limit is fixed.
    override('/proc/sys/kernel/perf_cpu_time_max_percent', 25)
    override(MAX_RATE, limit)


@case
def lowered_limit_refuses_only_new_rates():
    """perf lowers it unasked, and damo commits for every snapshot."""
    event = dict(FAULTS, freq=1, sample_freq=2000)
    k = kdamond().start([event], busy_target('fault'))
    lower_rate_limit(1000)
    k.state('commit')
    k.wait_more()
    k.set_event(sample_freq=3000)
    k.check_refused('commit', 'EINVAL', ['perf_event_max_sample_rate'])


@case
def refused_commit_keeps_the_running_rate():
    """The limit shows which rate the kernel takes for the running one."""
    event = dict(FAULTS, freq=1, sample_freq=4000)
    k = kdamond().start([event], busy_target('fault'))
    before = k.wait_more()['nr_credited']
    lower_rate_limit(500)
    k.set_events(dict(event, sample_freq=400),
                 dict(FAULTS, type=unused_type()))
    k.check_refused('commit', 'ENOENT', index=1)
    k.commit(event)
    check(k.stats()['nr_credited'] >= before, 'counts restarted')
    check_eq(k.stat('rate'), 4000, 'rate')
    k.wait_more()


@case
def refused_when_too_many():
    events = [dict(FAULTS, config1=i) for i in range(MAX_EVENTS + 1)]
    k = check_refusal(events, 'E2BIG', [str(MAX_EVENTS)], MAX_EVENTS)
    k.commit(*events[:MAX_EVENTS])
    k.wait_more(index=MAX_EVENTS - 1)


@case
def refusal_rolls_back_the_events_before():
    k = kdamond().stage([sampler(), dict(FAULTS, type=unused_type())],
                        busy_target())
    k.check_refused('on', 'ENOENT', index=1)
    check_eq(k.error(0), '', "the good event's error")
    check_no_counters()
    k.set_event(1, type=1)
    k.state('on')
    check_eq(k.error(1), '', 'error after the mend')


@case
def refused_without_free_counter():
    event, hog = sampler(), Target()
    for cpu in sampler_cpus():
        check(hog.do('hog', event['type'], event['config'],
                     event.get('precise_ip', 0), cpu), 'took no counter')
    k = check_refusal([event], 'EBUSY', ['counter'])
    hog.kill()
    k.state('commit')
    k.wait_more('nr_samples')
    k.wait_cpus(len(sampler_cpus()))


@case
def refused_with_probe_weights():
    k = kdamond().stage([FAULTS], ops='paddr')
    k.set('monitoring_attrs/probes/nr_probes', 1)
    k.set('monitoring_attrs/probes/0/weight', 1)
    k.check_refused('on', 'EINVAL', ['weight'])
    k.set('monitoring_attrs/probes/0/weight', 0)
    k.state('on')
    k.set('monitoring_attrs/probes/0/weight', 1)
    k.check_refused('commit', 'EINVAL', ['weight'])
    busy_target('fault')
    k.wait_more()


@case
def bad_commit_elsewhere_keeps_the_old_events():
    k = kdamond().start([FAULTS], busy_target('fault'))
    before = k.wait_more()['nr_credited']
    k.set_events(sampler())
    k.set('monitoring_attrs/nr_regions/min', 1)
    check_eq(errno_of(k.state, 'commit'), 'EINVAL', 'errno')
    check_no_counters()
    check(k.wait_more()['nr_credited'] > before, 'counts restarted')


def as_nobody(k, command):
    """Write a command with no privilege, as if root had shared the file."""
    fd = os.open(f'{k.dir}/state', os.O_WRONLY)
    pid = os.fork()
    if not pid:
        try:
            os.setuid(NOBODY)
            os.write(fd, command.encode())
            os._exit(0)
        except OSError as e:
            os._exit(e.errno)
    os.close(fd)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@cases('on', 'commit')
def refused_by_perf_event_paranoid(command):
    k = kdamond().stage([], busy_target('fault'))
    if command == 'commit':
        k.state('on')
    # Level 1 allows kernel samples, but not those of a whole CPU.
    for level, exclude_kernel in (2, 0), (2, 1), (1, 0):
        k.set_events(dict(FAULTS, exclude_kernel=exclude_kernel))
        override(PARANOID, level)
        check(as_nobody(k, command) in (errno.EACCES, errno.EPERM),
              f'not refused at level {level}')
        check('perf_event_paranoid' in k.error(), f'error is {k.error()!r}')
        check_eq(k.running(), command == 'commit', 'running')
    override(PARANOID, -1)
    check_eq(as_nobody(k, command), 0, 'errno when all is allowed')
    k.wait_cpus(len(online_cpus()))


@case
def refused_by_lockdown():
    """Last, and only on request: lockdown lasts until the next boot."""
    if not os.environ.get('DAMON_PERF_LOCKDOWN'):
        raise Skip('set DAMON_PERF_LOCKDOWN=1 to lock this kernel down')
    busy_target('fault')
    k = kdamond().start([FAULTS], ops='paddr')
    write(f'{mount_point("securityfs")}/lockdown', 'confidentiality')
    k.set_event(config=2)
    k.check_refused('commit', 'EPERM', ['ockdown'])
    k.wait_more()
    k.state('off')
    k.check_refused('on', 'EPERM', ['ockdown'])


main()
