"""Taking the text and the ids out of a session."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from simulator.export.outlines import Outline, outlines_of
from simulator.export.rewriting import Rewriter
from simulator.transcript.model import Block, Conversation, Event, RecordedClearing, Role, Session, Step, Tool
from simulator.transcript.walk import all_blocks

_REQUEST_SALT = "compaction-workbench request"
_PLAIN_TOOL = re.compile(r"(?!mcp)[A-Za-z]+(?:_[A-Za-z]+){0,4}")
_VOCABULARY = re.compile(r"[\w. ]{0,40}", re.ASCII)


class _Numbering(dict[Any, str]):
    """Names things by the order in which they are first seen, which says nothing of what they are."""

    def __init__(self, stem: str = "") -> None:
        super().__init__()
        self._stem = stem

    def __missing__(self, key: Any) -> str:
        self[key] = name = f"{self._stem}{len(self)}"
        return name


def scrub(session: Session) -> tuple[Session, list[Outline], int]:
    """The session with each text replaced by the number of its outline, those outlines, and the count of pieces."""
    texts, pieces = _Numbering(), _Numbering()
    scrubber = _Scrubber(texts.__getitem__, pieces.__getitem__)
    conversations = [scrubber.conversation(conversation) for conversation in session.conversations]
    # Salted with the session's opening text, which the export lacks and which stays the same as the session grows.
    opening = next((block.text for block in all_blocks(session.conversations[0]) if block.text), "")
    session_id = _salted(opening, session.id)
    scrubbed = replace(session, id=session_id, conversations=conversations, prepared=True, source="", digest="")
    return scrubbed, outlines_of(list(texts), list(pieces)), len(pieces)


def _salted(salt: str, value: str) -> str:
    return hashlib.blake2b(f"{salt}\0{value}".encode(errors="replace"), digest_size=8).hexdigest()


def _word(text: str | None) -> str | None:
    """A client's or provider's own term stays; anything that looks like prose or a path goes."""
    return text if text is None or _VOCABULARY.fullmatch(text) else "other"


class _Scrubber(Rewriter):
    def __init__(self, text: Callable[[str], str], piece: Callable[[str], str]) -> None:
        super().__init__(text, piece)
        self._calls, self._tool_names = _Numbering("call-"), _Numbering("tool-")
        self._agents, self._state_names = _Numbering("agent-"), _Numbering()

    def conversation(self, conversation: Conversation) -> Conversation:
        scrubbed = super().conversation(conversation)
        scrubbed.agent_id = self._agent(conversation.agent_id)
        if spawn := conversation.spawn:
            call_id = spawn.call_id and self._calls[spawn.call_id]
            scrubbed.spawn = replace(spawn, parent_id=self._agent(spawn.parent_id), call_id=call_id)
        for step in scrubbed.steps:
            _scrub_step(step)
        return scrubbed

    def event(self, event: Event) -> Event:
        if isinstance(event, RecordedClearing):
            event = replace(event, call_ids=frozenset(self._calls[call_id] for call_id in sorted(event.call_ids)))
        return replace(super().event(event), delay_s=round(event.delay_s, 3))

    def block(self, block: Block) -> Block:
        block = super().block(block)
        state = tuple((self._state_name(name), text) for name, text in block.state)
        return replace(block, state=state, label=_word(block.label))

    def tool(self, tool: Tool) -> Tool:
        # The name of a tool without a known role may be that of a private service.
        is_plain = tool.role is not Role.OTHER and _PLAIN_TOOL.fullmatch(tool.name)
        name = tool.name if is_plain else self._tool_names[tool.name]
        return replace(super().tool(tool), call_id=self._calls[tool.call_id], name=name)

    def _agent(self, agent_id: str | None) -> str | None:
        return None if agent_id is None else self._agents[agent_id]

    def _state_name(self, name: str) -> str:
        group, colon, _ = name.partition(":")
        return f"{group}:{self._state_names[name]}" if colon else name


def _scrub_step(step: Step) -> None:
    # The salt is shared, so that a request copied into another session is still billed once.
    step.request_id = step.request_id and _salted(_REQUEST_SALT, step.request_id)
    step.client_version, step.recorded_miss_reason = _word(step.client_version), _word(step.recorded_miss_reason)
    step.delay_s, step.first_token_s = round(step.delay_s, 3), round(step.first_token_s, 3)
    step.latency_s = round(step.latency_s, 3)
    step.result_delays_s = tuple(round(delay_s, 3) for delay_s in step.result_delays_s)
