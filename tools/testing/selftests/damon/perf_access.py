#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""An event can be limited to loads or to stores."""

from _damon_perf import check_refusal, kdamond
from _damon_perf_machine import (
    AREA, FAULTS, HOT, OTHER, busy_target, online_cpus, personality, sampler)
from _damon_perf_test import case, cases, main


@case
def files():
    k = kdamond()
    k.set_events({})
    k.check_choice_file('0/access', 'all', 'loads', 'stores')


@cases('loads', 'stores')
def access(kind):
    """The target loads from HOT and stores to OTHER."""
    events = [sampler('loads', access=kind), sampler('stores', access=kind)]
    if events[0] == events[1]:
        events.pop()
    k = kdamond().start(events, busy_target(where=HOT + OTHER))
    wanted, unwanted = (HOT, OTHER) if kind == 'loads' else (OTHER, HOT)
    k.wait_hot(wanted)
    k.wait_more('nr_unmatched', 200, index=-(kind == 'loads') % len(events))
    k.check_cold(AREA + unwanted[0], unwanted[1])


@cases('loads', 'stores')
def e_cores_do_not_tell_the_kind(kind):
    """But the event does."""
    personality('hybrid')
    event = sampler(pmus=['cpu_atom'], config1=0, access=kind,
                    config=dict(loads=0x81d0, stores=0x82d0)[kind])
    target = busy_target(where=HOT + OTHER, cpu=online_cpus(2)[1])
    k = kdamond().start([event], target)
    k.wait_more()
    k.wait_hot(HOT if kind == 'loads' else OTHER)


@case
def faults_have_no_kind():
    check_refusal([dict(FAULTS, access='stores')], 'EINVAL', ['access'])


@case
def hybrid_refuses_only_the_kind_of_load_latency():
    """Its data source needs a group."""
    personality('hybrid')
    event = sampler(pmus=['cpu_core'], config=0x1cd, config1=3, access='loads')
    k = kdamond().stage([event], busy_target(cpu=0))
    k.check_refused('on', 'ENODATA')
    k.set_event(access='all')
    k.state('on')
    k.wait_hot()


main()
