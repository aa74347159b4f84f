#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0

"""An LSM that would refuse the writer's perf_event_open() refuses DAMON's."""

from _damon_perf import kdamond
from _damon_perf_machine import FAULTS, busy_target, hook
from _damon_perf_test import case, cases, check, defer, main


def deny(what):
    hook('deny', what)
    defer(hook, 'deny', 'none')


@cases('open', 'cpu', 'kernel')
def refused(what):
    k = kdamond().start([FAULTS], busy_target('fault'))
    before = k.wait_more()['nr_credited']
    deny(what)
    k.set_event(config=2)
    k.check_refused('commit', 'EACCES', ['LSM'])
    check(k.wait_more()['nr_credited'] > before, 'counts restarted')
    k.state('off')
    k.check_refused('on', 'EACCES', ['LSM'])


@case
def user_samples_need_no_sight_of_the_kernel():
    deny('kernel')
    event = dict(FAULTS, exclude_kernel=1)
    k = kdamond().start([event], busy_target('fault'))
    k.wait_more()
    k.state('off')
    k.stage([event], ops='paddr').check_refused('on', 'EACCES', ['LSM'])


main()
