"""Putting a reply together from its lines, each of which holds one block and repeats the usage."""

import re

from msgspec.structs import replace

from corpora.builder import Request, Timed
from corpora.claude_code.records import Message, Record
from corpora.values import parse_time_s
from simulator import SideCall

_PROVIDER_ID = re.compile(r"msg_\w{16,}")
_PLATFORMS = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}


class Replies:
    """Tells a reply's further lines from a new reply, also behind a gateway that gives every reply the same id."""

    def __init__(self) -> None:
        self.has_input = False
        """Whether anything has arrived since the newest reply began. Results can come between its lines."""
        self._requests: dict[str, tuple[Request, str | None]] = {}
        self._last_line: tuple[int, object, str | None] | None = None

    def start(self, request: Request, record: Record, message: Message) -> None:
        if key := message.id or record.request_id:
            self._requests[key] = request, record.request_id
            # Requests that share an id are billed once. A copy keeps its time too, and another reply does not.
            is_unique = _PROVIDER_ID.fullmatch(key) or key == record.request_id
            request.step.request_id = key if is_unique else f"{key}/{record.request_id or _whole_seconds(record)}"
        self.has_input = False

    def continued_by(self, record: Record, message: Message) -> Request | None:
        key = message.id or record.request_id or ""
        request, request_id = self._requests.get(key, (None, None))
        if request is None or not self.has_input or _PROVIDER_ID.fullmatch(key):
            return request
        if request_id and record.request_id:
            return request if request_id == record.request_id else None
        earlier, usage = request.step.usage, message.usage and message.usage.disjoint()
        if earlier and usage:
            return request if usage.prompt_tokens == earlier.prompt_tokens else None
        return request if request.results else None

    def read_usage(self, request: Request, message: Message) -> None:
        """Take in one line's usage, unless it only repeats the line before."""
        if message.diagnostics and (reason := message.diagnostics.cache_miss_reason):
            request.step.recorded_miss_reason = reason if isinstance(reason, str) else reason.type
        if (line := (request.index, message.usage, message.stop_reason)) != self._last_line:
            self._last_line = line
            _read_usage(request, message)


def _whole_seconds(record: Record) -> int:
    return int(parse_time_s(record.timestamp) or 0)


def _read_usage(request: Request, message: Message) -> None:
    """The output count is final only beside a reason for stopping."""
    step, recorded = request.step, message.usage
    if recorded is None or (usage := recorded.disjoint()) is None:
        return
    output_tokens, is_final = usage.output_tokens, message.stop_reason is not None
    if step.usage is not None:
        output_tokens, is_final = max(output_tokens, step.usage.output_tokens), is_final or step.usage.output_is_final
    step.usage = replace(usage, output_tokens=output_tokens, output_is_final=is_final)
    step.service = recorded.service() or step.service
    if usage.cache_write_tokens:  # A request that wrote nothing does not show its tier, and keeps the last one.
        step.ttl_s = 3600.0 if usage.cache_write_1h_tokens else 300.0
    if len(recorded.iterations or ()) > 1 and (calls := recorded.extra_calls(step.model)):
        others = [timed for timed in request.events if not isinstance(timed.event, SideCall)]
        request.events = others + [Timed(SideCall(call, label), None) for label, call in calls]


def platform_of(message: Message) -> str | None:
    """The cloud that served a reply, which marks its id."""
    return _PLATFORMS.get((message.id or "")[:9])
