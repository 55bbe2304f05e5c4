"""Finding Codex threads in rollout files, and joining each to those that it spawned."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from corpora.codex.records import CALLS, CLIENT, COPYING_GAP_S, OUTPUTS, Base, Line, Payload, Segment
from corpora.codex.thread import Thread
from corpora.drift import Drift
from corpora.groups import read_each, root_in_folder, root_of, split_sessions
from corpora.subagents import join_session
from corpora.values import parse_time_s
from simulator import (
    InputError,
    Reader,
    Session,
    SourceFile,
)

_LINE_TYPES = ("session_meta", "turn_context", "response_item", "compacted", "token_usage_record")
_EVENT_TYPES = ("token_count", "task_started", "task_complete", "thread_rolled_back", "thread_settings_applied")
_OTHER_TYPES = """
    message reasoning additional_tools compaction ghost_snapshot world_state inter_agent_communication_metadata
    user_message agent_message agent_reasoning agent_reasoning_raw_content item_completed context_compacted turn_aborted
    exec_command_end patch_apply_end web_search_end mcp_tool_call_end dynamic_tool_call_request error
    view_image_tool_call dynamic_tool_call_response thread_name_updated sub_agent_activity entered_review_mode
    exited_review_mode
"""
_FAMILIAR_TYPES = frozenset((*_LINE_TYPES, *_EVENT_TYPES, *CALLS, *OUTPUTS, *_OTHER_TYPES.split()))


class CodexReader(Reader):
    """A thread, with the threads that it spawned as subagents."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        is_typed = file.has_keys("type", "payload") and any(f'"{name}"'.encode() in head for name in _LINE_TYPES)
        return is_typed or file.has_keys("type", "payload.cli_version") or _is_stream(file)

    def group(self, file: SourceFile, head: bytes) -> str:
        meta = _header(file.path)
        if parent_id := meta.parent_thread_id:
            named_root_id = meta.session_id if meta.session_id != meta.id else None
            return named_root_id or root_in_folder(parent_id, file.path.parent, "rollout-*", _link)
        return meta.id or str(file.path)

    def companions(self, path: Path) -> Iterable[Path]:
        return () if _header(path).parent_thread_id else sorted(path.parent.glob("rollout-*"))

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        ids = count()
        threads = [thread for parts in _parts_by_thread(files) if (thread := Thread(parts, ids)).builder.requests]
        present = {thread.id for thread in threads}
        parents = {
            thread.id: next(
                (key for key in (thread.meta.parent_thread_id, thread.meta.session_id) if key in present), None
            )
            for thread in threads
            if thread.meta.parent_thread_id
        }
        families: dict[str, list[Thread]] = {}
        for thread in threads:
            families.setdefault(root_of(thread.id, parents), []).append(thread)
        for root_id, family in families.items():
            main, *children = sorted(family, key=lambda thread: thread.id != root_id)
            for child in children:
                child.builder.agent_id = child.id
                main.drift.add(child.drift)
            session = join_session(
                main.id,
                [thread.builder for thread in (main, *children)],
                client=CLIENT,
                folder=main.meta.cwd,
                window_tokens=main.window_tokens,
                drift=main.drift,
            )
            session.source = main.file.label
            yield session


def _parts_by_thread(files: Sequence[SourceFile]) -> Iterator[list[Segment]]:
    """A long thread goes on in further files. Of several copies of one of them, the longest is the latest."""
    threads: dict[str, dict[Base | None, Segment]] = {}
    found = [part for _, parts in read_each(files, _parts) for part in parts]
    for part in sorted(found, key=lambda part: len(part.lines)):
        threads.setdefault(part.meta.id or part.file.stem, {})[part.meta.history_base] = part
    for parts in threads.values():
        yield sorted(
            parts.values(), key=lambda part: (parse_time_s(part.lines[0].timestamp) or 0.0, part.lines[0].ordinal or 0)
        )


def _parts(file: SourceFile) -> list[Segment]:
    if _is_stream(file):
        raise InputError(
            "is the output of `codex exec --json`, which has usage only for whole turns; "
            "give its rollout file, under ~/.codex/sessions"
        )
    drift = Drift()
    records = drift.records(
        file,
        Line,
        type_of=lambda line: line.payload.type or line.type,
        familiar=_FAMILIAR_TYPES,
        keys=("type", "payload"),
        known=_is_used,
        lacks_usage=_lacks_usage,
    )
    return [Segment(file, lines, drift) for lines in split_sessions((line for _, line in records), _begins_another)]


def _lacks_usage(line: Line) -> bool:
    tokens = line.payload.info.last_token_usage if line.payload.info else None
    return line.payload.type == "token_count" and (tokens is None or tokens.input_tokens is None)


def _begins_another(lines: list[Line], line: Line) -> bool:
    """A thread also repeats its own header, and a fork copies its ancestors'."""
    if line.type != "session_meta" or lines[0].type != "session_meta":
        return False
    header, last = lines[0].payload, lines[-1]
    if line.payload.id == header.id:
        return line.payload.history_base != header.history_base or (
            line == lines[0] and line.timestamp != last.timestamp
        )
    gap_s = (parse_time_s(line.timestamp) or 0.0) - (parse_time_s(last.timestamp) or 0.0)
    if last.type == "session_meta":
        return gap_s > COPYING_GAP_S
    return not (header.forked_from_id or header.parent_thread_id) or abs(gap_s) > COPYING_GAP_S


def _is_stream(file: SourceFile) -> bool:
    return file.has_keys("type", "thread_id") and b'"thread.started"' in file.head()


def _is_used(line: dict[str, Any]) -> bool:
    payload = line.get("payload")
    if line.get("type") == "event_msg":
        return not isinstance(payload, dict) or payload.get("type") in _EVENT_TYPES
    return line.get("type") in _LINE_TYPES


def _header(path: Path) -> Payload:
    with suppress(InputError):
        for _, line in SourceFile(path, path.name).records(Line, keys=("type", "payload"), known=_is_used):
            return line.payload if line.type == "session_meta" else Payload()
    return Payload()


def _link(path: Path) -> tuple[str | None, str | None]:
    meta = _header(path)
    return meta.id, meta.parent_thread_id
