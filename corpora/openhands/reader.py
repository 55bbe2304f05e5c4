"""Finding an OpenHands conversation's events: in one file, or in one file each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from corpora.groups import read_each
from corpora.openhands.classic import ClassicStream, first_model
from corpora.openhands.records import Event, Stats
from corpora.openhands.sdk import SdkStream
from corpora.subagents import join_session
from simulator import Reader, Session, SourceFile

_EVENT_FOLDERS = ("events", "event_cache")
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?")
_STATE_UPDATE = "ConversationStateUpdateEvent"
_STATE_FILE = "base_state"


class OpenHandsReader(Reader):
    """One session for each conversation folder, exported list of events, or line of evaluation output."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if file.stem == _STATE_FILE:
            return file.has_keys("agent.llm")
        return any(
            file.has_keys(f"{inside}source", f"{inside}timestamp", f"{inside}{key}")
            for inside in ("", "history.", "trajectory.")
            for key in ("args", "observation", "kind")
        )

    def group(self, file: SourceFile, head: bytes) -> str:
        return str(_conversation_folder(file) or file.path)

    def companions(self, path: Path) -> Iterable[Path]:
        return sorted(path.parent.glob("events/*")) if path.name.startswith(_STATE_FILE) else ()

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        if folder := _conversation_folder(files[0]):
            parts = read_each(sorted(files, key=_position), lambda file: list(_records(file)))
            yield _session(folder.name, [event for _, events in parts for event in events])
            return
        events = []
        for record in _records(files[0]):
            if whole := record.history or record.trajectory:
                yield _session(str(record.instance_id or files[0].stem), whole)
            else:
                events.append(record)
        yield _session(files[0].stem, events)


def _conversation_folder(file: SourceFile) -> Path | None:
    if file.stem == _STATE_FILE:
        return file.path.parent
    is_event = file.path.parent.name in _EVENT_FOLDERS and _EVENT_FILE.fullmatch(file.stem)
    return file.path.parent.parent if is_event else None


def _position(file: SourceFile) -> int:
    match = _EVENT_FILE.fullmatch(file.stem)
    return int(match[1]) if match else -1


def _records(file: SourceFile) -> Iterator[Event]:
    # Of the SDK's state updates, which can each repeat the whole state, only the running totals matter.
    for number, event in file.records(Event, keys=("source", "timestamp")):
        if event.kind != _STATE_UPDATE or event.key == "stats":
            try:
                _keep_totals([event, *(event.history or event.trajectory or ())])
            except msgspec.ValidationError as error:
                file.report(number, f"malformed stats: {error}")
            yield event


def _keep_totals(events: list[Event]) -> None:
    for event in events:
        if event.kind == _STATE_UPDATE and event.key == "stats":
            event.stats, event.value = msgspec.convert(event.value, Stats, strict=False), None
            for metrics in event.stats.usage_to_metrics.values():
                metrics.token_usages = None


def _session(session_id: str, events: list[Event]) -> Session:
    if any(event.kind for event in events):
        state = next((event for event in events if event.source is None and event.agent), None)
        return join_session(session_id, SdkStream(state).read(events))
    return join_session(session_id, ClassicStream(first_model(events)).read(events))
