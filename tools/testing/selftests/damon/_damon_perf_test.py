# SPDX-License-Identifier: GPL-2.0

"""Runs the cases of a perf_*.py test, and puts back what they change."""

import errno
import os
import sys
import time

HERE = os.path.dirname(os.path.abspath(__file__))
sys.path.append(os.path.join(HERE, '..', 'kselftest'))

import ksft  # noqa: E402

KDAMONDS = '/sys/kernel/mm/damon/admin/kdamonds'

# Seconds after which a wait has failed.  Generous: this is not a speed test.
PATIENCE = int(os.environ.get('DAMON_PERF_PATIENCE', 60))
SEED = int(os.environ.get('DAMON_PERF_SEED', 1))

_cases = []
_cleanups = []
_skips = set()
note = ksft.print_msg


class Skip(Exception):
    """The machine lacks something that the case needs."""


def read(path):
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 65536).decode().rstrip('\n')
    finally:
        os.close(fd)


def write(path, value):
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, value if isinstance(value, bytes) else b'%s' %
                 str(value).encode())
    except OSError as e:
        raise OSError(e.errno, f'{e.strerror}: {value!r} > {path}') from None
    finally:
        os.close(fd)


def errno_of(fn, *args):
    """Call fn, and return the name of its errno, or None if it worked."""
    try:
        fn(*args)
    except OSError as e:
        return errno.errorcode[e.errno].replace('ENOTSUP', 'EOPNOTSUPP')
    return None


def defer(fn, *args):
    """Call fn when the case ends, in reverse order."""
    _cleanups.append((fn, args))


def skip_at_end(reason):
    """Leave a check out.  The case goes on: it can fail, but not pass."""
    _skips.add(reason)


def override(path, value):
    """Write to a file, for the rest of the case."""
    if not os.path.exists(path):
        raise Skip(f'no {path}')
    defer(write, path, read(path))
    write(path, value)


def mount_point(fstype):
    for line in read('/proc/mounts').splitlines():
        if line.split()[2] == fstype:
            return line.split()[1]
    raise Skip(f'{fstype} is not mounted')


def check(condition, message):
    if not condition:
        raise AssertionError(message)


def check_eq(got, want, what):
    check(got == want, f'{what}: got {got!r}, want {want!r}')


def wait_for(what, get, good=bool):
    """Poll get() until good() likes its value, and return the value."""
    deadline = time.monotonic() + PATIENCE
    while True:
        value = get()
        if good(value):
            return value
        check(time.monotonic() < deadline, f'never saw {what}; last: {value}')
        time.sleep(0.02)


def case(fn):
    """Decorator: the function is a case."""
    _cases.append((fn.__name__, fn, ()))
    return fn


def cases(*variants):
    """Decorator: the function is a case for each of these arguments."""
    def add(fn):
        for variant in variants:
            _cases.append((f'{fn.__name__}:{variant}', fn, (variant,)))
        return fn
    return add


def _passes(fn, args):
    try:
        fn(*args)
    except Skip:
        raise
    except Exception:
        import traceback
        for line in traceback.format_exc().splitlines():
            note(line)
        return False
    return True


def _run(name, fn, args):
    start, ok = time.monotonic(), True
    _skips.clear()
    try:
        ok = _passes(fn, args)
    except Skip as e:
        _skips.add(str(e))
    finally:
        while _cleanups:
            ok &= _passes(*_cleanups.pop())
    note(f'{name} took {time.monotonic() - start:.1f} s')
    if ok and _skips:
        note(f'{name}: {"; ".join(sorted(_skips))}')
        ksft.test_result_skip(name)
    else:
        ksft.test_result(ok, name)


def _skip_all(reason):
    print(f'1..0 # SKIP {reason}')
    sys.exit(ksft.KSFT_SKIP)


def main():
    """Run the cases whose names start with an argument, or all of them."""
    sys.stdout.reconfigure(line_buffering=True)
    ksft.print_header()
    if os.geteuid() or not os.path.exists(KDAMONDS):
        _skip_all('needs root and CONFIG_DAMON_SYSFS')
    nr_file = f'{KDAMONDS}/nr_kdamonds'
    nr_kdamonds = read(nr_file)
    if errno_of(write, nr_file, 1):
        _skip_all('DAMON is in use')
    try:
        write(f'{KDAMONDS}/0/contexts/nr_contexts', 1)
        if not os.path.exists(
                f'{KDAMONDS}/0/contexts/0/monitoring_attrs/perf_events'):
            _skip_all('needs CONFIG_DAMON_PERF')
        chosen = [c for c in _cases
                  if c[0].startswith(tuple(sys.argv[1:]) or '')]
        ksft.set_plan(len(chosen))
        for name, fn, args in chosen:
            _run(name, fn, args)
    finally:
        write(nr_file, nr_kdamonds)
    ksft.finished()
