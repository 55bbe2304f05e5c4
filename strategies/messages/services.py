"""What a function can ask for by naming it as an argument."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from simulator import SUMMARY_PROMPT_TOKENS, Block, Context, Kind
from simulator.messages import Part
from strategies.messages.forms import BackedMessage, as_list, as_messages, parse
from strategies.messages.hook import Hook

__tracebackhide__ = True


class SummaryError(RuntimeError):
    """The summary call failed or did not fit, as a provider's can."""


class Services:
    """Valid for one call of the function."""

    def __init__(self, context: Context, given: Sequence[BackedMessage], hook: Hook, system_text: str) -> None:
        self._context = context
        self._given = given
        self._hook = hook
        self.system_text = system_text
        self.summaries: list[str] = []
        self.window_tokens = context.window_tokens
        self.prefix_tokens = context.prefix_tokens

    def summarise(
        self,
        messages: object,
        instructions: str = "",
        *,
        cached: bool = False,
        model: str | None = None,
        max_tokens: int | None = None,
    ) -> str:
        """A billed summary of messages or text. With `cached`, the messages follow the conversation's own prefix."""
        if isinstance(messages, str):
            return self._summary(messages, instructions, cached, model, max_tokens, 0)
        blocks = self._blocks(self._hook.plain(as_list(messages, "summarise() was given")), "summarise() was given")
        return self._summary(blocks, instructions, cached, model, max_tokens, SUMMARY_PROMPT_TOKENS)

    summarize = summarise

    async def summarise_async(self, *given: Any, **options: Any) -> str:
        return self.summarise(*given, **options)

    def answer(self, messages: object, system: Any, model: str | None, max_tokens: int | None) -> str:
        """Stand in for a model that a hook calls. The call is uncached, and holds its own instructions."""
        asked = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        instructions = "\n".join([part.text for part in parse({"role": "system", "content": system})])
        return self._summary(self._blocks(asked, "the model was given"), instructions, False, model, max_tokens, 0)

    def count_tokens(self, messages: object) -> int:
        """The size of messages, one message or text. What is unchanged has its recorded size; the prefix has none."""
        if isinstance(messages, str):
            return self._context.estimate(messages)
        listed = as_list([messages] if isinstance(messages, dict) else messages, "count_tokens() was given")
        return sum([block.tokens for block in self._blocks(self._hook.plain(listed), "count_tokens() was given")])

    def _summary(
        self,
        source: list[Block] | str,
        instructions: str,
        cached: bool,
        model: str | None,
        max_tokens: int | None,
        prompt_tokens: int,
    ) -> str:
        is_text = isinstance(source, str)
        # Half a round cannot be sent as messages, but it can as text.
        is_half = not isinstance(source, str) and not _has_whole_pairs(source)
        summary = self._context.summarise(
            source,
            instructions=instructions,
            cached=cached,
            write_cache=cached and not is_text,
            rendered="\n".join([block.text for block in source if isinstance(block, Block)]) if is_half else None,
            model=model,
            max_tokens=max_tokens,
            prompt_tokens=prompt_tokens,
        )
        if not summary.ok:
            raise SummaryError(f"no summary: {summary.failure}")
        self.summaries += filter(None, [summary.text.strip()])
        return summary.text

    def _parse(self, message: Any) -> list[Part]:
        entry = self._entries.get(id(message))
        return entry.parts if entry and message == entry.as_read else parse(message)

    @cached_property
    def _entries(self) -> dict[int, BackedMessage]:
        return {id(entry.message): entry for entry in self._given}

    @cached_property
    def _parts(self) -> dict[tuple[str, ...], Part]:
        return {part.identity: part for entry in self._given for part in entry.parts}

    def _blocks(self, messages: object, what: str) -> list[Block]:
        parts = [part for message in as_messages(messages, what) for part in self._parse(message)]
        blocks = [block for part in parts if part.text != self.system_text for block in self._blocks_of(part)]
        return [block for block in blocks if block.kind is not Kind.THINKING or self._context.current(block)]

    def _blocks_of(self, part: Part) -> Sequence[Block]:
        known = part if part.blocks else self._parts.get(part.identity)
        if known is not None and known.says_the_same(part):
            return known.blocks
        kind = Kind.USER if (part.kind, part.role) == ("text", "user") else Kind.ASSISTANT
        tool = None
        if known is not None and known.blocks:
            kind, tool = known.blocks[-1].kind, known.blocks[-1].tool
        return [Block(0, hash((kind, part.text)), kind, part.text, self._context.estimate(part.text), tool=tool)]


def _has_whole_pairs(blocks: Sequence[Block]) -> bool:
    calls, results = (
        {block.tool.call_id for block in blocks if block.tool and block.kind is kind}
        for kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
    )
    return calls == results
