"""What the JavaScript of a plug-in does, and the client around it, without either."""

import io
import json
import time

from simulator.plugging.serving import Server
from simulator.plugging.settings import Settings

MODEL = "claude-opus-4-6"
SUMMARY = "Each part so far was read. " * 60
VERSIONS = {"claude-code": "2.1.358", "pi": "1.10.0"}


class ToyClient:
    """Holds rows in the client's own form, reports them to a `Server`, and applies its cuts."""

    def __init__(self, client, strategy="adaptive", *, window_tokens=200_000, **settings):
        self.client, self.window_tokens, self.conversation = client, window_tokens, "one"
        self.settings = Settings(client=client, strategy=strategy, folder=".", **settings)
        self.rows, self.steps, self.questions = [], [], []
        self.attached = {}
        """By call, what Claude Code sends after its result."""
        self.summary, self.version, self._entries = SUMMARY, VERSIONS[client], 0
        self.restart()

    def restart(self):
        self._server, self._known = Server(self.settings, self, self), []

    def say(self, text):
        self._add("user", [{"type": "text", "text": text}])

    def reply(self, text, *calls, has_image=False):
        """Each call is its id, its command and its result."""
        tokens = 5000 + len(self.text) // 3
        self.steps.append({"at_s": time.time(), "input": 0, "read": tokens - 10, "write": 10, "write_1h": 0})
        self.steps[-1]["output"] = 40 + len(text) // 3
        uses = [{"type": "toolCall", "id": key, "name": "Bash", "arguments": {"command": one}} for key, one, _ in calls]
        self._add("assistant", [{"type": "thinking", "thinking": "So."}, {"type": "text", "text": text}, *uses])
        for key, _, output in calls:
            if self.client == "pi":
                self._add("toolResult", [{"type": "text", "text": output}, *[{"type": "image"}] * has_image])
                self.rows[-1]["toolCallId"] = key
            else:
                result = {"tool_use_id": key, "text": output, "isError": False, "hasImage": has_image}
                self.rows.append(_row("user", toolResults=[result]))

    @property
    def text(self):
        """All that the history says."""
        return "".join(_strings(self.rows))

    def report(self, chance="free", *, applies=True):
        kept = next((at for at, (old, new) in enumerate(zip(self._known, self.rows, strict=False)) if old != new), None)
        kept = min(len(self._known), len(self.rows)) if kept is None else kept
        event = {"type": "event", "version": self.version, "conversation": self.conversation, "model": MODEL}
        event |= {"window_tokens": self.window_tokens, "kept": kept, "rows": self.rows[kept:], "chance": chance}
        self._line, self.steps, self._known = json.dumps(event | {"steps": self.steps}).encode(), [], list(self.rows)
        self._server.serve()
        if applies and "edits" in self._answer:
            (self._append_entries if self.client == "pi" else self._replace_rows)(self._answer["edits"])
        return self._answer

    # The server's two streams.
    def __iter__(self):
        return iter(io.BytesIO(self._line))

    def readline(self):
        if "lookUp" in self._answer:
            return json.dumps(self.attached)
        self.questions.append(self._answer["summarise"])
        return json.dumps(self.summary)

    def write(self, line):
        self._answer = json.loads(line)

    def flush(self):
        pass

    def _add(self, role, parts):
        if self.client == "pi":
            self._entries += 1
            self.rows.append({"id": f"e{self._entries}", "role": role, "content": parts})
            return
        for part in parts:
            uses = (
                [{"tool_use_id": part["id"], "tool": part["name"], "input": part["arguments"]}] if "id" in part else []
            )
            self.rows.append(_row(role, text=part.get("text", ""), toolUses=uses))

    def _replace_rows(self, edits):
        self.rows = [self.rows[edit] if isinstance(edit, int) else _row(**edit) for edit in edits]

    def _append_entries(self, entries):
        for entry in entries:
            ids = [row["id"] for row in self.rows]
            if entry["type"] == "compaction":
                self._entries += 1
                head = {"id": f"e{self._entries}", "role": "compactionSummary", "written": entry["details"]["plugIn"]}
                self.rows = [head, *self.rows[ids.index(entry["firstKeptEntryId"]) :]]
            elif entry["replacement"] is None:
                del self.rows[ids.index(entry["targetId"])]
            else:
                row = self.rows[at := ids.index(entry["targetId"])]
                parts = [
                    row["content"][one] if isinstance(one, int) else one for one in entry["replacement"]["content"]
                ]
                self.rows[at] = row | {"content": parts}


def _row(role, text="", toolUses=(), toolResults=()):
    results = [{"hasImage": False} | result for result in toolResults]
    return {"role": role, "text": text, "toolUses": list(toolUses), "toolResults": results}


def _strings(value):
    if isinstance(value, dict):
        value = [part for key, part in value.items() if key not in ("role", "type", "id")]
    if isinstance(value, list):
        return [text for part in value for text in _strings(part)]
    return [value] if isinstance(value, str) else []
