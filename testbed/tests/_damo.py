# SPDX-License-Identifier: GPL-2.0
"""Run a damo in a guest, and read its report."""

import json
import re

from _damon_perf import Regions
from _damon_perf_machine import run
from _damon_perf_test import check_eq


def must(*argv):
    status, text = run(*argv)
    check_eq(status, 0, f'exit status of {argv} ({text})')
    return text


def regions(damo):
    text = must(damo, 'report', 'access', '--json')
    report = json.loads(re.sub(r'(?<=\d),(?=\d)', '', text))
    return Regions((int(r['start']), int(r['end']),
                    int(r['nr_accesses']['samples']), 0)
                   for r in report[0]['snapshots'][0]['regions'])
