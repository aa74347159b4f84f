# SPDX-License-Identifier: GPL-2.0
"""python3 -m scripts TARGET: a make target, with options in the environment."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import deb, debian, export, guest_tests, host, kernel, sources, suites, vm
from .host import BUILD, REPO, Error


def option(name: str, default: str = '') -> str:
    return os.environ.get(name) or default


def script(module: str) -> NoReturn:
    os.execve(sys.executable, [sys.executable, '-m', module],
              host.environment({'PYTHONPATH': str(REPO)}))


def make_demo() -> None:
    """Build, boot, and watch DAMON find a program's hot memory"""
    script('bench.demo')


def make_test() -> int:
    """Run all but the long tests [SUITE='name glob ...'] [ARCH=arm64]"""
    return suites.run(suites.choose(suites.usual(option('ARCH', 'x86_64')),
                                    option('SUITE')))


def make_vm() -> int:
    """Run CMD='...' as root in a guest; a shell without CMD
    [KERNEL=release|debug] [ARCH=arm64] [CPUS=2] [MEM=2G] [NODES=1] [ICOUNT=1]
    [TIERS=1], for a fast and a slow node in place of NODES
    [TIMEOUT=seconds] [APPEND='kernel arguments']
    [PLUGIN=0], for no memsim, or [PLUGIN_ARGS='a=1 b=2']
    [OUT=build/out], which gets the files that CMD leaves in $VM_OUT"""
    result = vm.run(option('CMD') or None, vm.from_options(os.environ),
                    echo=True)
    host.write(host.LOGS / 'guest.log', result.log.read_bytes())
    for name, data in result.files.items():
        host.write(Path(option('OUT', str(BUILD / 'out')), name), data)
    if result.trouble:
        host.say(f'guest: {result.trouble}')
    else:
        result.log.unlink()
    return result.status


def make_series() -> None:
    """Write the mails to build/series/ and build/postings/ [SIGNOFF=1]"""
    signoff = option('SIGNOFF', '0') != '0'
    for series, out, postings in ((sources.linux(), BUILD / 'series', BUILD / 'postings'),
                                  (sources.damo(), BUILD / 'damo-series', None)):
        mails = export.write(series.root, series.read, out, export.author(), signoff, postings)
        print(f'{len(mails)} patches in {out}' + f', and in {postings}' * bool(postings))


def make_apply() -> None:
    """Apply the series to your own kernel tree, LINUX=dir"""
    if not option('LINUX'):
        raise Error('name the kernel tree: make apply LINUX=dir')
    tree = Path(option('LINUX')).expanduser().resolve()
    print(f'{export.apply(tree)} patches applied to {tree}; '
          'now enable CONFIG_DAMON_PERF')


def make_deb() -> None:
    """Package the kernel and damo in build/deb/ [CONFIG=/boot/config-*]"""
    config = Path(option('CONFIG', f'/boot/config-{os.uname().release}'))
    print(*deb.build(config.expanduser(), BUILD / 'deb'), sep='\n')


def make_bench() -> None:
    """Measure, and rewrite the figures and plots in docs/ [ONLY=name]"""
    debian.need('bench')
    script('bench.run')


def make_stress() -> int:
    """Run the long tests [SUITE=]"""
    return suites.run(suites.choose(suites.long(), option('SUITE')))


def make_kernel() -> None:
    """Build a test kernel [KERNEL=release|debug|kcsan|um] [ARCH=arm64]"""
    print(kernel.get(option('KERNEL', 'release'),
                     option('ARCH', 'x86_64')).build())


def make_kunit() -> int:
    """Run KUnit [KERNEL=um|debug] [FILTER='suite glob[.case glob]']
    [ARCH=arm64]"""
    arch = option('ARCH', 'x86_64')
    return suites.run({'kunit': lambda: guest_tests.kunit(
        option('KERNEL', 'um' if arch == 'x86_64' else 'debug'),
        option('FILTER'), arch)})


def make_commits() -> int:
    """Compile every commit, and boot and test the tip of each posting
    [SUITE='commits posting-2*']"""
    return suites.run(suites.choose(suites.commits(), option('SUITE')))


def make_tree() -> None:
    """Turn the kernel and damo patches into commits, and print where"""
    with host.cache_lock():
        print(sources.linux().sync().tree, sources.damo().sync().tree, sep='\n')


def make_save() -> None:
    """Save the commits in those trees back to this repository"""
    with host.cache_lock():
        for series in sources.LINUX, sources.DAMO:
            for path in series.save() if series.tree.exists() else []:
                print(f'saved {(series.root / path).relative_to(REPO)}')


def make_help() -> None:
    """Show this list"""
    for name, target in TARGETS.items():
        first, *rest = (target.__doc__ or '').splitlines()
        print(f'make {name:8}{first}', *(' ' * 13 + x.strip() for x in rest),
              sep='\n')
    print(f'\nSources and builds are kept in DAMON_PERF_CACHE={host.CACHE}.\n'
          "LINUX_SOURCE=tree or tarball replaces Debian's kernel as the base.")


TARGETS: dict[str, Callable[[], int | None]] = {
    name.removeprefix('make_'): function
    for name, function in globals().items() if name.startswith('make_')}


def main() -> int:
    # Unwind, so that no guest outlives us.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        if len(sys.argv) != 2 or sys.argv[1] not in TARGETS:
            raise Error(f'usage: python3 -m scripts {"|".join(TARGETS)}')
        return TARGETS[sys.argv[1]]() or 0
    except (Error, OSError) as error:
        host.say(f'error: {error}')
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


sys.exit(main())
