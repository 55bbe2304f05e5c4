"""A client's history as messages for a live conversation, and that conversation's answer as a change to the history."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from simulator.live.setup import ToolReading
from simulator.messages import Part, decode, diff

Versions = tuple[tuple[int, ...], tuple[int, ...]]
"""The first that is understood, and the first that is not."""
IMAGE = {"type": "image", "source": {"type": "file", "file_id": "kept by the client"}}


class Piece(NamedTuple):
    """One text, thought, call or result in a row of the client's history."""

    row: int
    place: int
    """Its number in the row."""
    role: str
    block: dict[str, Any]
    """As Anthropic's API writes it, whoever the provider is."""


@dataclass
class Cut:
    """What a strategy changed. A piece that is not named stays as it is."""

    opening: list[Part]
    """All the text that the strategy has written, at any time. It goes first."""
    changed: dict[tuple[int, int], Part | None]
    """By row and place, what a piece says from now on. None removes it."""
    lost: list[tuple[Part, Part | None]]
    """The same pieces, before and after."""


class Client(Protocol):
    """What differs from one client to another."""

    title: str
    versions: Versions

    def tools(self) -> ToolReading:
        """As the client's reader has them."""

    def pieces(self, rows: Sequence[Any]) -> Iterable[Piece]: ...

    def edits(self, rows: Sequence[Any], cut: Cut, look_up: Callable[[], Any]) -> object:
        """The cut in the form that the client's hook returns. `look_up` asks it for what its rows leave out."""


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def result_block(call_id: str, text: str, *, is_error: bool, has_image: bool) -> dict[str, Any]:
    content = [text_block(text), IMAGE] if has_image else text
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}


class History:
    """The pieces that a strategy may see, in the order of a valid request."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.messages: list[dict[str, Any]] = []
        self._pieces: list[Piece] = []
        for group in _grouped(_paired(list(pieces))):
            self.messages.append({"role": group[0].role, "content": [piece.block for piece in group]})
            self._pieces += group

    def reply_starts(self) -> list[int]:
        return [place for place, message in enumerate(self.messages) if message["role"] == "assistant"]

    def opens_with(self, parts: Sequence[Part]) -> bool:
        return [piece.block.get("text") for piece in self._pieces[: len(parts)]] == [part.text for part in parts]

    def cut_to(self, returned: Sequence[Part]) -> Cut | None:
        """How to get from these messages to those that a live conversation returned. None if they say the same."""
        old = decode(self.messages)
        opening = opening_of(returned)
        new = returned[len(opening) :]
        found = diff(old, new)
        places = [sources[0] for sources in found.sources if len(sources) == 1]
        if len(places) != len(new) or places != sorted(places) or len(old) != len(self._pieces):
            raise ValueError("the strategy brought back or moved messages, which a plug-in cannot do")
        after: dict[int, Part | None] = dict.fromkeys(found.dropped) | {places[at]: new[at] for at in found.edited}
        texts = [part.text for part in opening]
        if sorted(after) == list(range(len(texts))) and texts == [part.text for part in old[: len(texts)]]:
            return None
        return Cut(
            opening,
            {self._pieces[place][:2]: part for place, part in after.items()},
            [(old[place], part) for place, part in sorted(after.items()) if old[place].text not in texts],
        )


def opening_of(returned: Sequence[Part]) -> list[Part]:
    """The parts that a strategy wrote, which always come first."""
    return list(takewhile(lambda part: not part.blocks or part.blocks[0].id < 0, returned))


def _paired(pieces: list[Piece]) -> list[Piece]:
    """A client mends an interrupted call as it sends it. Until then such a call is none of the strategy's business."""
    whole = {piece.block.get("id") for piece in pieces} & {piece.block.get("tool_use_id") for piece in pieces}
    whole.add(None)
    return [piece for piece in pieces if piece.block.get("id", piece.block.get("tool_use_id")) in whole]


def _grouped(pieces: list[Piece]) -> Iterable[list[Piece]]:
    """A reply, then its results, then each text. A client may store a result before its reply has ended."""
    reply: list[Piece] = []
    results: list[Piece] = []
    texts: list[Piece] = []
    open_calls = 0
    for piece in pieces:
        if piece.role == "assistant" and not open_calls and (results or texts):
            yield from filter(None, (reply, results, *[[text] for text in texts]))
            reply, results, texts = [], [], []
        kind = piece.block["type"]
        open_calls += (kind == "tool_use") - (kind == "tool_result")
        (reply if piece.role == "assistant" else results if kind == "tool_result" else texts).append(piece)
    yield from filter(None, (reply, results, *[[text] for text in texts]))
