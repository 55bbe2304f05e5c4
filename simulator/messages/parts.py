"""What messages of every form are made of, and how that relates to blocks."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from msgspec import structs

from simulator.messages.arguments import rewritten_arguments
from simulator.messages.details import NO_DETAILS, Details
from simulator.messages.wire import Item, Media, media_tokens_of, render_arguments
from simulator.transcript.model import Block, Kind, Tool
from simulator.transcript.tokens import Estimator

PartKind = Literal["text", "thinking", "media", "document", "call", "result", "compaction", "other"]
_BLOCK_KINDS = {
    "thinking": Kind.THINKING,
    "media": Kind.IMAGE,
    "document": Kind.ATTACHMENT,
    "call": Kind.TOOL_CALL,
    "result": Kind.TOOL_RESULT,
    "compaction": Kind.SUMMARY,
    "other": Kind.OPAQUE,
}
_TEXT_KINDS = {"user": Kind.USER, "assistant": Kind.ASSISTANT}


@dataclass(slots=True, eq=False)
class GivenMessage:
    """A message as it was given, and the parts that it was read into."""

    message: Any
    parts: "list[Part]"
    is_item: bool = False
    """It is an item of the Responses API."""


@dataclass(slots=True, eq=False)
class Part:
    """One text, thought, image, call or result in a message. To change one, make a copy, as `with_text` does."""

    kind: PartKind
    role: str
    """`system`, `user` or `assistant`. A result is the user's."""
    text: str = ""
    key: str = ""
    """What names the part whatever its text: a call's id, a thought's signature, an image's data."""
    name: str = ""
    """A call's tool, or the type of content that is not understood."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_error: bool = False
    media: tuple[Item, ...] = ()
    cache_ttl_s: float | None = None
    """The lifetime of the cache breakpoint after this part, if there is one."""
    details: Details = NO_DETAILS
    """Set by `decode`."""
    blocks: tuple[Block, ...] = ()
    """What it stands for in a context. Whoever holds the context sets this."""
    origin: GivenMessage | None = field(default=None, repr=False)
    place: tuple[str, int] = ("", 0)
    """The key of its message and the index there. No key means that the part is the whole message."""

    @classmethod
    def of(cls, block: Block) -> "Part":
        """A block as a part. Images and signatures are not recorded, so a mark of the block stands for them."""
        tool, mark = block.tool, base64.b64encode(f"block {block.id}".encode()).decode()
        image = (Item("image", source=Media("base64", mark)),)
        if tool and block.kind is Kind.TOOL_CALL:
            part = cls("call", "assistant", render_arguments(tool.arguments), tool.call_id, tool.name, tool.arguments)
        elif tool:
            part = cls("result", "user", block.text, tool.call_id, tool.name, is_error=block.is_error)
            part.media = image if block.media_tokens else ()
        elif block.kind is Kind.THINKING:
            part = cls("thinking", "assistant", block.text, mark)
        elif block.kind is Kind.IMAGE:
            part = cls("media", "user", key=mark, media=image)
        else:
            part = cls("text", "assistant" if block.kind is Kind.ASSISTANT else "user", block.text)
        part.blocks = (block,)
        return part

    def as_block(self, block_id: int = 0) -> Block:
        """An unsized block, whose tool has no role yet."""
        tool = Tool(self.key, self.name, arguments=dict(self.arguments)) if self.kind in ("call", "result") else None
        return Block(block_id, block_id, self.block_kind, self.text, tool=tool, is_error=self.is_error)

    def sized_block(self, block_id: int, model: str, estimator: Estimator, **fields: Any) -> Block:
        """A block with an estimated size. `fields` replace those that follow from the part."""
        block = structs.replace(self.as_block(block_id), **{"media_tokens": self.media_tokens(model)} | fields)
        return structs.replace(block, tokens=max(estimator.block(block), self.details.hidden_tokens))

    def with_text(self, text: str) -> "Part":
        """The part with other text and no image, as after `Context.replace`."""
        if self.kind == "call":
            arguments = rewritten_arguments(self.arguments, text)
            return replace(self, text=render_arguments(arguments), arguments=arguments)
        kind = self.kind if self.kind in ("result", "thinking") else "text"
        details = self.details._replace(sources=(), citations=(), inner_marks=0)
        return replace(self, kind=kind, text=text, media=(), details=details)

    @property
    def block_kind(self) -> Kind:
        return _BLOCK_KINDS.get(self.kind) or _TEXT_KINDS.get(self.role, Kind.ATTACHMENT)

    def media_tokens(self, model: str = "") -> int:
        return media_tokens_of(list(self.media), model) if self.media else 0

    @property
    def is_empty(self) -> bool:
        """Blank text, which is a part only so that its message can be written back."""
        return self.kind == "text" and not self.text

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.kind, self.key) if self.key else (self.kind, self.role, self.text)

    def says_the_same(self, other: "Part") -> bool:
        """A cache breakpoint is no content."""
        return self.text == other.text and bool(self.media) == bool(other.media)


def is_inside_round(before: Sequence[Part], after: Sequence[Part]) -> bool:
    """Whether a cut between these neighbours would split a reply, or part a call from its result."""
    if any(part.kind == "result" for part in after):
        return True
    return any(part.role == "assistant" for part in before) and all(part.role == "assistant" for part in after)
