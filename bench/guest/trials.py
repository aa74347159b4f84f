# SPDX-License-Identifier: GPL-2.0
"""Run the trials given as JSON in argv[1]; see bench/trial.py for the fields.

Trial N leaves its figures in $VM_OUT/N.json, and bulky data in N.NAME.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from . import damon, memsim, perf
from .hotset import Hotset
from .programs import Program

Json = dict[str, Any]

# Before a ranking, the regions are traced for this long.  Costs are read before that.
QUIET_SECONDS = 1.5


def wait(seconds: float, flush_tlb: bool) -> None:
    # QEMU's TLB can grow to cover any hot set, and a page in the TLB never has
    # its Accessed bit set again.  Each switch to this process flushes it.
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(0.001 if flush_tlb else left)


def lean_path() -> str:
    """damo runs git, file and perf if it finds them, which takes seconds."""
    tools = tempfile.mkdtemp()
    for name in 'bash', 'which', 'uname', 'less', 'damo':
        os.symlink(shutil.which(name) or name, f'{tools}/{name}')
    return tools


def time_report(*args: str) -> float:
    path, start = lean_path(), time.monotonic()
    done = subprocess.run(['damo', 'report', *args], env={**os.environ, 'PATH': path},
                          stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f'damo report {args[0]}: {done.stdout}')
    return time.monotonic() - start


class Sleepers:
    """Processes that wait for the end of their input.  A shell forks them cheaply."""

    def __init__(self, nr: int) -> None:
        script = (f'exec 3<&0; i=0; while [ $((i += 1)) -le {nr} ]; '
                  'do (exec >&-; read line <&3) & echo $!; done; exec >&-; wait')
        self.pids: list[int] = []
        if nr:
            self.shell = subprocess.Popen(['sh', '-c', script], stdin=subprocess.PIPE,
                                          stdout=subprocess.PIPE)
            self.pids += map(int, self.shell.stdout or ())

    def end(self) -> None:
        if self.pids and self.shell.returncode is None:
            self.shell.communicate()


class Watch:
    """A kdamond on a process that is under load already."""

    def __init__(self, trial: Json, pid: int, others: Sleepers) -> None:
        self.trial = trial
        self.files: dict[str, bytes] = {}
        if trial['ranked']:
            memsim.put('log_size', int(trial['seconds'] + trial['then_seconds']) * 10000)
        self.others = others
        self.kdamond = damon.start(trial['ops'], [*others.pids, pid], trial['attrs'])
        if trial['others_exit']:
            others.end()
        self.used_ns = damon.cpu_ns(self.kdamond) if others.pids else 0
        self.before, self.start = memsim.stats(), time.monotonic()
        self.since = self.start

    def wait_until(self, seconds: float) -> None:
        wait(self.start + seconds - time.monotonic(), self.trial['flush_tlb'])

    def costs(self) -> Json:
        return {**memsim.since(self.before),
                'kdamond_ns': damon.cpu_ns(self.kdamond) - self.used_ns,
                'wall_ns': (time.monotonic() - self.since) * 1e9}

    def look(self, name: str, seconds: float) -> Json:
        """All that DAMON says after so many seconds."""
        self.wait_until(seconds - QUIET_SECONDS * self.trial['ranked'])
        result = self.costs()
        if self.trial['ranked']:
            with damon.rated_regions(self.kdamond, self.start + seconds, result):
                self.files[f'{name}ranking'] = damon.ranking(self.kdamond)
                result['logged'] = memsim.stats()['logged']
        elif self.trial['snapshot']:
            result['regions'] = damon.regions(self.kdamond, len(self.others.pids))
        return {**result, 'stats': damon.stats(self.kdamond)}

    def follow(self, hotset: Hotset) -> Json:
        """Change the workload, and record what comes of it."""
        trial = self.trial

        def reading() -> Json:
            return {**self.costs(), 'time': time.monotonic() - start,
                    **damon.stats(self.kdamond)}

        with damon.tracing('damon_aggregated') as trace:
            truth = hotset.set(**trial['then'])
            start = time.monotonic()
            readings = [reading()]
            while readings[-1]['time'] < trial['then_seconds']:
                if trial['then_again'] and len(readings) > 1:
                    truth = hotset.set(**trial['then'])
                wait(trial['then_step'] or trial['then_seconds'], trial['flush_tlb'])
                readings.append(reading())
        if trial['ranked']:
            self.files['after.ranking'] = damon.ranking(self.kdamond)
        return {'new_truth': truth, 'readings': readings, 'timeline': [
            (regions.time - start, regions) for regions in self.kdamond.parse(trace.lines())]}

    def time_reading(self) -> Json:
        """Seconds to read the ranking, and for damo's reports."""
        start = time.monotonic()
        self.files['timed.ranking'] = damon.ranking(self.kdamond)
        times = {'read': time.monotonic() - start}
        times['hotset'] = time_report('hotset', '--share', '90%')
        for limit in 'min', 'max':
            self.kdamond.set(f'monitoring_attrs/nr_regions/{limit}', 100)
        self.kdamond.state('commit')
        time.sleep(1)
        return {**times, 'nr_regions': len(damon.regions(self.kdamond)),
                'access': time_report('access', '--json')}

    def run(self, hotset: Hotset | None) -> Json:
        trial, result = self.trial, {}
        if trial['profile']:
            recorder = perf.start_profile(self.kdamond.pid())
        if trial['earlier']:
            result['earlier'] = self.look('earlier.', trial['earlier'])
            # memsim has counted this script's accesses, which are not the workload's.
            self.used_ns = damon.cpu_ns(self.kdamond)
            self.before, self.since = memsim.stats(), time.monotonic()
        result.update(self.look('', trial['seconds']))
        if hotset and trial['then']:
            result.update(self.follow(hotset))
        if trial['time_reading']:
            result['reading'] = self.time_reading()
        self.kdamond.state('off')
        self.others.end()
        if trial['profile']:
            result['profile'] = perf.finish_profile(recorder)
        if trial['ranked']:
            self.files['log'] = memsim.get('log')
        return result


def record(trial: Json) -> Json:
    """Send the samples through perf's own output path, without DAMON."""
    event = trial['perf']
    fields = sum(getattr(perf, field) for field in event['fields'])
    recorder = perf.Recorder('memsim', event['config'], fields,
                             freq=event['freq'])
    before = memsim.stats()
    time.sleep(trial['seconds'])
    result = memsim.since(before)
    recorder.finish()
    return result


def on_hotset(trial: Json, hotset: Hotset) -> tuple[Json, dict[str, bytes]]:
    others = Sleepers(trial['others'])
    truth = hotset.set(**trial['pattern'], paused=0)
    if trial['perf']:
        result, files = record(trial), {}
    else:
        watch = Watch(trial, hotset.pid, others)
        result, files = watch.run(hotset), watch.files
    hotset.set(paused=1)
    if trial['ops'] == 'paddr':
        files['pagemap'] = damon.pagemap(hotset.pid, *truth['map'])
    return {**result, 'truth': truth}, files


def on_program(trial: Json, program: Program) -> tuple[Json, dict[str, bytes]]:
    """The truth is what the program does after DAMON has answered."""
    llc = trial['workload']['llc']
    if trial['ranked']:
        memsim.warm_up(llc)
    watch = Watch(trial, program.pid, Sleepers(0))
    result = watch.run(None)
    if not trial['ranked']:
        memsim.warm_up(llc)
    watch.files['counts'] = memsim.count(program.pid, trial['later'], bool(llc))
    program.check()
    return {**result, 'resident': program.resident()}, watch.files


def run(trials: list[Json]) -> None:
    """All trials have the same workload, which is set up once."""
    memsim.put('timing', 1)
    damon.prepare_traces()
    if any(trial['time_reading'] for trial in trials):
        time_report('damon')  # damo's first run probes the kernel, which needs DAMON off
    options = trials[0]['workload']
    load: Program | Hotset = Program(options) if 'program' in options else Hotset(options)
    if isinstance(load, Hotset) and options['pages'] == 'thp' and (
            load.huge_bytes() < options['size']):
        raise SystemExit('the workload did not get its huge pages')
    for i, trial in enumerate(trials):
        result, files = (on_hotset(trial, load) if isinstance(load, Hotset)
                         else on_program(trial, load))
        files['json'] = json.dumps({**result, 'pid': load.pid}).encode()
        for name, data in files.items():
            Path(os.environ['VM_OUT'], f'{i}.{name}').write_bytes(data)
        print(f'  {i + 1}/{len(trials)} {trial["label"]}', file=sys.stderr)


if __name__ == '__main__':
    run(json.loads(sys.argv[1]))
