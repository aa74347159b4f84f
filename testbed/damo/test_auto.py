#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What --perf_event auto sees on each emulated sampler.  Guests only; KTAP."""

import contextlib

import test_commands
from test_commands import AREA, KDAMOND, MIB, damo, hook

READ, WRITTEN = (20 * MIB, MIB), (40 * MIB, MIB)
PERIOD = 1 << 11
WORK = 'steady', *READ, 10**6, WRITTEN[0]


@contextlib.contextmanager
def running(work, personality, options):
    """Yields damo's stderr.  The target loads from READ and stores to WRITTEN."""
    hook('personality', personality)
    try:
        stderr = damo(f'start {options}').stderr
        work.process.do(*WORK)
        yield stderr
    finally:
        work.process.do('idle')
        if KDAMOND.running():
            KDAMOND.state('off')
        hook('personality', 'default')


def nr_events():
    return int(KDAMOND.get('monitoring_attrs/perf_events/nr_perf_events'))


def estimated_and_real_accesses(work):
    """The target rests meanwhile, so that both are of one instant."""
    work.process.do('idle')
    stats = [KDAMOND.stats(index) for index in range(nr_events())]
    real = int(hook('stat', 'accesses'))
    work.process.do(*WORK)
    return sum(s['nr_samples'] - s['nr_unusable'] for s in stats) * PERIOD, real


def check_sees_both_kinds(work, personality, cpus=(0,)):
    """And a sample stands for a period of accesses, on each type of core."""
    with running(work, personality,
                 f'--perf_event auto/period={PERIOD}/ {work.target}') as stderr:
        assert 'warning' not in stderr, stderr
        for cpu in cpus:
            work.process.pin(cpu)
            before = estimated_and_real_accesses(work)
            KDAMOND.wait_regions('both hot', lambda regions: all(
                regions.heat(AREA + at, size) >= 1 for at, size in (READ, WRITTEN)))
            KDAMOND.wait_more(amount=200, index=cpu * nr_events() // 2)
            estimate, real = (now - then for now, then
                              in zip(estimated_and_real_accesses(work), before))
            print(f'# CPU {cpu}: the samples stand for {estimate / real:.2f} of the accesses')
            assert 0.7 < estimate / real < 1.3, (cpu, estimate, real)


def ibs(work):
    check_sees_both_kinds(work, 'ibs')


def hybrid(work):
    check_sees_both_kinds(work, 'hybrid', (0, 1))


def power_says_that_it_misses_stores(work):
    """An x86 kernel takes the event only with precise_ip."""
    with running(work, 'power', f'--perf_event auto:p {work.target}') as stderr:
        assert 'cannot sample stores' in stderr, stderr
        KDAMOND.wait_more()


def written_memory_is_not_offered_for_pageout(work):
    start = AREA + WRITTEN[0]
    with running(work, 'default', (
            f'--perf_event auto --ops fvaddr --target_pid {work.pid} '
            f'--regions {start}-{start + WRITTEN[1]} --damos_action pageout '
            '--damos_access_rate 0% 0% --damos_age 1s max')):
        def tried():
            KDAMOND.state('update_schemes_stats')
            return KDAMOND.get('schemes/0/stats/sz_tried')

        KDAMOND.wait_regions('heat', lambda regions: all(r[2] for r in regions))
        before = tried()
        KDAMOND.aggregations(20)
        assert tried() == before
        assert not any(map(KDAMOND.error, range(nr_events())))


def pebs_without_addresses_is_passed_over(work):
    hook('personality', 'pebs_vm')
    try:
        result = damo(f'args damon --perf_event auto {work.target}', ok=None)
    finally:
        hook('personality', 'default')
    assert result.stderr.count('passed over Intel PEBS') == 2, result
    assert 'chose Intel' not in result.stderr, result


if __name__ == '__main__':
    test_commands.CASES[:] = [
        written_memory_is_not_offered_for_pageout, hybrid, ibs,
        power_says_that_it_misses_stores, pebs_without_addresses_is_passed_over]
    test_commands.main()
