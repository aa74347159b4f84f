# SPDX-License-Identifier: GPL-2.0

"""
Load kdamonds from JSON or YAML, and say where a mistake is.

The from_kvpairs() methods remain the only description of the format.  They are
handed mappings that note which keys they ask for.
"""

from __future__ import annotations

import argparse
import difflib
import json
import os
import sys
import traceback
from typing import Any, Iterator

import _damo_fmt_str
import _damo_subproc
import _damon

suffixes = ('.json', '.yaml', '.yml')
operations = ['vaddr', 'fvaddr', 'paddr']

# Keys whose values are words of the kernel's, which are all in lower case
keyword_keys = ['ops', 'action', 'filter_type', 'metric', 'goal_tuner']

# What damo writes, and reads back only at times or never
unread_keys = {'stats', 'memcg_path', 'address_range', 'damon_target_idx'}


class ConfigError(Exception):
    pass


class Text(str):
    '''A value that knows its place.'''
    place: str


class Mapping(dict[str, Any]):
    def __init__(self, place: str) -> None:
        self.place = place
        self.asked: set[object] = set()

    def __contains__(self, key: object) -> bool:
        self.asked.add(key)
        return super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            like = difflib.get_close_matches(key, list(self.unknown()), 1)
            raise ConfigError('%s has no \'%s\'%s' % (
                self.place or 'the top level', key,
                ', but \'%s\'' % like[0] if like else ''))
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default

    def items(self) -> Any:
        return ((key, self[key]) for key in list(self))

    def unknown(self) -> Iterator[str]:
        return (key for key in self
                if key not in self.asked and key not in unread_keys)


class Reader:
    def __init__(self, mark_texts: bool = False) -> None:
        self.mark_texts = mark_texts
        self.mappings: list[Mapping] = []

    def wrap(self, value: Any, place: str) -> Any:
        if isinstance(value, list):
            return [self.wrap(item, '%s[%d]' % (place, idx))
                    for idx, item in enumerate(value)]
        if isinstance(value, str) and self.mark_texts:
            value = Text(value)
            value.place = place
        if not isinstance(value, dict):
            return value
        mapping = Mapping(place)
        self.mappings.append(mapping)
        for key, item in value.items():
            key = str(key).strip().lower()
            if key in keyword_keys and isinstance(item, str):
                item = item.strip().lower()
            mapping[key] = self.wrap(item, ('%s.%s' % (place, key)).lstrip('.'))
        return mapping

    def kdamonds(self, data: Any) -> list[Any]:
        # 'damo report damon' and records have the bare list.
        top = self.wrap({'kdamonds': data} if isinstance(data, list) else data,
                        '')
        if not isinstance(top, Mapping) or not isinstance(top['kdamonds'], list):
            raise ConfigError('it holds no list of \'kdamonds\'')
        kdamonds = [_damon.Kdamond.from_kvpairs(kv) for kv in top['kdamonds']]
        for kdamond in kdamonds:
            for ctx in kdamond.contexts:
                if ctx.ops not in operations:
                    raise ConfigError('ops should be one of %s, not \'%s\'' %
                                      (', '.join(operations), ctx.ops))
        return kdamonds

    def check_keys(self) -> None:
        '''Refuse what looks like a slip.  Other keys were always let pass.'''
        for mapping in self.mappings:
            for key in mapping.unknown() if mapping.asked else []:
                msg = '%s has the unknown key \'%s\'' % (
                        mapping.place or 'the top level', key)
                like = difflib.get_close_matches(
                        key, list(map(str, mapping.asked)), 1, 0.8)
                if like:
                    raise ConfigError('%s; is it \'%s\'?' % (msg, like[0]))
                if key.startswith('perf'):
                    raise ConfigError('%s; perf settings go under a context\'s '
                                      '\'perf_events\'' % msg)
                sys.stderr.write('warning: %s, which is ignored\n' % msg)


def explain(data: Any) -> str:
    '''Read again, with values that can be found in the frame that fails.'''
    reader = Reader(mark_texts=True)
    try:
        reader.kdamonds(data)
    except Exception as e:
        mapping = Mapping('the top level')  # the innermost that is being read
        for frame, _ in traceback.walk_tb(e.__traceback__):
            text = frame.f_locals.get('txt')
            if frame.f_globals is vars(_damo_fmt_str) and isinstance(text, Text):
                return '%s cannot be \'%s\'' % (text.place, text)
            mapping = next((value for value in frame.f_locals.values()
                            if isinstance(value, Mapping) and value.place),
                           mapping)
        if isinstance(e, (TypeError, AttributeError)):
            empty = [key for key, value in dict.items(mapping) if value is None]
            return '%s has a value of the wrong kind (%s)' % (
                    mapping.place,
                    'these are empty: ' + ', '.join(empty) if empty else e)
        return '%s: %s' % (mapping.place, e)
    return 'it is not valid'


def parse(content: bytes, is_json: bool) -> Any:
    '''Both libraries know byte-order marks.'''
    try:
        return json.loads(content)
    except ValueError as e:
        json_error = ConfigError('it is not valid JSON: %s' % e)
    if is_json:
        raise json_error
    try:
        import yaml  # type: ignore
    except ImportError:
        raise ConfigError('%s; YAML needs python3-yaml' % json_error) from None
    try:
        return yaml.safe_load(content)
    except (yaml.YAMLError, ValueError) as e:
        raise ConfigError('it is not valid YAML: %s' %
                          ' '.join(str(e).split())) from None


def is_text(arg: str) -> bool:
    return arg.lstrip().startswith(('{', '[', 'kdamonds:'))


def read(arg: str) -> list[Any]:
    if is_text(arg) and not os.path.exists(arg):
        data = parse(os.fsencode(arg), 'kdamonds:' not in arg)
    else:
        with open(arg, 'rb') as f:
            data = parse(f.read(), arg.lower().endswith('.json'))
    reader = Reader()
    try:
        kdamonds = reader.kdamonds(data)
    except ConfigError:
        raise
    except Exception:
        raise ConfigError(explain(data)) from None
    reader.check_keys()
    return kdamonds


def load(arg: str) -> tuple[list[Any] | None, str | None]:
    '''arg is the name of a file, or the text itself.'''
    name = 'the configuration' if is_text(arg) else arg
    try:
        return read(arg), None
    except OSError as e:
        return None, 'cannot read %s: %s' % (name, e.strerror)
    except (ConfigError, RecursionError) as e:
        return None, '%s: %s' % (name, e)


def is_config(target: str) -> bool:
    '''Is a deducible target a configuration, and no command, pid or keyword?'''
    if target.isdigit() or target in [*operations, 'ongoing']:
        return False
    is_file = os.path.exists(target) and not os.path.isdir(target)
    has_suffix = target.lower().endswith(suffixes)
    if is_file and has_suffix:
        return True
    if not target.strip() or not _damo_subproc.avail_cmd(target.split()[0]):
        return is_file or has_suffix or is_text(target)
    if not is_file or not os.access(target, os.R_OK):
        return False
    # Some file systems make every file executable.
    with open(target, 'rb') as f:
        return is_text(f.read(64).decode('utf-8-sig', 'replace'))


def set_pids(kdamonds: list[Any], pids: list[int]) -> str | None:
    '''A saved pid is seldom of use later, so the command line's wins.'''
    targets = [target for kdamond in kdamonds for ctx in kdamond.contexts
               if _damon.target_has_pid(ctx.ops) for target in ctx.targets]
    if len(targets) != len(pids):
        return ('the configuration has %d targets that are processes, and the '
                'command line %d' % (len(targets), len(pids)))
    for target, pid in zip(targets, pids):
        target.pid = pid
    return None


def warn_of_ignored(args: argparse.Namespace,
                    parser: argparse.ArgumentParser) -> None:
    '''parser has the options that make kdamonds, and no others.'''
    used = ['kdamonds', 'deducible_target', 'target_pid', 'perf_options',
            'kdamond', 'damon_ctx', 'damon_target', 'cgroup']
    for name, default in vars(parser.parse_args([])).items():
        if name not in used and getattr(args, name, None) not in [
                default, None, []]:
            sys.stderr.write('warning: --%s is ignored, since a configuration '
                             'is given\n' % name)
