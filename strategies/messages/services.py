"""What a function can ask for by naming it as an argument."""

from collections.abc import Sequence
from functools import cached_property

from simulator import Block, Context, Kind
from simulator.messages import Part
from strategies.messages.forms import Entry, Message, as_messages, parse

__tracebackhide__ = True


class SummaryError(RuntimeError):
    """The summary call failed or did not fit, as a provider's can."""


class Services:
    """Valid for one call of the function."""

    def __init__(self, context: Context, given: Sequence[Entry]) -> None:
        self._context = context
        self._given = given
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
        context = self._context
        if isinstance(messages, str):
            summary = context.summarise(
                messages,
                instructions=instructions,
                write_cache=False,
                model=model,
                max_tokens=max_tokens,
                prompt_tokens=0,
            )
        else:
            parts = [self._parse(message) for message in as_messages(messages, "summarise() was given")]
            blocks = self._blocks(parts)
            summary = context.summarise(
                blocks,
                instructions=instructions,
                cached=cached,
                write_cache=cached,
                # Half a round cannot be sent as messages, but it can as text.
                rendered=None if _has_whole_pairs(blocks) else "\n".join([block.text for block in blocks]),
                model=model,
                max_tokens=max_tokens,
            )
        if not summary.ok:
            raise SummaryError(f"no summary: {summary.failure}")
        self.summaries.append(summary.text)
        return summary.text

    summarize = summarise

    def count_tokens(self, messages: object) -> int:
        """The size of messages, one message or text. What is unchanged has its recorded size; the prefix has none."""
        if isinstance(messages, str):
            return self._context.estimate(messages)
        listed = as_messages([messages] if isinstance(messages, dict) else messages, "count_tokens() was given")
        return sum([block.tokens for block in self._blocks([self._parse(message) for message in listed])])

    def _parse(self, message: Message) -> list[Part]:
        entry = self._entries.get(id(message))
        return entry.parts if entry and message == entry.as_read else parse(message)

    @cached_property
    def _entries(self) -> dict[int, Entry]:
        return {id(entry.message): entry for entry in self._given}

    @cached_property
    def _parts(self) -> dict[tuple[str, ...], Part]:
        return {part.identity: part for entry in self._given for part in entry.parts}

    def _blocks(self, messages: Sequence[Sequence[Part]]) -> list[Block]:
        blocks = [block for parts in messages for part in parts for block in self._blocks_of(part)]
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
