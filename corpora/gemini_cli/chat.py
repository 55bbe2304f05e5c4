"""One Gemini CLI chat as a conversation."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from corpora.builder import ConversationBuilder
from corpora.drift import Drift
from corpora.gemini_cli.history import Rewrite, history_of
from corpora.gemini_cli.records import MASKED, Part, Record, parts_of, text_of, usage_of
from corpora.values import parse_time_s
from simulator import (
    Block,
    Kind,
    RecordedCall,
    RecordedCompaction,
    Usage,
    model_facts,
)
from simulator.messages import describe_tool, image_tokens

_REFERENCED_FILES = "--- Content from referenced files ---"
_INJECTED = ("<session_context>", "<hook_context>", "This is the Gemini CLI.", "System: Please continue.")
_SUMMARY = "<state_snapshot>"
_COMPRESSED_BELOW = 0.7
"""A prompt that falls below this share of the one before was compressed."""
_KEPT_SHARE = 0.3
"""How much of the history the client keeps when it compresses."""
_SHORTENED_BELOW = 0.95
"""A result that is written again at less than this share of its length was cut."""
_SNAPSHOT_PROMPT_TOKENS = 1400
_CHECK_PROMPT_TOKENS = 65
"""What the two summary calls add to the history, as measured on version 0.72."""


class _Live(NamedTuple):
    """A message in the context: how many blocks and requests came before it, and its own blocks."""

    blocks_before: int
    requests_before: int
    blocks: list[Block]


class Chat:
    def __init__(self, records: list[Record], default_id: str, ids: Iterator[int], drift: Drift) -> None:
        header = next((record for record in records if record.session_id), Record())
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
        history = history_of(records)
        self._has_usage = any(isinstance(item, Record) and item.tokens for item in history)
        self._records_rewrites = any(record.patch for record in records)
        for item in history:
            if isinstance(item, Rewrite):
                self._rewrite(item)
            elif item.rewind_to is not None:
                self._rewind(item.rewind_to)
            else:
                self._message(item)

    def _message(self, message: Record) -> None:
        builder, time_s = self.builder, parse_time_s(message.timestamp)
        start, requests = len(builder.blocks), len(builder.requests)
        if message.type == "user":
            self._user(parts_of(message.content), time_s)
        elif message.type == "gemini":
            self._reply(message, time_s)
        self._live[message.id] = _Live(start, requests, builder.blocks[start:])

    def _user(self, parts: list[Part], time_s: float | None) -> None:
        builder, kind = self.builder, Kind.USER
        if responses := [part for part in parts if part.function_response]:
            for part in responses:
                if part.function_response and builder.open_call(call_id := part.function_response.id or ""):
                    self._result(call_id, text_of(part), time_s)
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

    def _reply(self, message: Record, time_s: float | None) -> None:
        builder, usage, text = self.builder, usage_of(message.tokens), text_of(message.content)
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
                    text_of(call.result),
                    parse_time_s(call.timestamp),
                    is_error=call.status in ("error", "cancelled"),
                    media_tokens=sum(map(_media_tokens, parts_of(call.result))),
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

    def _rewrite(self, rewrite: Rewrite) -> None:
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
        if self.builder.requests and any(_SUMMARY in text_of(message.content) for message in new):
            blocks = []
            for message in new:
                if text := text_of(message.content):
                    blocks.append(self.builder.block(Kind.SUMMARY if _SUMMARY in text else Kind.ATTACHMENT, text))
            self._compact(blocks, lost, parse_time_s(new[0].timestamp))
            for message, block in zip((one for one in new if text_of(one.content)), blocks, strict=True):
                self._live[message.id] = _Live(len(self.builder.blocks), len(self.builder.requests), [block])
        else:
            for message in new:
                if message.id in rewrite.appended_ids and not lost:
                    self._message(message)
        if lost:
            self._last_prompt_tokens = 0

    def _rename(self, messages: list[Record], removed: set[str]) -> tuple[list[Record], list[Block]]:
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

    def _shorten(self, messages: list[Record]) -> None:
        """Masking and collapsing write a result again, shorter. A resume writes it again as it was."""
        changes = []
        for message in messages:
            for call_id, text in _results_in(message).items():
                block, current = self._results.get(call_id, (None, ""))
                # A later pass words an earlier cut anew, so the measure is the result as it first was.
                if block and text != current and (MASKED in text or len(text) < _SHORTENED_BELOW * len(block.text)):
                    self._results[call_id] = block, text
                    changes.append((block, text))
        if changes and self.builder.requests:
            self.builder.add_edit(changes, None)
            self._last_prompt_tokens = 0


def _texts(message: Record) -> list[str]:
    """As the blocks of the message have them."""
    parts = [part for part in parts_of(message.content) if not part.function_response]
    if message.type == "gemini":
        return [text_of(list(parts)).strip()]
    return [(part.text or "").strip() for part in parts if part.text or part.inline_data]


def _call_ids(message: Record) -> list[str]:
    named = [part.function_call.id or "" for part in parts_of(message.content) if part.function_call]
    return named + [call.id for call in message.tool_calls or ()]


def _results_in(message: Record) -> dict[str, str]:
    """The text of each result in a message, by the id of its call."""
    results = {call.id: text_of(call.result) for call in message.tool_calls or () if call.result is not None}
    parts = parts_of(message.content)
    return results | {part.function_response.id or "": text_of(part) for part in parts if part.function_response}


def _media_tokens(part: Part) -> int:
    return image_tokens(part.inline_data.data) if part.inline_data else 0
