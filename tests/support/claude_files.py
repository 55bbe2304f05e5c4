"""Writing Claude Code transcripts, record by record."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from support import MODEL

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


class Transcript:
    """Each record follows the one before by a second, unless `after_s` says otherwise."""

    def __init__(self, session_id="s", *, at_s=0, name=None, **shared):
        self.records, self.at_s, self.last_uuid = [], at_s, None
        self.name = name or session_id
        self.shared = {"sessionId": session_id, "version": "2.1.50", "isSidechain": False} | shared
        self._numbers = count()

    def add(self, kind, *, after_s=1, **fields):
        self.at_s += after_s
        uuid = f"{self.name}-{next(self._numbers)}"
        timestamp = (START + timedelta(seconds=self.at_s)).isoformat().replace("+00:00", "Z")
        record = {"parentUuid": self.last_uuid, "type": kind, "uuid": uuid, "timestamp": timestamp}
        self.records.append(record | self.shared | fields)
        self.last_uuid = uuid
        return self

    def user(self, content="Please fix the parser.", **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def result(self, call_id, content="ok", **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": content}], **fields)

    def assistant(self, message_id, block="Done.", usage=(3, 0, 5000, 20), *, model=MODEL, stop="end_turn", **fields):
        """One line of a reply. `usage` is uncached, read, write and output, then perhaps the 1-hour write."""
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        recorded = dict(zip(names, usage, strict=False))
        if len(usage) > 4:
            recorded["cache_creation"] = {
                "ephemeral_1h_input_tokens": usage[4],
                "ephemeral_5m_input_tokens": usage[2] - usage[4],
            }
        content = [{"type": "text", "text": block} if isinstance(block, str) else block]
        message = {"id": message_id, "model": model, "content": content, "stop_reason": stop, "usage": recorded}
        return self.add("assistant", message=message | fields.pop("message", {}), **fields)

    def loop(self, requests, *, first_tokens=5000, growth_tokens=500):
        """A user's message, then tool rounds whose prompts grow evenly and read the one before."""
        self.user()
        for number in range(requests):
            key = f"{self.name}-{len(self.records)}"
            cached = first_tokens + (number - 1) * growth_tokens
            usage = (0, cached, growth_tokens, 50) if number else (0, 0, first_tokens, 50)
            self.assistant(f"msg-{key}", use(f"call-{key}", command=f"make step{number}"), usage, stop="tool_use")
            self.result(f"call-{key}", f"output of step {number}\n" * (growth_tokens // 8))
        return self

    @property
    def lines(self):
        return [json.dumps(record, separators=(",", ":")).encode() for record in self.records]

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\n".join(self.lines) + b"\n")
        return path


def use(call_id, name="Bash", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def write_corpus(folder, sessions=4, *, padded=False):
    """Sessions of 5, 6, 7... requests. Padding makes each too large to share a task, whatever the configurations."""
    for number in range(sessions):
        transcript = Transcript(f"s{number}").loop(5 + number)
        if padded:
            transcript.add("progress", padding=" " * (9 << 20))
        transcript.write(folder / f"s{number}.jsonl")
    return folder
