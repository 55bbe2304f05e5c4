"""The baseline file: one line for each parameter, rate and session, and a checksum of what they say."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec

from simulator.errors import InputError, UsageError
from simulator.gate.metrics import METRICS, SessionSums
from simulator.gate.snapshot import Snapshot
from simulator.transcript.files import SourceFile

FORMAT = "compaction-workbench baseline"
VERSION = 1
_REMEDY = "restore it from version control, or write it again with --update"


class DamagedBaselineError(InputError):
    """Our own file, which `--update` may therefore replace."""


def read_baseline(path: Path) -> Snapshot:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}; create it with --update.")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot be a baseline.")
    try:
        text = SourceFile(path, path.name).text()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if text.strip() and FORMAT not in text:
        raise InputError(f"{path} is not a baseline, and is left alone; name another file.")
    try:
        document = msgspec.json.decode(text, type=dict[str, Any])
        if isinstance(version := document.get("version"), int) and version > VERSION:
            raise InputError(f"{path} was written by a newer release (format {version}); upgrade.")
        snapshot = msgspec.convert(document, Snapshot)
        is_intact = document.pop("checksum", None) == _checksum(document)
    except (ValueError, RecursionError) as error:
        raise DamagedBaselineError(f"The baseline {path} is damaged ({error}); {_REMEDY}.") from None
    if not is_intact:
        raise DamagedBaselineError(f"The baseline {path} was edited or merged by hand; {_REMEDY}.")
    return snapshot


def write_baseline(snapshot: Snapshot, path: Path) -> None:
    fields = msgspec.to_builtins(snapshot)
    sessions = fields.pop("sessions")
    totals = {name: metric.of(snapshot.sessions.values()) for name, metric in METRICS.items()}
    document = {
        "format": FORMAT,
        "version": VERSION,
        # For whoever reviews the diff. A check adds up the sessions.
        "totals": {name: _rounded(total) for name, total in totals.items()},
        **fields,
        "columns": SessionSums.__struct_fields__,
        "sessions": sessions,
    }
    document["checksum"] = _checksum(document)
    entries = [f'  "{key}": {_entry(value)}' for key, value in document.items()]
    _write_whole(path, "{\n" + ",\n".join(entries) + "\n}\n")


def _write_whole(path: Path, text: str) -> None:
    """Replace a file whole or not at all."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _rounded(total: float | None) -> float | None:
    return None if total is None else int(total) if total.is_integer() else round(total, 6)


def _entry(value: Any) -> str:
    if not isinstance(value, dict) or not value:
        return json.dumps(value)
    lines = [f"    {json.dumps(key)}: {json.dumps(item)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + "\n  }"


def _checksum(document: dict[str, Any]) -> str:
    """Of the values alone: a formatter may reorder keys, change the layout, or write 3.0 as 3."""
    canonical = json.dumps(json.loads(json.dumps(document), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]
