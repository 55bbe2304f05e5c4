"""Logging what the Anthropic and OpenAI SDKs send, in a form that `simulate` reads."""

import inspect
import json
import os
import time
from pathlib import Path
from typing import Any, TypeVar

from simulator.errors import UsageError
from simulator.outputs import PathLike, user_path

ClientT = TypeVar("ClientT")

_ENDPOINTS = ("/messages", "/chat/completions", "/responses")
_PROMPT_FIELDS = (
    *("model", "tools", "system", "instructions", "messages", "input"),
    *("previous_response_id", "conversation", "cache_control", "thinking"),
)
_TOOL_CREDENTIALS = ("authorization", "headers")
"""Those of a remote MCP tool."""
_SHORTEST_SECRET_CHARS = 8
_STARTED = "compaction_workbench.started_s"


def record(client: ClientT, path: PathLike) -> ClientT:
    """Append each model request of this client, with its response, to a file of JSON lines. Returns the client.

    Headers and keys are never written. A streamed response reaches the caller only once it is complete.

    Args:
        client: An Anthropic or OpenAI client, plain or async, or the HTTP client that one is given.
        path: The log. It holds the prompts' text, so a new one is readable only by its owner.
    """
    http: Any = client if hasattr(client, "event_hooks") else getattr(client, "_client", None)
    if not hasattr(http, "event_hooks"):
        raise UsageError(f"record() takes an Anthropic or OpenAI client, or an httpx one, not {type(client).__name__}.")
    log = _Log(user_path(path).absolute())
    is_async = inspect.iscoroutinefunction(http.send)
    if log not in [getattr(hook, "__self__", None) for hook in http.event_hooks["response"]]:
        http.event_hooks["request"].append(log.astart if is_async else log.start)
        http.event_hooks["response"].append(log.afinish if is_async else log.finish)
    return client


class _Log:
    """The HTTP client's hooks. Several clients and processes may share the file, since a line is one write."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._append(b"")
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Log) and other._path == self._path

    def start(self, request: Any) -> None:
        request.extensions[_STARTED] = time.time()

    async def astart(self, request: Any) -> None:
        self.start(request)

    def finish(self, response: Any) -> None:
        if body := _model_request(response.request):
            response.read()
            self._write(body, response)

    async def afinish(self, response: Any) -> None:
        if body := _model_request(response.request):
            await response.aread()
            self._write(body, response)

    def _write(self, body: dict[str, Any], response: Any) -> None:
        # An error may quote the key, and the Responses API sends the tools back.
        answer = response.text if response.is_success else None
        for secret in _take_credentials(body):
            answer = answer and answer.replace(json.dumps(secret)[1:-1], "")
        request = response.request
        endpoint = next(one for one in _ENDPOINTS if request.url.path.endswith(one))
        line = {
            "request": {"timestamp": request.extensions.get(_STARTED), "url": endpoint, "body": body},
            "response": {"timestamp": time.time(), "status_code": response.status_code, "body": answer},
        }
        self._append(json.dumps(line).encode() + b"\n")

    def _append(self, data: bytes) -> None:
        with open(self._path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(data)


def _model_request(request: Any) -> dict[str, Any] | None:
    if request.method != "POST" or not request.url.path.endswith(_ENDPOINTS):
        return None
    body = json.loads(request.content)
    return {key: body[key] for key in _PROMPT_FIELDS if key in body} if "messages" in body or "input" in body else None


def _take_credentials(body: dict[str, Any]) -> list[str]:
    taken = [tool.pop(key, None) for tool in body.get("tools") or () for key in _TOOL_CREDENTIALS]
    values = [value for one in taken for value in (one.values() if isinstance(one, dict) else [one])]
    return [value for value in values if isinstance(value, str) and len(value) >= _SHORTEST_SECRET_CHARS]
