# SPDX-License-Identifier: GPL-2.0

"""
The kernel's ranking of a kdamond's memory: read it, and keep it in a record.

A ranking can have millions of ranges, so they stay in arrays, and no Python
code runs once for each.
"""

from __future__ import annotations

import array
import base64
import contextlib
import dataclasses
import errno
import json
import mmap
import os
import random
import sys
import time
import zlib
from typing import Any

import _damo_event_name
import _damo_fs
import _damo_owners
import _damon_cgroup
import _damon_perf_sysfs
import _damon_sysfs

version = 1
row_words = 4

# In a record, a ranking with fewer samples replaces only one that has fewer still.
remnant_samples = 900


class RankingError(Exception):
    pass


class NotRunning(RankingError):
    pass


class NoSamples(RankingError):
    pass


@dataclasses.dataclass
class Target:
    '''pid is zero for physical memory.  rates are in Ranking.rate_unit.'''
    pid: int
    monitored_bytes: int
    starts: array.array[int]
    ends: array.array[int]
    rates: array.array[int]
    nr_samples: int


def parse(words: array.array[int]) -> tuple[list[Target], float]:
    '''Return the targets, and the events a second that a rate of 1 is.'''
    if len(words) < row_words or words[0] != version or words[2] > 63:
        raise RankingError('the ranking is of an unknown version')
    targets = []
    pos = row_words
    for _ in range(words[1]):
        first = pos + row_words
        if first > len(words) or first + words[pos + 2] * row_words > len(words):
            raise RankingError('the ranking is cut short')
        pid, _, nr_ranges = words[pos:pos + 3]
        pos = first + nr_ranges * row_words
        starts, ends, rates, samples = [
                words[first + idx:pos:row_words] for idx in range(row_words)]
        # The kernel's own sum includes the holes between mappings.
        targets.append(Target(pid, sum(ends) - sum(starts), starts, ends, rates,
                              sum(samples)))
    return targets, 1 / (1 << words[2])


def read_proc(*path: object) -> str:
    '''Empty if the process has gone.'''
    try:
        with open(os.path.join('/proc', *map(str, path)), 'rb') as f:
            return f.read().decode(errors='backslashreplace')
    except OSError:
        return ''


@dataclasses.dataclass
class Ranking:
    '''With what it takes to read it later, or on another machine.'''
    kdamond_idx: int
    words: array.array[int]
    event_name: str
    page_size: int = mmap.PAGESIZE
    # The text of these files of /proc, the last two by pid
    zoneinfo: str = ''
    comms: dict[str, str] = dataclasses.field(default_factory=dict)
    maps: dict[str, str] = dataclasses.field(default_factory=dict)
    # Of physical memory: the cgroup that it is confined to, and whose it is
    cgroup: str = ''
    owners: dict[str, list[_damo_owners.Area]] = dataclasses.field(
            default_factory=dict)

    def __post_init__(self) -> None:
        self.targets, self.rate_unit = parse(self.words)
        self.nr_samples = sum(target.nr_samples for target in self.targets)

    def read_surroundings(self) -> None:
        self.zoneinfo = read_proc('zoneinfo')
        for pid in [str(target.pid) for target in self.targets if target.pid]:
            self.comms[pid] = read_proc(pid, 'comm').removesuffix('\n')
            self.maps[pid] = read_proc(pid, 'maps')

    def read_owners(self, by: str) -> None:
        if by in _damo_owners.finders and [t.pid for t in self.targets] == [0]:
            try:
                self.owners[by] = _damo_owners.find(by, self.targets[0], self.cgroup)
            except OSError as e:
                raise RankingError('cannot tell whose the pages are: %s' % e) from None

    def to_kvpairs(self) -> dict[str, Any]:
        kv = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        return {**kv, 'byteorder': sys.byteorder, 'words': base64.b64encode(
            zlib.compress(self.words.tobytes(), 1)).decode()}

    @classmethod
    def from_kvpairs(cls, kv: dict[str, Any]) -> Ranking:
        words = array.array('Q', zlib.decompress(base64.b64decode(kv['words'])))
        if kv['byteorder'] != sys.byteorder:
            words.byteswap()
        known = {f.name: kv[f.name] for f in dataclasses.fields(cls) if f.name in kv}
        known['words'] = words
        return cls(**known)


def rankings_dir() -> str:
    return os.path.join(
            os.path.dirname(_damon_sysfs.get_kdamonds_dir()), 'rankings')


def supported() -> bool:
    return bool(_damon_sysfs.supported()) and os.path.isdir(rankings_dir())


def command(kdamond_idx: int, word: str) -> None:
    '''Raises BlockingIOError if another command is under way.'''
    err = _damo_fs.write_file(_damon_sysfs.get_state_file_of(kdamond_idx), word)
    if err is None:
        return
    if os.strerror(errno.EBUSY) in err:
        raise BlockingIOError(err)
    if os.strerror(errno.ENODATA) in err:
        raise NoSamples('kdamond %d samples no perf event; start it with '
                        '\'--perf_event auto\'' % kdamond_idx)
    if os.strerror(errno.EINVAL) in err or os.strerror(errno.ECANCELED) in err:
        raise NotRunning('kdamond %d is not running' % kdamond_idx)
    raise RankingError(err)


def read_words(kdamond_idx: int) -> array.array[int]:
    command(kdamond_idx, 'update_ranking')
    with open(os.path.join(rankings_dir(), '%d' % kdamond_idx), 'rb') as f:
        words = array.array('Q', f.read())
    # This only frees memory, and whoever is in the way may do it for us.
    with contextlib.suppress(OSError, RankingError):
        command(kdamond_idx, 'clear_ranking')
    return words


def take(kdamond_idx: int, nr_tries: int = 8) -> Ranking:
    '''Ask the kernel.  This commits nothing, so what runs stays as it is.'''
    for nr_tried in range(1, nr_tries + 1):
        try:
            words = read_words(kdamond_idx)
            events = _damon_perf_sysfs.perf_events_of(kdamond_idx).events
            cgroup = _damon_cgroup.cgroup_of(kdamond_idx)
            break
        except OSError as e:
            # Another program has the interface, or has replaced the file.
            if nr_tried == nr_tries:
                raise RankingError('cannot read the ranking: %s' % e) from None
            time.sleep(random.uniform(0, 0.02 * 2**nr_tried))
    ranking = Ranking(kdamond_idx, words, _damo_event_name.of_events(events) or
                      _damo_event_name.unknown, cgroup=cgroup or '')
    ranking.read_surroundings()
    return ranking


def file_of(record_file: str) -> str:
    return '%s.ranking' % record_file


def load(record_file: str) -> list[Ranking]:
    path = file_of(record_file.removesuffix('.ranking'))
    if not os.path.exists(path):
        raise RankingError(
                '%s not found' % record_file if not os.path.exists(record_file)
                else '%s has no ranking (%s): it was recorded without '
                '--perf_event, or with an older damo or kernel' %
                (record_file, path))
    try:
        with open(path) as f:
            return [Ranking.from_kvpairs(kv) for kv in json.load(f)]
    except OSError as e:
        raise RankingError('cannot read %s: %s' % (path, e.strerror)) from None
    except (ValueError, KeyError, TypeError, zlib.error, RankingError) as e:
        raise RankingError('%s is damaged (%s)' % (path, e)) from None


def set_aside(record_file: str) -> None:
    '''Follow a record that has been renamed to make room for a new one.'''
    old = file_of('%s.old' % record_file)
    if os.path.isfile(file_of(record_file)):
        os.rename(file_of(record_file), old)
    elif os.path.isfile(old):
        os.remove(old)


class Recorder:
    '''
    Keeps each kdamond's latest ranking.  It has to poll, since the heat goes
    when the targets exit.
    '''

    def __init__(self) -> None:
        self.rankings: dict[int, Ranking] = {}
        self.started = self.next_time = time.monotonic()

    def update(self) -> None:
        if not supported():
            return
        for idx in _damon_perf_sysfs.sampling_kdamond_idxs():
            try:
                new = take(idx, nr_tries=3)
            except RankingError:
                continue    # the last one stands
            # Targets that have gone idle or are exiting would tell nothing.
            old = self.rankings.get(idx, new)
            if new is old or (
                    any(any(target.rates) for target in new.targets) and
                    new.nr_samples >= min(old.nr_samples, remnant_samples)):
                self.rankings[idx] = new
                for by in _damo_owners.finders if new.cgroup else []:
                    with contextlib.suppress(RankingError):
                        new.read_owners(by)

    def poll(self) -> None:
        '''Less often as the record grows, and for a tenth of the time at most.'''
        start = time.monotonic()
        if start < self.next_time:
            return
        self.update()
        self.next_time = start + max(min((start - self.started) / 5, 10),
                                     (time.monotonic() - start) * 10)

    def save(self, record_file: str, permission: int) -> None:
        path = file_of(record_file)
        if not self.rankings:
            if os.path.isfile(path):
                os.remove(path)
            return
        with open(path, 'w', opener=lambda name, flags:
                  os.open(name, flags, permission)) as f:
            os.chmod(path, permission)
            json.dump([r.to_kvpairs() for r in self.rankings.values()], f)
