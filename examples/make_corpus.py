"""Write the transcripts in corpus/: generated sessions, laid out as Claude Code stores its own.

    python examples/make_corpus.py corpus

No model was called. The usage is made up by the rule in `Client`, so these files show how the commands work, and say
nothing of how well the cache model predicts a real provider.
"""

import json
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import simulator
from simulator import Input, Kind

SESSIONS = {
    "billing/march-2": 'seed = 5\nmodel = "claude-opus-4-7"\nttl = "1h"\ngenerate = {requests = 130, tools.agent = 0}',
    "billing/march-3": "seed = 2\ngenerate = {requests = 24, requests_per_turn = 6, tools.agent = 0}",
    "website/march-4": "seed = 3\ngenerate = {requests = 30, requests_per_turn = 6, tools.agent = 0}",
}
COMPACTS_AT_TOKENS = 167_000
SUMMARY_TOKENS = 5000


class Client:
    """Reads the previous prompt from the cache unless it has expired, and compacts near the window."""

    def __init__(self, conversation, session_id, start):
        self.session_id, self.now, self.records = session_id, start, []
        self.prefix_tokens = sum(block.tokens for block in conversation.prefix)
        self.tokens, self.cached_tokens, self.cached_at = self.prefix_tokens, 0, start
        self.history = []
        for number, step in enumerate(conversation.steps):
            for event in step.events:
                self.now += timedelta(seconds=event.delay_s)
                for block in event.blocks if isinstance(event, Input) else ():
                    self.send(block, block.text, **({} if block.kind is Kind.USER else {"isMeta": True}))
            if self.tokens >= COMPACTS_AT_TOKENS:
                self.compact()
            self.request(step, f"msg_{session_id[:8]}_{number}")

    def request(self, step, message_id):
        read = self.cached_tokens if self.now - self.cached_at < timedelta(seconds=step.ttl_s) else 0
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": self.tokens - read,
            "cache_creation": {"ephemeral_1h_input_tokens": self.tokens - read if step.ttl_s > 300 else 0},
            "output_tokens": step.output_tokens,
        }
        self.cached_tokens, self.cached_at = self.tokens, self.now
        self.now += timedelta(seconds=step.latency_s)
        message = {"id": message_id, "role": "assistant", "model": step.model, "usage": usage}
        message["stop_reason"] = "tool_use" if step.results else "end_turn"
        self.add("assistant", message=message | {"content": [reply_part(block) for block in step.reply]})
        self.tokens += step.output_tokens
        self.history += step.reply
        self.now += timedelta(seconds=max(step.result_delays_s, default=0))
        for block in step.results:
            part = {"type": "tool_result", "tool_use_id": block.tool.call_id, "content": block.text}
            self.send(block, [part | {"is_error": block.is_error}])

    def compact(self):
        self.now += timedelta(seconds=75)
        self.add("system", subtype="compact_boundary", compactMetadata={"trigger": "auto", "preTokens": self.tokens})
        summary = simulator.FakeSummariser().summarise(simulator.SummaryRequest(self.history))
        self.add("user", message={"role": "user", "content": summary.text}, isCompactSummary=True)
        self.tokens, self.cached_tokens, self.history = self.prefix_tokens + SUMMARY_TOKENS, self.prefix_tokens, []

    def send(self, block, content, **fields):
        self.add("user", message={"role": "user", "content": content}, **fields)
        self.tokens += block.tokens
        self.history.append(block)

    def add(self, kind, **fields):
        record = {
            "type": kind,
            "uuid": f"{self.session_id[:8]}-{len(self.records)}",
            "parentUuid": self.records[-1]["uuid"] if self.records else None,
            "sessionId": self.session_id,
            "timestamp": self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        }
        self.records.append(record | fields | ({} if self.records else {"isInvented": True}))


def reply_part(block):
    if block.kind is Kind.TOOL_CALL:
        return {"type": "tool_use", "id": block.tool.call_id, "name": block.tool.name, "input": block.tool.arguments}
    return {"type": "thinking", "thinking": ""} if block.kind is Kind.THINKING else {"type": "text", "text": block.text}


def main(folder):
    for day, (name, scenario) in enumerate(SESSIONS.items(), 2):
        with TemporaryDirectory() as scratch:
            Path(scratch, "scenario.toml").write_text(f"scenario = 1\n{scenario}\n", encoding="utf-8")
            (session,) = simulator.load(scratch)
        session_id = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
        client = Client(session.conversations[0], session_id, datetime(2026, 3, day, 9, tzinfo=UTC))
        path = Path(folder, name).with_name(f"{session_id}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [json.dumps(record, separators=(",", ":")) + "\n" for record in client.records]
        path.write_text("".join(lines), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(sys.argv[1])
