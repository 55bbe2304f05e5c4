"""The real SDKs, against a mock on loopback."""

import asyncio
import gzip
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.format_writers import MODEL, replay, steps_of
from support.request_logs import RULES, body, history

from simulator import UsageError, record

KEY, TOOL_KEY = "sk-dummy-0123456789", "mcp-dummy-0123456789"


class FakeModel(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, kind = 200, "application/json"
        if request["model"] == "missing":
            status, reply = 401, {"error": {"message": f"Wrong key {KEY}"}}
        elif self.path.endswith("/responses"):
            output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}]
            reply = {"id": "r", "object": "response", "output": output, "tools": request["tools"]}
        elif self.path.endswith("/messages"):
            reply = history(9)[len(request["messages"])] | {"id": "msg_1", "type": "message"}
            reply["usage"] = {"input_tokens": 10, "output_tokens": 5}
        else:
            kind, reply = "text/event-stream", {"choices": [{"index": 0, "delta": {"content": "Hi"}}]}
        data = (f"data: {json.dumps(reply)}\n\n" * 2 if request.get("stream") else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def options(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": KEY, "max_retries": 0}
        server.shutdown()


def test_anything_else_is_refused(tmp_path):
    with pytest.raises(UsageError, match="takes an Anthropic or OpenAI client"):
        record(object(), tmp_path / "log.jsonl")


@pytest.mark.slow
def test_an_anthropic_agents_log_shows_its_clock(options, tmp_path):
    anthropic, path = pytest.importorskip("anthropic"), tmp_path / "new" / "log.jsonl"
    with record(record(anthropic.Anthropic(**options), path), path) as client:
        for n in range(3):
            reply = client.messages.create(max_tokens=9, **body(history(n), system=f"Time {n}\n{RULES}"))
            assert reply.content[0].name == "read"
    assert replay(path, blind=True).requests["miss_position"].to_list() == [None, "system, line 1", "system, line 1"]
    assert (len(path.read_text().splitlines()), KEY in path.read_text()) == (3, False)
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_an_async_stream_reaches_both_the_caller_and_the_log(options, tmp_path):
    openai, path = pytest.importorskip("openai"), tmp_path / "log.jsonl"

    async def chat():
        async with record(openai.AsyncOpenAI(**options), path) as client:
            messages = [{"role": "user", "content": "Hello"}]
            stream = await client.chat.completions.create(model=MODEL, messages=messages, stream=True)
            return [chunk.choices[0].delta.content async for chunk in stream]

    assert asyncio.run(chat()) == ["Hi", "Hi"]
    assert steps_of(path)[0].reply[0].text == "HiHi"


@pytest.mark.slow
def test_no_key_is_written_even_if_the_server_repeats_it(options, tmp_path):
    openai, path = pytest.importorskip("openai"), tmp_path / "log.jsonl"
    tool = {"type": "mcp", "server_label": "a", "authorization": TOOL_KEY, "headers": {"X-Key": f"x-{TOOL_KEY}"}}
    with record(openai.OpenAI(**options), path) as client:
        with pytest.raises(openai.AuthenticationError):
            client.responses.create(model="missing", input="Hello")
        assert client.responses.create(model="gpt-5", input="Hello", tools=[tool]).output_text == "Hi"
    assert "dummy" not in path.read_text()
    assert len(steps_of(path)) == 1


URL, ASKED = "http://127.0.0.1/v1/messages", {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}


def recorded(path, answer=None):
    httpx = pytest.importorskip("httpx")
    transport = httpx.MockTransport(lambda _: httpx.Response(200, **(answer() if answer else {"json": {}})))
    return record(httpx.Client(transport=transport), path)


def test_a_log_that_cannot_be_written_fails_no_request_and_is_told_of_once(tmp_path, caplog):
    client = recorded(path := tmp_path / "log.jsonl")
    path.unlink()
    path.mkdir()
    assert [client.post(URL, json=ASKED).status_code for _ in range(3)] == [200] * 3
    assert client.post(URL, content=b"no JSON").status_code == 200
    assert caplog.text.count("Requests are missing") == 1
    path.rmdir()
    client.post(URL, json=ASKED | {"tool_choice": {"type": "any"}, "metadata": {"user_id": "someone"}})
    assert json.loads(path.read_text())["request"]["body"] == ASKED | {"tool_choice": {"type": "any"}}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_stalled_disk_holds_no_request_and_loses_no_line(tmp_path):
    client = recorded(path := tmp_path / "log.jsonl")
    path.unlink()
    os.mkfifo(path)  # Opening it to write blocks until someone reads.
    assert [client.post(URL, json=ASKED).status_code for _ in range(5)] == [200] * 5
    with os.fdopen(os.open(path, os.O_RDWR), "rb") as pipe:
        assert [json.loads(pipe.readline())["request"]["body"] for _ in range(5)] == [ASKED] * 5


def test_a_stream_passes_as_it_comes_and_is_logged_as_far_as_it_was_read(tmp_path):
    produced = []

    def events():
        for number in range(9):
            produced.append(number)
            yield f"data: {number}\n\n".encode()

    with recorded(tmp_path / "log.jsonl", lambda: {"content": events()}).stream("POST", URL, json=ASKED) as response:
        assert (next(response.iter_bytes()), produced) == (b"data: 0\n\n", [0])
    assert json.loads((tmp_path / "log.jsonl").read_text())["response"]["body"] == "data: 0\n\n"


def test_a_compressed_response_is_logged_as_text(tmp_path):
    answer = {"content": iter([gzip.compress(b'{"id": "a"}')]), "headers": {"content-encoding": "gzip"}}
    assert recorded(tmp_path / "log.jsonl", lambda: answer).post(URL, json=ASKED).json() == {"id": "a"}
    assert json.loads((tmp_path / "log.jsonl").read_text())["response"]["body"] == '{"id": "a"}'
