"""Calling the user's summariser and judging its answer."""

import inspect
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from simulator.core.summariser import SummaryRequest
from simulator.core.waiting import can_wait, in_own_thread, wait
from simulator.errors import UsageError
from simulator.facts import model_facts
from simulator.live.setup import Setup

Summarise = Callable[..., str | Awaitable[str]]
_OFFERED = ("model", "max_tokens", "system_messages")
_REFUSAL = re.compile(
    r"\W*(?:(?:i['’]?m|i am) (?:sorry|afraid|unable|not able)|sorry\b|i apologi[sz]e|as an ai\b"
    r"|(?:unfortunately,? )?i (?:can['’]?t|can ?not|won['’]t|will not|must decline|refuse)\b)",
    re.IGNORECASE,
)
_LONGEST_REFUSAL_CHARS = 600
_SAYS_NOTHING = re.compile(r"[\W_]*(?:ok(?:ay)?|sure|yes|no|done|understood|none|null|n/a)?[\W_]*", re.IGNORECASE)


class UserSummariser:
    """Whatever goes wrong with a summary becomes a notice, and the summary then replaces nothing."""

    def __init__(self, summarise: Summarise | None, setup: Setup) -> None:
        self._summarise = summarise
        self._setup = setup
        self._keywords: list[str] = []
        self.is_async = inspect.iscoroutinefunction(summarise) or inspect.iscoroutinefunction(type(summarise).__call__)
        if summarise is not None:
            try:
                signature = inspect.signature(summarise)
                named = [name for name in _OFFERED if name in signature.parameters]
                self._keywords = [name for name in named if _is_wanted(signature.parameters[name])]
                signature.bind([], "", **dict.fromkeys(self._keywords))
            except TypeError:
                raise UsageError("summarise must be a function of (messages, instructions).") from None

    def ask(self, messages: Callable[[], list[Any]], system: list[Any], request: SummaryRequest) -> str | None:
        if self._summarise is None:
            self._setup.notify("The strategy asked for a summary, but no `summarise` function was given.")
            return None
        model = self._setup.model
        max_tokens = request.max_chars and round(request.max_chars / model_facts(model).bytes_per_token)
        offered = {"model": model, "max_tokens": max_tokens, "system_messages": system}
        try:
            keywords = {name: offered[name] for name in self._keywords}
            answer = self._answer(partial(self._summarise, messages(), request.instructions, **keywords))
        except Exception as error:
            problem: str | None = f"{type(error).__name__}: {error}"
        else:
            if (problem := problem_with(answer)) is None:
                return str(answer)
        self._setup.notify(f"A summary failed, and replaced nothing: {problem}")
        return None

    def _answer(self, call: Callable[[], Any]) -> object:
        answer = wait(in_own_thread(call)) if can_wait() and not self.is_async else call()
        if not inspect.isawaitable(answer):
            return answer
        if can_wait():
            return wait(answer)
        if inspect.iscoroutine(answer):
            answer.close()
        raise UsageError("the summariser is async, so call `await compactor.acompact(messages)`.")


def _is_wanted(parameter: inspect.Parameter) -> bool:
    """An argument with a default of its own, such as a cheaper model, keeps it."""
    return parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty


def problem_with(answer: object) -> str | None:
    """Why this is no summary; None if it is one."""
    if not isinstance(answer, str):
        return f"the summariser returned {type(answer).__name__}, not text."
    if len(answer) > _LONGEST_REFUSAL_CHARS and any(map(str.isalnum, answer)):
        return None
    if _SAYS_NOTHING.fullmatch(answer):
        return "the summariser returned no summary."
    return "the summariser refused." if _REFUSAL.match(answer) else None
