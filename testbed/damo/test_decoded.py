#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""docs/vm.md's commands, with no sampler.  Guests with two nodes only; KTAP."""

import json
import re

from test_commands import (
    AREA, MIB, counted, damo, main, perf_check_passes, tier, wait_for)
from test_services import PAGE, Service, enable_memory


def shown(command):
    result = damo(command)
    print(re.sub('(?m)^', '# ', f'damo {command}\n{result.stderr}{result.stdout}'.rstrip()))
    return result


def hot_pages():
    found = json.loads(damo('report hotset --share 80% --format json').stdout)
    return found, {at for r in found['ranges'] for at in range(r['start'], r['end'], PAGE)}


def process(work):
    stderr = shown(f'start --perf_event auto {work.pid}').stderr
    assert re.search('(?s)no memory sampler.*CPU time.*address=decoded', stderr), stderr
    with work:
        wait_for('samples', lambda: counted('nr_credited', 4000))
        found, pages = hot_pages()
        assert '% of the CPU time' in shown('report hotset --by mapping').stdout
        assert 'address=decoded' in shown('report damon').stdout
    hot = set(range(AREA + 20 * MIB, AREA + 24 * MIB, PAGE))
    assert len(pages & hot) > 0.9 * len(pages) > 0.5 * len(hot), found
    # One thread has a second in each second, at most.
    assert found['event'] == 'CPU-ns' and 2e8 < found['total_events_per_sec'] < 1.1e9, found
    assert 'CPU-ns/s' in damo('report access').stdout
    damo('health')
    damo('stop')


def cgroup(_):
    enable_memory()
    service, neighbour = Service('db'), Service('noisy')
    damo('start --cgroup db')
    with service, neighbour:
        wait_for('samples', lambda: counted('nr_credited', 2000))
    assert counted('nr_unmatched', 1000)
    found, pages = hot_pages()
    assert not pages & neighbour.hot, found
    assert len(pages & service.hot) > 0.9 * len(pages) > 0.5 * len(service.hot), found
    damo('stop')
    service.remove()
    neighbour.remove()


def perf_check(work):
    perf_check_passes(work, nr_events=1)


if __name__ == '__main__':
    main([process, cgroup, tier, perf_check])
