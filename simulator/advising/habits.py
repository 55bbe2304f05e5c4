"""Levers that are no setting. Each is priced by replaying the sessions as they would have been with it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from msgspec import structs

from simulator.advising.evidence import ClientSession, controls_of
from simulator.analysis.advice import Habit
from simulator.facts import model_facts
from simulator.running.configuration import Configuration
from simulator.tables.results import Results
from simulator.transcript.model import Block, Conversation, NewPrefix, Session, Step
from simulator.wording.advice import LARGE_RESULT_TOKENS

_SHORT_PAUSE_S = 30.0
_CHEAPER_MODELS = {"anthropic": "claude-haiku-4-5", "openai": "gpt-5-mini", "google": "gemini-2.5-flash"}
_CHEAP_MARKS = ("haiku", "-mini", "-nano", "flash")
_MIN_SAVING_USD = 0.005


def _with_steps(conversation: Conversation, change: Callable[[Step], dict[str, Any]]) -> Conversation:
    return structs.replace(conversation, steps=[structs.replace(step, **change(step)) for step in conversation.steps])


def _halved(blocks: Iterable[Block]) -> tuple[Block, ...]:
    return tuple(structs.replace(block, tokens=block.tokens // 2) for block in blocks)


def _half_prefix(conversation: Conversation) -> Conversation:
    prefix_tokens = sum(block.tokens for block in conversation.prefix)

    def shrunk(tokens: int | None) -> int | None:
        """A length that counts from the start of the prompt."""
        return tokens and tokens - min(tokens, prefix_tokens) // 2

    def change(step: Step) -> dict[str, Any]:
        events = [structs.replace(e, blocks=_halved(e.blocks)) if isinstance(e, NewPrefix) else e for e in step.events]
        return {
            "events": tuple(events),
            "warm_tokens": shrunk(step.warm_tokens),
            "system_tokens": shrunk(step.system_tokens),
        }

    changed = _with_steps(conversation, change)
    return structs.replace(changed, prefix=_halved(conversation.prefix), warm_tokens=shrunk(conversation.warm_tokens))


def _smaller_results(conversation: Conversation) -> Conversation:
    """The text stays, as if the agent had asked for just the part that it went on to use."""

    def capped(block: Block) -> Block:
        return structs.replace(block, tokens=LARGE_RESULT_TOKENS) if block.tokens > LARGE_RESULT_TOKENS else block

    return _with_steps(conversation, lambda step: {"results": tuple(map(capped, step.results))})


def _cheaper_subagents(conversation: Conversation) -> Conversation:
    def change(step: Step) -> dict[str, Any]:
        cheaper = _CHEAPER_MODELS.get(model_facts(step.model).maker)
        return {"model": cheaper} if cheaper and not any(mark in step.model for mark in _CHEAP_MARKS) else {}

    return conversation if conversation.agent_id is None else _with_steps(conversation, change)


def _short_pauses(conversation: Conversation) -> Conversation:
    def change(step: Step) -> dict[str, Any]:
        events = tuple(structs.replace(event, delay_s=min(event.delay_s, _SHORT_PAUSE_S)) for event in step.events)
        return {"events": events, "delay_s": min(step.delay_s, _SHORT_PAUSE_S)}

    return _with_steps(conversation, change)


_LEVERS: dict[Any, Callable[[Conversation], Conversation]] = {
    "prefix": _half_prefix,
    "results": _smaller_results,
    "subagents": _cheaper_subagents,
    "pauses": _short_pauses,
}


def _applied(lever: Callable[[Conversation], Conversation], session: Session) -> Session:
    if session.client is None or controls_of(session.client) is None:
        return session  # Without a preset it is replayed as recorded, at its recorded sizes.
    return structs.replace(session, conversations=list(map(lever, session.conversations)))


def habit_configurations(client: Configuration) -> list[Configuration]:
    return [replace(client, name=name, what_if=partial(_applied, lever)) for name, lever in _LEVERS.items()]


def habits(results: Results, seen: Iterable[ClientSession]) -> list[Habit]:
    """From results with `client` and the runs of `habit_configurations`: those that save, the best first."""
    runs = {run["strategy"]: run for run in results.runs.to_dicts()}
    weights: dict[str, Counter[str]] = {name: Counter() for name in _LEVERS}
    for one in seen:
        weights["prefix"].update(one.prefix_tokens)
        weights["results"].update(one.excess_tokens)
    is_cheaper = pl.col("agent_id").is_not_null() & pl.col("model").is_in(list(_CHEAPER_MODELS.values()))
    cheaper = results.scan("requests").filter(is_cheaper, run_id=runs["subagents"]["run_id"])
    weights["subagents"].update(dict(cheaper.group_by("model").agg(pl.sum("prompt_tokens")).collect().iter_rows()))
    found = []
    for name in _LEVERS:
        saving_usd = round(runs["client"]["priced_cost_usd"] - runs[name]["priced_cost_usd"], 9)
        # A cheaper model that has no price on the day asked for would look free.
        is_free = name == "subagents" and cheaper.filter(pl.col("cost_usd").is_null()).head(1).collect().height
        if saving_usd >= _MIN_SAVING_USD and not is_free:
            found.append(Habit(name, saving_usd, _shared_out(saving_usd, weights[name])))
    return sorted(found, key=lambda habit: -habit.saving_usd)


def _shared_out(saving_usd: float, tokens: Mapping[str, int]) -> dict[str, float]:
    largest_first = sorted(tokens.items(), key=lambda item: (-item[1], item[0]))
    return {name: saving_usd * count / sum(tokens.values()) for name, count in largest_first if count}
