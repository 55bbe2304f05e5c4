"""What a simulated context still holds of the recorded content, in a form that an agent could use."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from simulator.core.state import Observer, State
from simulator.loss.pieces import lines_of, mentions
from simulator.transcript.model import Block, Kind

MIN_PREVIEW_BYTES = 500
"""A preview must show this much of a persisted result to count as one."""
MIN_SUMMARY_CHARS = 150
"""A summary must be this long to stand for a block that its call read, unless the block is shorter still."""
_STRETCH_CHARS = 200
"""A name in a line that was cut still counts, if this much of the recorded line stands beside it."""
_SHRED_CHARS = 32
_MOST = 0.5
_NEARLY_ALL = 0.9
_MOST_SKIPPED_CHARS = 2000
_PLACE = re.compile(r"^[^\s:]+(?::\d+[:-]|-\d+-|:(?=\S))|^\S*/(?=[^\s/]+$)")
"""The file before a match, or the folder before a file. A tidying says it once for all the lines that share it."""
_LINE_NUMBER = re.compile(r"^ *\d+(?:[\t→]|[:|] ?)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class _Reading:
    """A summary call: what it read, and the text that it returned."""

    def __init__(self, text: str, index: int, whole_ids: set[int] | None, others: Sequence[str] = ()) -> None:
        self.text = _plain(text)
        self.index = index
        self.whole_ids = whole_ids
        """The recorded blocks that it read whole. None for the recorded client's call, which read what there was."""
        self.others = others
        """The texts that it read and that a strategy had written."""
        self.knows: dict[str, bool] = {}
        self.context: Sequence[Block] = ()
        """What was live when it was made."""


class SurvivingText(Observer):
    """Recorded blocks are looked up by id. Only text that a strategy wrote is searched."""

    def __init__(self, state: State, holders: dict[str, tuple[int, ...]]) -> None:
        self._state = state
        self._holders = holders
        self._live = state.history.get
        self._origins = state.provenance.origins
        self._copies: dict[int, Block] = {}
        """By the id of a recorded block: its newest refetched copy."""
        self._written: dict[int, tuple[Block, int]] = {}
        """With the request before which each was written."""
        self._texts: list[str] | None = []
        self._joined = ""
        self._readings: list[_Reading] = []
        self._abandoned_ids: set[int] = set()

    def changed(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            if block.key != block.id:
                self._texts = None
                if self._live(block.id) is block and block.text and block.kind is not Kind.THINKING:
                    self._written[block.id] = block, self._state.index
                else:
                    self._written.pop(block.id, None)

    def abandoned(self, ids: Collection[int]) -> None:
        self._abandoned_ids.update(ids)
        self._written = {key: entry for key, entry in self._written.items() if self._live(key) is entry[0]}
        self._texts = None

    def summarised(self, blocks: Sequence[Block], text: str) -> None:
        source_of = {copy.id: source_id for source_id, copy in self._copies.items()}
        whole_ids, others = set(), []
        for block in blocks:
            origin = self._origins.get(source_id := source_of.get(block.id, block.id))
            if origin and source_id >= 0 and origin.recorded.text == block.text:
                whole_ids.add(source_id)
            elif block.text:
                others.append(block.text)
        self._readings.append(reading := _Reading(text, self._state.index, whole_ids, others))
        reading.context = self._state.history.snapshot()

    def client_summarised(self, text: str) -> None:
        """The recorded client wrote this. It counts wherever a strategy repeats it."""
        self._readings.append(_Reading(text, self._state.index, None))

    def refetched(self, source: Block, copy: Block) -> None:
        self._copies[source.id] = copy

    def holders(self, piece: str, source_id: int) -> Iterator[Block]:
        """The recorded blocks that have held a piece so far, newest first."""
        ids = self._holders.get(piece, ())
        for key in ids[ids.index(source_id) :: -1] if source_id in ids else (source_id,):
            if key not in self._abandoned_ids and (origin := self._origins.get(key)):
                yield origin.recorded

    def is_whole(self, block: Block) -> bool:
        """Whether a recorded block is there unchanged, or was refetched and still is."""
        copy = self._copies.get(block.id)
        return self._live(block.id) is block or (copy is not None and self._live(copy.id) is copy)

    def has_passage(self, passage: str) -> bool:
        """Whether written text or the prefix holds the lines, in their order."""
        self._refresh()
        return passage in self._joined or any(passage in _plain(block.text) for block in self._state.prefix)

    def is_exact(self, passage: str, holders: Sequence[Block]) -> bool:
        """Whether a passage that is there also has the white space that an edit must repeat.

        A summary's lines pass without it, since the fake summariser is calibrated on that.
        """
        written = [block for block, _ in self._written.values() if passage in _plain(block.text)]
        if not written or any(block.kind is Kind.SUMMARY for block in written):
            return True
        recorded = {form for holder in holders for form in _spaced_forms(holder.text, passage)}
        return not recorded or any(form in recorded for block in written for form in _spaced_forms(block.text, passage))

    def has_name(self, name: str, holders: Sequence[Block]) -> bool:
        """Whether text that a strategy wrote holds the name in its recorded surroundings, or in a real summary."""
        if any(block.id >= 0 and list(mentions(block.text, name)) for block in self._state.prefix):
            return True
        texts = self._refresh()
        if name not in self._joined:
            return False
        if any(self._share_in_place(holder, name) >= _NEARLY_ALL for holder in holders):
            return True
        return any(self._tells(reading, name, holders, self._joined) for reading in reversed(self._readings)) or any(
            _stands_as_recorded(text, start, holders) for text in texts for start in mentions(text, name)
        )

    def has_most_of(self, block: Block) -> bool:
        """Whether most of a block remains, or a preview of it, or a summary by a call that read it."""
        origin = self._origins[block.id]
        if block.kind is Kind.THINKING and origin.removed_by is None:
            return True  # The provider took it out, and not the strategy.
        if self._is_summarised(block):
            return True
        live = self._live(block.id)
        preview = live.text if live and origin.persisted else ""
        if len(preview.encode(errors="replace")) >= MIN_PREVIEW_BYTES and _is_mostly_in(preview, [block.text]):
            return True
        recent = [one.text for one, index in self._written.values() if index > block.round]
        return not block.media_tokens and (_is_mostly_in(block.text, recent) or self._share_in_place(block) > _MOST)

    def _share_in_place(self, block: Block, name: str = "") -> float:
        """How much of a result's lines its own rewritten form holds; 0 if that lacks the name."""
        live = self._live(block.id)
        if live is None or block.kind is not Kind.TOOL_RESULT or (name and not list(mentions(live.text, name))):
            return 0.0
        return _share_in_order(block.text, live.text)

    def _is_summarised(self, block: Block) -> bool:
        self._refresh()
        for reading in takewhile(lambda reading: reading.index > block.round, reversed(self._readings)):
            if reading.whole_ids is None:
                if reading.text in self._joined:
                    return True
            elif self._covers(reading, block) and self._stands(reading, min(MIN_SUMMARY_CHARS, block.tokens)):
                return True
        return False

    def _covers(self, reading: _Reading, block: Block) -> bool:
        if block.text and block.kind is not Kind.THINKING:
            return block.id in (reading.whole_ids or ()) or _is_mostly_in(block.text, reading.others)
        # No call could be shown it as text, so only a compaction of most of the context may take it along.
        return len(self._state.history.live_ids(reading.context)) <= _MOST * len(reading.context)

    def _stands(self, reading: _Reading, least_chars: int) -> bool:
        """Whether the context still holds `least_chars` of a summary, and at least a quarter of it."""
        least_chars = max(least_chars, len(reading.text) // 4, 1)
        if reading.text in self._joined:
            return len(reading.text) - reading.text.count("\n") >= least_chars
        return sum([len(line) for line in reading.text.split("\n") if line in self._joined]) >= least_chars

    def _refresh(self) -> list[str]:
        if self._texts is None:
            self._texts = [_plain(text) for text in {block.text: None for block, _ in self._written.values()}]
            self._joined = "\0".join(self._texts)
        return self._texts

    def _tells(self, reading: _Reading, name: str, holders: Sequence[Block], held: str) -> bool:
        """Whether `held` has a line of this summary with the name, and its call saw where the name came from."""
        if not any(_line_at(reading.text, start) in held for start in mentions(reading.text, name)):
            return False
        if reading.whole_ids is None or any(holder.id in reading.whole_ids for holder in holders):
            return True
        # Otherwise a list of names would gain meaning by passing through the summariser.
        if name not in reading.knows:
            read = "\0".join([_plain(text) for text in reading.others if name in text])
            texts = [_plain(holder.text) for holder in holders]
            earlier = self._readings[: self._readings.index(reading)]
            reading.knows[name] = any(
                _line_at(text, start)[:_STRETCH_CHARS] in read for text in texts for start in mentions(text, name)
            ) or any(self._tells(one, name, holders, read) for one in reversed(earlier))
        return reading.knows[name]


@lru_cache(maxsize=2048)
def _plain(text: str) -> str:
    return "\n".join(lines_of(text))


def _spaced_forms(text: str, passage: str) -> Iterator[str]:
    """Wherever a passage stands: the indentation of its lines, and the blank lines between them."""
    plain, start = _plain(text), -1
    while (start := plain.find(passage, start + 1)) >= 0:
        first = plain.count("\n", 0, start)
        rows, indents = _layout(text)
        yield "\n".join(indents[rows[first] : rows[first + passage.count("\n")] + 1])


@lru_cache(maxsize=256)
def _layout(text: str) -> tuple[list[int], list[str]]:
    """The row of each line of `_plain`, and the indentation of every row."""
    lines = text.split("\n")
    rows = [row for row, line in enumerate(lines) if lines_of(line)]
    indents = [""] * len(lines)
    for row in rows:
        line = _LINE_NUMBER.sub("", lines[row])
        indents[row] = line[: len(line) - len(line.lstrip(" \t"))]
    return rows, indents


def _line_at(text: str, position: int) -> str:
    end = text.find("\n", position)
    return text[text.rfind("\n", 0, position) + 1 : end if end >= 0 else None]


def _stands_as_recorded(text: str, position: int, holders: Sequence[Block]) -> bool:
    """Whether the line at this position is as recorded, and still stands next to one of its recorded neighbours."""
    start, line = text.rfind("\n", 0, position) + 1, _line_at(text, position)
    end = start + len(line)
    passages = [f"\n{_line_at(text, start - 1)}\n{line}\n"] if start else []
    if end < len(text):
        passages.append(f"\n{line}\n{_line_at(text, end + 1)}\n")
    stretches = text[max(position - _STRETCH_CHARS, 0) : position + 1], text[position : position + _STRETCH_CHARS]
    passages += [stretch for stretch in stretches if len(stretch) >= _STRETCH_CHARS]
    for holder in holders:
        recorded = _plain(holder.text)
        if recorded == line or any(map(f"\n{recorded}\n".__contains__, passages)):
            return True
    return False


@lru_cache(maxsize=2048)
def _squeezed(text: str) -> str:
    """The text without colour codes, line numbers and white space, which a strategy may remove without loss."""
    return "".join(_plain(_COLOUR.sub("", text)).split()) or text


@lru_cache(maxsize=256)
def _share_in_order(text: str, rewritten: str) -> float:
    """By length, of the distinct lines without their places, those that the rewritten text has in their order."""
    lines = dict.fromkeys(lines_of("\n".join([_PLACE.sub("", line) for line in lines_of(_COLOUR.sub("", text))])))
    rewritten, position, kept_chars = _COLOUR.sub("", rewritten), 0, 0
    for line in lines:
        # A line that is gone may have a namesake far ahead, which must not hide all those between.
        if (found := rewritten.find(line, position, position + len(line) + _MOST_SKIPPED_CHARS)) >= 0:
            position, kept_chars = found + len(line), kept_chars + len(line)
    return kept_chars / sum(map(len, lines)) if lines else 0.0


def _is_mostly_in(text: str, others: Sequence[str]) -> bool:
    """Whether over half of the text's short runs are in the others. Most runs span two lines, so order counts."""
    squeezed, joined = _squeezed(text), "\0".join(map(_squeezed, dict.fromkeys(others)))
    shreds = {squeezed[start : start + _SHRED_CHARS] for start in range(0, len(squeezed), _SHRED_CHARS)}
    spare = len(shreds) * (1 - _MOST)
    for shred in shreds:
        if shred not in joined and (spare := spare - 1) <= 0:
            return False
    return bool(shreds)
