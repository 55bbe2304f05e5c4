"""`simulate status`"""

import sys
from contextlib import suppress
from pathlib import Path

from simulator.errors import InputError
from simulator.printable import one_line

_MOST_INPUT_BYTES = 1 << 20
_USAGE = "give a session's file, or the client's JSON with `transcript_path` on standard input"


def status(transcript: Path | None = None, /, *, json: bool = False) -> None:
    """Print one line for a status bar: the session's cost and size, its cache, and the price of the next message.

    Args:
        transcript: A Claude Code or pi session. By default it is named by the client's JSON on standard input.
        json: Print only JSON.
    """
    try:
        line = _line(transcript, as_json=json)
    except Exception as error:
        if transcript is not None or json:
            raise
        line = one_line(f"simulate status: {error}")[:200]  # A bar shows what is printed, and hides a failure.
    with suppress(OSError):
        sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))
        sys.stdout.flush()


def _line(transcript: Path | None, *, as_json: bool) -> str:
    import msgspec

    from simulator.status_line import status as read

    if transcript is not None and not transcript.exists():
        raise InputError(f"{transcript} does not exist.")
    named: object = transcript
    model = None
    if named is None and not sys.stdin.isatty():
        with suppress(msgspec.DecodeError):
            given = msgspec.json.decode(sys.stdin.buffer.read(_MOST_INPUT_BYTES), type=dict[str, object])
            named, chosen = given.get("transcript_path"), given.get("model")
            model = chosen["id"] if isinstance(chosen, dict) and isinstance(chosen.get("id"), str) else None
    if not (named and isinstance(named, str | Path)):
        raise InputError(_USAGE)
    found = read(named, model=model)
    if transcript is not None and not (found.cost_usd or found.unpriced_requests):
        raise InputError(f"{transcript} holds no request of Claude Code or pi.")
    return msgspec.json.format(msgspec.json.encode(found)).decode() if as_json else found.text
