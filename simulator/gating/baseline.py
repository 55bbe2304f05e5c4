"""The baseline file: one line for each parameter, rate and session, and a checksum of what they say."""

import hashlib
import json
from stat import S_ISREG
from typing import Any

import msgspec

from simulator.errors import InputError, UsageError
from simulator.gating.measured_side import VERSION, MeasuredSide
from simulator.gating.metrics import METRICS, SessionSums
from simulator.outputs import FileKind, PathLike, user_path, write_file
from simulator.transcript.files import SourceFile

FORMAT = "compaction-workbench baseline"
BASELINE = FileKind("a baseline", rb'"format"\s*:\s*"%s"' % FORMAT.encode())
_REMEDY = "restore it from version control, or write it again with --update"


class DamagedBaselineError(InputError):
    """Our own file, which `--update` may therefore replace."""


def read_baseline(path: PathLike) -> MeasuredSide:
    file = user_path(path)
    try:
        if not S_ISREG(file.stat().st_mode):
            raise InputError("not a regular file, so it cannot be a baseline.")
        text = SourceFile(file, file.name).text()
    except FileNotFoundError:
        raise InputError(f"There is no baseline at {path}; create it with --update.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if text.strip() and FORMAT not in text:
        raise InputError(f"{path} is not a baseline, and is left alone; name another file.")
    try:
        document = msgspec.json.decode(text, type=dict[str, Any])
        if isinstance(version := document.get("version"), int) and version > VERSION:
            raise InputError(f"{path} was written by a newer release (format {version}); upgrade.")
        side = msgspec.convert(document, MeasuredSide)
        is_intact = document.pop("checksum", None) == _checksum(document)
    except (ValueError, RecursionError, UsageError) as error:
        raise DamagedBaselineError(f"The baseline {path} is damaged ({error}); {_REMEDY}.") from None
    if not is_intact:
        raise DamagedBaselineError(f"The baseline {path} was edited or merged by hand; {_REMEDY}.")
    return side


def write_baseline(side: MeasuredSide, path: PathLike) -> None:
    fields = msgspec.to_builtins(side)
    sessions = fields.pop("sessions")
    totals = {name: metric.of(side.sessions.values()) for name, metric in METRICS.items()}
    document = {
        "format": FORMAT,
        "version": side.version,
        # For whoever reviews the diff. A check adds up the sessions.
        "totals": {name: _rounded(total) for name, total in totals.items()},
        **fields,
        "columns": SessionSums.__struct_fields__,
        "sessions": sessions,
    }
    document["checksum"] = _checksum(document)
    entries = [f'  "{key}": {_entry(value)}' for key, value in document.items()]
    write_file(path, "{\n" + ",\n".join(entries) + "\n}\n", BASELINE)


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
