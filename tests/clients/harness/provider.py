"""A provider on loopback whose model follows a script."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

from harness.dialects import Anthropic, Gemini, OpenAI, Reply
from harness.ledger import Ledger, tokens_in

_PROSE = "The parts so far were printed, and each was in order. " * 150
_ROUTES = {"/v1/messages": Anthropic, "/v1/responses": OpenAI, "GenerateContent": Gemini, ":generateContent": Gemini}


def summary_text(seed):
    """In the tags and under the heading that the clients ask for. Each differs, so none is cached for another."""
    return f"<state_snapshot><summary>\n## Objective\n{seed} {_PROSE}</summary></state_snapshot>"


class Refusal(Exception):
    """The request is invalid."""


class Provider(ThreadingHTTPServer):
    """Gives each turn request the script's next reply, and each summary call a summary of one length."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = list(script)
        self.ledger = Ledger()
        self._lock = Lock()

    def answer(self, dialect, path, body):
        request = dialect.read(path, body)
        with self._lock:
            reply = Reply(summary_text(len(self.ledger.entries))) if request.is_summary else self.script.pop(0)
            kind = "summary" if request.is_summary else "turn"
            entry = self.ledger.serve(kind, request.model, request.pieces, request.marks)
        entry.output = tokens_in(reply.text or f"{reply.tool} {json.dumps(reply.arguments)}", request.model)
        return dialect.events(request, reply, entry)


def serving(script):
    return running(Provider(script))


@contextmanager
def running(provider):
    with provider:
        Thread(target=provider.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()


class _Handler(BaseHTTPRequestHandler):
    """Any other method or path is refused, so that it can also stand as a proxy that lets nothing out."""

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        dialect = next((one for ending, one in _ROUTES.items() if path.endswith(ending)), None)
        if dialect is None or not path.startswith("/"):
            self._send(404, "application/json", "{}")
            return
        try:
            events = self.server.answer(dialect(), path, body := json.loads(data))
        except Refusal as refusal:
            error = {"type": "invalid_request_error", "message": str(refusal)}
            self._send(400, "application/json", json.dumps({"type": "error", "error": error}))
            return
        if dialect is Anthropic and not body.get("stream"):
            content = [{"type": "text", "text": "".join(one.get("delta", {}).get("text", "") for one in events)}]
            whole = events[0]["message"] | {"content": content, "stop_reason": "end_turn"}
            self._send(200, "application/json", json.dumps(whole))
            return
        if path.endswith(":generateContent"):
            self._send(200, "application/json", json.dumps(events[0]))
            return
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
        self._send(200, "text/event-stream", stream)

    def do_GET(self):
        """Codex tries a WebSocket first, and falls back on this status."""
        self._send(426 if self.headers.get("Upgrade") else 404, "application/json", "{}")

    def log_message(self, format, *arguments):
        pass

    def _send(self, status, content_type, text):
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
