"""The output of `opencode run --format json`: the finished parts of each reply, without the prompt or the model."""

from msgspec import Struct, field

from corpora.opencode.records import Export, Info, Message, Part, SessionInfo, Times
from corpora.values import Time
from simulator import SourceFile


class _Event(Struct, gc=False):
    type: str
    session_id: str = field(name="sessionID")
    timestamp: Time = None
    part: Part | None = None


def is_stream(file: SourceFile) -> bool:
    return file.has_keys("type", "sessionID", "part.messageID")


def read_stream(file: SourceFile) -> list[Export]:
    """Each session as far as its export can be rebuilt."""
    exports: dict[str, Export] = {}
    for _, event in file.records(_Event, keys=("type", "sessionID")):
        if (part := event.part) is None:
            continue
        messages = exports.setdefault(event.session_id, Export(SessionInfo(event.session_id), [], True)).messages
        if not messages or messages[-1].info.id != part.message_id:
            if messages and part.metadata and part.metadata.compaction_continue:
                messages[-1].info.summary = True
            role = "user" if part.synthetic else "assistant"
            messages.append(Message(Info(part.message_id, role, time=Times(event.timestamp))))
        message = messages[-1]
        message.parts.append(part)
        if part.type == "step-finish":
            message.info.tokens, message.info.time.completed = part.tokens, event.timestamp
            message.info.cost = (message.info.cost or 0.0) + (part.cost or 0.0)
    return list(exports.values())
