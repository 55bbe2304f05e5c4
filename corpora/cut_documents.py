"""A session that is one JSON document can be caught half-written. Its whole messages are still good."""

import json
import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from simulator import InputError, SourceFile

T = TypeVar("T")
_MESSAGES = re.compile(r'"messages"\s*:\s*\[')
_GAP = re.compile(r"[\s,]*")


def message_documents(file: SourceFile, shape: type[T]) -> list[T]:
    """As `file.documents`. One that is damaged within or after its `messages` is read up to there, and reported."""
    try:
        return file.documents(shape)
    except InputError as error:
        if not str(error).startswith("damaged JSON"):
            raise
        text = file.text()
        if end := _end_of_whole_messages(text):
            with suppress(ValueError):
                saved = msgspec.json.decode(text[:end] + "]}", type=shape, strict=False)
                file.report(text.count("\n", 0, end) + 1, "the JSON from here on is damaged or cut short")
                return [saved]
        raise


def _end_of_whole_messages(text: str) -> int | None:
    opening, decoder, end = _MESSAGES.search(text), json.JSONDecoder(), None
    with suppress(ValueError, RecursionError):
        while opening and (gap := _GAP.match(text, end or opening.end())):
            end = decoder.raw_decode(text, gap.end())[1]
    return end
