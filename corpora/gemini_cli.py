"""Gemini CLI's chats: one document with `messages`, or a log of updates to one."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from corpora.builder import ConversationBuilder
from corpora.drift import Drift
from corpora.groups import read_each, split_sessions
from corpora.subagents import join_session
from corpora.tools import describe_tool
from corpora.values import Time, parse_time_s
from simulator import (
    Block,
    InputError,
    Kind,
    Reader,
    RecordedCall,
    RecordedCompaction,
    Session,
    SourceFile,
    Usage,
    model_facts,
)
from simulator.messages import Tokens, image_tokens, render_arguments

_REFERENCED_FILES = "--- Content from referenced files ---"
_INJECTED = ("<session_context>", "<hook_context>", "This is the Gemini CLI.", "System: Please continue.")
_STREAM_START = re.compile(rb'"type":\s*"init"')
_SUMMARY = "<state_snapshot>"
_MASKED = "<tool_output_masked>"
_COMPRESSED_BELOW = 0.7
"""A prompt that falls below this share of the one before was compressed."""
_KEPT_SHARE = 0.3
"""How much of the history the client keeps when it compresses."""
_SHORTENED_BELOW = 0.95
"""A result that is written again at less than this share of its length was cut."""
_REWRITING_S = 1.0
"""The messages of a rewritten history are stamped closer together than this."""
_SNAPSHOT_PROMPT_TOKENS = 1400
_CHECK_PROMPT_TOKENS = 65
"""What the two summary calls add to the history, as measured on version 0.72."""
_FAMILIAR_TYPES = frozenset(("user", "gemini", "info", "warning", "error", "update"))


class _Media(Struct, gc=False):
    data: str | None = None


class _Response(Struct, gc=False):
    id: str | None = None
    response: dict[str, Any] | None = None


class _Part(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    inline_data: _Media | None = None
    function_call: _Response | None = None
    function_response: _Response | None = None


_Content = str | _Part | list[_Part | str] | None


class _Call(Struct, gc=False):
    id: str = ""
    name: str = "unknown"
    args: Any = None
    result: _Content = None
    status: str | None = None
    timestamp: Time = None


class _Tokens(Struct, gc=False):
    input: Tokens = None
    output: Tokens = None
    cached: Tokens = None
    thoughts: Tokens = None
    tool: Tokens = None


class _Patch(Struct, rename="camel", gc=False):
    updates: "list[_Record] | None" = None
    remove_ids: list[str] | None = None


class _Record(Struct, rename="camel", gc=False):
    """A whole chat, its header, a message or an update."""

    session_id: str | None = None
    project_hash: str | None = None
    kind: str | None = None
    messages: "list[_Record] | None" = None
    update: "_Record | None" = field(default=None, name="$set")
    patch: _Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    id: str = ""
    type: str | None = None
    timestamp: Time = None
    content: _Content = None
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[_Call] | None = None

    @property
    def type_name(self) -> str:
        is_update = self.session_id or self.update or self.patch or self.rewind_to is not None
        return self.type or ("update" if is_update else "untyped")


class _Rewrite(NamedTuple):
    """The client changes its history: by listing all that stays, or by naming what goes."""

    messages: list[_Record]
    """Those written for it: changed ones, copies under new ids, and a summary."""
    removed_ids: list[str] | None
    """None where `messages` is the whole history."""
    appended_ids: frozenset[str] = frozenset()
    """The messages that were also written on lines of their own."""


class _Live(NamedTuple):
    """A message in the context: how many blocks and requests came before it, and its own blocks."""

    blocks_before: int
    requests_before: int
    blocks: list[Block]


class GeminiCliReader(Reader):
    """A chat, with those in the folder named after it as subagents."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if _is_stream(file):
            return True
        # The second test is for a log whose header is damaged.
        return file.has_keys("sessionId", "projectHash") or (
            file.has_keys("id", "tokens.cached") and b'"gemini"' in head
        )

    def group(self, file: SourceFile, head: bytes) -> str:
        header = _header(file.path)
        if header.kind == "subagent":
            return str(file.path.parent)
        return f"{file.path.parent}/{header.session_id or file.path.name}"

    def companions(self, path: Path) -> Iterable[Path]:
        session_id = _header(path).session_id
        return sorted(
            file for folder in path.parent.iterdir() if folder.name == session_id for file in folder.glob("*")
        )

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        ids = count()
        read = read_each(files, lambda file: _chats(file, ids))
        chats = [(file, chat) for file, found in read for chat in found if chat.builder.requests]
        chats.sort(key=lambda pair: -len(pair[1].builder.requests))
        mains = [(file, chat) for file, chat in chats if not chat.is_subagent] or chats
        children = {chat.id: chat for _, chat in reversed(chats) if chat.is_subagent and mains is not chats}
        for file, chat in mains:
            for child in children.values():
                child.builder.agent_id = child.id
                chat.drift.add(child.drift)
            session = join_session(
                chat.id,
                [one.builder for one in (chat, *children.values())],
                client="gemini-cli",
                folder=chat.project,
                window_is_guess=False,  # The client takes the model's, and has no setting for it.
                drift=chat.drift,
            )
            session.source, children = file.label, {}
            yield session


def _is_stream(file: SourceFile) -> bool:
    return file.has_keys("type", "session_id", "model", "timestamp") and bool(_STREAM_START.search(file.head()[:200]))


def _chats(file: SourceFile, ids: Iterator[int]) -> "list[_Chat]":
    if _is_stream(file):
        raise InputError(
            "is the output of `gemini --output-format stream-json`, which has usage only for the whole run; "
            "give its chat file, under ~/.gemini/tmp"
        )
    drift = Drift()
    records = drift.records(
        file,
        _Record,
        type_of=lambda record: record.type_name,
        familiar=_FAMILIAR_TYPES,
        keys=("id", "type"),
        lacks_usage=lambda record: record.type == "gemini" and _usage(record.tokens) is None,
        known=lambda record: (record.get("type") or "update") in _FAMILIAR_TYPES,
    )
    parts = split_sessions(
        (record for _, record in records),
        lambda part, record: bool(record.session_id and part[0].session_id) and record.session_id != part[0].session_id,
    )
    return [_Chat(part, file.stem, ids, drift) for part in parts]


def _history(records: list[_Record]) -> list[_Record | _Rewrite]:
    """The log with each message once, where it first appeared, and complete."""
    history: list[_Record | _Rewrite] = []
    seen: dict[str, _Record] = {}
    for number, record in enumerate(records):
        if record.rewind_to is not None:
            history.append(record)
        elif record.update and (listed := record.update.messages) is not None:
            ids = {message.id for message in listed}
            appended = _take_appended(history, ids.__contains__)
            history.append(_Rewrite(listed, None, frozenset(message.id for message in appended)))
        elif patch := record.patch:
            removed = patch.remove_ids or []
            appended = _take_appended(history, lambda key: key not in removed) if removed else []  # noqa: B023
            history.append(_Rewrite([*(patch.updates or ()), *appended], removed, frozenset(m.id for m in appended)))
        for place, message in enumerate(record.messages or [record]):
            if message.type not in ("user", "gemini"):
                continue
            message.id = message.id or f"#{number}.{place}"
            if (first := seen.setdefault(message.id, message)) is message:
                history.append(message)
                continue
            # A result stays as it was first sent; the masking of it comes later.
            earlier = {call.id: call for call in first.tool_calls or () if call.result}
            if any(call.id in earlier and _MASKED in _text(call.result) for call in message.tool_calls or ()):
                history.append(_Rewrite([_Record(id=message.id, tool_calls=message.tool_calls)], []))
            first.tool_calls = [earlier.get(call.id, call) for call in message.tool_calls or ()]
            first.tokens, first.model = message.tokens or first.tokens, message.model or first.model
            first.content, first.timestamp = message.content, message.timestamp
    return history


def _take_appended(history: list[_Record | _Rewrite], stays: Callable[[str], bool]) -> list[_Record]:
    """Take back the messages written just before a rewrite, for it. No model wrote them."""
    taken: list[_Record] = []
    while history and isinstance(last := history[-1], _Record) and last.type and not (last.tokens or last.model):
        gap_s = (parse_time_s(taken[-1].timestamp) or 0.0) - (parse_time_s(last.timestamp) or 0.0) if taken else 0.0
        if not stays(last.id) or gap_s > _REWRITING_S:
            break
        taken.append(last)
        history.pop()
    return taken[::-1]


class _Chat:
    def __init__(self, records: list[_Record], default_id: str, ids: Iterator[int], drift: Drift) -> None:
        header = next((record for record in records if record.session_id), _Record())
        self.builder, self.drift = ConversationBuilder(ids), drift
        self.id, self.is_subagent = header.session_id or default_id, header.kind == "subagent"
        self.project = header.project_hash and header.project_hash[:12]
        self._model = "unknown"
        self._live: dict[str, _Live] = {}
        self._results: dict[str, tuple[Block, str]] = {}
        """By the recorded id of its call, each result and the text that it has now."""
        self._last_prompt_tokens = 0
        """Zero after a recorded change to the history, which explains any fall."""
        self._is_replying = False
        history = _history(records)
        self._has_usage = any(isinstance(item, _Record) and item.tokens for item in history)
        self._records_rewrites = any(record.patch for record in records)
        for item in history:
            if isinstance(item, _Rewrite):
                self._rewrite(item)
            elif item.rewind_to is not None:
                self._rewind(item.rewind_to)
            else:
                self._message(item)

    def _message(self, message: _Record) -> None:
        builder, time_s = self.builder, parse_time_s(message.timestamp)
        start, requests = len(builder.blocks), len(builder.requests)
        if message.type == "user":
            self._user(_parts(message.content), time_s)
        elif message.type == "gemini":
            self._reply(message, time_s)
        self._live[message.id] = _Live(start, requests, builder.blocks[start:])

    def _user(self, parts: list[_Part], time_s: float | None) -> None:
        builder, kind = self.builder, Kind.USER
        if responses := [part for part in parts if part.function_response]:
            for part in responses:
                if part.function_response and builder.open_call(call_id := part.function_response.id or ""):
                    self._result(call_id, _text(part), time_s)
            return
        self._is_replying = False
        for part in parts:
            text = part.text or ""
            if _REFERENCED_FILES in text[:50]:
                kind = Kind.ATTACHMENT
            if part.inline_data:
                builder.add_input(Kind.IMAGE, "", time_s, media_tokens=_media_tokens(part), label="image")
            elif text:
                is_injected = text.lstrip().startswith(_INJECTED)
                builder.add_input(
                    Kind.SUMMARY if _SUMMARY in text else Kind.ATTACHMENT if is_injected else kind, text, time_s
                )

    def _reply(self, message: _Record, time_s: float | None) -> None:
        builder, usage, text = self.builder, _usage(message.tokens), _text(message.content)
        self._model = message.model or self._model
        if usage is None and self._has_usage and not self._is_replying and not message.tool_calls:
            builder.add_input(Kind.ASSISTANT, text, time_s)  # The client wrote it.
            return
        # A reply's calls can be recorded as a second message, without tokens.
        if usage or not (self._has_usage and self._is_replying):
            if usage:
                self._infer_compression(usage.prompt_tokens)
            request_id = f"gemini/{message.id}/{time_s}" if time_s else None
            builder.add_request(self._model, usage=usage, request_id=request_id)
        self._is_replying = True
        # Thoughts are billed as output, but later prompts do not count them.
        if text or not message.tool_calls:
            builder.add_reply(Kind.ASSISTANT, text, time_s)
        for call in message.tool_calls or ():
            builder.add_call(describe_tool(call.id, call.name, call.args), time_s)
            if call.result is not None:
                self._result(
                    call.id,
                    _text(call.result),
                    parse_time_s(call.timestamp),
                    is_error=call.status in ("error", "cancelled"),
                    media_tokens=sum(map(_media_tokens, _parts(call.result))),
                )

    def _result(self, call_id: str, text: str, time_s: float | None, **fields: Any) -> None:
        self._results[call_id] = self.builder.add_result(call_id, text, time_s, **fields), text

    def _infer_compression(self, prompt_tokens: int) -> None:
        if not self._records_rewrites and prompt_tokens < _COMPRESSED_BELOW * self._last_prompt_tokens:
            sizes = {key: sum(len(block.text) for block in blocks) for key, (_, _, blocks) in self._live.items()}
            excess = (1 - _KEPT_SHARE) * sum(sizes.values())
            lost: list[Block] = []
            for key, size in list(sizes.items())[:-1]:
                if excess > 0:
                    excess -= size
                    lost += self._live.pop(key).blocks
            self._compact([self.builder.block(Kind.SUMMARY, "")], lost, None)
        self._last_prompt_tokens = prompt_tokens

    def _rewind(self, message_id: str) -> None:
        if not self._live:
            return
        # Like the client, take an unknown message to mean all of them.
        first = message_id if message_id in self._live else next(iter(self._live))
        blocks, requests, _ = self._live[first]
        while self._live.popitem()[0] != first:
            pass
        self.builder.add_rewind(blocks, requests, None)
        self._last_prompt_tokens, self._is_replying = 0, False

    def _rewrite(self, rewrite: _Rewrite) -> None:
        if not self._live:
            self._has_usage = self._has_usage or any(message.tokens for message in rewrite.messages)
            for message in rewrite.messages:
                self._message(message)
            return
        self._shorten(rewrite.messages)
        listed = {message.id for message in rewrite.messages}
        removed = set(self._live.keys() - listed if rewrite.removed_ids is None else rewrite.removed_ids)
        filled = [key for key, live in self._live.items() if live.blocks]
        gone = [key for key in filled if key in removed]
        if gone and listed <= self._live.keys() and rewrite.removed_ids is None and gone == filled[-len(gone) :]:
            self._rewind(gone[0])
            return
        new, lost = self._rename(rewrite.messages, removed)
        if self.builder.requests and any(_SUMMARY in _text(message.content) for message in new):
            blocks = []
            for message in new:
                if text := _text(message.content):
                    blocks.append(self.builder.block(Kind.SUMMARY if _SUMMARY in text else Kind.ATTACHMENT, text))
            self._compact(blocks, lost, parse_time_s(new[0].timestamp))
            for message, block in zip((one for one in new if _text(one.content)), blocks, strict=True):
                self._live[message.id] = _Live(len(self.builder.blocks), len(self.builder.requests), [block])
        else:
            for message in new:
                if message.id in rewrite.appended_ids and not lost:
                    self._message(message)
        if lost:
            self._last_prompt_tokens = 0

    def _rename(self, messages: list[_Record], removed: set[str]) -> tuple[list[_Record], list[Block]]:
        """Hand the removed messages' blocks to their copies. Returns the other messages, and the blocks left."""
        loose: defaultdict[str, list[tuple[_Live, Block]]] = defaultdict(list)
        for key in [key for key in self._live if key in removed]:
            live = self._live.pop(key)
            for block in live.blocks:
                loose[f"call {block.tool.call_id}" if block.tool else block.text.strip()].append((live, block))
        new, copies = [], {}
        for message in reversed(messages):  # A text that recurs is kept from its latest use.
            found = []
            for text in reversed(_texts(message)):
                found += [loose[text].pop()] if loose[text] else []
            for call_id in _call_ids(message):
                tool = self._results[call_id][0].tool if call_id in self._results else None
                found += loose.pop(f"call {tool.call_id if tool else call_id}", [])
            if message.id in self._live:
                self._live[message.id].blocks.extend(block for _, block in found)
            elif found:
                copies[message.id] = found[-1][0]._replace(blocks=[block for _, block in found])
            elif message.type in ("user", "gemini") and not _results_in(message).keys() & self._results.keys():
                new.append(message)
        self._live = dict(sorted((self._live | copies).items(), key=lambda item: item[1].blocks_before))
        return new[::-1], [block for pairs in loose.values() for _, block in pairs if block.text or block.tool]

    def _compact(self, blocks: list[Block], lost: list[Block], time_s: float | None) -> None:
        """Neither summary call is recorded. Both send the lost part under a system prompt of their own."""
        bytes_per_token = model_facts(self._model).bytes_per_token
        now = {block.id: text for block, text in self._results.values()}
        lost_tokens = round(sum([len(now.get(block.id, block.text)) for block in lost]) / bytes_per_token)
        output_tokens = round(len(blocks[0].text) / bytes_per_token)
        first = Usage(lost_tokens + _SNAPSHOT_PROMPT_TOKENS, output_tokens=output_tokens)
        second = Usage(output_tokens + _CHECK_PROMPT_TOKENS, first.prompt_tokens, output_tokens=output_tokens)
        calls = tuple(RecordedCall(self._model, usage, cached=False, estimated=True) for usage in (first, second))
        kept_ids = frozenset(block.id for live in self._live.values() for block in live.blocks)
        self.builder.add_event(RecordedCompaction("auto", tuple(blocks), kept_ids, calls), time_s)
        self._is_replying, self._last_prompt_tokens = False, 0

    def _shorten(self, messages: list[_Record]) -> None:
        """Masking and collapsing write a result again, shorter. A resume writes it again as it was."""
        changes = []
        for message in messages:
            for call_id, text in _results_in(message).items():
                block, current = self._results.get(call_id, (None, ""))
                # A later pass words an earlier cut anew, so the measure is the result as it first was.
                if block and text != current and (_MASKED in text or len(text) < _SHORTENED_BELOW * len(block.text)):
                    self._results[call_id] = block, text
                    changes.append((block, text))
        if changes and self.builder.requests:
            self.builder.add_edit(changes, None)
            self._last_prompt_tokens = 0


def _texts(message: _Record) -> list[str]:
    """As the blocks of the message have them."""
    parts = [part for part in _parts(message.content) if not part.function_response]
    if message.type == "gemini":
        return [_text(list(parts)).strip()]
    return [(part.text or "").strip() for part in parts if part.text or part.inline_data]


def _call_ids(message: _Record) -> list[str]:
    named = [part.function_call.id or "" for part in _parts(message.content) if part.function_call]
    return named + [call.id for call in message.tool_calls or ()]


def _results_in(message: _Record) -> dict[str, str]:
    """The text of each result in a message, by the id of its call."""
    results = {call.id: _text(call.result) for call in message.tool_calls or () if call.result is not None}
    parts = _parts(message.content)
    return results | {part.function_response.id or "": _text(part) for part in parts if part.function_response}


def _header(path: Path) -> _Record:
    with suppress(InputError):
        for _, record in SourceFile(path, path.name).records(_Record):
            return record
    return _Record()


def _parts(content: _Content) -> list[_Part]:
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [_Part(item) if isinstance(item, str) else item for item in items]


def _text(content: _Content) -> str:
    texts = []
    for part in _parts(content):
        if part.function_response:
            response = part.function_response.response or {}
            output = response.get("output")
            texts.append(output if isinstance(output, str) else render_arguments(response))
        elif part.text and not part.thought:
            texts.append(part.text)
    return "\n".join(texts)


def _media_tokens(part: _Part) -> int:
    return image_tokens(part.inline_data.data) if part.inline_data else 0


def _usage(tokens: _Tokens | None) -> Usage | None:
    if tokens is None or not tokens.input:
        return None
    read, thoughts = min(tokens.cached or 0, tokens.input), tokens.thoughts or 0
    uncached = tokens.input - read + (tokens.tool or 0)
    return Usage(uncached, read, 0, (tokens.output or 0) + thoughts, thinking_tokens=thoughts)
