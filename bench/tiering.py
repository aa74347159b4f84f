# SPDX-License-Identifier: GPL-2.0
"""Tiering: run the commands of docs/tiering.md between a fast and a slow node."""

import itertools
import json
import re
import shlex
from collections.abc import Iterator

from scripts import host, vm

from . import page
from .trial import MIB, Json

HOT = 256 * MIB
PATTERN: Json = {'spots': 64, 'spot-size': '4M', 'hot': 90, 'pad': 8}
PERIOD = 100
PAGES = {'small': '4 KiB', 'thp': 'huge'}

# The fast node's size, and the seconds before and after the hot set moves.
SCENARIOS = {'promote': ('1400M', [12]), 'promote and demote': ('512M', [10, 20])}
SLOW_NODE = '1400M'
QUIET_S = 5  # "steady" is the last so many seconds: one round of demotion

# The page-table check counts on another scale, so it gets its own intervals and
# thresholds: chosen for this workload's rates, between hot and cold memory's.
CHECK_SETTINGS = {'small': ('20ms 400ms 1s', 20, 15), 'thp': ('2ms 100ms 1s', 80, 78)}

SAMPLES, CHECK, BALANCING = 'samples', 'page-table check', 'NUMA balancing'


def documented(scenario: str, ops: str) -> str:
    text = (host.REPO / 'docs/tiering.md').read_text()
    match = re.search(f'^# {scenario}, {ops}\n(.*?)^```', text, re.M | re.S)
    if not match:
        raise host.Error(f'docs/tiering.md has no command for "{scenario}, {ops}"')
    return ' '.join(match[1].replace('\\\n', '').split()).replace('$PERIOD', str(PERIOD))


def with_page_tables(command: str, pages: str) -> str:
    intervals, hot, cold = CHECK_SETTINGS[pages]
    command = re.sub(r' --perf_event \S+', '', command)
    # Its noise keeps resetting the age of hot regions.  For 100%, see tiering.md.
    command = re.sub(r'rate \d+% max --damos_age \w+', f'rate {hot}% 100% --damos_age 0s', command)
    command = re.sub(r'rate 0% \d+%', f'rate 0% {cold}%', command)
    return command + f' --monitoring_intervals {intervals}' * max(
        command.count('--damon_ctx'), 1)


def cases_of(scenario: str) -> list[Json]:
    cases = []
    for pages, (method, ops) in itertools.product(PAGES, [
            *itertools.product((SAMPLES, CHECK), ('vaddr', 'paddr')), (BALANCING, '')]):
        command = documented(scenario, ops) if ops else ''
        pattern: Json = {**PATTERN, 'align': '2M' if pages == 'thp' else '4K'}
        cases.append({
            'method': method, 'ops': ops, 'pages': pages, 'flush_tlb': method == CHECK,
            'command': with_page_tables(command, pages) if method == CHECK else command,
            'pattern': pattern, 'seconds': SCENARIOS[scenario][1]})
    return cases


def run_case(scenario: str, case: Json) -> Json:
    nodes = [vm.Node(SCENARIOS[scenario][0]), vm.Node(SLOW_NODE, cpus=False, slow=True)]
    result = vm.run(f'cd {shlex.quote(str(host.REPO))} && python3 -m bench.guest.tiering '
                    + shlex.quote(json.dumps(case)),
                    vm.Guest(nodes=nodes, hmat=True, icount=True, timeout=1800))
    if result.status or result.splats:
        raise host.Error(f'tiering failed (kernel log: {result.log}):\n{result.stderr}')
    return {**case, **json.loads(result.stdout)}


def name_of(scenario: str, case: Json) -> str:
    return ', '.join([scenario, *label(case)])


def measure(match: str) -> Iterator[tuple[str, Json]]:
    for scenario in SCENARIOS:
        for case in cases_of(scenario):
            name = name_of(scenario, case)
            if re.search(match, f'tiering: {name}'):
                host.say(f'tiering: {name}')
                yield name, run_case(scenario, case)


def settled(rows: list[dict[str, float]]) -> str:
    """The second from which 95% of the hot set stayed on the fast node."""
    late = [i for i, row in enumerate(rows, 1) if row['hot_on_fast'] < 0.95 * HOT]
    second = max(late, default=0) + 1
    return 'never' if second > len(rows) else str(second)


def steady(rows: list[dict[str, float]], name: str) -> float:
    return rows[-1][name] - rows[-1 - QUIET_S][name]


def label(case: Json) -> list[str]:
    return [', '.join(filter(None, (case['method'], case['ops']))), PAGES[case['pages']]]


def cpu(case: Json) -> str:
    phases = case['phases']
    whole = sum(rows[-1]['kernel_s'] for rows in phases) / sum(
        rows[-1]['time'] for rows in phases)
    return f'{whole:.1%} / {steady(phases[-1], "kernel_s") / steady(phases[-1], "time"):.1%}'


def verdict(case: Json, ok: bool) -> str:
    """The other methods are there to compare with, and have no target."""
    return page.verdict(ok) if case['method'] == SAMPLES else ''


def promotion_row(case: Json) -> list[str]:
    rows, = case['phases']
    hot, migrated = case['hot_on_fast'] / HOT, rows[-1]['migrated']
    # Other processes' pages count too.
    cold = max(migrated - case['hot_on_fast'], case['cold_on_fast']) / HOT
    return [*label(case), f'{hot:.1%}', f'{cold:.1%}', f'{migrated / MIB:.0f}',
            settled(rows), cpu(case), verdict(case, hot >= 0.95 and cold <= 0.1)]


def moving_row(case: Json) -> list[str]:
    before, after = case['phases']
    hot, late = case['hot_on_fast'] / HOT, steady(after, 'migrated')
    return [*label(case), f'{hot:.1%}', f'{case["cold_on_fast"] / MIB:.0f}',
            ' + '.join(f'{rows[-1]["migrated"] / MIB:.0f}' for rows in (before, after)),
            f'{late / MIB:.1f}', f'{settled(before)}, {settled(after)}', cpu(case),
            verdict(case, hot >= 0.95 and case['cold_on_fast'] <= 0.1 * HOT
                    and late <= 0.02 * HOT)]


def render(data: Json) -> str:
    promote, moving = ([data[name] for case in cases_of(scenario)
                        if (name := name_of(scenario, case)) in data]
                       for scenario in SCENARIOS)
    cases = promote + moving
    rate = max(rows[-1]['samples'] / rows[-1]['time']
               for case in cases for rows in case['phases'])
    huge = min(case['huge'] for case in cases if case['pages'] == 'thp') / (4 * HOT)
    checks = '; '.join(
        f'{PAGES[pages]} pages `{intervals}`, hot from {hot}%, cold up to {cold}%'
        for pages, (intervals, hot, cold) in CHECK_SETTINGS.items())
    (fast, (first,)), (small, (before, after)) = SCENARIOS.values()
    return page.join(
        '## Tiering',
        f"""`make bench ONLY=tiering` runs the commands of [tiering.md](tiering.md), once
each, with the emulated sampler at up to {rate:,.0f} samples/s. A 1 GiB workload
starts on a slow node without CPUs; 90% of its accesses go to 64 scattered
chunks of 4 MiB. In the huge-page rows, {huge:.0%} of it starts in huge pages.
Both nodes are equally fast in QEMU, so this shows placement and no speed-up.

Time is counted in instructions, on one CPU. "Settled" is the second from which
95% of the hot bytes stayed on the fast node. CPU is all kernel time, migration
and the sampler's interrupts included, over the whole run / its last {QUIET_S} s.
The page-table check runs the same schemes, but promotes at any age, and its CPU
includes the [TLB flushes](#method). Its intervals
and thresholds come from this workload's known rates, and were not searched further:
{checks}.
NUMA balancing is `numa_balancing=2` with its defaults, on tiers from an HMAT.""",
        '### Promotion only',
        f"""{first} s, with a fast node of {fast}iB. The target is 95% of the hot bytes on
the fast node, and cold bytes of at most 10% of the hot set moved.""",
        page.table(['Source', 'Pages', 'Hot on fast', 'Cold moved', 'Migrated, MiB',
                    'Settled, s', 'CPU', 'Target'], [promotion_row(c) for c in promote]),
        '### Promotion and demotion',
        f"""The fast node has {small}iB. After {before} s every chunk moves, and the run goes on
for {after} s. The target is 95% of the new hot bytes on the fast node, cold bytes
of at most 10% of the hot set beside them, and at most 2% of it (5.1 MiB) migrated
in the last {QUIET_S} s. Pairs are before and after the move.""",
        page.table(['Source', 'Pages', 'Hot on fast', 'Cold on fast, MiB', 'Migrated, MiB',
                    f'In the last {QUIET_S} s', 'Settled, s', 'CPU', 'Target'],
                   [moving_row(c) for c in moving]))
