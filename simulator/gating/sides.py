"""Replaying one side of a comparison in a new process, where its code can touch neither the other nor the verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from simulator.core.built_in import is_built_in
from simulator.errors import StrategyError, UsageError
from simulator.keeping.lifetime import one_run_only
from simulator.providers.prices import Rates
from simulator.running.configuration import Configuration, Options, StrategyLike, configure
from simulator.running.runner import execute
from simulator.running.visit import SourceChangedError, Visit, current_visit
from simulator.sessions.corpus import Corpus
from simulator.tables.results import Results
from simulator.user_code import plugins
from simulator.user_code.fresh_process import call_in_fresh_process


@dataclass(frozen=True)
class Side:
    """What to replay. Making one runs none of the user's code."""

    corpus: Corpus
    strategy: StrategyLike
    params: Mapping[str, Any]
    options: Options
    ignores_text: bool
    """The user vouches that their code does not look at what texts say, so it can be judged on an export."""
    load_params: Callable[[], Mapping[str, Any]] = dict
    """More parameters, for which the user's code must be loaded."""

    def replay(self) -> Results:
        """An object from the caller's process stays there, since a copy could miss what the caller has done to it."""
        is_named = _is_plain([self.strategy, self.params, self.options])
        return replay_apart(self) if is_named else replay_here(self)


def replay_here(side: Side) -> Results:
    try:
        with plugins.prints_diverted():
            configuration, *others = configure(side.strategy, {**side.load_params(), **side.params}, side.options)
            if others:
                raise UsageError("The gate judges one strategy at a time.")
            if not side.ignores_text:
                _refuse_on_filler(configuration, side.corpus)
            results = execute(side.corpus, [configuration])
    except (Exception, KeyboardInterrupt):
        raise
    except BaseException as error:  # Such as `sys.exit`, or a cancelled task.
        raise StrategyError(f"The strategy stopped, so nothing was judged:\n{plugins.user_traceback(error)}") from error
    return results


def replay_apart(side: Side) -> Results:
    """The new process continues this one's visit, so that both sides of a comparison see one state of the files."""
    outcome = call_in_fresh_process(partial(_replay_in_visit, side, current_visit.get()), str(side.strategy))
    if isinstance(outcome, SourceChangedError):
        raise outcome
    results, visit = outcome
    current_visit.set(visit)
    return results


def _replay_in_visit(side: Side, visit: Visit | None) -> tuple[Results, Visit | None] | SourceChangedError:
    current_visit.set(visit and replace(visit, holds_all=False))
    try:
        with one_run_only():
            return replay_here(side), current_visit.get()
    except SourceChangedError as error:
        return error


def _refuse_on_filler(configuration: Configuration, corpus: Corpus) -> None:
    if corpus.holds_export and not is_built_in(configuration.strategy):
        raise UsageError(
            f"{configuration.name} is your own code or calls it, as through a hook or a filter. "
            "The texts in an export are filler. If the code looks at what a text says, a regression would pass: "
            "gate it on the original transcripts, or on a log that your "
            "own tests record. If it goes only by sizes, positions and roles, say so with --ignores-text."
        )


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return _is_plain(list(value.values()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool, Rates) or isinstance(value, date | Path)
