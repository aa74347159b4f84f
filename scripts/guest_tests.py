# SPDX-License-Identifier: GPL-2.0
"""The tests that boot a kernel: KUnit and the kselftests."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from . import host, kernel, tap, vm
from .host import LOGS, REPO, Error
from .tap import Case

_KSFT_SKIP = 4
# One test that fails must not leave the next a running kdamond.
_RESET = ('for state in /sys/kernel/mm/damon/admin/kdamonds/*/state; do '
          'echo off >$state; done 2>/dev/null')


def _health(name: str, result: vm.Result) -> Iterator[Case]:
    """Failures of the guest itself."""
    if result.splats:
        log = result.dmesg
        splat = log[log.index(result.splats[0]):].splitlines()[:40]
        yield Case(f'{name}/kernel log', 'failed',
                   '\n'.join([*splat, f'(from {result.log})']))
    if result.status in vm.TROUBLE:
        yield Case(f'{name}/guest', 'failed',
                   f'{vm.TROUBLE[result.status]}; see {result.log}')


def kunit(name: str, pattern: str = '', arch: str = 'x86_64') -> Iterator[Case]:
    """Run the built-in KUnit suites of a kernel, or those that match."""
    args = ['kunit.enable=1'] + [f'kunit.filter_glob={pattern}'] * bool(pattern)
    suite = f'kunit-{name if arch == "x86_64" else arch}'
    log = LOGS / f'{suite}.log'
    if name == 'um':
        image = kernel.get(name, arch).build()
        LOGS.mkdir(parents=True, exist_ok=True)
        with log.open('wb') as out, tempfile.TemporaryDirectory() as work:
            # UML signals its whole process group when it stops.
            status = subprocess.run(
                ['timeout', '-k', '5', '600', image, 'mem=1G', 'console=tty',
                 f'uml_dir={work}', 'kunit_shutdown=halt', *args],
                stdin=subprocess.DEVNULL, stdout=out, stderr=out,
                start_new_session=True).returncode
        result = vm.Result(status, '', '', {}, log)
    else:
        result = vm.run('true', vm.Guest(name, arch, append=' '.join(args),
                                         timeout=1200), log=log)
    yield from tap.parse(suite, result.dmesg)
    yield from _health(suite, result)


@dataclass
class Boot:
    """A line of testbed/suites: one guest, and the tests that it runs."""
    name: str
    options: dict[str, str]
    commands: list[str]

    @property
    def long(self) -> bool:
        return self.options.get('LONG') == '1'

    @property
    def arch(self) -> str:
        return self.options.get('ARCH', 'x86_64')

    def _judge(self, command: str, output: str, status: int) -> list[Case]:
        name = f'{self.name}/{command}'
        if status == _KSFT_SKIP and not re.search(r'(?m)^1\.\.', output):
            return [Case(name, 'skipped', host.tail(output, 1))]
        cases = ([] if self.options.get('KTAP') == '0'
                 else tap.parse(name, output))
        if status and all(case.status != 'failed' for case in cases) and (
                status != _KSFT_SKIP or not cases):
            cases.append(Case(name, 'failed', f'exit status {status}\n'
                              + host.tail(output, 30)))
        return cases or [Case(name, 'passed')]

    def run(self, image: Path | None = None) -> Iterator[Case]:
        if 'SKIP' in self.options:
            for command in self.commands:
                yield Case(f'{self.name}/{command}', 'skipped',
                           self.options['SKIP'])
            return
        script = ['cd "$DAMON_SELFTESTS"']
        if (self.arch == 'x86_64' and self.options.get('CPUS') != '1'
                and 'ICOUNT' not in self.options):
            script.append('"$DAMON_PERF_REPO/testbed/guest/hold_keys.py" || exit')
        for i, command in enumerate(self.commands):
            quoted = shlex.quote(command)
            script += [f'printf "  %4d s  %s\\n" $SECONDS {quoted} >&2',
                       f'echo running {quoted} >/dev/kmsg',
                       f'bash -c {quoted} >>$VM_OUT/{i} 2>&1',
                       f'echo $? >$VM_OUT/{i}.status', _RESET]
        guest = vm.from_options({'KERNEL': 'debug', 'TIMEOUT': '900',
                                 **self.options})
        result = vm.run(
            '\n'.join([*script, 'true']), replace(guest, image=image),
            echo=True, log=LOGS / f'{self.name}-kernel.log')
        outputs = [result.files.get(str(i), b'').decode(errors='replace')
                   for i in range(len(self.commands))]
        (LOGS / f'{self.name}.log').write_text(''.join(
            f'$ {c}\n{o}' for c, o in zip(self.commands, outputs)))
        for i, (command, output) in enumerate(zip(self.commands, outputs)):
            status = result.files.get(f'{i}.status')
            if status:
                yield from self._judge(command, output, int(status))
            else:
                yield Case(f'{self.name}/{command}', 'failed',
                           f'did not finish\n{host.tail(output, 30)}')
        yield from _health(self.name, result)


def parse_boots(text: str) -> list[Boot]:
    boots = []
    for line in text.replace('\\\n', ' ').splitlines():
        try:
            words = shlex.split(line, comments=True)
            if not words:
                continue
            end = words.index('--')
            options = dict(word.split('=', 1) for word in words[1:end])
            if not end or not words[end + 1:]:
                raise ValueError
        except ValueError:
            raise Error('expected NAME [OPTION=value ...] -- COMMAND ..., '
                        f'not: {line}') from None
        for key in options.keys() - {*vm.OPTIONS, 'LONG', 'KTAP', 'SKIP'}:
            raise Error(f'suite {words[0]}: there is no option {key}')
        boots.append(Boot(words[0], options, words[end + 1:]))
    return boots


def boots() -> list[Boot]:
    return [boot for path in sorted(REPO.glob('testbed/suites*'))
            for boot in parse_boots(path.read_text())]
