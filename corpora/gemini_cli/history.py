"""A log of updates as what happened: each message once, and each rewriting of the history."""

from collections.abc import Callable
from typing import NamedTuple

from corpora.gemini_cli.records import MASKED, Record, text_of
from corpora.values import parse_time_s

_REWRITING_S = 1.0
"""The messages of a rewritten history are stamped closer together than this."""


class Rewrite(NamedTuple):
    """The client changes its history: by listing all that stays, or by naming what goes."""

    messages: list[Record]
    """Those written for it: changed ones, copies under new ids, and a summary."""
    removed_ids: list[str] | None
    """None where `messages` is the whole history."""
    appended_ids: frozenset[str] = frozenset()
    """The messages that were also written on lines of their own."""


def history_of(records: list[Record]) -> list[Record | Rewrite]:
    """The log with each message once, where it first appeared, and complete."""
    history: list[Record | Rewrite] = []
    seen: dict[str, Record] = {}
    for number, record in enumerate(records):
        if record.rewind_to is not None:
            history.append(record)
        elif record.update and (listed := record.update.messages) is not None:
            ids = {message.id for message in listed}
            appended = _take_appended(history, ids.__contains__)
            history.append(Rewrite(listed, None, frozenset(message.id for message in appended)))
        elif patch := record.patch:
            removed = patch.remove_ids or []
            appended = _take_appended(history, lambda key: key not in removed) if removed else []  # noqa: B023
            history.append(Rewrite([*(patch.updates or ()), *appended], removed, frozenset(m.id for m in appended)))
        for place, message in enumerate(record.messages or [record]):
            if message.type not in ("user", "gemini"):
                continue
            message.id = message.id or f"#{number}.{place}"
            if (first := seen.setdefault(message.id, message)) is message:
                history.append(message)
                continue
            # A result stays as it was first sent; the masking of it comes later.
            earlier = {call.id: call for call in first.tool_calls or () if call.result}
            if any(call.id in earlier and MASKED in text_of(call.result) for call in message.tool_calls or ()):
                history.append(Rewrite([Record(id=message.id, tool_calls=message.tool_calls)], []))
            first.tool_calls = [earlier.get(call.id, call) for call in message.tool_calls or ()]
            first.tokens, first.model = message.tokens or first.tokens, message.model or first.model
            first.content, first.timestamp = message.content, message.timestamp
    return history


def _take_appended(history: list[Record | Rewrite], stays: Callable[[str], bool]) -> list[Record]:
    """Take back the messages written just before a rewrite, for it. No model wrote them."""
    taken: list[Record] = []
    while history and isinstance(last := history[-1], Record) and last.type and not (last.tokens or last.model):
        gap_s = (parse_time_s(taken[-1].timestamp) or 0.0) - (parse_time_s(last.timestamp) or 0.0) if taken else 0.0
        if not stays(last.id) or gap_s > _REWRITING_S:
            break
        taken.append(last)
        history.pop()
    return taken[::-1]
