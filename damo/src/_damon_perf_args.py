# SPDX-License-Identifier: GPL-2.0

"""
Command line options for sampling perf events.
"""

from __future__ import annotations

import argparse
import copy
import sys
from typing import Any

import _damo_perf_auto
import _damo_perf_spec
import _damon
import _damon_perf
import _damon_perf_goal
import _damon_perf_sysfs
import _damon_rate
import _damon_sysfs
from _damon_perf import PerfEvent, PerfEvents

option_names = {
        'events': '--perf_event', 'budget_bp': '--perf_budget',
        'interrupt_ns': '--perf_interrupt_ns', 'rate_goal': '--perf_rate',
        'heat_max_bytes': '--perf_heat_max_bytes',
        'check_page_tables': '--perf_check_page_tables'}

# The context that an option is for (None: all), its field of PerfEvents, and
# its value.
Settings = list[tuple['int | None', str, Any]]


class PerfOption(argparse.Action):
    '''Note an option down, with the --damon_ctx that it follows.'''

    def __call__(self, parser: argparse.ArgumentParser,
                 namespace: argparse.Namespace, values: Any,
                 option_string: str | None = None) -> None:
        field, value = self.const
        nr_marks = getattr(namespace, 'damon_ctx', 0)
        namespace.perf_options = (namespace.perf_options or []) + [
                (nr_marks - 1 if nr_marks else None, field,
                 values if value is None else value)]


def events_for(spec: str, goal_given: bool = False) -> list[PerfEvent]:
    if spec.lower() == 'none':
        return []
    name, terms, modifiers = _damo_perf_spec.split_spec(spec)
    has_rate = {'period', 'freq'} & set(dict(_damo_perf_spec.split_terms(terms)))

    def parse(text: str) -> list[PerfEvent]:
        events = _damo_perf_spec.parse(text)
        if not has_rate and (goal_given or name == 'auto'):
            for event in events:
                event.follow_goal()
        return events

    if name != 'auto':
        return parse(spec)
    events = []
    for sampler, chosen in _damo_perf_auto.choose(terms, modifiers):
        for event in parse(chosen):
            events.append(event)
            # Not to stdout, where 'damo args damon' writes JSON.
            sys.stderr.write('auto chose %s: %s, %s\n' % (
                sampler, chosen,
                'at the rate goal' if event.follows_goal() else
                '%d samples/s per CPU' % event.sample_freq if event.freq
                else 'one sample in %d' % event.sample_period))
    return events


def given(args: argparse.Namespace) -> bool:
    return bool(getattr(args, 'perf_options', None))


def settings_for(args: argparse.Namespace) -> tuple[Settings, str | None]:
    settings: Settings = []
    options = args.perf_options if given(args) else []
    with_goal = {idx for idx, field, _ in options if field == 'rate_goal'}
    for ctx_idx, field, text in options:
        value = text
        goal_given = bool(with_goal & {None, ctx_idx})
        try:
            if field == 'events':
                value = [event for spec in _damo_perf_spec.split_list(text)
                         for event in events_for(spec, goal_given)]
            elif field == 'rate_goal':
                value = _damon_perf_goal.to_goal('it', text)
            elif field == 'budget_bp':
                value = _damon_perf.percent_to_bp(text)
            elif field == 'interrupt_ns':
                value = _damon_perf.to_number('it', text, 32)
            elif field == 'heat_max_bytes':
                value = _damon_rate.to_bytes('it', text)
        except ValueError as e:
            return [], '%s %s: %s' % (option_names[field], text, e)
        settings.append((ctx_idx, field, value))
    return settings, None


def apply_to(perf: PerfEvents,
             settings: list[tuple[str, Any]]) -> PerfEvents:
    lists = [value for field, value in settings if field == 'events']
    if lists:
        events = [copy.copy(event) for value in lists for event in value]
        perf = copy.copy(perf) if events else PerfEvents()
        perf.events = events
    for field, value in settings:
        if field == 'events':
            continue
        if not perf.events:
            raise ValueError('%s needs a --perf_event' % option_names[field])
        if field == 'rate_goal' and not perf.has_goal():
            raise ValueError('--perf_rate has no effect, as each event has its '
                             'own period or freq; give one period=auto')
        setattr(perf, field, value)
    return perf


def apply(settings: Settings, kdamonds: list[Any],
          running: list[Any] | None) -> str | None:
    '''
    Set the contexts' perf events.  What the options leave open is as in the
    running kdamonds if those are given, or else stays.
    '''
    for kdamond, old in zip(kdamonds, running or []):
        for ctx, old_ctx in zip(kdamond.contexts, old.contexts):
            ctx.perf_events = copy.deepcopy(old_ctx.perf_events)
    ctxs = [ctx for kdamond in kdamonds for ctx in kdamond.contexts]
    if any(idx is not None and idx >= len(ctxs) for idx, _, _ in settings):
        return 'perf options follow a --damon_ctx that has no context'
    for ctx_idx, ctx in enumerate(ctxs):
        try:
            ctx.perf_events = apply_to(ctx.perf_events, [
                (field, value) for idx, field, value in settings
                if idx in [None, ctx_idx]])
        except ValueError as e:
            return str(e)
    return None


def check_kernel(args: argparse.Namespace) -> str | None:
    '''To be called before a target command is started for nothing.'''
    if not given(args) or all(
            str(text).lower() == 'none' for _, _, text in args.perf_options):
        return None
    if _damon_perf_sysfs.supported():
        return None
    return _damon_perf_sysfs.unsupported_msg


def handle_failed_start(err: str) -> str:
    '''Undo a start that an event made fail, and add the kernel's reason.'''
    refusal = _damon_perf_sysfs.refusal(err)
    if refusal is None or _damon.is_kdamond_running(refusal[0]):
        return err
    for idx in range(refusal[0]):
        _damon_sysfs.turn_damon_off([idx])
    return '%s: %s' % (err, refusal[1])


def handle_failed_commit(err: str, running: list[Any]) -> str:
    '''Likewise for a commit.'''
    refusal = _damon_perf_sysfs.refusal(err)
    if refusal is not None:
        err = '%s: %s' % (err, refusal[1])
    # If they stayed staged, the next tune or snapshot would commit them.
    _damon.commit(running)
    return err


def set_argparser(parser: argparse.ArgumentParser, hide_help: bool) -> None:
    def add(option: str, field: str, text: str, value: bool | None = None,
            metavar: str | None = None, hide: bool = hide_help) -> None:
        takes: dict[str, Any] = (
                {'metavar': metavar} if value is None else {'nargs': 0})
        parser.add_argument(
                option, action=PerfOption, dest='perf_options',
                const=(field, value),
                help=argparse.SUPPRESS if hide else text, **takes)

    add('--perf_event', 'events',
        'find accesses by sampling this event: auto, none, or as for perf, '
        'e.g., cpu/mem-loads,ldlat=30,freq=5000/P; can be repeated',
        metavar='<spec>', hide=False)
    add('--perf_rate', 'rate_goal',
        'usable samples a second on the whole machine, for the events with no '
        'period or freq of their own', metavar='<samples>', hide=False)
    add('--perf_budget', 'budget_bp',
        'slow the sampling down to this share of one CPU, e.g., 1%%',
        metavar='<percent>')
    add('--perf_interrupt_ns', 'interrupt_ns',
        'cost of one interrupt, as the budget counts it',
        metavar='<nanoseconds>')
    add('--perf_heat_max_bytes', 'heat_max_bytes',
        'most memory that the kernel may keep the heat in, e.g., 64M',
        metavar='<bytes>')
    add('--perf_check_page_tables', 'check_page_tables',
        'check page tables too, beside the samples', value=True)
    add('--perf_no_check_page_tables', 'check_page_tables',
        'use the samples alone (default)', value=False)
