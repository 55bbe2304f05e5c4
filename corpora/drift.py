"""Noticing that a format has moved on: records that a reader does not know, and usage that it did not bill."""

import json
import re
from collections.abc import Callable, Container, Iterator
from typing import Any, TypeVar

from simulator import (
    RecordedCall,
    RecordedCompaction,
    RecordedKeepWarm,
    Session,
    SideCall,
    SourceFile,
    client_facts,
)

# Quotes inside a JSON string are escaped, so text that merely shows such keys does not match.
_USAGE = re.compile(
    rb'"(?:(?!max)\w*(?:input|prompt|output|completion)_?token\w*"\s*:|(?:usage|tokens)"\s*:\s*\{[^{}]*?:)\s*[1-9]',
    re.IGNORECASE,
)
_NAME = re.compile(r"[\w$.+-]{1,48}")
_MAX_NAMES = 5
_UNBILLED_SHARE = 0.005
"""A logged total this much above the requests is more than rounding."""

T = TypeVar("T")


class Drift:
    """What the files of one session hold that their reader passed over. `join_session` makes it the session's notes."""

    def __init__(self) -> None:
        self.logged_prompt_tokens = 0
        """The client's own total, where it keeps one."""
        self._unknown_types: set[str] = set()
        self._types_with_usage: set[str] = set()

    def records(
        self,
        file: SourceFile,
        shape: type[T],
        *,
        type_of: Callable[[T], str],
        familiar: Container[str],
        keys: tuple[str, ...] = ("type",),
        known: Callable[[Any], bool] = lambda _: True,
        lacks_usage: Callable[[T], bool] = lambda _: False,
    ) -> Iterator[tuple[int, T]]:
        """`file.records`, noting each record whose type is not `familiar`: neither read nor ignored on purpose.

        `lacks_usage` picks the familiar records in which the reader finds no usage: it may have a new form.
        """

        def is_damage(value: dict[str, Any]) -> bool:
            if known(value):
                return True
            inner = value.get("payload")
            name = str((isinstance(inner, dict) and inner.get("type")) or value.get("type"))
            if name not in familiar:
                self.skip(name, value)
            return False

        for number, record in file.records(shape, keys=keys, known=is_damage):
            if (name := type_of(record)) not in familiar:
                self.skip(name, file.last_record)
            elif lacks_usage(record) and _USAGE.search(file.last_record):
                self._types_with_usage.add(name)
            yield number, record

    def skip(self, type_name: str, record: Any = None) -> None:
        """Note a record of an unknown type, given as JSON bytes or as their value."""
        type_name = type_name if _NAME.fullmatch(type_name) else "unnamed"  # A note holds no transcript text.
        self._unknown_types.add(type_name)
        if _USAGE.search(record if isinstance(record, bytes) else json.dumps(record).encode()):
            self._types_with_usage.add(type_name)

    def add(self, other: "Drift") -> None:
        """Take in what was noted of another part of the session."""
        self.logged_prompt_tokens += other.logged_prompt_tokens
        self._unknown_types |= other._unknown_types
        self._types_with_usage |= other._types_with_usage

    def notes(self, session: Session) -> tuple[str, ...]:
        """Sentences for the user. They hold no figure of the session, so a run can print each once."""
        client, notes = session.client or "the client", []
        if self._types_with_usage:
            names = _listed(self._types_with_usage)
            notes.append(f"Usage in an unknown form from {client} ({names}) is not billed, so the cost may be wrong.")
        if self.logged_prompt_tokens > (1 + _UNBILLED_SHARE) * _billed_prompt_tokens(session):
            notes.append(f"The totals logged by {client} hold usage that is not billed, so the cost may be too low.")
        if self._unknown_types:
            versions = {step.client_version for one in session.conversations for step in one.steps} - {None}
            newest = max((client_facts(client, version=one) for one in versions), key=lambda f: f.version, default=None)
            if newest and newest.is_newer_than_tested:
                notes.append(
                    f"{client} {'.'.join(map(str, newest.version))} is newer than the tested {newest.tested_version}, "
                    f"and wrote unknown records ({_listed(self._unknown_types)}), which were skipped."
                )
        return tuple(notes)


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)[:_MAX_NAMES] + ["…"] * (len(names) > _MAX_NAMES))


def _billed_prompt_tokens(session: Session) -> int:
    steps = [step for conversation in session.conversations for step in conversation.steps]
    events = [event for step in steps for event in step.events]
    events += [event for conversation in session.conversations for event in conversation.ending]
    calls: list[RecordedCall] = []
    for event in events:
        if isinstance(event, RecordedCompaction):
            calls += event.calls
        elif isinstance(event, SideCall | RecordedKeepWarm):
            calls.append(event.call)
    usages = [step.usage for step in steps] + [call.usage for call in calls]
    return sum([usage.prompt_tokens for usage in usages if usage])
