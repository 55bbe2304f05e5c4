"""Values that many formats spell alike: times, images and tool arguments."""

import base64
import io
import math
import warnings
from datetime import UTC, datetime
from typing import Any

import msgspec

MEDIA_ALLOWANCE_TOKENS = 1600
"""For a document, or an image whose size cannot be read. It is also the most that an image costs."""
_PIXELS_PER_TOKEN = 750
_MAX_IMAGE_EDGE = 1568
_LATEST_EPOCH_S = 1e11


def parse_time_s(value: str | float | None) -> float | None:
    """Seconds since the epoch, from ISO 8601 (UTC unless it says otherwise) or epoch seconds or milliseconds."""
    if value is None:
        return None
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(value)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        number = float(value)
    except (ValueError, OverflowError):
        return None
    seconds = number / 1000 if number > _LATEST_EPOCH_S else number
    return seconds if 0 <= seconds <= _LATEST_EPOCH_S else None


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


def render_arguments(arguments: dict[str, Any]) -> str:
    """A call's text. Strings stay unescaped, so that a later edit can be found to quote them."""
    return "\n".join([f"{name}: {_render(value)}" for name, value in arguments.items()])


def _render(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return render_arguments(value)
    if isinstance(value, list):
        return "\n".join(map(_render, value))
    return msgspec.json.encode(value).decode()
