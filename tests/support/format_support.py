"""Writing small transcripts, and reading back what a replay made of them."""

import json
from datetime import UTC, datetime, timedelta

import simulator
from support import play

START = datetime(2026, 7, 1, tzinfo=UTC)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def write(path, records):
    """JSON lines from a list, and one document from a mapping."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_log = isinstance(records, list)
    path.write_text("\n".join(map(json.dumps, records)) if is_log else json.dumps(records, indent=2))
    return path


def session_of(path):
    (session,) = simulator.load(path)
    return session


def prompts(path, strategy="recorded"):
    """The text that each turn sent after the prefix."""
    return [[block.text for block in prompt if block.text] for prompt in play(session_of(path), strategy).prompts]


def recorded(path):
    return simulator.run(path, "recorded", jobs=1, strict=True)


def usage_rows(results):
    """(kind, prompt, read, write, output) of every billed request that has recorded usage."""
    columns = [f"recorded_{part}_tokens" for part in ("prompt", "cache_read", "cache_write", "output")]
    return results.requests.select("kind", *columns).drop_nulls().rows()
