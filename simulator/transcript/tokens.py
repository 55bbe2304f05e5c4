"""Estimating tokens from text. Recorded usage overrides these estimates wherever it exists."""

from collections.abc import Callable
from functools import cache

from simulator.errors import UsageError, unknown_name
from simulator.facts import model_facts
from simulator.transcript.model import Block

DEFAULT_TOKENIZER = "estimate"
TEXT_BLOCK_TOKENS = 4


class Estimator:
    """Token estimates for one model."""

    def __init__(self, model: str, count: Callable[[str], int] | None = None) -> None:
        facts = model_facts(model)
        self._count = count or _count_bytes
        self._tokens_per_unit = facts.tiktoken_scale if count else 1 / facts.bytes_per_token
        self._tool_block_tokens = facts.tool_block_tokens

    def text(self, text: str) -> int:
        """The tokens of bare text."""
        return round(self._count(text) * self._tokens_per_unit)

    def framed(self, text: str, *, is_tool: bool = False) -> int:
        """The tokens of a block that holds this text."""
        return self.text(text) + (self._tool_block_tokens if is_tool else TEXT_BLOCK_TOKENS)

    def block(self, block: Block) -> int:
        """The tokens of a block, with its images."""
        framing = TEXT_BLOCK_TOKENS if block.tool is None else self._tool_block_tokens
        return round(self._count(block.text) * self._tokens_per_unit) + framing + block.media_tokens


@cache
def estimator(tokenizer: str, model: str) -> Estimator:
    """The estimator for `estimate` or `tiktoken:NAME`."""
    if tokenizer == DEFAULT_TOKENIZER:
        return Estimator(model)
    library, _, encoding = tokenizer.partition(":")
    if library != "tiktoken" or not encoding:
        raise unknown_name("tokenizer", tokenizer, [DEFAULT_TOKENIZER, "tiktoken:o200k_base"])
    return Estimator(model, _tiktoken_counter(encoding))


def _count_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


@cache
def _tiktoken_counter(name: str) -> Callable[[str], int]:
    import tiktoken

    if name not in tiktoken.list_encoding_names():
        raise unknown_name("tiktoken encoding", name, tiktoken.list_encoding_names())
    try:
        encoding = tiktoken.get_encoding(name)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"tiktoken could not download '{name}' ({type(error).__name__}); "
            "to work offline, point TIKTOKEN_CACHE_DIR at a folder that holds it."
        ) from None
    return lambda text: len(encoding.encode_ordinary(text))
