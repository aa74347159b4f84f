# SPDX-License-Identifier: GPL-2.0
"""The tests that boot a kernel: KUnit and the kselftests."""

import re
import shlex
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
    if result.trouble:
        after = result.dmesg.partition(result.splats[0])[2] if result.splats else ''
        yield Case(f'{name}/guest', 'failed',
                   '\n'.join([result.trouble, *after.splitlines()[:40]]))


def _uml(log: Path, *args: str) -> vm.Result:
    with tempfile.TemporaryDirectory() as work:
        # UML signals its whole process group when it stops; timeout makes a new one.
        status, output = host.attempt([kernel.get('um').build(), 'mem=1G', 'console=tty',
                                       f'uml_dir={work}', 'kunit_shutdown=halt', *args])
    host.write(log, output.encode())
    return vm.Result(status, '', '', {}, log)


def kunit(name: str, pattern: str = '', arch: str = 'x86_64',
          prefix: str = '') -> Iterator[Case]:
    """Run the KUnit suites that match; or all, with the very slow left to UML."""
    args = ['kunit.enable=1'] + [f'kunit.filter_glob={pattern}'] * bool(pattern)
    suite = f'{prefix}kunit-{name if arch == "x86_64" else arch}'
    log = LOGS / f'{suite}.log'
    if kernel.get(name, arch).arch == 'um':
        result = _uml(log, *args)
    else:
        args += ['kunit.filter=speed>very_slow', 'kunit.filter_action=skip'] * (not pattern)
        result = vm.run('true', vm.Guest(name, arch, append=' '.join(args),
                                         timeout=1200), log=log)
    cases = tap.parse(suite, result.dmesg)
    # Only the filter skips without a reason.
    left = [case for case in cases if case.status == 'skipped' and not case.detail]
    yield from (case for case in cases if case not in left)
    if left:
        listed = _uml(LOGS / 'kunit-list.log', 'kunit.action=list',
                      'kunit.filter=speed=very_slow').dmesg.split()
        host.say(f'   {len(left)} very slow cases are left to UML')
        yield from (Case(case.name, 'failed', 'skipped, and is no very slow case of UML')
                    for case in left if '.'.join(case.name.split('/')[1:3]) not in listed)
    yield from _health(suite, result)


@dataclass
class Boot:
    """A line of testbed/suites: one guest, and the tests that it runs."""
    name: str
    options: dict[str, str]
    commands: list[str]

    @property
    def one_cpu(self) -> bool:
        guest = vm.from_options(self.options)
        return guest.cpus == 1 or guest.icount  # icount runs all CPUs in one thread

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
        guest = vm.from_options({'KERNEL': 'debug', 'TIMEOUT': '900', **self.options})
        script = ['cd "$DAMON_SELFTESTS"']
        for i, command in enumerate(self.commands):
            quoted = shlex.quote(command)
            script += [f'printf "  %4d s  %s\\n" $SECONDS {quoted} >&2',
                       f'echo running {quoted} >/dev/kmsg',
                       f'bash -c {quoted} >>$VM_OUT/{i} 2>&1',
                       f'echo $? >$VM_OUT/{i}.status', _RESET]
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
        for key in options.keys() - {*vm.OPTIONS, 'LONG', 'KTAP'}:
            raise Error(f'suite {words[0]}: there is no option {key}')
        boots.append(Boot(words[0], options, words[end + 1:]))
    return boots


def boots(arch: str = 'x86_64', long: bool = False) -> list[Boot]:
    return [boot for path in sorted(REPO.glob('testbed/suites*'))
            for boot in parse_boots(path.read_text())
            if boot.options.get('ARCH', 'x86_64') == arch
            and (boot.options.get('LONG') == '1') == long]
