# SPDX-License-Identifier: GPL-2.0
"""Build mm/damon/decode/ into programs of the host, and test it there."""

import array
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import debian, host, sources, tap
from .host import CACHE, REPO
from .tap import Case

OUT = CACHE / 'decoder'
_DECODER, _TESTS = REPO / 'mm/damon/decode', REPO / 'testbed/decode'
_ORACLES = {'x86_64': ['-DINSN_ALIGN=1', '-lZydis'], 'arm64': ['-DINSN_ALIGN=4', '-lcapstone']}
_SANITIZERS = '-fsanitize=address,undefined', '-fno-sanitize-recover=all'
_ARM64_PACKAGES = 'libc6 python3.11-minimal'
_ARM64 = 'aarch64-linux-gnu-'

# Of the addresses given, this share must be in a page that is touched nearby.
MIN_RIGHT = 0.98


def _decoder(arch: str) -> list[str | Path]:
    """gcc's arguments for the kernel's own files."""
    tree = sources.LINUX.tree
    args: list[str | Path] = [
        f'-I{_DECODER}', '-isystem', f'{tree}/tools/include',
        '-isystem', f'{tree}/tools/arch/x86/include',
        _DECODER / 'locate.c', _DECODER / 'execute.c', *sorted(_DECODER.glob(f'{arch[:3]}*.c'))]
    if arch == 'x86_64':
        host.write(OUT / 'inat-tables.c', host.run(
            ['awk', '-f', 'tools/gen-insn-attr-x86.awk', 'lib/x86-opcode-map.txt'],
            tree / 'arch/x86'))
        args += [f'-I{OUT}', *(tree / f'tools/arch/x86/lib/{name}.c' for name in ('insn', 'inat'))]
    return args


def _gcc(name: str, files: str, *args: str | Path, cross: str = '') -> Path:
    out = OUT / name
    command: host.Command = [
        f'{cross}gcc', '-O2', '-g', '-Wall', '-Werror', '-D_GNU_SOURCE', '-fno-strict-aliasing',
        '-o', str(out), *(_TESTS / f'{file}.c' for file in files.split()), *args]
    headers = sorted([*_DECODER.glob('*.h'), *_TESTS.glob('*.h')])
    host.when_changed(OUT / f'{name}.stamp', host.digest(*command, *headers),
                      lambda: host.run(command))
    return out


def program(name: str, arch: str, *flags: str) -> Path:
    """check or replay, for the host, with the decoder of any architecture."""
    debian.need('decoder')
    with host.cache_lock():
        sources.linux()
        return _gcc(f'{name}-{arch}', f'{name} oracle-{arch}', *flags, *_decoder(arch),
                    *_ORACLES[arch])


def sampler() -> Path:
    """The library that samples its own process, and its workloads."""
    with host.cache_lock():
        sources.linux()
        return _gcc('sampler.so', 'sampler snapshot workloads', '-shared', '-fPIC',
                    '-Wl,-Bsymbolic,-z,now', *_decoder('x86_64'), '-lm')


def replay(arch: str, mode: str, memory: Path, cpus: Path) -> list[list[int]]:
    """The lines that testbed/decode/replay.c describes."""
    lines = host.run([program('replay', arch), mode, memory, cpus]).splitlines()
    return [[*map(int, line.split())] for line in lines]


def check(arch: str, *args: str | Path) -> tuple[dict[str, int], str]:
    """The counts of testbed/decode/check.c, and its complaints."""
    status, output = host.attempt([program('check', arch, *_SANITIZERS), *args])
    if status:
        raise host.Error(output)
    complaints, _, counts = output.rstrip().rpartition('\n')
    return json.loads(counts), complaints


def _libraries(arch: str) -> dict[str, Path]:
    root, triplet = Path('/'), 'x86_64-linux-gnu'
    if arch == 'arm64':
        root, triplet = OUT / 'arm64', _ARM64[:-1]
        with host.cache_lock():
            host.when_changed(OUT / 'arm64.stamp', _ARM64_PACKAGES, lambda: debian.unpack(
                'bookworm', _ARM64_PACKAGES, root, arch=arch))
    return {'libc': root / f'lib/{triplet}/libc.so.6', 'libm': root / f'lib/{triplet}/libm.so.6',
            'python3': root / ('usr/bin/python3' + '.11' * (arch == 'arm64'))}


def cross_check(arch: str) -> Iterator[tuple[str, dict[str, int], str]]:
    """Compare with the oracle on all the code of three real programs."""
    debian.need('arm64')
    for name, path in _libraries(arch).items():
        with tempfile.NamedTemporaryFile() as text:
            host.run([f'{_ARM64 * (arch == "arm64")}objcopy', '-O', 'binary', '-j', '.text',
                      path, text.name])
            yield name, *check(arch, 'text', text.name)


def _arm64_cpus(log: str) -> bytes:
    """QEMU's dumps of the registers, each as a struct damon_cpu."""
    words = array.array('Q')
    for dump in log.split(' PC=')[1:]:
        ip, *regs, pstate = (int(value, 16) for value in re.findall(r'(?:^|=)(\w+)', dump))
        words.extend([ip, (1 << 36) - 1 & ~2, 0, 0, pstate >> 28, 0, *regs])
    return words.tobytes()


def arm64_steps() -> list[list[int]]:
    """Replay each step that QEMU takes through some of glibc."""
    debian.need('arm64')
    debian.need('decoder')
    with host.cache_lock():
        traced = _gcc('traced-arm64', 'traced snapshot workloads', '-static', '-lm', cross=_ARM64)
    with tempfile.TemporaryDirectory() as name:
        memory, log, cpus = (Path(name, file) for file in ('memory', 'log', 'cpus'))
        host.run(['env', '-i', 'QEMU_SINGLESTEP=1', 'QEMU_ONE_INSN_PER_TB=1',
                  shutil.which('qemu-aarch64') or 'qemu-aarch64', '-cpu', 'cortex-a72',
                  '-d', 'cpu,nochain', '-D', log, traced, memory])
        cpus.write_bytes(_arm64_cpus(log.read_text()))
        return replay('arm64', 'steps', memory, cpus)


def x86_64_steps() -> list[list[int]]:
    """The same on this CPU, by its trap flag."""
    with host.cache_lock():
        traced = _gcc('traced-x86_64', 'traced snapshot workloads sampler', '-DSTEP_ITSELF',
                      *_decoder('x86_64'), '-lm')
    with tempfile.TemporaryDirectory() as name:
        memory, cpus = Path(name, 'memory'), Path(name, 'cpus')
        host.run([traced, memory, cpus])
        return replay('x86_64', 'steps', memory, cpus)


def _judge_steps(name: str, steps: list[list[int]]) -> Case:
    given = [step for step in steps if len(step) > 1]
    right = sum(step[4] for step in given)
    good = len(steps) > 50000 and len(given) >= 0.75 * len(steps) and (
        right >= MIN_RIGHT * len(given))
    return tap.check(name, '' if good else
                     f'{len(steps)} steps gave {len(given)} addresses, {right} of them right')


def run() -> Iterator[Case]:
    """The suite.  No result depends on a timer."""
    for arch, steps in ('x86_64', x86_64_steps), ('arm64', arm64_steps):
        for name, counts, complaints in (
                *cross_check(arch), ('random', *check(arch, 'random', '1', '1000000'))):
            # Giving no address is never wrong, so ask for nearly all.
            least = counts['accesses'] * (0.8 if name == 'random' else 0.99)
            good = not counts['wrong'] and counts['addresses'] > least
            yield tap.check(f'decoder/{arch}/{name}', '' if good else f'{counts}\n{complaints}')
        counts, _ = check(arch, 'fuzz', '1', '300000')
        yield tap.check(f'decoder/{arch}/fuzz',
                        str(counts) if counts['wrong'] or not counts['addresses'] else '')
        yield _judge_steps(f'decoder/{arch}/steps', steps())
