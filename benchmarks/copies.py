"""Larger corpora made from a given one."""

import hashlib
import re
from pathlib import Path

_UUID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_IDS = re.compile(rb"(\b(?:msg|req|toolu|resp|call)_)([0-9A-Za-z_]{12,})|(" + _UUID + rb")")
_ID_KEYS = rb"id|uuid|parentUuid|parentId|requestId|tool_use_id|parentToolUseID|call_id|tool_call_id|toolCallId"
_ID_FIELDS = re.compile(rb'("(?:' + _ID_KEYS + rb')": ?")([^"\\]+)(?=")')


def with_fresh_ids(data: bytes, copy_number: int) -> bytes:
    """So that no tool takes the copy for a duplicate. Ids of a known shape keep it, and others get a suffix."""

    def fresh(match: re.Match[bytes]) -> bytes:
        kind, old = (match[1], match[2]) if match[2] else (b"", match[3])
        digits = hashlib.shake_128(b"%d%s" % (copy_number, old)).hexdigest(len(old)).encode()
        return kind + bytes(kept if kept == ord("-") else new for kept, new in zip(old, digits, strict=False))

    def suffixed(match: re.Match[bytes]) -> bytes:
        return match[0] if _IDS.search(match[2]) else b"%s-%d" % (match[0], copy_number)

    return _IDS.sub(fresh, _ID_FIELDS.sub(suffixed, data)) if copy_number else data


def repeat_corpus(corpus: Path, target: Path, times: int) -> Path:
    """Copy the uncompressed JSON transcripts into `target/projects/NAME/`, where the peers look for them."""
    for path in sorted(corpus.rglob("*.json*")):
        if path.suffix in (".json", ".jsonl") and path.is_file():
            relative, data = path.relative_to(corpus).as_posix(), path.read_bytes()
            for number in range(times):
                name = with_fresh_ids(relative.encode(), number).decode()
                copy = target / "projects" / (f"{number}-{name}" if "/" in name else f"{number}/{name}")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(with_fresh_ids(data, number))
    return target
