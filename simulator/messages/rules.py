"""What providers demand of the messages of a request. The rules are from their API references and guides.

- Pairs: a reply's calls are followed at once by their results, and a result has a call.
- Ids: no two calls share an id on Claude, and a hosted tool's item keeps its own.
- Citations: each names a document or a search result that comes earlier in the request.
- Roles: on Claude the user speaks first, and a later system message stands between the user and a reply, or last.
- Cache marks: there are at most four, longer lifetimes come first, and thinking bears none.
- Thinking: it is followed by the reply that it led to.
"""

import copy
from collections.abc import Iterable
from itertools import dropwhile
from typing import Any

from simulator.core.context import MAX_BREAKPOINTS
from simulator.facts import model_facts
from simulator.messages.decoding import as_dict, decode
from simulator.messages.details import INDEX_KEYS, Source, cited_source
from simulator.messages.parts import Part

_NEED_IDS = ("reasoning", "web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "computer_call")


def broken_rules(messages: Iterable[Any], model: str) -> list[str]:
    """Why the model's provider would refuse these messages. Empty if it would take them."""
    check = RequestCheck(model)
    for part in dropwhile(lambda part: part.role == "system", decode(messages)):
        check.add(part)
    return check.problems()


class RequestCheck:
    """Takes a request's parts in order, after any leading system messages. A copy goes on from the same point."""

    def __init__(self, model: str) -> None:
        self.sources: list[Source] = []
        """What can be cited so far."""
        self._is_claude = model_facts(model).is_claude
        self._found: list[str] = []
        self._last: Part | None = None
        self._call_ids: set[str] = set()
        self._waiting: set[str] = set()
        self._running: set[str] = set()
        self._marks_s: list[float] = []

    def copy(self) -> "RequestCheck":
        other = copy.copy(self)
        vars(other).update({key: value.copy() for key, value in vars(self).items() if isinstance(value, list | set)})
        return other

    def add(self, part: Part) -> None:
        last, self._last = self._last, part
        self._check_pairs(last, part)
        if last is None or last.role != part.role:
            self._check_roles(last, part)
        details = part.details
        self.sources += details.sources
        for citation in details.citations:
            if not citation.keys().isdisjoint(INDEX_KEYS.values()) and cited_source(citation, self.sources) is None:
                self._found.append("a reply cites a document that is not in the request")
        if part.cache_ttl_s is not None:
            self._marks_s += [part.cache_ttl_s] * max(details.inner_marks, 1)
            if part.kind == "thinking":
                self._found.append("thinking bears a cache mark")
        if part.origin and part.origin.is_item and part.kind != "result":
            item = as_dict(part.origin.message)
            if item.get("type") in _NEED_IDS and not (item.get("id") or item.get("encrypted_content")):
                self._found.append(f"a {item['type']} item lacks its id")

    def problems(self) -> list[str]:
        found = [*self._found, *[f"tool call {key} has no result" for key in sorted(self._waiting)]]
        if len(self._marks_s) > MAX_BREAKPOINTS:
            found.append(f"it has more than {MAX_BREAKPOINTS} cache marks")
        if self._marks_s != sorted(self._marks_s, reverse=True):
            found.append("a 1-hour cache mark follows a 5-minute one")
        if self._last is None or self._last.kind == "thinking":
            found.append("it ends without a message")
        return list(dict.fromkeys(found))

    def _check_pairs(self, last: Part | None, part: Part) -> None:
        if part.kind == "result":
            if part.key not in self._waiting and part.key not in self._running:
                self._found.append(f"the result of tool call {part.key} does not follow that call")
            self._waiting.discard(part.key)
            (self._running.add if part.details.is_running else self._running.discard)(part.key)
        elif self._waiting and not (part.is_empty or (part.origin and part.origin.is_item)):
            # The Responses API lets other items come between.
            is_same_reply = part.role == "assistant" and last is not None and last.role == "assistant"
            self._found += [f"tool call {min(self._waiting)} is parted from its result"] * (not is_same_reply)
        if part.kind == "call":
            if self._is_claude and part.key in self._call_ids:
                self._found.append(f"two tool calls have the id {part.key}")
            self._call_ids.add(part.key)
            self._waiting.add(part.key)

    def _check_roles(self, last: Part | None, part: Part) -> None:
        if last is not None and last.kind == "thinking" and last.origin and last.origin.is_item:
            self._found.append("a reasoning item is not followed by its reply")
        if not self._is_claude:
            return
        if last is None:
            self._found += ["the first message is not the user's"] * (part.role != "user")
        elif (last.role, part.role) in (("system", "user"), ("assistant", "system")):
            self._found.append("a system message does not stand between the user's message and a reply")
