# SPDX-License-Identifier: GPL-2.0

"""
The --cgroup option, and the kdamonds of cgroups, which come and go one by one.

A kdamond that has stopped by itself keeps its cgroup_path.  One that damo has
stopped does not, so that 'damo health' can tell the two apart.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import os
import sys
import time
from typing import IO, Any

import _damo_cgroup
import _damo_config
import _damo_fs
import _damon
import _damon_args
import _damon_perf_args
import _damon_perf_sysfs
import _damon_staged
import _damon_sysfs

unsupported_msg = ('this kernel cannot monitor a cgroup: a DAMON context has '
                   'no cgroup_path file')

lock_wait_sec = 10


def read(*path: str) -> str:
    content, err = _damo_fs.read_file(os.path.join(*path))
    if err is not None:
        raise OSError(err)
    return str(content).removesuffix('\n')


def write_dir(ctx_dir: str, cgroup: str | None) -> str | None:
    if not os.path.isfile(os.path.join(ctx_dir, 'cgroup_path')):
        return unsupported_msg if cgroup else None
    return _damon_perf_sysfs.write_files(ctx_dir, {'cgroup_path': cgroup or ''})


def from_files(ctx: dict[str, Any]) -> str | None:
    if ctx['operations'].strip() != 'paddr':
        return None
    return str(ctx.get('cgroup_path', '')).removesuffix('\n') or None


def cgroup_of(idx: int) -> str | None:
    ctx_dir = _damon_sysfs.ctx_dir_of(idx, 0)
    if not os.path.isfile(os.path.join(ctx_dir, 'cgroup_path')):
        return None
    return from_files({name: read(ctx_dir, name)
                       for name in ['operations', 'cgroup_path']})


def is_on(idx: int) -> bool:
    '''Unlike is_kdamond_running(), this never takes a busy DAMON for off.'''
    return read(_damon_sysfs.get_state_file_of(idx)) == 'on'


def running() -> dict[int, str | None]:
    '''The cgroup, if any, of each kdamond that runs.'''
    return {idx: cgroup_of(idx) for idx in range(_damon_sysfs.nr_kdamonds())
            if is_on(idx)}


def idxs_of(cgroup: str) -> list[int]:
    return [idx for idx in range(_damon_sysfs.nr_kdamonds())
            if cgroup_of(idx) == cgroup]


def forget(idxs: list[int]) -> None:
    for idx in idxs:
        write_dir(_damon_sysfs.ctx_dir_of(idx, 0), None)


def forget_all() -> None:
    if _damon_sysfs.supported():
        forget(list(range(_damon_sysfs.nr_kdamonds())))


def stop(cgroup: str) -> str | None:
    idxs = idxs_of(cgroup)
    if not idxs:
        return 'cgroup %s is not monitored' % cgroup
    err: str | None = _damon_sysfs.turn_damon_off(list(filter(is_on, idxs)))
    if err is None:
        forget(idxs)
    return err


def missing_cgroup(kdamonds: list[Any]) -> str | None:
    return next(filter(None, (
        _damo_cgroup.fault(ctx.cgroup) for kdamond in kdamonds
        for ctx in kdamond.contexts if ctx.cgroup)), None)


def complete_args(args: argparse.Namespace, tuning: bool) -> str | None:
    '''Check --cgroup, and add what it implies, before any command is run.'''
    if args.cgroup is None:
        return None
    target = args.deducible_target
    has_config = args.kdamonds or target and _damo_config.is_config(target)
    if (args.target_pid or set(args.ops or []) - {'paddr'} or
            target not in [None, 'paddr'] and (args.kdamonds or not has_config)):
        return ('--cgroup takes the place of a pid, a command and --ops; give '
                'only one of them')
    options = args.perf_options or []
    if not (has_config or tuning or
            any(field == 'events' for _, field, _ in options)):
        args.perf_options = [(None, 'events', 'auto'), *options]
    return _damo_cgroup.fault(args.cgroup)


def apply(cgroup: str | None, kdamonds: list[Any],
          running_kdamonds: list[Any] | None) -> str | None:
    '''Without a cgroup, 'damo tune' keeps the one that runs.'''
    for kdamond, old in zip(kdamonds, running_kdamonds or []):
        for ctx, old_ctx in zip(kdamond.contexts, old.contexts):
            ctx.cgroup = old_ctx.cgroup if ctx.ops == 'paddr' else None
    for ctx in [ctx for kdamond in kdamonds for ctx in kdamond.contexts if cgroup]:
        if ctx.ops != 'paddr':
            return '--cgroup needs a configuration with \'ops: paddr\''
        ctx.cgroup = cgroup
    return None


def lock() -> IO[str]:
    '''Keep other damos from adding a kdamond until the result is closed.'''
    if not _damon_sysfs.supported():
        raise OSError(unsupported_msg)
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(_damon_sysfs.get_nr_kdamonds_file()))
        for _ in range(lock_wait_sec * 10):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                stack.pop_all()
                return file
            time.sleep(0.1)
    raise OSError('another damo is recording or starting a cgroup')


def has_tier(kdamond: Any) -> bool:
    return any(scheme.tier for ctx in kdamond.contexts for scheme in ctx.schemes)


def conflict(cgroup: str, new: Any, others: dict[int, str | None]) -> str | None:
    kdamonds = _damon.current_kdamonds()
    for idx, other in others.items():
        if other is None:
            return _damon_staged.busy_msg
        if other == cgroup:
            return ('cgroup %s is already monitored; end that with \'damo stop '
                    '--cgroup\' first' % cgroup)
        if (_damo_cgroup.overlap(cgroup, other) and has_tier(new) and
                has_tier(kdamonds[idx])):
            return ('cgroup %s is being tiered, and shares its memory with %s' %
                    (other, cgroup))
    return None


def free_idx(cgroup: str) -> int:
    '''Its own old kdamond is best, and that of another cgroup the worst.'''
    nr: int = _damon_sysfs.nr_kdamonds()
    return min((idx for idx in range(nr) if not is_on(idx)), default=nr,
               key=lambda idx: {cgroup: 0, None: 1}.get(cgroup_of(idx), 2))


def join(cgroup: str, kdamond: Any) -> str | None:
    '''Start one more kdamond, and write to no file of the others.'''
    idx = free_idx(cgroup)
    err = _damon_perf_sysfs.write_files(_damon_sysfs.get_kdamonds_dir(),
                                        {'min_nr_kdamonds': idx + 1})
    if err is not None:
        return err
    events = os.path.join(_damon_perf_sysfs.perf_events_dir_of(idx),
                          'nr_perf_events')
    # That drops the errors of its last run.
    _damo_fs.write_file(events, '0')
    err = (_damon_sysfs.write_kdamond_dir(_damon_sysfs.kdamond_dir_of(idx),
                                          kdamond) or
           _damon_sysfs.turn_damon_on([idx]))
    if err is None:
        return None
    refusal = _damon_perf_sysfs.refusal(err)
    reason = refusal[1] if refusal else _damo_cgroup.fault(cgroup)
    _damo_fs.write_file(events, '0')
    forget([idx])
    return '%s: %s' % (err, reason) if reason else err


def start_beside(args: argparse.Namespace,
                 others: dict[int, str | None]) -> tuple[str | None, Any]:
    if None in others.values():
        return _damon_staged.busy_msg, None
    kdamonds, err = _damon_args.kdamonds_for(args)
    if err is None and len(kdamonds) != 1:
        err = '--cgroup adds one kdamond, not %d' % len(kdamonds)
    err = (err or _damon_perf_args.check_kernel(args) or
           conflict(args.cgroup, kdamonds[0], others) or
           join(args.cgroup, kdamonds[0]))
    return err, None if err else kdamonds


def turn_damon_on(args: argparse.Namespace) -> tuple[str | None, Any]:
    '''As that of _damon_args, but a cgroup can join those that run.'''
    if args.cgroup is None:
        err, kdamonds = _damon_args.turn_damon_on(args)
        return err, kdamonds
    try:
        with lock():
            others = running()
            err, kdamonds = (start_beside(args, others) if others else
                             _damon_args.turn_damon_on(args))
    except OSError as e:
        return str(e), None
    if err is None and _damo_cgroup.misses_hugetlb():
        sys.stderr.write('warning: hugetlb pages are left out, unless cgroup2 '
                         'is mounted with memory_hugetlb_accounting\n')
    return err, kdamonds


def prepare_record(args: argparse.Namespace) -> IO[str]:
    '''A trace does not tell kdamonds apart, so keep the lock while recording.'''
    file = lock()
    if list(running().values()) not in [[], [args.cgroup]]:
        file.close()
        raise OSError('DAMON is already running, and not for cgroup %s alone; '
                      '\'damo stop\' it first' % args.cgroup)
    return file


def option_value(text: str) -> str:
    try:
        return _damo_cgroup.to_path(text)
    except ValueError as e:
        raise argparse.ArgumentTypeError(str(e)) from None


def add_option(parser: Any, text: str, **more: Any) -> None:
    parser.add_argument('--cgroup', metavar='<path>', type=option_value,
                        help=text, **more)
