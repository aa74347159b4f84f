# SPDX-License-Identifier: GPL-2.0

"""
Read the configuration of 'damo service', in which each line is a damo command.
"""

from __future__ import annotations

import argparse
import dataclasses
import re
import shlex
from typing import Any, Iterator, NoReturn

import _damo_config
import damo_health
import damo_start
import damo_tier

commands: dict[str, Any] = {
        'start': damo_start, 'tier': damo_tier, 'health': damo_health}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


@dataclasses.dataclass
class Job:
    line_nr: int
    command: str
    words: list[str]

    def __post_init__(self) -> None:
        if self.command not in commands:
            raise ValueError('a line should begin with %s, not with %r' %
                             (', '.join(commands), self.command))
        args = self.args()
        self.monitors = self.command != 'health'
        self.cgroup: str | None = args.cgroup if self.monitors else None
        if not self.monitors and not args.output:
            raise ValueError('health needs --output <file>')
        target = getattr(args, 'deducible_target', None) or ''
        if (getattr(args, 'target_pid', None) or
                getattr(args, 'include_child_tasks', False) or
                target not in ['', 'paddr'] and not _damo_config.is_config(target)):
            raise ValueError('%s would not outlast a reboot; give --cgroup <path>'
                             % ('the target %r' % target if target else 'a process'))
        if self.command == 'tier':
            for option in 'fast_size', 'max_migration':
                damo_tier.to_size('--' + option, getattr(args, option))

    def args(self) -> argparse.Namespace:
        '''Anew each time, since a command changes them.'''
        parser = Parser(add_help=False)
        commands[self.command].set_argparser(parser)
        return parser.parse_args(self.words,
                                 argparse.Namespace(disable_modules=True))


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    '''Without comments, and with a line that ends in " \\" joined to the next.'''
    first, whole = 0, ''
    for nr, line in enumerate([*text.split('\n'), ''], 1):
        first = first if whole else nr
        whole += re.sub(r'''("[^"]*"|'[^']*')|(?:^|\s)#.*''', r'\1', line).rstrip()
        if re.search(r'\s\\$', whole):
            whole = whole[:-1]
        elif whole:
            yield first, whole
            whole = ''


def split(line: str) -> list[str]:
    # systemd puts backslashes into the names of its cgroups.
    lexer = shlex.shlex(re.sub(r'^\s*(sudo\s+)?(damo\s+)?', '', line, flags=re.I),
                        posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, '', ''
    lexer.whitespace += '\N{NO-BREAK SPACE}'
    return list(lexer) or ['']


def check_beside(job: Job, others: list[Job]) -> None:
    for other in others:
        if not (job.monitors and other.monitors):
            continue
        if not job.cgroup or not other.cgroup:
            raise ValueError('only cgroups can be monitored side by side, and '
                             'this line or line %d has none' % other.line_nr)
        if job.cgroup == other.cgroup:
            raise ValueError('line %d has the same cgroup' % other.line_nr)


def load(path: str) -> list[Job]:
    '''Raises ValueError, with the file's name and the line.'''
    try:
        with open(path, encoding='utf-8-sig') as f:
            text = f.read()
    except OSError as e:
        raise ValueError('cannot read %s: %s' % (path, e.strerror)) from None
    except UnicodeError:
        text = '\0'
    if '\0' in text:
        raise ValueError('%s is not UTF-8 text; save it as that' % path)
    jobs: list[Job] = []
    for nr, line in numbered_lines(text):
        try:
            command, *words = split(line)
            job = Job(nr, command.lower(), words)
            check_beside(job, jobs)
        except ValueError as e:
            raise ValueError('%s, line %d: %s' % (path, nr, e)) from None
        jobs.append(job)
    if not jobs:
        raise ValueError('%s has no command; add a line such as \'start '
                         '--cgroup system.slice/redis.service\'' % path)
    return jobs
