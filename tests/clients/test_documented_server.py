"""The server of docs/live.md, with the real SDK, against a mock that streams and that refuses long prompts."""

import asyncio
import json
from pathlib import Path

import pytest
from support.live_support import check_anthropic, lines
from support.manual import saved

import simulator
from simulator.messages import broken_rules

pytestmark = pytest.mark.slow

LIMIT_TOKENS = 12_000


class Provider:
    """Calls `bash` once in each turn. Its window is smaller than the server believes."""

    def __init__(self, httpx):
        self.httpx, self.answered, self.refused = httpx, 0, 0

    def __call__(self, request):
        body, tokens = json.loads(request.content), len(request.content) // 3
        check_anthropic(body["messages"])
        assert broken_rules(body["messages"], body["model"]) == []
        if tokens > LIMIT_TOKENS:
            self.refused += 1
            error = {"type": "invalid_request_error", "message": f"prompt is too long: {tokens} tokens > 12000 maximum"}
            return self.httpx.Response(400, json={"type": "error", "error": error})
        number = self.answered = self.answered + 1
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
        message |= {"content": [], "usage": {"input_tokens": tokens, "output_tokens": 50}, "stop_reason": "end_turn"}
        if not body.get("stream"):
            notes = {"type": "text", "text": lines(f"note{number}", 400)}
            return self.httpx.Response(200, json=message | {"content": [notes]})
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": f"Step {number}. " * 40},
            },
        ]
        if "tool_result" not in json.dumps(body["messages"][-1]):
            call = {"type": "tool_use", "id": f"toolu_{number:016}", "name": "bash", "input": {}}
            events.append({"type": "content_block_start", "index": 1, "content_block": call})
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self.httpx.Response(200, text=text, headers={"content-type": "text/event-stream"})


def test_it_serves_several_conversations_through_refusals_and_its_log_has_them_all(tmp_path, monkeypatch):
    import anthropic
    import httpx2

    monkeypatch.chdir(tmp_path)
    exec(saved("server.py"), example := {})
    provider, store = Provider(httpx2), {}
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(provider))
    client = anthropic.AsyncAnthropic(api_key="dummy", base_url="http://127.0.0.1", http_client=http)

    async def run_tool(call):
        return lines(call["id"], 4000)

    server = example["Server"](client, store, run_tool)

    async def talk(key):
        for turn in range(16):
            assert "Step" in "".join([text async for text in server.answer(key, f"Task {key}{turn}.")])

    async def main():
        await asyncio.gather(*map(talk, "abc"))

    asyncio.run(main())
    run = simulator.run("logs", "recorded", jobs=1).runs.row(0, named=True)
    assert (run["sessions"], run["requests"]) == (3, provider.answered)
    assert provider.refused == 3  # Each conversation learns the limit once.
    server.redact("a", "Task a15")
    assert "Task a15" not in store["a"] and "Task b15" in store["b"]
    for key in "abc":
        server.delete(key)
    assert not store and not list(Path("tool-results").iterdir())
