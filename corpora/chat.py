"""Messages as the providers' APIs spell them: OpenAI chat and Responses, and Anthropic Messages."""

from typing import Any

from msgspec import Struct

from corpora.values import MEDIA_ALLOWANCE_TOKENS, Time, Tokens, image_tokens
from simulator import Usage

_IMAGE_TYPES = ("image", "image_url", "input_image")
_FILE_TYPES = ("document", "file", "input_file", "input_audio")


class Media(Struct, gc=False):
    type: str | None = None
    data: str | None = None
    url: str | None = None


class CacheControl(Struct, gc=False):
    ttl: str | None = None


class Part(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: "str | list[Part | str] | Part | None" = None
    is_error: bool | None = None
    source: Media | str | None = None
    image_url: Media | str | None = None
    image_urls: list[str] | None = None
    cache_control: CacheControl | None = None


Content = str | list[Part | str] | Part | None


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None
    input: Any = None


class Call(Struct, gc=False):
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class InputDetails(Struct, gc=False):
    cached_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cache_creation_tokens: Tokens = None


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = None


class ApiUsage(Struct, gc=False):
    prompt_tokens: Tokens = None
    completion_tokens: Tokens = None
    prompt_tokens_details: InputDetails | None = None
    prompt_cache_hit_tokens: Tokens = None
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    input_tokens_details: InputDetails | None = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    cache_creation: CacheCreation | None = None
    type: str | None = None
    iterations: "list[ApiUsage] | None" = None
    """Anthropic's server-side compaction is billed here alone, under the type `compaction`."""

    def disjoint(self) -> Usage | None:
        """Anthropic's `input_tokens` leaves out what was cached; every other spelling of the input includes it."""
        details = self.prompt_tokens_details or self.input_tokens_details or InputDetails()
        read = details.cached_tokens or self.cache_read_input_tokens or self.prompt_cache_hit_tokens or 0
        write = self.cache_creation_input_tokens or details.cache_write_tokens or details.cache_creation_tokens or 0
        output = self.completion_tokens or self.output_tokens or 0
        if self.prompt_tokens is not None or self.input_tokens_details is not None:
            return inclusive_usage(self.prompt_tokens or self.input_tokens or 0, read, write, output)
        write_1h = (self.cache_creation.ephemeral_1h_input_tokens or 0) if self.cache_creation else 0
        usage = Usage(self.input_tokens or 0, read, write, output, min(write_1h, write))
        return usage if usage.prompt_tokens else None


class Message(Struct, gc=False):
    """A message, an item of the Responses API, or a whole response of it."""

    role: str | None = None
    type: str | None = None
    object: str | None = None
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
    id: str | int | None = None
    model: str | None = None
    usage: ApiUsage | None = None
    timestamp: Time = None
    created_at: Time = None


class Choice(Struct, gc=False):
    message: Message | None = None


class Response(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: ApiUsage | None = None
    choices: list[Choice] | None = None


def inclusive_usage(prompt_tokens: int, read_tokens: int, write_tokens: int, output_tokens: int) -> Usage | None:
    """Usage from a prompt size that includes the cached parts. Some gateways leave out the writes, or both."""
    totals = (prompt_tokens - read_tokens - write_tokens, prompt_tokens - read_tokens, prompt_tokens)
    usage = Usage(next(tokens for tokens in totals if tokens >= 0), read_tokens, write_tokens, output_tokens)
    return usage if usage.prompt_tokens else None


def parts_of(content: Content) -> list[Part]:
    """Content in its longest spelling."""
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [Part("text", item) if isinstance(item, str) else item for item in items]


def text_of(content: Content) -> str:
    """The text, without images."""
    if isinstance(content, str):
        return content
    return "\n".join([text for part in parts_of(content) if (text := _part_text(part))])


def media_tokens_of(content: Content) -> int:
    """The estimate for the images and files."""
    return 0 if isinstance(content, str) else sum(map(_media_tokens, parts_of(content)))


def _part_text(part: Part) -> str | None:
    if isinstance(part.source, Media) and part.source.type == "text":
        return part.source.data
    return part.text or part.refusal


def _media_tokens(part: Part) -> int:
    if part.type in _IMAGE_TYPES:
        media = part.source or part.image_url
        encoded = (media.data or media.url) if isinstance(media, Media) else media
        return sum(map(image_tokens, part.image_urls or [encoded or ""]))
    return MEDIA_ALLOWANCE_TOKENS if part.type in _FILE_TYPES and not _part_text(part) else 0
