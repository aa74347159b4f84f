#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""service.py DIR install|reboot: damo's package under systemd; see systemd-boot."""

import glob
import os
import re
import shutil
import sys
from pathlib import Path

sys.path.insert(0, os.environ['DAMON_SELFTESTS'])
os.environ['DAMON_PERF_PATIENCE'] = '600'

import _damon_perf_test  # noqa: E402
from _damo import must  # noqa: E402
from _damon_perf import Kdamond  # noqa: E402
from _damon_perf_machine import MIB, run  # noqa: E402
from _damon_perf_test import KDAMONDS, check, check_eq, read, wait_for  # noqa: E402

PACKAGES, BOOT = sys.argv[1:]
METRICS = Path(os.environ['OUT'], 'damo.prom')
EVENT = '--perf_event memsim/loads,freq=500/'
CONFIG = Path('/etc/damo/service.conf')
LOAD, IDLE = '/system.slice/load.service', r'/system.slice/an\x2didle.service'
ODD = '/odd"} 1 #\t\\n\N{SNOWMAN}'


def monitored():
    """The pid of each cgroup's kdamond."""
    try:
        kdamonds = map(Kdamond, range(int(read(f'{KDAMONDS}/nr_kdamonds'))))
        return {k.get('cgroup_path'): k.pid() for k in kdamonds if k.running()}
    except OSError:     # damo is at work
        return {'busy': 0}


def wait_monitored(what, *cgroups):
    return wait_for(what, monitored, lambda found: set(found) == set(cgroups))


def metric(name, **labels):
    """Its value for the load, or 0."""
    text = METRICS.read_text() if METRICS.exists() else ''
    return next((float(line.split()[-1]) for line in text.splitlines()
                 if line.startswith(f'damon_{name}{{cgroup="{LOAD}"') and all(
                     f'{key}="{value}"' in line for key, value in labels.items())), 0)


def add_unit(cgroup, command):
    Path('/etc/systemd/system', os.path.basename(cgroup)).write_text(
        f'[Service]\nExecStart={command}\nNice=19\n[Install]\nWantedBy=multi-user.target\n')
    must('systemctl', 'enable', os.path.basename(cgroup))


def the_unit_is_disabled_at_first():
    modules = '/usr/lib/python3/dist-packages/damo/__pycache__'
    shutil.copytree(f'{PACKAGES}/root{modules}', modules)
    must('dpkg', '-i', *glob.glob(f'{PACKAGES}/damo_*.deb'))
    check_eq(run('systemctl', 'is-enabled', 'damo')[1], 'disabled', 'the unit')
    check_eq(run('systemctl', 'is-active', 'damo')[1], 'inactive', 'the unit')
    check_eq(re.findall(r'(?m)^[^#\n].*', CONFIG.read_text()), [], 'commands')


def it_starts_what_the_file_lists():
    add_unit(LOAD, f'{shutil.which("access_hotset")} --size 32M --node 0 --spots 1 '
             '--spot-size 2M --hot 100 --pad 8')
    add_unit(IDLE, 'sleep infinity')
    with CONFIG.open('a') as file:
        file.write(f'tier --cgroup {LOAD} --fast_node 1 --slow_node 0 --fast_size 4M '
                   f'{EVENT}\n'
                   f'start --cgroup /sys/fs/cgroup{IDLE} {EVENT}\n'
                   f"start --cgroup '{ODD}' {EVENT}\n"
                   f'health --format prometheus --output {METRICS}\n')
    must('systemctl', 'enable', '--now', 'damo')
    must('systemctl', 'start', os.path.basename(IDLE))
    wait_monitored('the cgroup that exists', IDLE)


def tiering_and_monitoring_come_back():
    wait_monitored('both cgroups', LOAD, IDLE)
    wait_for('the hot pages on the fast node',
             lambda: metric('tier_access_ratio', tier='fast'), lambda share: share > 0.8)
    check(metric('tier_moved_bytes_total', move='promoted') >= MIB, 'nothing was promoted')
    check(metric('tier_bytes', tier='fast') <= 4 * MIB, 'over the limit')


def an_odd_name_stays_text():
    """The host gives this file to promtool."""
    os.mkdir(f'/sys/fs/cgroup{ODD}')
    line = r'damon_monitor_health{cgroup="/odd\"} 1 #\\t\\n' '\N{SNOWMAN}"} '
    wait_for('its metrics', METRICS.read_text, lambda text: f'\n{line}' in text)


def a_restarted_service_is_followed():
    before = wait_monitored('all cgroups', LOAD, IDLE, ODD)
    must('systemctl', 'restart', os.path.basename(LOAD))
    after = wait_for('a new kdamond', monitored,
                     lambda found: found.get(LOAD, before[LOAD]) != before[LOAD])
    check_eq(after[IDLE], before[IDLE], 'the other kdamond')


def stopping_the_unit_stops_damon():
    shutil.copy(METRICS, f'{METRICS}.kept')
    must('systemctl', 'stop', 'damo')
    check_eq(monitored(), {}, 'what runs')
    check_eq(must('systemctl', 'show', '--value', '-p', 'Result', '-p', 'NRestarts',
                  'damo').split(), ['success', '0'], 'the result and the restarts')
    check('damon_health 2' in METRICS.read_text(), 'the metrics are stale')
    os.replace(f'{METRICS}.kept', METRICS)


# Unlike the selftests' main(), this leaves the kdamonds as they are.
CASES = {'install': [the_unit_is_disabled_at_first, it_starts_what_the_file_lists],
         'reboot': [tiering_and_monitoring_come_back, an_odd_name_stays_text,
                    a_restarted_service_is_followed, stopping_the_unit_stops_damon]}[BOOT]
_damon_perf_test.ksft.print_header()
_damon_perf_test.ksft.set_plan(len(CASES))
for each in CASES:
    _damon_perf_test._run(each.__name__, each, ())
_damon_perf_test.ksft.finished()
