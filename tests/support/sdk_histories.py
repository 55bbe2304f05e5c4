"""Histories with every kind of block, and a provider that refuses what a real one would.

The checks are written apart from `simulator.messages.rules`, and from the plain data, so that each tests the other.
"""

import base64
import copy
from functools import cache
from itertools import pairwise
from typing import get_args, get_origin, get_type_hints

from support.live_support import lines, user

MARK = {"type": "ephemeral"}


def items(messages):
    for message in messages:
        content = message.get("content")
        for item in [{"type": "text", "text": content}] if isinstance(content, str) else content or ():
            yield message["role"], item


def sources(messages, kind):
    blocks = [one for _, item in items(messages) for one in (item, *_inner(item))]
    return [block for block in blocks if block["type"] == kind]


def _inner(item):
    return item["content"] if item["type"] == "tool_result" and isinstance(item.get("content"), list) else []


class Claude:
    """Answers a request with a random round, and remembers what each thought was written after."""

    def __init__(self, chance, checks_thinking):
        self.chance, self.checks_thinking = chance, checks_thinking
        self.bound, self.running, self.has_loaded, self.number = {}, [], False, 0

    def check(self, messages):
        flat = list(items(messages))
        turns = [[role, []] for (before, _), (role, _) in pairwise([(None, None), *flat]) if role != before]
        place = -1
        for (before, _), (role, item) in pairwise([(None, None), *flat]):
            place += role != before
            turns[place][1].append(item)
        assert turns[0][0] == "user" and turns[-1][0] != "assistant"
        roles = [message["role"] for message in messages]
        assert not {("system", "user"), ("system", "system"), ("assistant", "system")} & set(pairwise(roles))
        running, hosted, loaded, ids = set(), set(), set(), []
        for (_, before), (_, after) in pairwise([["user", []], *turns]):
            calls = {item["id"] for item in before if item["type"] == "tool_use"}
            results = [item for item in after if item["type"] == "tool_result"]
            answered = {item["tool_use_id"] for item in results}
            assert calls <= answered <= calls | running and after[: len(results)] == results
            running |= {item["tool_use_id"] for item in results if item.get("status") == "running"}
        before, written = [], []
        for role, item in flat:
            kind = item["type"]
            assert kind != "text" or item["text"].strip()
            hosted ^= {item["id"]} if kind == "server_tool_use" else set()
            if kind == "web_search_tool_result":
                hosted.remove(item["tool_use_id"])
            loaded |= {one["tool_name"] for one in _inner(item) if one["type"] == "tool_reference"}
            if kind == "tool_use":
                ids.append(item["id"])
                assert item["name"] != "deferred" or "deferred" in loaded or item["id"] not in self.needs_reference
                assert item["input"].keys() in ({"path", "mode"}, set())
            if kind == "thinking" and self.checks_thinking:
                assert self.bound[item["signature"]] == before
            for citation in item.get("citations", ()) if kind == "text" else ():
                source = "document" if "document_index" in citation else "search_result"
                assert sources(written, source)[citation[f"{source}_index"]]["title"] == citation["cited_text"]
            written.append({"role": role, "content": [item]})
            before += [(role, _unmarked(item))] * (kind != "thinking")
        assert not hosted and len(ids) == len(set(ids))
        marks = [one["cache_control"] for _, item in flat for one in (item, *_inner(item)) if "cache_control" in one]
        assert len(marks) <= 4
        return before

    needs_reference = frozenset()

    def answer(self, messages):
        chance, self.number = self.chance, self.number + 1
        number, maybe = self.number, lambda share: chance.random() < share
        self.bound[f"s{number}"] = copy.deepcopy(self.check(messages))
        reply = [{"type": "thinking", "thinking": lines("hm", 900), "signature": f"s{number}"}] * maybe(0.6)
        if maybe(0.2):
            page = {"type": "web_search_result", "url": "u", "title": "t", "encrypted_content": "x" * 4000}
            reply.append({"type": "server_tool_use", "id": f"srv{number}", "name": "web_search", "input": {}})
            reply.append({"type": "web_search_tool_result", "tool_use_id": f"srv{number}", "content": [page]})
        reply.append(said := {"type": "text", "text": lines(f"say{number}", chance.choice((30, 2000)))})
        if documents := sources(messages, "document"):
            at = chance.randrange(len(documents))
            span = {"start_char_index": 0, "end_char_index": 1, "document_title": None, "document_index": at}
            said["citations"] = [{"type": "char_location", "cited_text": documents[at]["title"], **span}]
        is_loaded = any(one["tool_name"] == "deferred" for one in sources(messages, "tool_reference"))
        answers = []
        for call in range(chance.choice((0, 1, 1, 1, 2))):
            key, name = f"t{number}_{call}", chance.choice(["Bash", "Read", "deferred" if is_loaded else "Bash"])
            self.needs_reference |= {key}
            arguments = {"path": f"src/m{number}.py", "mode": lines("arg", chance.choice((5, 900)))}
            reply.append({"type": "tool_use", "id": key, "name": name, "input": arguments})
            answers.append({"type": "tool_result", "tool_use_id": key, "content": self._content()})
            if maybe(0.1):
                answers[-1]["status"] = "running"
        if self.running and maybe(0.3):
            answers.append({"type": "tool_result", "tool_use_id": self.running.pop(), "status": "completed"})
        self.running += [one["tool_use_id"] for one in answers if one.get("status") == "running"]
        if not answers or maybe(0.1):
            answers += [self._document()] * maybe(0.4) + [{"type": "text", "text": f"Question {number}."}]
        rule = [{"role": "system", "content": f"Rule {number}."}] * maybe(0.15)
        return [{"role": "assistant", "content": reply}, user(answers), *rule]

    def _document(self):
        name = f"doc{self.chance.random()}"
        source = {"type": "text", "media_type": "text/plain", "data": lines(name, 3000)}
        return {"type": "document", "title": name, "source": source, "citations": {"enabled": True}}

    def _content(self):
        text = {"type": "text", "text": lines(f"out{self.number}", self.chance.choice((20, 4000, 9000)))}
        found = {"type": "search_result", "source": "s", "title": "t", "content": [text]}
        image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
        reference = {"type": "tool_reference", "tool_name": "deferred"}
        choices = [text["text"]] * 4 + [[text, image], [found], [self._document()], [reference]]
        return self.chance.choice([*choices, [text | {"cache_control": MARK}]])


def _unmarked(item):
    item = {key: value for key, value in item.items() if key != "cache_control"}
    return item | {"content": list(map(_unmarked, _inner(item)))} if _inner(item) else item


class Gpt:
    """The same for the Responses API."""

    def __init__(self, chance, checks_thinking=False):
        self.chance, self.number, self.thought_of = chance, 0, {}

    def check(self, sent):
        waiting, ids = set(), set()
        for item, following in pairwise([*sent, {}]):
            kind = item.get("type", "message")
            assert item.get("id") not in self.thought_of or self.thought_of[item["id"]] in ids
            assert kind not in ("web_search_call", "reasoning", "mcp_approval_request") or item["id"]
            assert kind != "reasoning" or (following and following.get("role") not in ("user", "developer"))
            assert kind != "mcp_approval_response" or item["approval_request_id"] in ids
            ids.add(item.get("id"))
            if kind.endswith("_output"):
                waiting.remove(item["call_id"])
            elif "call_id" in item:
                waiting.add(item["call_id"])
        assert not waiting and sent[-1].get("role") != "assistant"

    def answer(self, sent):
        self.check(sent)
        chance, self.number = self.chance, self.number + 1
        number, text = self.number, lines(f"out{self.number}", chance.choice((20, 4000, 9000)))
        call, done = {"id": f"c{number}", "call_id": f"call{number}"}, {"call_id": f"call{number}"}
        secret = base64.b64encode(chance.randbytes(2000)).decode()
        thought = [{"type": "reasoning", "id": f"rs{number}", "summary": [], "encrypted_content": secret}]
        search = {"type": "web_search_call", "id": f"ws{number}", "status": "completed", "action": {"type": "search"}}
        output = [{"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
        patch = {"type": "update_file", "path": "a.py", "diff": text}
        screen = {"type": "computer_screenshot", "image_url": "https://example.com/a.png"}
        checks = {"pending_safety_checks": [], "status": "completed"}
        approval = {"id": f"c{number}", "arguments": "{}", "name": "n", "server_label": "s"}
        reply, answer = chance.choice(
            [
                ({"type": "function_call", "name": "Bash", "arguments": "{}", **call}, {"output": text}),
                ({"type": "custom_tool_call", "name": "patch", "input": text, **call}, {"output": "ok"}),
                ({"type": "shell_call", "action": {"commands": [text[:300]]}, **call}, {"output": output}),
                ({"type": "apply_patch_call", "operation": patch, "status": "completed", **call}, {"status": "failed"}),
                ({"type": "computer_call", "action": {"type": "screenshot"}, **checks, **call}, {"output": screen}),
                ({"type": "clock_call", **call}, {"id": f"o{number}", "output": text}),
                ({"type": "mcp_approval_request", **approval}, None),
                ({"role": "assistant", "content": text}, None),
            ]
        )
        if answer is not None:
            answer = {"type": f"{reply['type']}_output", **done, **answer}
        elif "role" in reply:
            answer = user(f"Question {number}.")
        else:
            answer = {"type": "mcp_approval_response", "approval_request_id": f"c{number}", "approve": True}
        replies = [*[search] * (chance.random() < 0.3), reply]
        if chance.random() < 0.7:
            self.thought_of |= {item["id"]: f"rs{number}" for item in replies if "id" in item}
            replies[:0] = thought
        return [*replies, answer, *[{"role": "developer", "content": f"Rule {number}."}] * (chance.random() < 0.15)]


@cache
def required_keys(union):
    """For each type of block in one of the SDKs' unions, the alternatives of the keys that it requires."""
    found = {}
    for member in get_args(union):
        hints = get_type_hints(member, include_extras=True) if hasattr(member, "__total__") else {}
        required = {key for key, hint in hints.items() if getattr(get_origin(hint), "_name", "") == "Required"}
        for name in get_args(get_type_hints(member).get("type")) if hints else ():
            found.setdefault(name, []).append(required)
    return found
