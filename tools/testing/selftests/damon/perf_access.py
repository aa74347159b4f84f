#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""An event can be limited to loads or to stores."""

from _damon_perf import check_refusal, kdamond
from _damon_perf_machine import (
    AREA, FAULTS, HOT, OTHER, Target, busy_target, personality, sampler)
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


@case
def faults_have_no_kind():
    check_refusal([dict(FAULTS, access='stores')], 'EINVAL', ['access'])


@case
def hybrid_refuses_load_latency_outside_a_group():
    personality('hybrid')
    event = sampler(pmus=['cpu_core'], config=0x1cd, config1=3, access='loads')
    kdamond().stage([event], Target()).check_refused('on', 'ENODATA')


main()
