"""The stored form of a live conversation. Things that several others share are stored once, and named by position."""

from typing import Any

from msgspec import Struct

from simulator.core.agent import Counters
from simulator.core.caching import Caching
from simulator.live.gaps import Gaps
from simulator.live.journal import Base
from simulator.messages import Form
from simulator.messages.details import Source
from simulator.transcript.model import Kind, Role, Usage

FORMAT, VERSION = "compactor", 2


class Progress(Struct):
    """A live conversation's own counters."""

    started_at_s: float
    entries: int = 0
    system: list[Any] = []
    """The leading system messages."""
    base: Base = "given"
    requested_s: float = 0.0
    is_observed: bool = True
    measured_id: int | None = None
    """The newest block of the last prompt whose usage was observed."""
    unexplained_tokens: int = 0
    """What that usage had beyond the blocks."""
    added_tokens: int = 0
    """What mending added to the last request."""
    held_messages: int = 0
    must_prepare: bool = False
    """The strategy gets a turn at the next request, even if no message has changed."""
    must_fit: bool = False
    drops_thinking: bool = False
    consumed_id: int = -1
    """The newest block that the strategy has dropped, or may have made other text from."""
    has_removed: bool = False
    remembered_tokens: int = 0
    """How much removed text was left when old blocks were last forgotten."""
    forgot_at: int = 0
    """The entry in which messages of the agent's list were last forgotten."""
    forgotten_order: int = -1
    """The `order` of the newest part among them."""


class SavedTool(Struct, array_like=True):
    call_id: str
    name: str
    role: Role
    path: str | None
    arguments: dict[str, Any]
    quote: str


class SavedBlock(Struct, array_like=True):
    id: int
    key: int
    kind: Kind
    text: str | tuple[int, int]
    """The text, or the message and the part that have it."""
    tokens: int
    round: int
    tool: int | None
    label: str
    is_error: bool
    media_tokens: int
    state: tuple[tuple[str, str], ...]


class SavedSlot(Struct, array_like=True):
    message: int
    part: int
    is_written: bool
    """The agent has never given this part."""
    blocks: list[int]
    group: int
    order: int
    needs: list[int]
    answer: int | None
    thought: int | None
    cited: dict[str, Source] | None


class SavedMessage(Struct, array_like=True):
    """One message of the list that the agent last gave."""

    message: int
    is_own: bool
    """The strategy neither wrote nor changed it."""
    slots: list[int]
    blocks: list[list[int]]
    """For each part."""


class SavedOrigin(Struct, array_like=True):
    block: int
    removed_by: str | None
    persisted: bool


class SavedCore(Struct):
    prefix: list[int]
    live: list[int]
    unchanged: int
    past: list[int]
    origins: list[SavedOrigin]
    forgotten: int
    next_id: int
    index: int
    round: int
    user_turns: int
    reply_times_s: list[tuple[int, float]]
    caching: Caching
    counters: Counters


class SavedHost(Struct):
    now_s: float
    last_model: str | None
    last_prompt_tokens: int
    last_output_tokens: int
    cache_expires_s: float | None
    last_sent_s: float
    accepted_window_tokens: int
    """The window, or less if the provider has named a lower limit."""
    told_of_file: list[int]
    forgotten_texts: list[tuple[int, str | None]]


class SavedLists(Struct):
    given: list[SavedMessage]
    gaps: Gaps
    sent_blocks: list[int]
    observed_reply: list[int]
    block_slots: list[int]
    leading: list[int]
    instructions: list[int]
    form: Form
    last_id: int
    last_order: int
    replied_s: float
    usage: Usage | None
    group: int | None
    thoughts: list[int]
    named: dict[str, list[int]]


class SavedStrategy(Struct):
    digest: str
    """Of the strategy's name and parameters, and of this package's version."""
    memory: str | None
    """Its attributes, in base64; None if they could not be saved."""
    blocks: list[int]


class Snapshot(Struct):
    model: str
    window_tokens: int
    progress: Progress
    core: SavedCore
    host: SavedHost
    lists: SavedLists
    strategy: SavedStrategy
    messages: list[Any]
    tools: list[SavedTool]
    blocks: list[SavedBlock]
    slots: list[SavedSlot]
    groups: list[list[int]]
    """The unseen parts of each."""


class Saved(Struct):
    """What `Compactor.state` returns."""

    format: str
    version: int
    secret: str
    conversation: Snapshot | None
    """None before the first request."""
