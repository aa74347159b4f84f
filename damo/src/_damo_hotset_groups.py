# SPDX-License-Identifier: GPL-2.0

"""
Break a hot set down by mapping, process or NUMA node.
"""

from __future__ import annotations

import dataclasses
import re
from operator import sub

import _damo_zoneinfo
from _damo_hotset import Part
from _damo_ranking import Ranking, RankingError, Target
from _damon_rate import Spread

# A name, a start and an end
Area = tuple[str, int, int]

everywhere = (0, 1 << 64)

# glibc and musl put an inaccessible mapping of a few pages below a stack.
max_guard_bytes = 64 << 10


@dataclasses.dataclass
class Group:
    '''Rates are in the ranking's unit.  All but total_rate is of the hot set.'''
    name: str
    size: float = 0
    rate: float = 0
    total_rate: float = 0


def need_process(target: Target, by: str) -> None:
    if not target.pid:
        raise RankingError('--by %s needs virtual addresses, and this kdamond '
                           'monitors physical memory; try --by node' % by)


def mappings(ranking: Ranking, target: Target) -> list[Area]:
    need_process(target, 'mapping')
    areas = []
    guard_end = None
    for start_text, end_text, perms, name in re.findall(
            r'^([0-9a-f]+)-([0-9a-f]+) (\S+) \S+ \S+ \d+ *(.*)$',
            ranking.maps.get(str(target.pid), ''), re.M):
        start, end = int(start_text, 16), int(end_text, 16)
        areas.append((name or ('[thread stack]' if start == guard_end
                               else '[anon]'), start, end))
        if not name and perms == '---p' and end - start <= max_guard_bytes:
            guard_end = end
    return areas


def owners(ranking: Ranking, by: str) -> list[Area]:
    if by not in ranking.owners:
        raise RankingError('this record does not tell whose the pages are; for '
                           '--by %s, record with --cgroup' % by)
    return ranking.owners[by]


def processes(ranking: Ranking, target: Target) -> list[Area]:
    if not target.pid:
        return owners(ranking, 'process')
    name = '%d %s' % (target.pid, ranking.comms.get(str(target.pid), ''))
    return [(name.strip(), *everywhere)]


def nodes(ranking: Ranking, target: Target) -> list[Area]:
    ids = sorted(set(map(int, re.findall(r'^Node (\d+),', ranking.zoneinfo,
                                         re.M))))
    areas = []
    for node in ids:
        ranges, err = _damo_zoneinfo.node_ranges(ranking.zoneinfo, [node])
        if err is not None and 'interleaved' in err:
            raise RankingError('--by node cannot tell nodes apart whose '
                               'addresses are interleaved')
        # A node's zones may overlap.
        areas += [('node %d' % node, ranges[0][0], max(r[1] for r in ranges))
                  ] if ranges else []
    if len(areas) == 1:
        return [(areas[0][0], *everywhere)]
    if target.pid:
        raise RankingError('on a machine with several nodes, --by node needs '
                           'physical addresses; monitor with \'--ops paddr\'')
    return areas


def cgroups(ranking: Ranking, target: Target) -> list[Area]:
    if not target.pid:
        return owners(ranking, 'cgroup')
    raise RankingError('--by cgroup is not supported for virtual addresses; '
                       'monitor with --cgroup')


areas_by = {'mapping': mappings, 'process': processes, 'cgroup': cgroups,
            'node': nodes}


def groups_of(ranking: Ranking, parts: list[Part], by: str) -> list[Group]:
    '''Areas of one name make one group.  The busiest comes first.'''
    groups: dict[str, Group] = {}

    def add(name: str, size: float, rate: float, total_rate: float) -> None:
        group = groups.setdefault(name, Group(name))
        group.size += size
        group.rate += rate
        group.total_rate += total_rate

    for part in parts:
        target = part.target
        spreads = [Spread(part.starts, part.ends,
                          list(map(sub, part.ends, part.starts))),
                   Spread(part.starts, part.ends, part.rates),
                   Spread(target.starts, target.ends, target.rates)]
        last_end = 0
        for name, start, end in sorted(areas_by[by](ranking, target),
                                       key=lambda area: area[1]):
            add('[unknown]', *(s.within(last_end, start) for s in spreads))
            add(name, *(s.within(start, end) for s in spreads))
            last_end = end
        add('[unknown]', *(s.within(last_end, everywhere[1]) for s in spreads))
    return sorted((group for group in groups.values() if group.total_rate > 0),
                  key=lambda group: -group.total_rate)
