"""Logging what the Anthropic and OpenAI SDKs send, in a form that `simulate` reads."""

import atexit
import inspect
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from simulator.errors import UsageError
from simulator.outputs import PathLike, user_path

ClientT = TypeVar("ClientT")

_ENDPOINTS = ("/messages", "/chat/completions", "/responses", "/responses/compact")
_LOGGED_FIELDS = (
    *("model", "tools", "system", "instructions", "messages", "input"),
    *("previous_response_id", "conversation", "thread"),
    *("cache_control", "prompt_cache_options", "thinking", "reasoning", "output_config", "tool_choice"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
)
_TOOL_CREDENTIALS = ("authorization", "headers")
"""Those of a remote MCP tool."""
_SHORTEST_SECRET_CHARS = 8
_STARTED = "compaction_workbench.started_s"
_PATIENCE_S = 0.1
"""A sound disk takes a line well within this time, so the log is complete when the caller gets its response."""
_PATIENCE_AT_EXIT_S = 5.0
_MOST_WAITING_BYTES = 64_000_000


def record(client: ClientT, path: PathLike) -> ClientT:
    """Append each model request of this client, with its response, to a file of JSON lines. Returns the client.

    Headers and keys are never written. Streams pass as they come. If the log cannot be written, requests go on as
    usual, and the `simulator` logger warns of it.

    Args:
        client: An Anthropic or OpenAI client, plain or async, or the HTTP client that one is given.
        path: The log. It holds the prompts' text, so a new one is readable only by its owner.
    """
    http: Any = client if hasattr(client, "event_hooks") else getattr(client, "_client", None)
    if not hasattr(http, "event_hooks"):
        raise UsageError(f"record() takes an Anthropic or OpenAI client, or an httpx one, not {type(client).__name__}.")
    log = _log_at(user_path(path).absolute())
    try:
        log.append(b"")
    except OSError as error:
        reason = "a file stands in the place of its folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"Cannot write {log.path}: {reason}.") from None
    is_async = inspect.iscoroutinefunction(http.send)
    if log not in [getattr(hook, "__self__", None) for hook in http.event_hooks["response"]]:
        http.event_hooks["request"].append(_astamp if is_async else _stamp)
        http.event_hooks["response"].append(log.afollow if is_async else log.follow)
    return client


class _Waiting(NamedTuple):
    """A request whose line is not yet in the log."""

    make_line: Callable[[], bytes]
    size_bytes: int
    written: threading.Event


class _Log:
    """One log file. A thread writes it, so a stalled disk holds up no more than one request, and that one briefly.

    Several clients and processes may share the file, since each line is one write.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._has_failed = False
        self._reset()
        atexit.register(self._finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def follow(self, response: Any) -> None:
        """The HTTP client's hook, called when the response's headers have come."""
        request = response.request
        if request.method != "POST" or not request.url.path.endswith(_ENDPOINTS):
            return
        if response.is_stream_consumed or response.is_closed:
            self._submit(response, None)
        else:
            response.stream = _copying_class(response.stream.__class__)(
                response.stream, partial(self._submit, response)
            )

    async def afollow(self, response: Any) -> None:
        self.follow(response)

    def append(self, data: bytes) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if file.write(data) != len(data):
                raise OSError("only part of a line was written")

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._is_stalled = False

    def _submit(self, response: Any, received: bytes | None) -> None:
        try:
            size_bytes = len(response.request.content) + len(received or b"")
            entry = _Waiting(partial(_line, response, received, time.time()), size_bytes, threading.Event())
            with self._lock:
                if sum([one.size_bytes for one in self._waiting]) > _MOST_WAITING_BYTES:
                    raise OSError("the disk does not keep up")
                if not self._waiting:
                    threading.Thread(target=self._write_waiting, name="simulator.record", daemon=True).start()
                self._waiting.append(entry)
            if not self._is_stalled and not entry.written.wait(_PATIENCE_S):
                with self._lock:
                    self._is_stalled = bool(self._waiting)
        except Exception as error:
            self._warn(error)

    def _write_waiting(self) -> None:
        with self._lock:
            entry: _Waiting | None = self._waiting[0]
        while entry is not None:
            try:
                if line := entry.make_line():
                    # After a failure the file may end in half a line, which must not spoil this one.
                    self.append(b"\n" * self._has_failed + line)
                    self._has_failed = False
            except Exception as error:
                self._warn(error)
            with self._lock:
                self._waiting.popleft().written.set()
                entry = self._waiting[0] if self._waiting else None
                self._is_stalled &= entry is not None

    def _warn(self, error: Exception) -> None:
        """Once, until a line is written again."""
        if not self._has_failed:
            logging.getLogger("simulator").warning("Requests are missing from %s: %s", self.path, error)
        self._has_failed = True

    def _finish(self) -> None:
        for entry in list(self._waiting)[-1:]:
            entry.written.wait(_PATIENCE_AT_EXIT_S)


_log_at = cache(_Log)


class _Copying:
    """A response's stream, which keeps a copy of what it passes on and hands that over when it is closed."""

    def __init__(self, stream: Any, hand_over: Callable[[bytes], None]) -> None:
        self._source = stream
        self._hand_over: Callable[[bytes], None] | None = hand_over
        self._chunks: list[bytes] = []

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._source:
            self._chunks.append(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._source:
            self._chunks.append(chunk)
            yield chunk

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def close(self) -> None:
        self._end()
        self._source.close()

    async def aclose(self) -> None:
        self._end()
        await self._source.aclose()

    def _end(self) -> None:
        hand_over, chunks, self._hand_over, self._chunks = self._hand_over, self._chunks, None, []
        if hand_over is not None:
            hand_over(b"".join(chunks))


@cache
def _copying_class(stream_class: Any) -> Any:
    """The HTTP library, httpx or httpx2, accepts only a stream that inherits from its own base classes."""
    bases = [base for base in stream_class.__mro__ if base.__name__ in ("SyncByteStream", "AsyncByteStream")]
    return type("CopyingStream", (_Copying, *bases), {})


def _stamp(request: Any) -> None:
    request.extensions[_STARTED] = time.time()


async def _astamp(request: Any) -> None:
    _stamp(request)


def _line(response: Any, received: bytes | None, end_s: float) -> bytes:
    """Empty for a request that asks no model. `received` is the body as it came, perhaps compressed."""
    request = response.request
    sent = msgspec.json.decode(request.content, type=dict[str, Raw])
    if sent.keys().isdisjoint(("messages", "input", "previous_response_id")):
        return b""
    body: dict[str, Any] = {key: sent[key] for key in _LOGGED_FIELDS if key in sent}
    answer = None
    if response.is_success:  # An error may quote the key.
        whole = response if received is None else type(response)(200, headers=response.headers, content=received)
        answer = whole.text
    if "tools" in body:
        body["tools"] = json.loads(bytes(body["tools"]))
        for secret in _take_credentials(body["tools"] or []):  # The Responses API sends the tools back.
            answer = answer and answer.replace(json.dumps(secret)[1:-1], "")
    endpoint = next(one for one in _ENDPOINTS if request.url.path.endswith(one))
    line = {
        "request": {"timestamp": request.extensions.get(_STARTED), "url": endpoint, "body": body},
        "response": {"timestamp": end_s, "status_code": response.status_code, "body": answer},
    }
    # In JSON, a real line break can only be white space between values.
    return msgspec.json.encode(line).replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"


def _take_credentials(tools: list[dict[str, Any]]) -> list[str]:
    taken = [tool.pop(key, None) for tool in tools for key in _TOOL_CREDENTIALS]
    values = [value for one in taken for value in (one.values() if isinstance(one, dict) else [one])]
    return [value for value in values if isinstance(value, str) and len(value) >= _SHORTEST_SECRET_CHARS]
