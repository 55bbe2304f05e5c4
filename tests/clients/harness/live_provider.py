"""A provider for agents that hold a Compactor: it refuses what a real one would, and keeps the uncompacted history."""

import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.live_support import check_anthropic, check_responses, lines

from harness.dialects import Anthropic, OpenAI
from harness.ledger import Ledger, tokens_in
from simulator.messages import broken_rules

SUMMARY_PROMPT = f"Write a summary. {lines('rule', 3600)}"
SUMMARY = lines("Every part so far was printed, and in order", 2500)
REQUESTS_PER_TURN = 10


class LiveProvider(ThreadingHTTPServer):
    """Each reply says something and calls `bash`, but every tenth ends the turn."""

    def __init__(self, window_tokens):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.window_tokens = window_tokens
        self.ledger = Ledger()
        self.last_body = None
        self.log = []
        """The messages as an agent that never compacts would have them, with the usage that it would have got."""
        self._whole, self._whole_ledger = [], Ledger()

    def answer(self, path, body):
        is_anthropic = "messages" in body
        key, dialect = ("messages", Anthropic()) if is_anthropic else ("input", OpenAI())
        (check_anthropic if is_anthropic else check_responses)(body[key])
        assert not (broken := broken_rules(body[key], body["model"])), broken
        request = dialect.read(path, body)
        is_summary, number = (
            any(text in request.pieces[-1] for text in (SUMMARY_PROMPT, "Write only the notes")),
            len(self.ledger.of("turn")),
        )
        entry = self.ledger.serve("summary" if is_summary else "turn", request.model, request.pieces, request.marks)
        assert entry.prompt <= self.window_tokens and len(request.marks or ()) <= 4
        text = f"{number:03} {SUMMARY}" if is_summary else lines(f"Thought {number}", 500)
        command = None if is_summary or (number + 1) % REQUESTS_PER_TURN == 0 else f"cat part_{number}"
        entry.output = tokens_in(f"{text}call_{number} bash {command}" if command else text, request.model)
        write = _message if is_anthropic else _response
        reply = write(number, text, command, entry)
        if not is_summary:
            self.last_body = body
            self._whole.append(body[key][-1])
            whole = dialect.read(path, body | {key: self._whole})
            uncompacted = self._whole_ledger.serve("turn", whole.model, whole.pieces, _at_end(whole))
            uncompacted.output = entry.output
            self._whole += [{"role": "assistant", "content": reply["content"]}] if is_anthropic else reply["output"]
            now = {"timestamp": datetime.now(UTC).isoformat()}
            self.log += [body[key][-1] | now, write(number, text, command, uncompacted) | now]
        return reply


def _at_end(request):
    return request.marks and {len(request.pieces): "5m"}


def _message(number, text, command, entry):
    content = [{"type": "text", "text": text}]
    if command:
        content.append({"type": "tool_use", "id": f"call_{number}", "name": "bash", "input": {"command": command}})
    usage = {"input_tokens": entry.uncached, "output_tokens": entry.output}
    usage |= {"cache_read_input_tokens": entry.read, "cache_creation_input_tokens": entry.write}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": entry.model, "usage": usage}
    return message | {"content": content, "stop_reason": "tool_use" if command else "end_turn"}


def _response(number, text, command, entry):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    output = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}]
    if command:
        call = {"call_id": f"call_{number}", "name": "bash", "arguments": json.dumps({"command": command})}
        output.append({"type": "function_call", "id": f"fc_{number}", **call})
    usage = {"input_tokens": entry.prompt, "output_tokens": entry.output, "total_tokens": entry.prompt + entry.output}
    usage["input_tokens_details"] = {"cached_tokens": entry.read, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return {"id": f"resp_{number}", "object": "response", "model": entry.model, "output": output, "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, reply = 200, self.server.answer(self.path, body)
        except (AssertionError, KeyError) as error:
            status, reply = 400, {"error": {"type": "invalid_request_error", "message": repr(error)}}
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format, *arguments):
        pass
