"""Values that many formats spell alike: times, images and tool arguments."""

import base64
import io
import math
import warnings
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any

import msgspec

from simulator import Usage

MEDIA_ALLOWANCE_TOKENS = 1600
"""For a document, or an image whose size cannot be read. It is also the most that an image costs."""
_PIXELS_PER_TOKEN = 750
_MAX_IMAGE_EDGE = 1568
_LATEST_EPOCH_S = 1e11
_PER_SECOND = (1, 1e3, 1e6, 1e9)
_MAX_RENDERED_DEPTH = 100

Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None
"""A recorded count for one request. Anything outside these bounds is damage."""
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


def image_tokens(encoded: str | None) -> int:
    """An image's tokens by its dimensions, from base64 or a data URL."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            width, height = Image.open(io.BytesIO(base64.b64decode((encoded or "").rpartition(",")[2]))).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return MEDIA_ALLOWANCE_TOKENS
    scale = min(1.0, _MAX_IMAGE_EDGE / max(width, height))
    return min(math.ceil(width * height * scale * scale / _PIXELS_PER_TOKEN), MEDIA_ALLOWANCE_TOKENS)


def render_arguments(arguments: dict[str, Any], depth: int = 0) -> str:
    """A call's text. Strings stay unescaped, so that a later edit can be found to quote them."""
    return "\n".join([f"{name}: {_render(value, depth + 1)}" for name, value in arguments.items()])


def _render(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return value
    if depth > _MAX_RENDERED_DEPTH:
        return "…"
    if isinstance(value, dict):
        return render_arguments(value, depth)
    if isinstance(value, list):
        return "\n".join([_render(item, depth + 1) for item in value])
    return msgspec.json.encode(value).decode()
