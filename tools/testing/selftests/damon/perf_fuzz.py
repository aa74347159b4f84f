#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""Seeded random writes to the files of two running kdamonds.

DAMON_PERF_SEED and DAMON_PERF_INPUTS set the seed and the number of writes.
"""

import collections
import os
import random

from _damon_perf import EVENTS, FATES, kdamonds
from _damon_perf_machine import (
    CPU_CLOCK, FAULTS, PMUS, busy_target, check_no_counters, keep_rate_limit,
    pmu_type, sampler)
from _damon_perf_test import (
    SEED, Skip, case, check, check_eq, errno_of, main, note, write)

INPUTS = int(os.environ.get('DAMON_PERF_INPUTS', 1000))
FLAG = (0, 1, 'Y', 'N')
EVENT_FILES = dict(
    config=range(13), config1=(0, 0, 1), config2=(0, 0, 1), freq=FLAG,
    sample_period=(1, 16, 4096, 100000, 2**40), sample_freq=(1, 100, 3000),
    precise_ip=range(4), exclude_kernel=FLAG, exclude_hv=FLAG,
    may_be_quiet=FLAG, page_size=FLAG, address=('data', 'code', 'branch'),
    access=('all', 'loads', 'stores'), cpus=('\n', 0, 1, '0-1'))
CONTEXT_FILES = {
    f'{EVENTS}/nr_perf_events': (0, 1, 2, 9),
    f'{EVENTS}/check_page_tables': FLAG,
    f'{EVENTS}/budget_bp': (0, 1, 500, 10000),
    f'{EVENTS}/interrupt_ns': (0, 2000, 10**6),
    'operations': ('vaddr', 'fvaddr', 'paddr'),
    'addr_unit': (1, 1, 16, 4096),
    'pause': ('N', 'N', 'Y'),
    'monitoring_attrs/nr_regions/max': (10, 100),
}
COMMANDS = ('commit',) * 6 + ('on', 'off', 'update_perf_events_stats')
JUNK = (0, -1, 2**31, 2**32 - 1, 2**32, 2**63, 2**64 - 1, 2**64, '\n', ' ',
        '0x', '1 1', '0-', '%s%n', b'\0', b'\xff\xfe', '9' * 5000)


class Fuzzer:
    def __init__(self, pair, events):
        self.rng = random.Random(SEED)
        self.pair, self.events = pair, events
        self.files = dict(EVENT_FILES, type=sorted(
            [0, 3, 4, 999] + [pmu_type(pmu) for pmu in os.listdir(PMUS)]))
        self.results = collections.Counter()

    def write(self, path, values, kind='file'):
        value = self.rng.choice(JUNK if self.rng.random() < 0.1 else values)
        error = errno_of(write, path, value)
        self.results[kind, not error] += 1
        return value, error

    def command(self, k):
        was_running = k.running()
        command, error = self.write(f'{k.dir}/state',
                                    COMMANDS if was_running else ['on'],
                                    'command')
        if command != 'off':
            check_eq(k.running(), was_running or not error,
                     f'running after {command!r} gave {error}')
        if command == 'update_perf_events_stats':
            for i in range(int(k.get(f'{EVENTS}/nr_perf_events'))):
                check_eq(sum(k.stat(name, i) for name in FATES),
                         k.stat('nr_samples', i), 'sum of the counts')
        # Left broken, the files would have every later command refused.
        if error and self.rng.random() < 0.7:
            k.set('addr_unit', 1)
            k.set('monitoring_attrs/nr_regions/max', 100)
            k.set_events(*self.rng.choices(self.events,
                                           k=self.rng.randint(1, 2)))

    def step(self):
        k, dice = self.rng.choice(self.pair), self.rng.random()
        if dice < 0.3:
            self.command(k)
        elif dice < 0.5:
            name = self.rng.choice(list(CONTEXT_FILES))
            self.write(f'{k.ctx}/{name}', CONTEXT_FILES[name])
        elif count := int(k.get(f'{EVENTS}/nr_perf_events')):
            name = self.rng.choice(list(self.files))
            self.write(f'{k.ctx}/{EVENTS}/{self.rng.randrange(count)}/{name}',
                       self.files[name])


@case
def random_writes():
    keep_rate_limit()
    events = [FAULTS, dict(CPU_CLOCK, address='code')]
    try:
        events.append(sampler())
    except Skip:
        note('software events only')
    target = busy_target('fault')
    pair = [k.start(events, target) for k in kdamonds(2)]
    fuzzer = Fuzzer(pair, events)
    note(f'seed {SEED}')
    while sum(fuzzer.results.values()) < INPUTS:
        fuzzer.step()
    for kind in 'file', 'command':
        taken, refused = (fuzzer.results[kind, ok] for ok in (True, False))
        note(f'{kind} writes: {taken} taken, {refused} refused')
        check(taken and refused, 'the inputs are too one-sided')

    for k in pair:
        k.set_targets('fvaddr', [target.pid])
        k.set('pause', 'N')
        k.set('monitoring_attrs/nr_regions/max', 100)
        for name in 'budget_bp', 'check_page_tables', 'interrupt_ns':
            k.set(f'{EVENTS}/{name}', 0)
        k.set_events(FAULTS)
        k.state('commit' if k.running() else 'on')
        k.wait_more()
        k.state('off')
    check_no_counters()


main()
