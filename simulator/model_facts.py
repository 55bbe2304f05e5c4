"""Facts about model families that prices do not give. Source: the providers' documentation, December 2026."""

import re
from functools import cache
from typing import NamedTuple

_FAMILY = "opus|sonnet|haiku|fable|mythos"
_FAMILY_FIRST = re.compile(rf"({_FAMILY})-(\d{{1,2}})(?!\d)(?:[-.](\d)(?!\d))?")
_VERSION_FIRST = re.compile(rf"claude-(\d)(?:[-.](\d))?-({_FAMILY})")
_GPT = re.compile(r"gpt-?(\d)(?:\.(\d{1,2})|-(\d)(?!\w)|\d*)")
_OTHER_OPENAI = re.compile(r"(?:^|[/.:])(?:o\d(?:-|$)|codex-)")
_GEMINI = re.compile(r"gemini(?:-(\d)(?:[-.](\d)(?!\w))?)?")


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

    @property
    def bills_cache_writes(self) -> bool:
        """Whether a cache write costs more than plain input."""
        return self.is_claude or (self.maker == "openai" and self.version >= (5, 6))

    def strips_thinking(self, *, after_tool_call: bool) -> bool:
        """Whether a user's message removes earlier thinking. OpenAI keeps it until a turn ends in an answer."""
        return not self.keeps_thinking and not (after_tool_call and self.maker == "openai")


def base_model(model: str) -> str:
    """The id without the client's window suffix."""
    return model.removesuffix("[1m]")


@cache
def model_facts(model: str) -> ModelFacts:
    """The facts for a model id in any provider's spelling."""
    name = model.lower()
    if match := _VERSION_FIRST.search(name):
        family, version = match[3], (int(match[1]), int(match[2] or 0))
    elif match := _FAMILY_FIRST.search(name):
        family, version = match[1], (int(match[2]), int(match[3] or 0))
    elif "claude" in name:
        family, version = "sonnet", (4, 6)
    else:
        return _other_facts(name)
    dense = version >= (4, 7)
    return ModelFacts(
        is_claude=True,
        bytes_per_token=2.2 if dense else 3.0,
        tool_block_tokens=38,
        tiktoken_scale=1.67 if dense else 1.2,
        minimum_cached_tokens=_minimum_cached_tokens(family, version),
        keeps_thinking=version >= {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5)}.get(family, (0, 0)),
        checks_thinking_prefix=version >= ((5, 1) if family in ("fable", "mythos") else (5, 5)),
        maker="anthropic",
        version=version,
    )


def _other_facts(name: str) -> ModelFacts:
    if "deepseek" in name:
        return ModelFacts(maker="deepseek", minimum_cached_tokens=0)
    if match := _GEMINI.search(name):
        version = int(match[1] or 0), int(match[2] or 0)
        return ModelFacts(maker="google", version=version, minimum_cached_tokens=2048 if version[0] == 2 else 4096)
    if (match := _GPT.search(name)) or _OTHER_OPENAI.search(name):
        version = (int(match[1]), int(match[2] or match[3] or 0)) if match else (0, 0)
        return ModelFacts(maker="openai", version=version, keeps_thinking=version >= (5, 6))
    return ModelFacts()


def _minimum_cached_tokens(family: str, version: tuple[int, int]) -> int:
    if version >= (5, 0):
        return 1024 if (family, version) == ("sonnet", (5, 0)) else 512
    if family == "haiku":
        return 4096 if version >= (4, 5) else 2048
    return {(4, 5): 4096, (4, 6): 4096, (4, 7): 2048}.get(version, 1024) if family == "opus" else 1024
