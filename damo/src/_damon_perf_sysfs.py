# SPDX-License-Identifier: GPL-2.0

"""
Write and read the perf_events/ directory of the DAMON sysfs interface.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import _damo_fs
import _damo_pmu
import _damon_perf
import _damon_perf_goal
import _damon_rate
import _damon_sysfs

unsupported_msg = ('this kernel cannot feed perf events to DAMON: it has no '
                   'monitoring_attrs/perf_events/ (CONFIG_DAMON_PERF)')


def read(*path: str) -> str:
    content, _ = _damo_fs.read_file(os.path.join(*path))
    return str(content or '').strip()


def write_files(dir_path: str, values: dict[str, Any]) -> str | None:
    for name, value in values.items():
        if isinstance(value, bool):
            value = 'Y' if value else 'N'
        # Without the newline, an empty value would not reach the kernel.
        err = _damo_fs.write_file(os.path.join(dir_path, name), '%s\n' % value)
        if err is not None:
            return str(err)
    return None


def write_event_dir(dir_path: str, event: _damon_perf.PerfEvent,
                    knows_goal: bool) -> str | None:
    values = {name: getattr(event, name) for name in [
        *_damon_perf.event_numbers, *_damon_perf.event_booleans,
        *_damon_perf.event_texts]}
    if event.follows_goal() and not knows_goal:
        values.update(_damon_perf_goal.fixed_rate(event.pmu))
    if event.pmu is not None:
        pmu = _damo_pmu.pmu_of_name(event.pmu)
        if pmu is None:
            return 'this machine has no PMU \'%s\'' % event.pmu
        values['type'] = pmu.type()
    if event.address == 'decoded' and write_files(dir_path, {'address': 'decoded'}):
        return ('this kernel has no address=decoded; without --perf_event, DAMON '
                'checks page tables')
    err = write_files(dir_path, values)
    if err is not None and os.path.join(dir_path, 'cpus') in err:
        return 'cpus=%s does not fit this machine, whose CPUs are %s' % (
                event.cpus, read(_damon_sysfs.get_sysfs_root(),
                                 'devices/system/cpu/possible'))
    return err


def write_perf_events_dir(dir_path: str,
                          perf: _damon_perf.PerfEvents) -> str | None:
    '''Write every file, so that nothing is left from an earlier run.'''
    if not os.path.isdir(dir_path):
        return unsupported_msg if perf.events else None
    knows_goal = os.path.isfile(os.path.join(dir_path, 'rate_goal'))
    if perf.rate_goal and not knows_goal:
        return ('this kernel has no perf_events/rate_goal; leave --perf_rate '
                'out, or give each event a period or freq')
    err: str | None = _damon_sysfs.ensure_nr_file_for(
            os.path.join(dir_path, 'nr_perf_events'), perf.events)
    for idx, event in enumerate(perf.events):
        err = err or write_event_dir(os.path.join(dir_path, '%d' % idx), event,
                                     knows_goal)
    if knows_goal:
        err = err or write_files(dir_path, {
            'rate_goal': perf.rate_goal or ('auto' if perf.has_goal() else 0)})
    if os.path.isfile(os.path.join(dir_path, 'heat_max_bytes')):
        err = err or write_files(dir_path,
                                 {'heat_max_bytes': perf.heat_max_bytes})
    elif perf.heat_max_bytes:
        return 'this kernel has no perf_events/heat_max_bytes'
    return err or write_files(dir_path, {
        'check_page_tables': perf.check_page_tables,
        'budget_bp': perf.budget_bp, 'interrupt_ns': perf.interrupt_ns})


def files_content_to_event(content: dict[str, Any]) -> _damon_perf.PerfEvent:
    event = _damon_perf.PerfEvent(
            error=content['error'].strip(),
            stats={name: int(value) for name, value
                   in sorted(content['stats'].items())})
    # The kernel stages values that it would refuse, so do not judge them.
    for name in _damon_perf.event_numbers:
        setattr(event, name, int(content[name], 0))
    for name in _damon_perf.event_booleans:
        event.set(name, content[name])
    for name in _damon_perf.event_texts:
        setattr(event, name, content[name].strip())
    if event.type >= _damo_pmu.first_dynamic_type:
        pmu = _damo_pmu.pmu_of_type(event.type)
        event.pmu = pmu.name if pmu else None
    return event


def number_in(content: dict[str, Any], name: str) -> int | None:
    '''Older kernels lack some files.'''
    return int(content[name]) if name in content else None


def files_content_to_perf_events(
        content: dict[str, Any] | None) -> _damon_perf.PerfEvents:
    if content is None:
        return _damon_perf.PerfEvents()
    return _damon_perf.PerfEvents(
            events=[files_content_to_event(content['%d' % idx])
                    for idx in range(int(content['nr_perf_events']))],
            check_page_tables=_damon_perf.to_bool(
                'check_page_tables', content['check_page_tables']),
            rate_goal=int(content.get('rate_goal', '0').replace('auto', '0')),
            usable_rate=number_in(content, 'usable_rate'),
            effective_rate_goal=number_in(content, 'effective_rate_goal'),
            budget_bp=int(content['budget_bp']),
            interrupt_ns=int(content['interrupt_ns']),
            heat_max_bytes=int(content.get('heat_max_bytes', 0)),
            overhead_bp=int(content['overhead_bp']),
            heat_bytes=number_in(content, 'heat_bytes'))


def perf_events_dir_of(kdamond_idx: int) -> str:
    # The kernel allows one context for each kdamond.
    return os.path.join(_damon_sysfs.ctx_dir_of(kdamond_idx, 0),
                        'monitoring_attrs', 'perf_events')


def perf_events_of(kdamond_idx: int) -> _damon_perf.PerfEvents:
    dir_path = perf_events_dir_of(kdamond_idx)
    return files_content_to_perf_events(
            _damo_fs.read_files(dir_path) if os.path.isdir(dir_path) else None)


def supported() -> bool:
    '''
    Ask the kernel and not the cached sysinfo, which another damo, or another
    kernel of the same release, may have written.
    '''
    if not _damon_sysfs.supported():
        return False
    # The directory is in a context, so there must be one to look at.
    nr_files = [
            _damon_sysfs.get_nr_kdamonds_file(),
            os.path.join(
                _damon_sysfs.kdamond_dir_of(0), 'contexts', 'nr_contexts')]
    raised = []
    for nr_file in nr_files:
        if read(nr_file) == '0':
            _damo_fs.write_file(nr_file, '1')
            raised.append(nr_file)
    found = os.path.isdir(perf_events_dir_of(0))
    if raised:
        _damo_fs.write_file(raised[0], '0')
    return found


def has_rate_tracepoint() -> bool:
    tracefs = _damo_fs.dev_mount_point('tracefs')
    return tracefs is not None and os.path.isdir(
            os.path.join(tracefs, 'events', 'damon', _damon_rate.tracepoint))


def sampling_kdamond_idxs() -> list[int]:
    if not _damon_sysfs.supported():
        return []
    return [idx for idx in range(_damon_sysfs.nr_kdamonds())
            if os.path.isdir(os.path.join(perf_events_dir_of(idx), '0'))]


def update_stats() -> str | None:
    for idx in sampling_kdamond_idxs():
        if not _damon_sysfs.is_kdamond_running(idx):
            continue
        err = _damo_fs.write_file(_damon_sysfs.get_state_file_of(idx),
                                  'update_perf_events_stats')
        if err is not None:
            return str(err)
    return None


def event_label(kdamond_idx: int, idx: int,
                event: _damon_perf.PerfEvent) -> str:
    return 'kdamond %d, perf event %d (%s)' % (
            kdamond_idx, idx, event.to_spec())


def refusal(err: str) -> tuple[int, str] | None:
    '''
    Given the error of writing 'on' or 'commit', return the kdamond that was
    written to and what the kernel says about its events, if anything.
    '''
    for kdamond_idx in sampling_kdamond_idxs():
        if _damon_sysfs.get_state_file_of(kdamond_idx) not in err:
            continue
        reasons = [
                '%s: %s' % (event_label(kdamond_idx, idx, event), event.error)
                for idx, event in enumerate(perf_events_of(kdamond_idx).events)
                if event.error]
        if reasons:
            return kdamond_idx, '; '.join(reasons)
    return None


def pr_warnings() -> None:
    '''Warn of lost and unusable samples, and of events that fail.'''
    # If that fails, the last counts are still worth a look.
    update_stats()
    sys.stdout.flush()
    for kdamond_idx in sampling_kdamond_idxs():
        for idx, event in enumerate(perf_events_of(kdamond_idx).events):
            for warning in event.warnings():
                sys.stderr.write('warning: %s: %s\n' % (
                    event_label(kdamond_idx, idx, event), warning))
