# SPDX-License-Identifier: GPL-2.0
"""Paths, errors, locks and subprocesses."""

import contextlib
import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
BUILD = REPO / 'build'
LOGS = BUILD / 'logs'
CACHE = Path(os.environ.get('DAMON_PERF_CACHE')
             or '~/.cache/damon-perf').expanduser().resolve()
JOBS = len(os.sched_getaffinity(0))

Command = Sequence[str | Path]

# Our own make's variables would otherwise steer kbuild, and a calling git's
# would point our git at the wrong repository.
_PRIVATE = {'MAKEFLAGS', 'MFLAGS', 'MAKELEVEL', 'MAKEOVERRIDES', 'ARCH',
            'GIT_DIR', 'GIT_WORK_TREE', 'GIT_INDEX_FILE'}


class Error(Exception):
    """A failure that the user can act on: shown without a traceback."""


def say(message: str) -> None:
    """Progress goes to stderr: stdout belongs to the guest's command."""
    print(message, file=sys.stderr, flush=True)


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if k not in _PRIVATE}
    return {**env, **(extra or {})}


def run(command: Command, cwd: Path | None = None, stdin: bytes = b'',
        env: Mapping[str, str] | None = None) -> bytes:
    """Return a short command's output, or raise Error with its message."""
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True,
                          env=environment(env))
    if done.returncode:
        text = (done.stderr or done.stdout).decode(errors='replace').strip()
        raise Error(f'{shlex.join(map(str, command))} failed:\n{text}')
    return done.stdout


def attempt(command: Command, cwd: Path = REPO,
            env: Mapping[str, str] | None = None) -> tuple[int, str]:
    """A test's exit status, and all that it printed."""
    done = subprocess.run(['timeout', '-k', '5', '900', *command], cwd=cwd,
                          env=environment(env), errors='replace', stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.returncode, done.stdout


def step(title: str, command: Command, cwd: Path | None = None,
         env: Mapping[str, str] | None = None) -> str:
    """Run a long command with a log and a sign of life; return the log."""
    LOGS.mkdir(parents=True, exist_ok=True)
    log = LOGS / (title.lower().replace(' ', '-') + '.log')
    say(f'{title} (log: {log})')
    start = time.monotonic()
    with log.open('wb') as out, subprocess.Popen(
            command, cwd=cwd, env=environment(env), stdout=out, stderr=out,
            stdin=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                last = tail(log.read_text(errors='replace'), 1).strip()
                say(f'  {time.monotonic() - start:4.0f} s  {last[:68]}')
    text = log.read_text(errors='replace')
    if process.returncode:
        raise Error(f'{title} failed; {log} ends:\n{tail(text, 40)}')
    return text


def tail(text: str, lines: int) -> str:
    return '\n'.join(text.splitlines()[-lines:])


def digest(*parts: object) -> str:
    """A fingerprint of values; a Path stands for its content."""
    return hashlib.sha256(repr([
        p.read_bytes() if isinstance(p, Path) else p for p in parts
    ]).encode()).hexdigest()


def when_changed(stamp: Path, key: str, action: Callable[[], object]) -> None:
    """Do the action, unless it last succeeded for the same key."""
    if stamp.exists() and stamp.read_text() == key:
        return
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    action()
    stamp.write_text(key)


def write(path: Path, data: bytes, executable: bool = False) -> bool:
    """Replace a file if it differs, and say whether it did."""
    if (path.is_file() and path.read_bytes() == data
            and is_executable(path) == executable):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(path.name + '.new')
    new.write_bytes(data)
    new.chmod(0o755 if executable else 0o644)
    new.replace(path)
    return True


def is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


_locked = False
_threads = threading.RLock()


@contextlib.contextmanager
def cache_lock() -> Iterator[None]:
    """Keep other processes and threads from changing the cache.  May be nested."""
    with _threads, contextlib.nullcontext() if _locked else _file_lock():
        yield


@contextlib.contextmanager
def _file_lock() -> Iterator[None]:
    global _locked
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / 'lock').open('w') as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f'Waiting for another command that is using {CACHE}')
            fcntl.flock(lock, fcntl.LOCK_EX)
        _locked = True
        try:
            yield
        finally:
            _locked = False
