"""Facts about models and clients that prices do not give. The data, with its sources, is in `facts.toml`."""

import math
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from msgspec import Struct, convert

_FAMILY = "opus|sonnet|haiku|fable|mythos"
_FAMILY_FIRST = re.compile(rf"({_FAMILY})-(\d{{1,2}})(?!\d)(?:[-.](\d)(?!\d))?")
_VERSION_FIRST = re.compile(rf"claude-(\d)(?:[-.](\d))?-({_FAMILY})")
_GPT = re.compile(r"gpt-?(\d)(?:\.(\d{1,2})|-(\d)(?!\w)|\d*)")
_OTHER_OPENAI = re.compile(r"(?:^|[/.:])(?:o\d(?:-|$)|codex-)")
_GEMINI = re.compile(r"gemini(?:-(\d)(?:[-.](\d)(?!\w))?)?")
_IMAGE_PATCH_PIXELS = 28
_TRIGGER_SLACK = 0.1
"""A client's own count, which it compares with its trigger, can be this far from the provider's."""


class ModelFacts(NamedTuple):
    """How a model counts and caches."""

    is_claude: bool = False
    bytes_per_token: float = 3.7
    tool_block_tokens: int = 15
    """The framing of one tool call or result."""
    tiktoken_scale: float = 1.0
    minimum_cached_tokens: int = 1024
    keeps_thinking: bool = True
    """False where the provider strips earlier thinking at each user turn."""
    checks_thinking_prefix: bool = False
    """True where an edit invalidates the thinking blocks after it."""
    maker: str = ""
    """`anthropic`, `openai`, `google` or `deepseek`; empty for any other."""
    version: tuple[int, int] = (0, 0)
    """Major and minor, where the id has them."""
    family: str = ""
    """Of a Claude model, such as `opus`."""
    input_limit_tokens: int | None = None
    """The largest prompt, where part of the listed window is kept for output."""
    max_image_edge_pixels: int = 1568
    max_image_tokens: int = 1600
    regional_endpoint_factor: float = 1.0
    """What a cloud's regional endpoint costs, against its global one."""
    us_inference_factor: float = 1.0
    fast_factor: float | None = None
    """What fast mode costs, where the price list does not say."""
    long_ttl_s: float = 3600.0
    """The longer of the cache lifetimes that a request can ask for."""
    long_write_factor: float | None = None
    """What a write for that lifetime costs against plain input, where the price list does not say."""
    unread_from_tokens: int = 0
    unread_to_tokens: int = 0
    """Between these sizes, the cache is known to serve nothing."""

    @property
    def bills_cache_writes(self) -> bool:
        """Whether a cache write costs more than plain input."""
        return self.is_claude or (self.maker == "openai" and self.version >= (5, 6))

    def strips_thinking(self, *, after_tool_call: bool) -> bool:
        """Whether a user's message removes earlier thinking. OpenAI keeps it until a turn ends in an answer."""
        return not self.keeps_thinking and not (after_tool_call and self.maker == "openai")

    def image_tokens(self, width: int, height: int) -> int:
        """One token for each patch, once the provider has scaled the image down. Claude's rule stands in for others."""
        patch_pixels = _IMAGE_PATCH_PIXELS * max(1.0, max(width, height) / self.max_image_edge_pixels)
        across, down = (math.ceil(round(edge / patch_pixels, 6)) for edge in (width, height))
        return min(across * down, self.max_image_tokens)


class ClientFacts(NamedTuple):
    """What one version of a client does with one model."""

    version: tuple[int, ...] = ()
    """Empty where it is not known."""
    tested_version: str | None = None
    """The newest version whose files and behaviour were checked."""
    window_tokens: int | None = None
    """The window that it gives the model by default; None means the model's own."""
    other_window_tokens: int = 0
    """A window that a setting or platform can give instead, which its files need not show."""
    compacts_by_size: bool = True
    reserve_tokens: int = 0
    trigger_percent: int = 100
    usable_window_percent: int = 100
    """The share of the whole window that it records as the window."""
    max_trigger_tokens: int | None = None
    idle_compaction_tokens: int | None = None
    """From this size it compacts during a pause, shortly before a 1-hour cache expires. None if it never does."""
    keeps_cache_over_effort: bool = False
    keeps_cache_over_system_message: bool = False
    keeps_thinking: bool = False
    """Whether it asks the provider to keep earlier thinking, on a model that would strip it."""
    suggests_prompts: bool = False
    """Whether an unrecorded request follows each turn by default, which refreshes the cache."""
    suggestion_caches_reply: bool = False
    recap_caches_reply: bool = False
    tool_search_changes_prefix: bool = False
    """Whether the first deferred tool to be loaded changes the definitions."""
    commands_skip_thinking: bool = False
    skills_skip_thinking: bool = False

    @property
    def is_newer_than_tested(self) -> bool:
        return self.tested_version is not None and self.version > _numbers(self.tested_version)

    def trigger_tokens(self, window_tokens: int) -> int | None:
        """The prompt size at which it compacts by default; None where it waits for the provider to refuse one."""
        if not self.compacts_by_size:
            return None
        tokens = window_tokens * self.trigger_percent // self.usable_window_percent - self.reserve_tokens
        return min(tokens, self.max_trigger_tokens or tokens)

    def window_from(self, peak_tokens: int, compacted_at_tokens: Sequence[int] = ()) -> tuple[int | None, bool]:
        """The window in force and whether that is a guess, given the largest prompt and the automatic compactions."""
        if self.window_tokens is None:
            return None, True
        if not self.other_window_tokens:
            return (self.window_tokens, False) if peak_tokens <= self.window_tokens else (None, True)
        smaller, larger = sorted((self.window_tokens, self.other_window_tokens))
        if peak_tokens > smaller:
            return larger, False
        # Only the smaller window explains a compaction between its trigger and its end.
        lowest_tokens = (smaller - self.reserve_tokens) * (1 - _TRIGGER_SLACK)
        if any(tokens >= lowest_tokens for tokens in compacted_at_tokens):
            return smaller, False
        return self.window_tokens, True


class _Row(Struct, forbid_unknown_fields=True):
    facts: dict[str, Any]
    source: str
    maker: str | None = None
    families: tuple[str, ...] = ()
    since: str = ""
    until: str = ""
    id: str = ""
    has_input_limit: bool = False
    name: str = ""
    provider: str = ""
    client_since: str = ""
    client_until: str = ""

    def fits_model(self, model: str, facts: ModelFacts) -> bool:
        return (
            self.maker in (None, facts.maker)
            and (not self.families or facts.family in self.families)
            and _is_between(facts.version, self.since, self.until)
            and (not self.has_input_limit or facts.input_limit_tokens is not None)
            and re.search(self.id, model.lower()) is not None
        )

    def fits_client(self, name: str, version: tuple[int, ...], provider: str) -> bool:
        return (
            self.name == name
            and (_is_between(version, self.client_since, self.client_until) if version else not self.client_until)
            and re.search(self.provider, provider.lower()) is not None
        )


def base_model(model: str) -> str:
    """The id without the client's window suffix."""
    return model.removesuffix("[1m]")


@cache
def model_facts(model: str) -> ModelFacts:
    """The facts for a model id in any provider's spelling."""
    facts = _identify(model.lower())
    for row in _table()["model"]:
        if row.fits_model(model, facts):
            facts = facts._replace(**row.facts)
    return facts


@cache
def client_facts(client: str, model: str = "", version: str | None = None, provider: str | None = None) -> ClientFacts:
    """The facts for a client such as `claude-code`. Without a version they are today's."""
    facts = ClientFacts(_numbers(version or ""))
    for row in _table()["client"]:
        if row.fits_client(client, facts.version, provider or "") and row.fits_model(model, model_facts(model)):
            facts = facts._replace(**row.facts)
    return facts


@cache
def _table() -> dict[str, list[_Row]]:
    return convert(tomllib.loads(files("simulator").joinpath("facts.toml").read_text("utf-8")), dict[str, list[_Row]])


def _identify(name: str) -> ModelFacts:
    if match := _VERSION_FIRST.search(name):
        return _claude(match[3], int(match[1]), int(match[2] or 0))
    if match := _FAMILY_FIRST.search(name):
        return _claude(match[1], int(match[2]), int(match[3] or 0))
    if "claude" in name:
        return _claude("sonnet", 4, 6)
    if "deepseek" in name:
        return ModelFacts(maker="deepseek")
    if match := _GEMINI.search(name):
        return ModelFacts(maker="google", version=(int(match[1] or 0), int(match[2] or 0)))
    if match := _GPT.search(name):
        return ModelFacts(maker="openai", version=(int(match[1]), int(match[2] or match[3] or 0)))
    return ModelFacts(maker="openai" if _OTHER_OPENAI.search(name) else "")


def _claude(family: str, major: int, minor: int) -> ModelFacts:
    return ModelFacts(is_claude=True, maker="anthropic", family=family, version=(major, minor))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,9}", version)[:3])


def _is_between(version: tuple[int, ...], since: str, until: str) -> bool:
    return version >= _numbers(since) and (not until or version < _numbers(until))
