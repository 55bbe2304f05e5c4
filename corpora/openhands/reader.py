"""Finding an OpenHands conversation's events: in one file, or in one file each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from corpora.drift import Drift
from corpora.groups import read_each, split_sessions
from corpora.openhands.classic import ClassicStream, first_model
from corpora.openhands.records import Event, Metrics, Stats, Workspace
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
        for number, part in enumerate(split_sessions(events, _begins_another), 1):
            yield _session(files[0].stem if number == 1 else f"{files[0].stem}#{number}", part)


def _begins_another(events: list[Event], event: Event) -> bool:
    """Version 0.x numbers events from 0. In the SDK a system prompt opens a conversation."""
    if event.kind == "SystemPromptEvent" and not event.parent_id:
        prompts = [one.id for one in events if one.kind == event.kind]
        return bool(prompts) and event.id not in prompts
    return isinstance(event.id, int) and event.id == events[0].id and event.timestamp != events[0].timestamp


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
        if event.kind == _STATE_UPDATE and event.key != "stats":
            event.value = None  # It may still be another event's parent.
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
    state = next((event for event in events if event.source is None and event.agent), None)
    stream = SdkStream(state) if any(event.kind for event in events) else ClassicStream(first_model(events))
    totals, drift = _totals(state, events), Drift()
    drift.logged_prompt_tokens = sum(
        [one.accumulated_token_usage.prompt_tokens for one in totals if one.accumulated_token_usage]
    )
    return join_session(
        session_id,
        [stream.read(events)],
        client="openhands",
        folder=state.workspace.working_dir if state and isinstance(state.workspace, Workspace) else None,
        logged_cost_usd=sum([one.accumulated_cost or 0.0 for one in totals]),
        drift=drift,
    )


def _totals(state: Event | None, events: list[Event]) -> list[Metrics]:
    """The client's last running total of each account."""
    for event in (*([state] if state else ()), *reversed(events)):
        if event.stats and event.stats.usage_to_metrics:
            return list(event.stats.usage_to_metrics.values())
        if event.llm_metrics:
            return [event.llm_metrics]
    return []
