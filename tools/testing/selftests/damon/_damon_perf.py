# SPDX-License-Identifier: GPL-2.0

"""A kdamond that runs on perf samples, and checks of what it reports.

Unlike _damon_sysfs.py this writes single files, so that a test can stage any
value, good or bad, and see the errno.
"""

import atexit
import os
import time

from _damon_perf_machine import (
    AREA, FAULTS, HOT, SIZE, busy_target, system_ram)
from _damon_perf_test import (
    KDAMONDS, PATIENCE, Skip, check, check_eq, defer, errno_of, mount_point,
    read, wait_for, write)

FATES = ('nr_credited', 'nr_lost', 'nr_unusable', 'nr_unmatched')
MAX_EVENTS = 8
EVENTS = 'monitoring_attrs/perf_events'


class Trace:
    """One DAMON tracepoint, in a trace instance that ends with the test."""

    _open = {}
    BACKLOG = 64  # reads, of a page each

    @classmethod
    def of(cls, event):
        """Return the trace of an event, emptied."""
        if event not in cls._open:
            cls._open[event] = cls(event)
        cls._open[event].lines()
        return cls._open[event]

    def __init__(self, event):
        self.dir = f'{mount_point("tracefs")}/instances/{event}.{os.getpid()}'
        os.mkdir(self.dir)
        self.pipe = os.open(f'{self.dir}/trace_pipe',
                            os.O_RDONLY | os.O_NONBLOCK)
        atexit.register(self._close)
        write(f'{self.dir}/events/damon/{event}/enable', 1)

    def _close(self):
        os.close(self.pipe)
        os.rmdir(self.dir)

    def enable(self, on):
        write(f'{self.dir}/tracing_on', int(on))

    def lines(self):
        """Return the lines that came since the last call."""
        chunks = []
        try:
            while chunk := os.read(self.pipe, 65536):
                chunks.append(chunk)
                # With many regions, kdamond may write faster than we read.
                if len(chunks) == self.BACKLOG:
                    self.enable(False)
        except BlockingIOError:
            pass
        if len(chunks) >= self.BACKLOG:
            self.enable(True)
        return b''.join(chunks).decode().splitlines()


class Regions(list):
    """(start, end, nr_accesses, age) of one target's regions."""

    def heat(self, start, length):
        """Return the mean nr_accesses of a range."""
        return sum(max(0, min(end, start + length) - max(first, start)) * nr
                   for first, end, nr, _ in self) / length

    def shows(self, offset, length, base=AREA):
        """Is this range hot, and the rest of the target's memory not?"""
        inside = self.heat(base + offset, length)
        rest = (self.heat(base, SIZE) * SIZE - inside * length) / SIZE
        return inside >= 1 and rest < inside / 20

    def __str__(self):
        return ' '.join(f'{start:x}-{end:x}:{nr}'
                        for start, end, nr, _ in self if nr) or 'all cold'


class Kdamond:
    def __init__(self, index):
        self.dir = f'{KDAMONDS}/{index}'
        self.ctx = f'{self.dir}/contexts/0'

    def reset(self):
        write(f'{self.dir}/contexts/nr_contexts', 1)
        self.set('monitoring_attrs/nr_regions/max', 100)
        defer(errno_of, self.state, 'off')
        return self

    def set(self, path, value):
        write(f'{self.ctx}/{path}', value)

    def get(self, path):
        return read(f'{self.ctx}/{path}')

    def state(self, command):
        write(f'{self.dir}/state', command)

    def running(self):
        return read(f'{self.dir}/state') == 'on'

    def pid(self):
        return int(read(f'{self.dir}/pid'))

    def set_event(self, index=0, **files):
        if 'address' in files and not os.path.exists(
                f'{self.ctx}/{EVENTS}/{index}/address'):
            raise Skip('this kernel samples only data addresses')
        for name, value in files.items():
            self.set(f'{EVENTS}/{index}/{name}', value)

    def set_events(self, *events):
        self.set(f'{EVENTS}/nr_perf_events', len(events))
        for index, event in enumerate(events):
            self.set_event(index, **event)

    def set_targets(self, ops, pids=(), ranges=None, addr_unit=1):
        if ranges is None:
            ranges = {'vaddr': [], 'fvaddr': [(AREA, AREA + SIZE)],
                      'paddr': [system_ram()]}[ops]
        pids = [0] if ops == 'paddr' else pids
        self.set('operations', ops)
        self.set('addr_unit', addr_unit)
        self.set('targets/nr_targets', len(pids))
        for t, pid in enumerate(pids):
            self.set(f'targets/{t}/pid_target', pid)
            self.set(f'targets/{t}/regions/nr_regions', len(ranges))
            for r, (start, end) in enumerate(ranges):
                self.set(f'targets/{t}/regions/{r}/start', start // addr_unit)
                self.set(f'targets/{t}/regions/{r}/end', end // addr_unit)

    def set_scheme(self, action, max_accesses=2**32 - 1, min_age=0):
        self.set('schemes/nr_schemes', 1)
        self.set('schemes/0/action', action)
        for name, value in (('sz/max', 2**32 - 1), ('age/min', min_age),
                            ('nr_accesses/max', max_accesses),
                            ('age/max', 2**32 - 1)):
            self.set(f'schemes/0/access_pattern/{name}', value)

    def allow_young(self):
        """Let the scheme have pages whose Accessed bit is set."""
        self.set('schemes/0/filters/nr_filters', 1)
        for name, value in ('type', 'young'), ('matching', 1), ('allow', 1):
            self.set(f'schemes/0/filters/0/{name}', value)

    def hold(self, how, held):
        """Stage a 'pause', or 'watermarks' that idle it, or their end."""
        if how == 'pause':
            self.set('pause', int(held))
            return
        self.set_scheme('stat')
        # Free memory is always above a high watermark of 0.
        self.set('schemes/0/watermarks/metric',
                 'free_mem_rate' if held else 'none')
        self.set('schemes/0/watermarks/interval_us', 20000)

    def stage(self, events, target=None, ops='fvaddr', **kwargs):
        self.set_targets(ops, [target.pid] if target else [], **kwargs)
        self.set_events(*events)
        return self

    def start(self, *args, **kwargs):
        self.stage(*args, **kwargs).state('on')
        return self

    def commit(self, *events):
        self.set_events(*events)
        self.state('commit')

    def error(self, index=0):
        return self.get(f'{EVENTS}/{index}/error')

    def stat(self, name, index=0):
        """Return one file of stats/, as of the last refresh."""
        return int(self.get(f'{EVENTS}/{index}/stats/{name}'))

    def stats(self, index=0):
        """Refresh and return an event's counts.  They must always add up."""
        self.state('update_perf_events_stats')
        stats = {name: self.stat(name, index)
                 for name in ('nr_samples',) + FATES}
        if os.path.exists(f'{self.ctx}/{EVENTS}/{index}/stats/nr_cpus'):
            stats['nr_cpus'] = self.stat('nr_cpus', index)
        check_eq(sum(stats[name] for name in FATES), stats['nr_samples'],
                 f'sum of {stats}')
        return stats

    def wait_more(self, name='nr_credited', amount=50, index=0):
        """Wait until a count has grown, and return the counts."""
        goal = self.stats(index)[name] + amount
        return wait_for(f'{name} of event {index} at {goal}',
                        lambda: self.stats(index), lambda s: s[name] >= goal)

    def wait_cpus(self, nr_cpus, index=0):
        wait_for(f'{nr_cpus} running counters', lambda: self.stats(index),
                 lambda stats: stats['nr_cpus'] == nr_cpus)

    def parse(self, lines, target=0):
        """Yield a target's regions for each whole aggregation in a trace."""
        task, regions = f'-{self.pid()} ', Regions()
        for line in lines:
            if task not in line or f'_id={target} ' not in line:
                continue
            when, _, _, total, span, nr, age = line.split()[-7:]
            start, end = map(int, span[:-1].split('-'))
            if regions and start < regions[-1][1]:
                regions = Regions()
            regions.append((start, end, int(nr), int(age)))
            if total == f'nr_regions={len(regions)}':
                regions.time = float(when[:-1])
                yield regions

    def snapshots(self, target=0):
        """Yield a target's regions at each aggregation from now on."""
        def lines():
            while time.monotonic() < deadline:
                time.sleep(0.05)
                yield from trace.lines()

        trace = Trace.of('damon_aggregated')
        trace.enable(True)
        deadline = time.monotonic() + PATIENCE
        try:
            for regions in self.parse(lines(), target):
                yield regions
                deadline = time.monotonic() + PATIENCE
        finally:
            errno_of(trace.enable, False)

    def wait_regions(self, what, good, target=0):
        regions, deadline = None, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            # A fresh one each time, since good() may be slower than kdamond.
            regions = next(self.snapshots(target), None)
            if regions and good(regions):
                return regions
        raise AssertionError(f'never saw {what}; last: {regions}; '
                             f'{self.error()}')

    def wait_hot(self, where=HOT, target=0, base=AREA):
        return self.wait_regions(f'{base + where[0]:#x} hot alone',
                                 lambda r: r.shows(*where, base), target)

    def aggregations(self, count):
        """Return the regions of the next aggregations."""
        seen = [r for _, r in zip(range(count), self.snapshots())]
        check_eq(len(seen), count, 'aggregations')
        return seen

    def check_cold(self, start=AREA, length=SIZE):
        for regions in self.aggregations(6):
            check(not regions.heat(start, length), f'false heat: {regions}')

    def check_undisturbed(self, health, nr_cpus):
        """It samples, and had no fault since the health trace was emptied."""
        self.wait_more()
        task = f'-{self.pid()} '
        check_eq([line for line in health.lines() if task in line], [],
                 'damon_perf_health')
        check_eq((self.error(), self.stats()['nr_cpus']), ('', nr_cpus),
                 'error and nr_cpus')

    def check_file(self, name, default, good=(), bad=()):
        """good maps what is typed to what is read.  bad changes nothing."""
        path, shown = f'{EVENTS}/{name}', default
        check_eq(self.get(path), str(default), f'default of {name}')
        for typed, shown in dict(good).items():
            self.set(path, typed)
            check_eq(self.get(path), str(shown), f'{name} after {typed!r}')
        for typed in bad:
            got = errno_of(self.set, path, typed)
            check(got in ('EINVAL', 'ERANGE'), f'{typed!r} > {name}: {got}')
            check_eq(self.get(path), str(shown), f'{name} after {typed!r}')
        if not good:
            check_eq(errno_of(self.set, path, 1), 'EACCES', f'writing {name}')

    def check_number_file(self, name, default=0):
        self.check_file(name, default, {'0x2\n': 2, '1': 1}, (-1, 'x', 2**64))

    def check_boolean_file(self, name, no='N', yes='Y'):
        self.check_file(name, no, {'Y': yes, 'N': no, '1\n': yes, '0\n': no,
                                   'y\n': yes}, ('2', 'x', '\n'))

    def check_choice_file(self, name, *words):
        self.check_file(name, words[0], {word + end: word for word in words
                                         for end in ('', '\n')},
                        ('0', words[0] + 's', '\n'))

    def check_refused(self, command, errnos, words=(), index=0):
        """The command fails, and error says why in one line."""
        got = errno_of(self.state, command)
        error = self.error(index)
        check(got in errnos.split(),
              f'{command}: got {got} ({error}), want {errnos}')
        check(error and '\n' not in error, f'{got}, but error is {error!r}')
        check(not words or any(word in error for word in words),
              f'{error!r} names none of {words}')


def kdamonds(count):
    write(f'{KDAMONDS}/nr_kdamonds', count)
    return [Kdamond(index).reset() for index in range(count)]


def kdamond():
    return kdamonds(1)[0]


def check_refusal(events, errnos, words, index=0):
    """Try the events at 'on', and at 'commit' over a good one."""
    k = kdamond().stage(events, busy_target('fault'))
    k.check_refused('on', errnos, words, index)
    check(not k.running(), 'runs after a refusal')

    k.set_events(FAULTS)
    k.state('on')
    before = k.wait_more()['nr_credited']
    k.set_events(*events)
    k.check_refused('commit', errnos, words, index)
    check(k.wait_more()['nr_credited'] > before, 'counts restarted')
    check(k.error(index), 'a refresh cleared the refusal')
    return k
