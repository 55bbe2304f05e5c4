"""The size of what a strategy writes. A strategy may state a larger one, never a smaller."""

from collections.abc import Sequence

from msgspec.structs import replace

from simulator.core.host import Conditions
from simulator.core.provenance import Provenance
from simulator.errors import StrategyError
from simulator.transcript.model import Block, Kind
from simulator.transcript.tokens import TEXT_BLOCK_TOKENS


class Sizes:
    """`is_trusted` is for the strategy that repeats a recording, whose sizes a provider reported."""

    def __init__(self, conditions: Conditions, provenance: Provenance, *, is_trusted: bool) -> None:
        self._conditions = conditions
        self._provenance = provenance
        self._is_trusted = is_trusted

    def replacement(self, original: Block, text: str, stated_tokens: int | None) -> int:
        """As dense as the original, as far as that reaches."""
        if text and text == original.text and not original.media_tokens:
            tokens = original.tokens
        else:
            estimator = self._conditions.estimator
            tokens = estimate = estimator.framed(text, is_tool=original.tool is not None)
            if original.text:
                original_estimate = estimator.block(original)
                tokens = round(original.tokens * estimate / original_estimate)
                if estimate > original_estimate:
                    tokens = max(tokens, original.tokens + estimate - original_estimate)
        if stated_tokens is None:
            return tokens
        stated_tokens = self._checked(stated_tokens, original.kind)
        return stated_tokens if self._is_trusted or not text else max(stated_tokens, tokens - TEXT_BLOCK_TOKENS)

    def insertion(self, kind: Kind, text: str, stated_tokens: int | None) -> int:
        """The start of an earlier block may keep its share of that block's size."""
        estimator = self._conditions.estimator
        if stated_tokens is None:
            return estimator.framed(text)
        least_tokens = estimator.text(text)
        if self._checked(stated_tokens, kind) >= least_tokens or self._is_trusted:
            return stated_tokens
        for source in reversed(self._provenance.past):
            if source.text.startswith(text):
                return max(stated_tokens, min(least_tokens, source.tokens * len(text) // len(source.text)))
        return least_tokens

    def as_sent(self, blocks: Sequence[Block], live: Sequence[Block]) -> list[Block]:
        """The input of a summary call. A block that the strategy built itself has neither its own size nor key."""
        known = set(map(id, live))
        return [block if id(block) in known else self._remade(block) for block in blocks]

    def _remade(self, block: Block) -> Block:
        origin = self._provenance.origins.get(block.id)
        if origin is not None and origin.original is block:
            return block
        stated_tokens = max(block.tokens, 0) if block.kind is not Kind.CORRECTION else 0
        if origin is None:
            tokens = self.insertion(block.kind, block.text, stated_tokens)
        else:
            tokens = self.replacement(origin.original, block.text, stated_tokens)
        return replace(block, key=hash((block.id, block.text, tokens)), tokens=tokens)

    def _checked(self, tokens: int, kind: Kind) -> int:
        if not isinstance(tokens, int) or (tokens < 0 and not (kind is Kind.CORRECTION and self._is_trusted)):
            raise StrategyError(f"a block's size must be a whole number of tokens, 0 or more, not {tokens!r}")
        return tokens
