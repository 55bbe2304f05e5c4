"""The tables and keys of a scenario file. The generator writes the same tables."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from corpora.synthetic import measured
from simulator import Fraction, Role

VERSION = 1
MAX_TOKENS = 100_000_000

Size = Annotated[int, Meta(ge=0, le=1 << 40)]
Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
AtLeastOne = Annotated[int, Meta(ge=1, le=1 << 40)]
Seconds = Annotated[float, Meta(ge=0, le=1e8)]
Factor = Annotated[float, Meta(ge=0, le=1e6)]
Name = Annotated[str, Meta(min_length=1)]
Lifetime = Literal["5m", "1h"]
# Not a pair: msgspec 0.23 crashes on a union of a bounded number and a tuple of fixed length.
Span = AtLeastOne | list[AtLeastOne]
"""A number, or the lowest and highest of a range."""


class Table(Struct, kw_only=True, forbid_unknown_fields=True):
    """A TOML table."""


class Generate(Table):
    """A stretch of generated work."""

    requests: Span = 100
    requests_per_turn: AtLeastOne = measured.REQUESTS_PER_TURN
    calls_per_round: Span | None = None
    tools: dict[str, Factor] = {}
    result_scale: Factor = 1.0
    pause_scale: Factor = 1.0
    reread_share: Fraction = measured.REREAD_SHARE

    def __post_init__(self) -> None:
        for span in (self.requests, self.calls_per_round):
            if isinstance(span, list) and (len(span) != 2 or span[0] > span[1]):
                raise ValueError(f"A range is [lowest, highest], not {span}")

    @property
    def tool_mix(self) -> dict[str, float]:
        return measured.TOOL_MIX | self.tools


class Attachment(Table):
    """Text that the client adds to the prompt."""

    text: str = ""
    chars: Size = 0
    tokens: Tokens | None = None
    label: str = ""
    state: dict[str, str] = {}
    sets: Name | None = None


class Call(Table):
    """A tool call and its result."""

    tool: Name = "Bash"
    role: Role | None = None
    path: Name | None = None
    quote: str = ""
    arguments: dict[str, Any] = {}
    result: str = ""
    chars: Size = 0
    tokens: Tokens | None = None
    image_tokens: Tokens = 0
    error: bool = False
    takes_s: Seconds = 1.0
    state: dict[str, str] = {}
    subagent: Subagent | None = None


class ScriptStep(Table):
    """A `[[step]]`: what arrives, in the order of these fields, and then one request."""

    side_request: bool = False
    pause_s: Seconds = 0.0
    rewind: Size = 0
    instructions: str | None = None
    resume: bool | dict[str, Any] = False
    change_prefix: bool = False
    compact: bool | str = False
    user: str = ""
    user_chars: Size = 0
    image_tokens: Tokens = 0
    attachment: list[Attachment] = []
    model: Name | None = None
    ttl: Lifetime | None = None
    needs: list[Name] = []
    latency_s: Seconds = 8.0
    thinking_tokens: Tokens = 0
    say: str = ""
    say_chars: Size = 0
    call: list[Call] = []
    repeat: AtLeastOne = 1
    generate: Generate | None = None

    def __post_init__(self) -> None:
        if self.generate and (self.call or self.say or self.say_chars or self.thinking_tokens):
            raise ValueError("A step with 'generate' has no reply of its own; move the reply to another step")


class Script(Table):
    """One conversation."""

    generate: Generate | None = None
    step: list[ScriptStep] = []

    def __post_init__(self) -> None:
        if self.generate and self.step:
            raise ValueError("Give either [generate] or [[step]]; to mix them, put 'generate' inside a step")
        if not self.generate and not self.step:
            raise ValueError("Nothing to replay; add [generate] or a [[step]]")

    @property
    def steps(self) -> list[ScriptStep]:
        return self.step or [ScriptStep(generate=self.generate)]


class Subagent(Script):
    """The conversation that a call starts."""

    model: Name | None = None
    prefix_tokens: Tokens = 14_000
    background: bool = False


class Scenario(Script):
    """A whole file."""

    scenario: int = VERSION
    seed: int = 0
    sessions: AtLeastOne = 1
    model: Name = "claude-sonnet-4-6"
    window: Annotated[int, Meta(ge=1, le=MAX_TOKENS)] = 200_000
    ttl: Lifetime = "5m"
    prefix_tokens: Tokens = 27_000
    warm_tokens: Tokens = 0
    instructions: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.warm_tokens > self.prefix_tokens:
            raise ValueError("'warm_tokens' is part of the prefix, so it cannot exceed 'prefix_tokens'")


def bounds(span: Span) -> tuple[int, int]:
    return (span[0], span[1]) if isinstance(span, list) else (span, span)
