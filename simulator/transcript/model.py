"""The one session model that every format is read into."""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import force_setattr

from simulator.transcript.read_only import read_only

UNSIZED = -1
"""The `tokens` of a block that sizing has yet to measure."""

INVENTED_NOTE = "Generated from a scenario."
"""Among a session's `notes`, it says that nobody paid for the session, though it is in a client's format."""

Trigger = Literal["auto", "manual", "overflow", "idle"]
NeedKind = Literal["quote", "reference", "fact", "code", "copy", "reply", "unread", "attempt", "answer"]


class Kind(StrEnum):
    """What a block is."""

    PREFIX = "prefix"
    USER = "user"
    ASSISTANT = "assistant"
    THINKING = "thinking"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    IMAGE = "image"
    ATTACHMENT = "attachment"
    SUMMARY = "summary"
    OPAQUE = "opaque"
    """Tokens that were billed, but whose text was not recorded."""
    CORRECTION = "correction"
    """The signed difference that brings `recorded` back to the recorded size."""


REPLY_KINDS = (Kind.THINKING, Kind.ASSISTANT, Kind.TOOL_CALL)
"""The kinds of block that the model writes."""


class Role(StrEnum):
    """What a tool does, whatever its agent calls it."""

    READ = "read"
    SEARCH = "search"
    SHELL = "shell"
    EDIT = "edit"
    WRITE = "write"
    WEB = "web"
    TODO = "todo"
    PLAN = "plan"
    SKILL = "skill"
    AGENT = "agent"
    OTHER = "other"


class Tool(Struct, frozen=True, gc=False):
    """One use of a tool. The call block and its result block share it."""

    call_id: str
    name: str
    role: Role = Role.OTHER
    path: str | None = None
    """The file that the call reads or changes."""
    arguments: dict[str, Any] = field(default_factory=dict)
    quote: str = ""
    """The old text that an edit repeats from the file."""

    def __post_init__(self) -> None:
        force_setattr(self, "arguments", read_only(self.arguments))  # Every run of a session shares them.


class Block(Struct, frozen=True, gc=False):
    """An immutable piece of a prompt."""

    id: int
    """Unique in the session. A replacement keeps it; blocks that a strategy inserts have negative ids."""
    key: int
    """Equal keys are equal bytes to a prompt cache. A recorded block's key is its id."""
    kind: Kind
    text: str
    tokens: int = UNSIZED
    round: int = -1
    """The index of the request whose reply this block is part of or follows; -1 before the first reply."""
    tool: Tool | None = None
    label: str = ""
    """The type of an attachment, or how a strategy marked the block."""
    is_error: bool = False
    media_tokens: int = 0
    """The estimate for images and documents inside the block."""
    state: tuple[tuple[str, str], ...] = ()
    """Agent state set here: `todo`, `plan`, `plan_mode`, `skill:NAME`, `notice:NAME`, `agent:ID`. Empty text clears."""

    @property
    def role(self) -> Role | None:
        """The tool's role, for a call or a result."""
        return self.tool.role if self.tool else None

    @property
    def path(self) -> str | None:
        """The file that the tool touched, if any."""
        return self.tool.path if self.tool else None


class Usage(Struct, frozen=True, gc=False):
    """What the provider reported. The three parts of the prompt are disjoint."""

    uncached_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """The part of the write that was for the long lifetime: an hour at Anthropic, and 12 hours at OpenAI."""
    output_is_final: bool = True
    """False where `output_tokens` may be a streaming placeholder."""
    thinking_tokens: int = 0
    """The part of the output that was thinking, where that is reported."""

    @property
    def prompt_tokens(self) -> int:
        return self.uncached_tokens + self.cache_read_tokens + self.cache_write_tokens


class Service(Struct, frozen=True, gc=False):
    """Who served a request and how, where that changes its price. None is the standard."""

    provider: str | None = None
    tier: str | None = None
    speed: str | None = None
    region: str | None = None


class Breakpoint(Struct, frozen=True, gc=False):
    """A cache mark in a request."""

    block_id: int | None = None
    """It follows this block, of the prefix or the history; None is the prompt's last block."""
    ttl_s: float | None = None


class UnexplainedRead(Struct, frozen=True, gc=False):
    """A recorded cache read that the transcript does not explain, in terms that hold for any strategy's prompt."""

    prefix_share: float
    history_share: float
    """The shares of the prefix and of the history that were read. They are shares of the read that the cache model
    expects or, if the entry `lived`, of all that was sent before."""
    lived: bool = False
    """The entry lived on, so more was read than the cache model expects."""
    written_share: float = 1.0
    """Of the tokens that the cache model would store and that were not read, the share that was billed as a write."""


class Event(Struct, kw_only=True, tag=True):
    """Something that happens between two requests."""

    delay_s: float = 0.0
    """Time since the previous event, or since the previous round ended."""


class Input(Event):
    """Blocks arrive: a user's message, attachments."""

    blocks: tuple[Block, ...]


class ManualCompaction(Event):
    """The user asks for a compaction."""

    focus: str = ""


class Resume(Event):
    """The client restarts on the stored session."""

    parameters: dict[str, Any] = field(default_factory=dict)
    """Strategy parameters that changed meanwhile; those that the strategy lacks are ignored."""


class Rewind(Event):
    """The user abandons a branch: it was billed, but leaves the context."""

    block_ids: frozenset[int]


class Shrink(Event):
    """The recorded prompt fell, and the file does not show what left. Every strategy's prompt falls with it."""

    sizes: tuple[tuple[int, int], ...] = ()
    """The id and the new size of each block that is taken to have shrunk. Its text stays."""
    loses_cache: bool = False
    """The fall reaches into what was cached, so a miss is to be expected."""


class PrefixChange(Event):
    """The system prompt or the tool definitions change, keeping their size."""


class ThinkingSwitch(Event):
    """Extended thinking goes on or off. Cached messages serve only the setting that they were written under."""

    setting: str | None = None
    """The new effort, budget or speed; the opening one is "". Without it, the switch toggles."""


class NewPrefix(Event):
    """The agent sends another system prompt or other tools from now on. Unchanged blocks keep their keys."""

    blocks: tuple[Block, ...]


class InstructionsEdit(Event):
    """The project instructions change on disk. The prefix follows when they are next read."""

    block: Block


class SideRequest(Event):
    """An unrecorded request on the same prompt, such as a recap. It refreshes the cache and is not billed."""

    caches_reply: bool = False


class RecordedCall(Struct, frozen=True):
    """A call beside the conversation's own requests, whose usage was recorded."""

    model: str
    usage: Usage
    output_text: str = ""
    cached: bool = True
    """Whether it was sent on the conversation's prefix."""
    service: Service | None = None
    cost_usd: float | None = None
    """The price that the client logged, which stands in where the model is unknown."""
    estimated: bool = False
    """The client logs no usage, so the reader sized the call."""
    marked_id: int | None = None
    """The block that has the call's last cache mark, if the rest of its prompt was sent uncached."""


class SideCall(Event):
    """Model work that any strategy would have paid for: an advisor, a declined attempt, a title, a tool's own."""

    call: RecordedCall
    label: str = ""


class RecordedKeepWarm(Event):
    """The recorded client sent its last prompt again, to keep it cached. Only `recorded` repeats it."""

    call: RecordedCall


class RecordedCompaction(Event):
    """The recorded client replaced its context. Only strategies that see the future are told."""

    trigger: Trigger = "auto"
    blocks: tuple[Block, ...] = ()
    """The summary and whatever else the client put in."""
    kept_ids: frozenset[int] = frozenset()
    """Earlier blocks that survived; they follow `blocks`."""
    calls: tuple[RecordedCall, ...] = ()
    duration_s: float = 0.0
    """Not part of any delay: only a strategy that repeats the compaction waits for it."""
    ok: bool = True
    """False for a summary call that changed nothing."""
    head_ids: frozenset[int] = frozenset()
    """Those of `kept_ids` that stay ahead of `blocks`, such as the task."""


class RecordedClearing(Event):
    """The recorded client blanked these tool results."""

    call_ids: frozenset[str]


class RecordedEdit(Event):
    """The recorded agent changed its history. Only strategies that see the future are told."""

    block_ids: frozenset[int]
    """The ids of the blocks that the agent removed."""
    blocks: tuple[Block, ...] = ()
    """The blocks that it added. Each replaces the next removed block of the same kind and call, if there is one."""
    before_id: int | None = None
    """Added blocks that replace nothing go before this one. Without it they go where the first was removed, or last."""


class Need(Struct, frozen=True, gc=False):
    """Earlier content that a request's reply relies on."""

    kind: NeedKind
    pieces: tuple[str, ...]
    """Names, lines, or pairs of lines. An empty piece is the whole of its source."""
    source_ids: tuple[int, ...]
    """For each piece, the newest recorded block that holds it."""


class Step(Struct, kw_only=True, gc=False):
    """What arrived, one model request, its reply, and the round of tool results."""

    model: str
    events: tuple[Event, ...] = ()
    delay_s: float = 0.0
    """From the last event, or the end of the previous round, to the request."""
    first_token_s: float = 0.0
    latency_s: float = 0.0
    reply: tuple[Block, ...] = ()
    results: tuple[Block, ...] = ()
    result_delays_s: tuple[float, ...] = ()
    """For each result, the time from the end of the reply."""
    ttl_s: float | None = None
    """The cache lifetime that the client asked for, where it is known."""
    usage: Usage | None = None
    request_id: str | None = None
    """The provider's id. Steps that share one anywhere in a corpus are billed once."""
    copied: bool = False
    """The file says that another session made this request; that one is billed, if it is in the corpus."""
    inherited: bool = False
    """Context only: never billed here."""
    client_version: str | None = None
    recorded_miss_reason: str | None = None
    facts: tuple[str, ...] = ()
    """Planted lines that this request needs."""
    service: Service | None = None
    breakpoints: tuple[Breakpoint, ...] | None = None
    """The request's cache marks, where the log shows them. None means one after the prefix and one at the end."""
    keeps_thinking: bool = False
    """The client asks the provider to keep earlier thinking, on a model that would strip it."""
    warm_tokens: int | None = None
    """How much other sessions keep cached after this one's entries expire. None means the conversation's figure."""
    system_tokens: int | None = None
    """How much of the prefix lies before its cache breakpoint, where an earlier request showed that."""
    # Set by sizing, by the index of needs and by the search for unexplained reads.
    unexplained_read: UnexplainedRead | None = field(default=None, name="surprise")  # As exports store it.
    prompt_tokens: int | None = None
    """The recorded prompt size, in the tokens of the simulated model."""
    output_tokens: int = UNSIZED
    tail_tokens: int = 0
    """Tokens after the last cache breakpoint."""
    passing_tokens: int = 0
    """Input billed beyond `prompt_tokens` that no later prompt holds, such as the results of hosted searches."""
    passing_read_tokens: int = 0
    """The part of that which was read from the cache, as when the provider goes over the prompt several times."""
    needs: tuple[Need, ...] = ()

    @property
    def ends_in_call(self) -> bool:
        """Whether the reply leaves the turn open."""
        return bool(self.reply) and self.reply[-1].kind is Kind.TOOL_CALL


class Spawn(Struct, frozen=True):
    """Where a subagent starts, and whether its parent waits."""

    parent_id: str | None
    index: int
    """The parent's request whose reply starts it."""
    delay_s: float = 0.0
    call_id: str | None = None
    """The call whose result waits for the subagent; None when it runs in the background."""
    join_delay_s: float = 0.0
    """From the subagent's end to that result."""


class Conversation(Struct, kw_only=True):
    """The main conversation, or one subagent's."""

    steps: list[Step]
    agent_id: str | None = None
    prefix: tuple[Block, ...] = ()
    """System prompt, tools and project instructions (the block labelled `instructions`)."""
    ending: tuple[Event, ...] = ()
    """Events after the last request."""
    spawn: Spawn | None = None
    start_s: float = 0.0
    """Time from the start of the session, when there is no `spawn`."""
    warm_tokens: int = 0
    """How much of the first prompt other sessions kept in the cache."""
    prefix_breakpoint: int | None = None
    """How many prefix blocks lie before the first cache breakpoint; None means all."""
    holders: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Set by the index of needs: for each needed piece, the blocks that hold it, in order of arrival."""


class Session(Struct, kw_only=True):
    """A main conversation and its subagents."""

    id: str
    conversations: list[Conversation]
    window_tokens: int | None = None
    """The client's window; None means the model's."""
    started_at_s: float | None = None
    """Seconds since the Unix epoch."""
    ended_at_s: float | None = None
    window_is_guess: bool = False
    client: str | None = None
    """The agent that recorded it, by the name of its preset."""
    project: str | None = None
    folder: str | None = None
    """Where the client ran."""
    tool_bytes: dict[str, int] = field(default_factory=dict)
    """The size of each tool's definition, where the file shows them but they are no blocks of the prefix."""
    logged_cost_usd: float | None = None
    """The client's own total, which may hold calls that the transcript leaves out."""
    notes: tuple[str, ...] = ()
    """What a run must say about the file, such as usage that was not billed. Never transcript text."""
    is_headless: bool = False
    """The client ran without its own terminal interface, as under `claude -p`."""
    is_export: bool = False
    estimated: bool = False
    """Times or sizes rest on defaults, since the file has none."""
    prepared: bool = False
    """Sizes and needs are already filled in, as in an exported corpus."""
    format: str = ""
    source: str = ""
    digest: str = ""
    """Changes when the files' content does. A reader may leave this, `source` and `format` empty."""
