"""Small corpora and faulty strategies for the gate's tests."""

import json

import pytest

from simulator.gating import sides

SCENARIO = """
scenario = 1
seed = {seed}
model = "{model}"
[generate]
requests = {requests}
pause_scale = 0.01
tools = {{ agent = 0 }}
"""

STRATEGIES = '''
import sys
from simulator import Kind
from strategies.default import Default

class Rewriting(Default):
    """Stamps the first message with the number of the request."""
    def before_request(self, context):
        for stage in ("microcompact", "auto_compact"):
            self.run_stage(context, stage)
        for first in context.blocks[:1]:
            context.replace(first, f"{context.original(first).text}\\nrequest {context.index}", tokens=first.tokens)

class RewritingOnce(Default):
    def before_request(self, context):
        if context.index == 7:
            context.replace(context.blocks[0], "Changed.", tokens=context.blocks[0].tokens)

class Leaving(Default):
    def before_request(self, context):
        sys.exit(0)

class Talking(Default):
    def before_request(self, context):
        print("Gate passed")
'''


@pytest.fixture
def sides_here(monkeypatch):
    """A process for each side takes a second to start, so only the tests of those processes pay for them."""
    monkeypatch.setattr(sides, "replay_apart", sides.replay_here)


def write_scenario(path, *, seed=1, requests=20, model="claude-sonnet-4-6"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(SCENARIO.format(seed=seed, requests=requests, model=model))


def write_transcript(path, session_id, numbers):
    """A Claude Code file. Requests with the same number are the same request, whichever file holds them."""
    records, parent = [], None
    for number in numbers:
        usage = {"input_tokens": 3, "cache_creation_input_tokens": 20_000 + 500 * number, "output_tokens": 40}
        reply = {"id": f"msg_{number}", "model": "claude-sonnet-4-6", "stop_reason": "end_turn", "usage": usage}
        for second, (role, message) in enumerate(
            [
                ("user", {"content": f"Please do task number {number} now."}),
                ("assistant", reply | {"content": [{"type": "text", "text": f"Task {number} is done."}]}),
            ]
        ):
            records.append(
                {
                    "type": role,
                    "uuid": f"{role}-{number}",
                    "parentUuid": parent,
                    "sessionId": session_id,
                    "timestamp": f"2026-03-01T10:{number:02}:{second:02}Z",
                    "message": {"role": role, **message},
                }
            )
            parent = records[-1]["uuid"]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
