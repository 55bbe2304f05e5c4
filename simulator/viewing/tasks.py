"""What each conversation of a session was asked to do, in its own first words."""

import re
from itertools import islice

from msgspec import Struct

from simulator.pages.rendering import encodable
from simulator.replay.probes import Probe
from simulator.transcript.model import Conversation, Input, Kind, Session

_MAX_CHARS = 160
_MARKUP = re.compile(r"</?[a-z]+[-_][\w-]+>")
"""Such as `<command-name>`, in which clients wrap what the user typed."""


class TaskRow(Struct, gc=False):
    """It names no request, so it stays whoever is billed for the first one."""

    agent_id: str | None
    index: int
    conversation: str | None
    task: str


class Tasks(Probe):
    """Its table holds transcript text, so it is never stored."""

    table = "tasks"
    row_type = TaskRow

    def on_session(self, session: Session) -> None:
        steps = (step for one in session.conversations for step in one.steps)
        awaited = {one.spawn.call_id for one in session.conversations if one.spawn}
        calls = (block.tool for step in (steps if awaited else ()) for block in step.reply if block.tool)
        described = {call.call_id: call.arguments.get("description") for call in calls if call.call_id in awaited}
        for one in session.conversations:
            text = (one.spawn and described.get(one.spawn.call_id or "")) or _first_message(one)
            words = " ".join(_MARKUP.sub(" ", str(text)[: 10 * _MAX_CHARS]).split())
            task = words if len(words) <= _MAX_CHARS else f"{words[: _MAX_CHARS - 1]}…"
            self.rows.append(TaskRow(None, -1, one.agent_id, encodable(task)))


def _first_message(conversation: Conversation) -> str:
    """Of the first few, one that the user wrote is better than a command."""
    events = (event for step in conversation.steps for event in step.events if isinstance(event, Input))
    texts = (block.text for event in events for block in event.blocks if block.kind is Kind.USER and block.text.strip())
    return min(islice(texts, 3), key=lambda text: _MARKUP.match(text.lstrip()) is not None, default="")
