"""Values that many formats spell alike: times, counts and prices."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated

import msgspec

from simulator import Usage

_LATEST_EPOCH_S = 1e11
_PER_SECOND = (1, 1e3, 1e6, 1e9)

Time = str | float | None
SignedTokens = Annotated[int, msgspec.Meta(ge=-(10**9), le=10**9)] | None
"""A count that the client got by subtraction."""
Usd = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)] | None


def exclusive_usage(input_tokens: int, read_tokens: int, write_tokens: int, output_tokens: int) -> Usage | None:
    """Usage from an input count without the cached parts.

    A negative count shows that the client took them from a provider's count that never held them, so they are put back.
    """
    counts = (input_tokens, input_tokens + read_tokens + write_tokens, 0)
    usage = Usage(next(tokens for tokens in counts if tokens >= 0), read_tokens, write_tokens, output_tokens)
    return usage if usage.prompt_tokens else None


def returned_text(value: object) -> str:
    """The strings in a tool's structured result, each on a line, so that they can be found as the model saw them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(filter(None, map(returned_text, value)))
    return value if isinstance(value, str) else ""


def parse_time_s(value: Time) -> float | None:
    """Seconds since the epoch, from a date (UTC unless it says otherwise) or an epoch count, from s down to ns."""
    if value is None:
        return None
    try:
        if isinstance(value, str) and value.endswith("Z") and value[4:5] == "-":  # Nearly every record.
            seconds = datetime.fromisoformat(value).timestamp()
        elif isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            moment = _parse_date(value)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        else:
            number = float(value)
            seconds = next((number / unit for unit in _PER_SECOND if number / unit <= _LATEST_EPOCH_S), -1.0)
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds <= _LATEST_EPOCH_S else None


def _parse_date(text: str) -> datetime:
    """Year first, or with the month's name. 01/02/2026 is ambiguous, and stays unread."""
    try:
        return datetime.fromisoformat(text.strip().upper().removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        return parsedate_to_datetime(text)
