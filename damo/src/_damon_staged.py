# SPDX-License-Identifier: GPL-2.0

"""
Keep what is staged in sysfs equal to what runs.

The files are all that user space knows of a running kdamond, and a snapshot
has to commit them.  So whatever is left in them by mistake takes effect later.
"""

from __future__ import annotations

import os
from typing import Any

import _damo_fs
import _damo_ranking
import _damon
import _damon_perf_sysfs

busy_msg = ('DAMON is already running; change it with \'damo tune\', or '
            '\'damo stop\' it first')


def forget_errors() -> None:
    '''Before staging, so that an error in the files is of this attempt.'''
    for idx in _damon_perf_sysfs.sampling_kdamond_idxs():
        _damo_fs.write_file(os.path.join(
            _damon_perf_sysfs.perf_events_dir_of(idx), 'nr_perf_events'), '0')


def missing_process(kdamonds: list[Any]) -> str | None:
    for ctx in [ctx for kdamond in kdamonds for ctx in kdamond.contexts]:
        for target in ctx.targets if _damon.target_has_pid(ctx.ops) else []:
            if target.pid is None:
                return '%s needs a process to monitor' % ctx.ops
            if not os.path.exists('/proc/%s' % target.pid):
                return 'there is no process %s' % target.pid
    return None


def difference(idx: int, ctx: Any) -> str | None:
    try:
        targets, _ = _damo_ranking.parse(_damo_ranking.read_words(idx))
    except _damo_ranking.NoSamples:
        return 'perf events' if ctx.perf_events.events else None
    except (_damo_ranking.RankingError, OSError):
        return None
    if not ctx.perf_events.events:
        return 'perf events'
    staged = [int(target.pid) if _damon.target_has_pid(ctx.ops) else 0
              for target in ctx.targets]
    return 'targets' if staged != [target.pid for target in targets] else None


def check_snapshot(kdamonds: list[Any]) -> str | None:
    '''
    Another program may have staged settings, as stock damo's refused start
    does.  The ranking shows some of what runs, so that much can be compared.
    '''
    if not _damo_ranking.supported():
        return None
    for idx, kdamond in enumerate(kdamonds):
        what = kdamond.contexts and difference(idx, kdamond.contexts[0])
        if what:
            return ('the %s in the sysfs files of kdamond %d are not those '
                    'that it runs, and a snapshot would commit them; set them '
                    'with \'damo tune\', or use \'damo report hotset\'' %
                    (what, idx))
    return None
