"""The fields of OpenCode's sessions, messages and parts that a replay needs."""

from typing import Any

from msgspec import Struct, field

from corpora.values import SignedTokens, Time, Usd
from simulator.messages import Tokens


class Times(Struct, gc=False):
    created: Time = None
    completed: Time = None
    start: Time = None
    end: Time = None
    compacted: Time = None


class Cache(Struct, gc=False):
    read: Tokens = None
    write: Tokens = None


class Counts(Struct, gc=False):
    total: SignedTokens = None
    input: SignedTokens = None
    output: SignedTokens = None
    reasoning: Tokens = None
    cache: Cache = field(default_factory=Cache)


class Metadata(Struct, gc=False):
    session_id: Any = field(default=None, name="sessionId")
    """Of the child session that a tool started."""
    compaction_continue: Any = None


class State(Struct, gc=False):
    status: str | None = None
    input: Any = None
    output: str | None = None
    error: str | None = None
    time: Times = field(default_factory=Times)
    metadata: Metadata | None = None
    attachments: "list[Part] | None" = None


class Part(Struct, gc=False):
    type: str = ""
    message_id: str = field(default="", name="messageID")
    text: str | None = None
    metadata: Metadata | None = None
    cost: Usd = None
    usage: Any = None
    """No known part has it."""
    synthetic: bool | None = None
    ignored: bool | None = None
    time: Times = field(default_factory=Times)
    tool: str | None = None
    call_id: str = field(default="", name="callID")
    state: State = field(default_factory=State)
    tokens: Counts | None = None
    mime: str = ""
    url: str | None = None
    auto: bool | None = None
    overflow: bool | None = None
    tail_start_id: str | None = None


class Error(Struct, gc=False):
    name: str | None = None


class Info(Struct, gc=False):
    """Of a message."""

    id: str = ""
    role: str | None = None
    provider_id: str | None = field(default=None, name="providerID")
    model_id: str = field(default="unknown", name="modelID")
    time: Times = field(default_factory=Times)
    tokens: Counts | None = None
    cost: Usd = None
    summary: bool | Error | None = None
    """True on a summary; elsewhere an object of diffs."""
    error: Error | None = None
    is_warm_summary: bool = False
    """Version 2 asks for the summary at the end of the conversation, and so reads its cache."""


class _CacheTotals(Struct, gc=False):
    read: int = 0
    write: int = 0


class Totals(Struct, gc=False):
    input: int = 0
    cache: _CacheTotals = field(default_factory=_CacheTotals)

    @property
    def prompt_tokens(self) -> int:
        return self.input + self.cache.read + self.cache.write


class _Location(Struct, gc=False):
    directory: str | None = None


class SessionInfo(Struct, gc=False):
    id: str = ""
    parent_id: str | None = field(default=None, name="parentID")
    version: str | None = None
    directory: str | None = None
    time: Times = field(default_factory=Times)
    tokens: Totals = field(default_factory=Totals)
    location: _Location | None = None
    """Where an export of version 2 has the directory."""


class Message(Struct, gc=False):
    info: Info
    parts: list[Part] = field(default_factory=list)


class Header(Struct):
    info: SessionInfo


class Export(Header):
    messages: list[Message]
    is_stream: bool = False
    digest: int | None = None
    """Of its own rows, where it shares a file with other sessions."""
