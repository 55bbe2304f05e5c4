"""OpenCode 2's flat messages, respelled as version 1's messages with parts."""

from typing import Any

import msgspec
from msgspec import Struct, field

from corpora.opencode.records import Counts, Error, Export, Info, Message, Metadata, Part, SessionInfo, State, Times
from corpora.values import Time, Usd, returned_text

_QUIET_TYPES = ("idle", "agent-switched", "model-switched", "location-switched")


class _Times(Struct, gc=False):
    created: Time = None
    streamed: Time = None
    completed: Time = None
    pruned: Time = None


class _Model(Struct, gc=False):
    id: str = "unknown"
    provider_id: str | None = field(default=None, name="providerID")


class _Content(Struct, gc=False):
    """A block of a tool's result, or a file that the user attached."""

    text: str | None = None
    mime: str | None = None
    uri: str | None = None
    data: str | None = None


class _State(Struct, gc=False):
    status: str | None = None
    input: Any = None
    content: list[_Content] | None = None
    error: Any = None
    metadata: dict[str, Any] | None = None


class _Item(Struct, gc=False):
    type: str = ""
    text: str | None = None
    id: str = ""
    name: str | None = None
    time: _Times = field(default_factory=_Times)
    state: _State = field(default_factory=_State)


class FlatMessage(Struct, gc=False):
    """A message of an export. A row of `session_message` has its `id` and `type` in columns."""

    id: str = ""
    type: str = ""
    time: _Times = field(default_factory=_Times)
    text: str | None = None
    files: list[_Content] | None = None
    model: _Model | None = None
    content: list[_Item] | None = None
    tokens: Counts | None = None
    cost: Usd = None
    error: Any = None
    status: str | None = None
    reason: str | None = None
    summary: str | None = None
    recent: Any = None
    """The newest messages, which a compaction carries over as text."""
    command: str | None = None
    output: Any = None


class FlatExport(Struct):
    """What `opencode session export` writes."""

    info: SessionInfo
    messages: list[msgspec.Raw]


def add_message(export: Export, flat: FlatMessage) -> None:
    """Append what version 1 would have stored for this message."""
    model, times = flat.model or _Model(), Times(flat.time.created, flat.time.streamed or flat.time.completed)
    info = Info(flat.id, "assistant", model.provider_id, model.id, times, _with_total(flat.tokens), flat.cost)
    asked = Info(flat.id, "user", time=times)
    if flat.type == "assistant":
        is_aborted = "abort" in returned_text(flat.error).lower()
        info.error = Error("MessageAbortedError" if is_aborted else "failed") if flat.error else None
        export.messages.append(Message(info, [Part("step-start"), *map(_part, flat.content or ())]))
    elif flat.type == "compaction":
        info.summary, info.error = True, None if flat.status in (None, "completed") else Error(flat.status)
        info.is_warm_summary = True
        texts = [Part("text", text=text) for text in (flat.summary, returned_text(flat.recent))]
        export.messages += [Message(asked, [Part("compaction", auto=flat.reason != "manual")]), Message(info, texts)]
    elif flat.type == "user":
        export.messages.append(Message(asked, [Part("text", text=flat.text), *_files(flat.files)]))
    elif text := flat.text or returned_text([flat.command, flat.output]):
        export.messages.append(Message(asked, [Part("text", text=text, synthetic=True)]))
    elif flat.type not in _QUIET_TYPES:
        export.messages.append(Message(Info(flat.id), [Part(flat.type, tokens=flat.tokens)]))  # Noted as drift.


def _with_total(tokens: Counts | None) -> Counts | None:
    """Version 2 gives no total, and its output leaves out the reasoning."""
    if tokens is not None and tokens.total is None:
        counts = (tokens.input, tokens.cache.read, tokens.cache.write, tokens.output, tokens.reasoning)
        tokens.total = sum(filter(None, counts))
    return tokens


def _part(item: _Item) -> Part:
    if item.type != "tool":
        return Part(item.type, text=item.text, time=Times(end=item.time.completed))
    state, about = item.state, item.state.metadata or {}
    return Part(
        "tool",
        tool=item.name,
        call_id=item.id,
        state=State(
            state.status,
            state.input,
            "\n".join([block.text for block in state.content or () if block.text]),
            returned_text(state.error),
            Times(start=item.time.created, end=item.time.completed, compacted=item.time.pruned),
            Metadata(about.get("sessionID") or about.get("sessionId")),
            _files(state.content),
        ),
    )


def _files(blocks: list[_Content] | None) -> list[Part]:
    return [Part("file", mime=block.mime, url=block.data or block.uri) for block in blocks or () if block.mime]
