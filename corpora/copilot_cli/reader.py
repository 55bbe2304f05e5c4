"""Finding Copilot CLI's sessions, and their usage where only its database has that."""

import heapq
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from corpora.copilot_cli.conversation import AgentConversation
from corpora.copilot_cli.records import USAGE, Call, Data, Event
from corpora.databases import database_files, database_of, has_columns, open_database
from corpora.drift import Drift
from corpora.groups import read_each, split_sessions
from corpora.subagents import join_session
from corpora.values import parse_time_s
from simulator import Reader, Session, Skip, SourceFile, Step, depends_on, model_facts
from simulator.messages import LIFETIMES_S

_OWN_TYPES = re.compile(rb'"type"\s*:\s*"(?:session\.start|user\.message|assistant\.(?:message|turn_start))"')
_USED_TYPES = frozenset(
    (
        *("session.start", "session.resume", "session.model_change", "session.shutdown", USAGE, "subagent.started"),
        *("user.message", "system.message", "system.notification", "assistant.message", "tool.execution_complete"),
        *("session.compaction_start", "session.compaction_complete"),
    )
)
_OTHER_TYPES = """
    assistant.turn_start assistant.turn_end assistant.reasoning tool.execution_start tool.user_requested abort
    hook.start hook.end permission.requested permission.completed skill.invoked subagent.completed subagent.failed
    session.error session.info session.warning session.usage_checkpoint session.permissions_changed session.truncation
    session.context_changed session.mode_changed session.plan_changed session.task_complete session.title_changed
"""
_FAMILIAR_TYPES = _USED_TYPES | frozenset(_OTHER_TYPES.split())
_STORE, _TABLE = "session-store.db", "assistant_usage_events"
_ONLY_USAGE = "holds only Copilot CLI's usage; the sessions are in the folder `session-state` beside it"
_HOUR_S = LIFETIMES_S["1h"]
_COLUMNS = {
    "model": "model",
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadTokens",
    "cache_write_tokens": "cacheWriteTokens",
    "initiator": "initiator",
}


class CopilotCliReader(Reader):
    """A session for each `events.jsonl`. Logs without usage of their own are read together with the database."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if database := database_of(file):
            return has_columns(database, **{_TABLE: ("session_id", "agent_id", "created_at", *_COLUMNS)})
        return file.has_keys("type", "data", "id", "timestamp") and (
            file.has_keys("data.sessionId", "data.producer") or bool(_OWN_TYPES.search(head))
        )

    def group(self, file: SourceFile, head: bytes) -> str:
        return str(database_of(file) or _store_needed_by(file) or file.path)

    def companions(self, path: Path) -> Iterable[Path]:
        file = SourceFile(path, path.name)
        return database_files(store) if (store := database_of(file) or _store_needed_by(file)) else ()

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        logs = [file for file in files if not database_of(file)]
        stored: dict[str, list[Event]] = {}
        for file in files:
            if not logs:
                file.skips.append(Skip(file.label, None, _ONLY_USAGE, damage=False))
            elif database_of(file) == file.path:
                stored = _stored_usage(file)
        for file, (parts, drift) in read_each(logs, _events):
            for events in parts:
                session_id = events[0].data.session_id or file.path.parent.name
                session = _session(session_id, _with_usage(events, stored.get(session_id, [])), drift)
                session.source, session.digest = file.label, f"{file.digest:08x}"
                yield session


def _store_needed_by(file: SourceFile) -> Path | None:
    store = file.path.parent.parent.parent / _STORE
    if USAGE.encode() in file.head():
        return None
    depends_on(store)
    return store if store.is_file() else None


def _events(file: SourceFile) -> tuple[list[list[Event]], Drift]:
    drift = Drift()
    records = drift.records(
        file,
        Event,
        type_of=lambda event: event.type,
        familiar=_FAMILIAR_TYPES,
        keys=("type", "data", "timestamp"),
        known=lambda value: value.get("type") in _USED_TYPES,
        lacks_usage=lambda event: event.type == USAGE and not (event.data.usage and event.data.usage.usage),
    )
    return list(split_sessions((event for _, event in records), lambda _, event: event.type == "session.start")), drift


def _stored_usage(file: SourceFile) -> dict[str, list[Event]]:
    """By session, the events that newer versions would have logged. No other table is read."""
    events: dict[str, list[Event]] = {}
    query = f"SELECT rowid, session_id, agent_id, created_at, {', '.join(_COLUMNS)} FROM {_TABLE} ORDER BY rowid"
    with open_database(file.path) as connection:
        for number, session_id, agent_id, created, *values in connection.execute(query):
            call = file.value(number, msgspec.json.encode(dict(zip(_COLUMNS.values(), values, strict=True))), Call)
            if call and call.initiator != "compaction":
                events.setdefault(session_id, []).append(Event(USAGE, Data(usage=call), None, created, agent_id))
    return events


def _with_usage(events: list[Event], stored: list[Event]) -> list[Event]:
    """Put each stored call before its reply: one for one if they are as many, and otherwise by their times.

    A session that was resumed after an upgrade logs its own usage from then on.
    """
    end = next((place for place, event in enumerate(events) if event.type == USAGE), len(events))
    earlier, logged = events[:end], sum(event.type == USAGE for event in events)
    replies = [event for event in earlier if event.type == "assistant.message"]
    stored = stored[: max(len(stored) - logged, 0)] if replies else []
    if len(stored) != len(replies):
        merged = heapq.merge(stored, earlier, key=lambda event: parse_time_s(event.timestamp) or 0.0)
        return [*merged, *events[end:]]
    calls, paired = iter(stored), []
    for event in earlier:
        if event.type == "assistant.message":
            paired.append(Event(USAGE, next(calls).data, agent_id=event.agent))
        paired.append(event)
    return [*paired, *events[end:]]


def _set_lifetimes(steps: list[Step], events: list[Event]) -> None:
    """A checkpoint follows the requests that it describes, and gives each model's lifetime."""
    states = (state for event in events for state in event.data.model_cache_state or ())
    ttls_s = {state.model_id: state.cache_ttl_seconds for state in states}
    for step in steps:
        if ttls_s.get(step.model) == _HOUR_S and model_facts(step.model).is_claude:
            step.ttl_s = _HOUR_S
            step.usage = step.usage and replace(step.usage, cache_write_1h_tokens=step.usage.cache_write_tokens)


def _session(session_id: str, events: list[Event], file_drift: Drift) -> Session:
    ids, start, drift = count(), events[0].data, Drift()
    drift.add(file_drift)
    main = AgentConversation(ids, None, "unknown", start.copilot_version)
    agents: dict[str | None, AgentConversation] = {None: main}
    parent_calls, seen_ids = {}, set()
    for event in events:
        if event.id is not None and event.id in seen_ids:
            continue
        seen_ids.add(event.id)
        if event.agent not in agents:
            agents[event.agent] = AgentConversation(ids, event.agent, main.model, start.copilot_version)
            parent_calls[event.agent or ""] = (
                event.data.parent_tool_call_id or event.data.tool_call_id or event.agent or ""
            )
        agents[event.agent].add(event)
        if event.type == "session.shutdown":
            total_tokens = sum(metrics.usage.input_tokens for metrics in (event.data.model_metrics or {}).values())
            drift.logged_prompt_tokens = max(drift.logged_prompt_tokens, total_tokens)
    for agent in agents.values():
        agent.end()
    _set_lifetimes([request.step for agent in agents.values() for request in agent.builder.requests], events)
    peak_tokens = max((one.step.usage.prompt_tokens for one in main.builder.requests if one.step.usage), default=0)
    return join_session(
        session_id,
        [agent.builder for agent in agents.values()],
        client="copilot-cli",
        folder=start.context.cwd if start.context else None,
        window_tokens=main.window_tokens if peak_tokens <= (main.window_tokens or 0) else None,
        drift=drift,
        parent_calls=parent_calls,
    )
