"""The messages that a function gets and returns, each with the blocks that it stands for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from simulator import Block, InputError, Kind, StrategyError
from simulator.messages import REPLY_KINDS, Form, Part, as_dict, copied, decode, encode

__tracebackhide__ = True

Message = dict[str, Any]
_NO_TEXT = "[no text]"
_FILLER = "unrecorded "


@dataclass(slots=True, eq=False)
class BackedMessage:
    """A message, and what it stands for."""

    message: Any
    """The function's to keep, and to change in place."""
    as_read: Message
    """A plain copy from when `parts` were read, which shows such a change."""
    parts: list[Part]
    blocks: Sequence[Block]
    """In the context's order, which the OpenAI form does not keep within a reply."""


def as_list(value: object, what: str) -> list[Any]:
    """`what` starts the error, as in "the function returned"."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise StrategyError(f"{what} {_type_name(value)}, not a list of messages")
    return list(value)


def as_messages(value: object, what: str) -> list[Message]:
    """A list of dictionaries."""
    messages = list(map(as_dict, as_list(value, what)))
    for message in messages:
        if not isinstance(message, dict):
            raise StrategyError(f"{what} a list that holds {_type_name(message)}; each message must be a dictionary")
    return messages


def parse(message: Message) -> list[Part]:
    """What reaches the model. Content of an unknown type has no size, so it is refused."""
    try:
        parts = decode([message])
    except InputError as error:
        raise StrategyError(str(error)) from None
    if unknown := next((part for part in parts if part.kind == "other"), None):
        raise StrategyError(f"content of type {unknown.name!r} is not supported: {str(message)[:200]}")
    return [part for part in parts if not part.is_empty]


class Writer:
    """Turns blocks into entries of one form."""

    def __init__(self, form: Form, estimate: Callable[[str], int]) -> None:
        self._form = form
        self._filler_tokens = estimate(_FILLER * 1000) / 1000

    def entries(self, blocks: Sequence[Block]) -> list[BackedMessage]:
        entries = []
        for reply_round, grouped in groupby(blocks, lambda block: block.round if block.kind in REPLY_KINDS else None):
            run = list(grouped)
            written = [self._part(block) for block in run]
            if self._form == "openai" and reply_round is not None:
                written = _as_chat_reply(written)
            owners = iter(written)
            messages = encode(written, self._form)
            for message in messages:
                parts = parse(message)
                for part in parts:
                    part.blocks = next(owners).blocks
                entries.append(
                    BackedMessage(message, copied(message), parts, run if len(messages) == 1 else parts[0].blocks)
                )
        return entries

    def _part(self, block: Block) -> Part:
        """Text that was billed but not recorded is filled in, so that a function that measures it sees its size."""
        part = Part.of(block)
        if part.is_empty:
            is_unrecorded = block.kind in (Kind.OPAQUE, Kind.ATTACHMENT)
            part.text = _FILLER * max(1, round(block.tokens / self._filler_tokens)) if is_unrecorded else _NO_TEXT
        return part


def _as_chat_reply(parts: list[Part]) -> list[Part]:
    """One text, then the calls. Thinking has no place, so it stays or goes with the first call, or else the text."""
    thinking, said, calls = ([part for part in parts if part.kind == kind] for kind in ("thinking", "text", "call"))
    texts = [part.text for part in said if not part.blocks[0].media_tokens]  # Content that cannot be read has no text.
    text = Part("text", "assistant", "\n".join(texts) or _NO_TEXT, blocks=_blocks(said))
    reply = [text, *calls] if said or not calls else calls
    place = -len(calls)
    reply[place] = replace(reply[place], blocks=_blocks([*thinking, reply[place]]))
    return reply


def _blocks(parts: list[Part]) -> tuple[Block, ...]:
    return tuple([block for part in parts for block in part.blocks])


def _type_name(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"
