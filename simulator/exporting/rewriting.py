"""Passing every text of a session through one function, in both directions of an export."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct, inspect
from msgspec.structs import replace

from simulator.transcript.model import Block, Conversation, ManualCompaction, Need, RecordedCall, Step, Tool

# Strategies look these up by name. Any other key could be content, and is rewritten as text.
_KNOWN_ARGUMENTS = frozenset(
    "cmd command content description edits file_path input limit new_string offset old_string path pattern prompt "  # noqa: SIM905
    "query todos url".split()
)
_PLAIN_TYPES = (
    inspect.IntType,
    inspect.FloatType,
    inspect.BoolType,
    inspect.NoneType,
    inspect.LiteralType,
    inspect.EnumType,
)

S = TypeVar("S", bound=Struct)
Rules = dict[tuple[type, str], Callable[[Any], Any]]
"""By a class of the session model and a field's name, what becomes of its value."""


class Rewriter:
    """Copies conversations with other text, and other needed pieces. Subclasses may add rules."""

    def __init__(self, text: Callable[[str], str], piece: Callable[[str], str]) -> None:
        self._rewrite = text
        self._tools: dict[str, Tool] = {}
        self.rules: Rules = {
            (Block, "text"): self.text,
            (Block, "tool"): self._tool,
            (Block, "state"): lambda state: tuple((name, self.text(one)) for name, one in state),
            (Tool, "path"): self.text,
            (Tool, "arguments"): self._arguments,
            (Tool, "quote"): self.text,
            (ManualCompaction, "focus"): self.text,
            (RecordedCall, "output_text"): self.text,
            (Step, "facts"): lambda _: (),
            (Need, "pieces"): lambda pieces: tuple(one and piece(one) for one in pieces),
        }

    def conversation(self, conversation: Conversation) -> Conversation:
        self._tools = {}
        return self.struct(conversation)

    def struct(self, value: S) -> S:
        changes = {}
        for name, content in fields_of(type(value)).items():
            old = getattr(value, name)
            if old is None:
                continue
            if rule := self.rules.get((type(value), name)):
                changes[name] = rule(old)
            elif content == "structs":
                changes[name] = self.struct(old) if isinstance(old, Struct) else type(old)(map(self.struct, old))
            elif content == "strings":
                changes[name] = self.unlisted(value, name)
        return replace(value, **changes)

    def unlisted(self, value: Struct, name: str) -> Any:
        """What becomes of a field that can hold strings, and has no rule."""
        return getattr(value, name)

    def text(self, text: str) -> str:
        return self._rewrite(text) if text else ""

    def _tool(self, tool: Tool) -> Tool:
        if tool.call_id not in self._tools:
            self._tools[tool.call_id] = self.struct(tool)
        return self._tools[tool.call_id]

    def _arguments(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {
                key if key in _KNOWN_ARGUMENTS else self.text(key): self._arguments(one) for key, one in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._arguments(one) for one in value]
        return False if isinstance(value, bool) else 0 if isinstance(value, int | float) else None


@cache
def fields_of(kind: type[Struct]) -> dict[str, str]:
    """What each field can hold: only `numbers` and fixed words, other `structs`, or `strings`."""
    described = inspect.type_info(kind)
    assert isinstance(described, inspect.StructType)
    return {field.name: _content(field.type) for field in described.fields}


def _content(kind: inspect.Type) -> str:
    if isinstance(kind, _PLAIN_TYPES):
        return "numbers"
    if isinstance(kind, inspect.StructType):
        return "structs"
    if isinstance(kind, inspect.CollectionType):
        return _content(kind.item_type)
    if isinstance(kind, inspect.UnionType | inspect.TupleType):
        parts = kind.types if isinstance(kind, inspect.UnionType) else kind.item_types
        contents = {_content(one) for one in parts if not isinstance(one, inspect.NoneType)}
        return contents.pop() if len(contents) == 1 else "strings"
    return "strings"
