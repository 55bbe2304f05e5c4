"""The images in tool results. A session holds only their size, so they are looked up in its files."""

import io
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from simulator.errors import InputError
from simulator.sessions.corpus import Source
from simulator.transcript.files import SourceFile

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_TYPE_KEYS = ("media_type", "mimeType", "mime_type")
_MAX_CHARS = 40 << 20
"""Past this, a page's further images are only named."""


def images_of(call_ids: Collection[str], sources: Iterable[Source]) -> dict[str, list[str]]:
    """`data:` addresses by call. In every format, a result's images lie inside an object that holds its call's id."""
    found: dict[str, list[str]] = {}
    room_chars = _MAX_CHARS
    for path, label in (file for source in (sources if call_ids else ()) for file in source.files):
        with suppress(InputError, OSError):
            for _, record in SourceFile(Path(path), label).records(dict[str, Any], keys=()):
                for call_id, data in _encoded_images(record, call_ids):
                    if (
                        len(data) <= room_chars
                        and (address := _address(data))
                        and address not in found.get(call_id, ())
                    ):
                        found.setdefault(call_id, []).append(address)
                        room_chars -= len(address)
    return found


def _encoded_images(record: Any, call_ids: Collection[str]) -> Iterator[tuple[str, str]]:
    waiting: list[tuple[Any, str | None]] = [(record, None)]
    while waiting:
        value, call_id = waiting.pop()
        if isinstance(value, dict):
            call_id = next((one for one in value.values() if isinstance(one, str) and one in call_ids), call_id)
            if call_id and isinstance(value.get("data"), str) and any(key in value for key in _TYPE_KEYS):
                yield call_id, value["data"]
            value = list(value.values())
        if isinstance(value, list):
            waiting += [(one, call_id) for one in reversed(value)]
        elif call_id and isinstance(value, str) and value.startswith("data:image/"):
            yield call_id, value.partition(",")[2]


def _address(data: str) -> str | None:
    """Only for a picture made of pixels, whatever type the file claims."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content := b64decode(data)), formats=_FORMATS) as image:
            return f"data:{image.get_format_mimetype()};base64,{b64encode(content).decode()}"
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
