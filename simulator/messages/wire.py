"""The fields that reach a model, as Anthropic Messages, OpenAI Chat and OpenAI Responses spell them.

The three forms never give one key two meanings, so one schema reads them all.
"""

import base64
import io
import warnings
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from simulator.facts import model_facts
from simulator.messages.marks import mark_ttl_s

MEDIA_ALLOWANCE_TOKENS = 1600
"""For an image or a file whose size cannot be read."""
PDF_PAGE_TOKENS = 2300
"""A page is sent as its text and as a picture. Anthropic's example is 7,000 tokens for three pages."""
IMAGE_TYPES = ("image", "image_url", "input_image")
FILE_TYPES = ("document", "file", "input_file", "input_audio", "audio", "video")
_HOLDERS_OF_TEXT = ("search_result", "document")
_MAX_RENDERED_DEPTH = 100


class Media(Struct, gc=False):
    type: str | None = None
    data: str | None = None
    url: str | None = None
    file_data: str | None = None
    content: "str | list[Item | str] | None" = None


class CacheControl(Struct, gc=False):
    ttl: str | None = None

    @property
    def ttl_s(self) -> float:
        return mark_ttl_s({"ttl": self.ttl})


class Item(Struct, gc=False):
    """One element of a message's content."""

    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    thinking: str | None = None
    signature: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: "str | list[Item | str] | Item | None" = None
    is_error: bool | None = None
    source: Media | str | None = None
    image_url: Media | str | None = None
    image_urls: list[str] | None = None
    file: Media | str | None = None
    file_data: str | None = None
    base64: str | None = None
    """LangChain's key for the data."""
    citations: Any = None
    status: Any = None
    caller: Any = None
    cache_control: CacheControl | None = None

    @property
    def said(self) -> str | None:
        if isinstance(self.source, Media) and self.source.type == "text":
            return self.source.data
        if self.type in _HOLDERS_OF_TEXT:
            return text_of(self.source.content if isinstance(self.source, Media) else self.content) or self.text
        return self.text or self.refusal

    @property
    def encoded(self) -> str:
        """An image's or a file's data or address."""
        media = self.source or self.image_url or self.file or self.file_data or self.base64
        return ((media.data or media.url or media.file_data) if isinstance(media, Media) else media) or ""

    @property
    def is_media(self) -> bool:
        return self.type in IMAGE_TYPES or (self.type in FILE_TYPES and not self.said)


Content = str | list[Item | str] | Item | None


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None
    input: Any = None


class Call(Struct, gc=False):
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class ApiMessage(Struct, gc=False):
    """A message, or an item of the Responses API. Subclass it to decode a log's own fields too."""

    role: str | None = None
    id: Any = None
    type: str | None = None
    content: Content = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[Call] | None = None
    function_call: Function | None = None
    tool_call_id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    output: Any = None
    summary: Content = None
    action: Any = None
    operation: Any = None
    status: Any = None
    cache_control: CacheControl | None = None


def items_of(content: Content) -> list[Item]:
    """Content in its longest spelling."""
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [Item("text", item) if isinstance(item, str) else item for item in items]


def text_of(content: Content) -> str:
    """The text, without images."""
    if isinstance(content, str):
        return content
    return "\n".join([text for item in items_of(content) if (text := item.said)])


def media_tokens_of(content: Content, model: str = "") -> int:
    """The estimate for the images and files."""
    media = [] if isinstance(content, str) else [item for item in items_of(content) if item.is_media]
    images = [data for item in media if item.type in IMAGE_TYPES for data in item.image_urls or [item.encoded]]
    files = [item.encoded for item in media if item.type in FILE_TYPES]
    return sum(image_tokens(data, model) for data in images) + sum(map(_file_tokens, files))


def _file_tokens(encoded: str) -> int:
    """A PDF counts by its pages, if its data is here and not just its address."""
    if not (data := encoded.rpartition(",")[2]).startswith("JVBER"):  # "%PDF" in base64.
        return MEDIA_ALLOWANCE_TOKENS
    from pypdf import PdfReader

    try:
        return len(PdfReader(io.BytesIO(base64.b64decode(data))).pages) * PDF_PAGE_TOKENS
    except Exception:  # pypdf raises errors of many kinds on a damaged file.
        return MEDIA_ALLOWANCE_TOKENS


def image_tokens(encoded: str | None, model: str = "") -> int:
    """An image's tokens by its dimensions, from base64 or a data URL."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            width, height = Image.open(io.BytesIO(base64.b64decode((encoded or "").rpartition(",")[2]))).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return MEDIA_ALLOWANCE_TOKENS
    return model_facts(model).image_tokens(width, height)


def parse_arguments(arguments: object) -> dict[str, Any]:
    """A call's arguments, from a mapping, the JSON text of one, or free text."""
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        try:
            return msgspec.json.decode(arguments, type=dict[str, Any])
        except (ValueError, RecursionError):
            pass  # Models do write broken JSON, and it stays in the prompt as text.
    if isinstance(arguments, dict):
        return arguments
    return {} if arguments is None or arguments == "" else {"input": arguments}


def render_arguments(arguments: Mapping[str, Any], depth: int = 0) -> str:
    """A call's text. Strings stay unescaped, so that a later edit can be found to quote them."""
    return "\n".join([f"{name}: {_render(value, depth + 1)}" for name, value in arguments.items()])


def _render(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return value
    if depth > _MAX_RENDERED_DEPTH:
        return "…"
    if isinstance(value, dict):
        return render_arguments(value, depth)
    if isinstance(value, list | tuple):
        return "\n".join([_render(item, depth + 1) for item in value])
    return msgspec.json.encode(value, enc_hook=str).decode()
