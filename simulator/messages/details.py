"""What a live agent must know of a part beyond its text: its hidden size, and its ties to other parts."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from simulator.messages.wire import FILE_TYPES, IMAGE_TYPES, MEDIA_ALLOWANCE_TOKENS, Item, media_tokens_of

INDEX_KEYS = {"document": "document_index", "search_result": "search_result_index"}
"""A citation of these sources names one by its position among those of its type in the request."""
_BYTES_PER_TOKEN = 3.5
_ENVELOPE_BYTES = 650
"""What encryption adds to a block of reasoning, by Codex's estimate."""
_SHORTEST_FILE_CHARS = 10_000
_ANSWERED_KEYS = ("tool_use_id", "approval_request_id", "call_id")
_ITEMS_WITHOUT_ID = (
    *("message", "function_call", "custom_tool_call", "shell_call", "apply_patch_call", "tool_search_call"),
    *("compaction", "compaction_trigger"),
)


class Source(NamedTuple):
    """Something that a reply can cite."""

    type: str
    """`document`, `search_result` or `web_search_result`."""
    name: str
    """A digest of its content, or a web page's address."""


class Details(NamedTuple):
    hidden_tokens: int = 0
    """The size of content that is encrypted, or of a kind that the codec does not read."""
    is_fixed: bool = False
    """It cannot be sent with other text."""
    is_running: bool = False
    """A result that leaves its call open, so that more results may follow."""
    is_bound: bool = False
    """A Responses item that must keep its id, and so must follow the reasoning that it came with."""
    names: tuple[str, ...] = ()
    """What later parts may call it: its ids, and `tool:NAME` for each tool that it loads."""
    answers: tuple[str, ...] = ()
    """The ids of the parts that it is the result of."""
    caller: str | None = None
    """The id of the provider's own program that made this call."""
    sources: tuple[Source, ...] = ()
    citations: tuple[dict[str, Any], ...] = ()
    inner_marks: int = 0
    """The cache marks on the blocks inside it."""


NO_DETAILS = Details()


def read_details(kind: str, item: Mapping[str, Any], *, is_whole: bool) -> Details:
    """`item` is the plain data of a part of this kind. `is_whole` says that it is a message of its own."""
    inner = item.get("output" if is_whole and "output" in item else "content")
    blocks = [block for block in inner if isinstance(block, dict)] if isinstance(inner, list) else []
    item_type, caller, cited = str(item.get("type")), item.get("caller"), item.get("citations")
    is_unread = kind in ("other", "compaction")
    tools = tuple([f"tool:{name}" for name in _loaded_tools(item)]) if is_unread or kind == "result" else ()
    is_item = is_whole and "id" in item and kind in ("other", "call")
    return Details(
        hidden_tokens=unread_tokens(item) if kind == "other" else _encrypted_tokens(item) if kind == "thinking" else 0,
        is_fixed=is_unread or bool(tools) or item_type.startswith("computer_call"),
        is_running=kind == "result" and item.get("status") == "running",
        is_bound=is_item and item_type not in _ITEMS_WITHOUT_ID,
        names=(*(_strings(item, "id", "call_id") if is_unread else ()), *tools),
        answers=_strings(item, *_ANSWERED_KEYS) if is_unread else (),
        caller=next(iter(_strings(caller, "tool_id", "caller_id")), None) if isinstance(caller, dict) else None,
        sources=tuple([source for block in (item, *blocks) if (source := _source(block))]),
        citations=tuple([one for one in cited if isinstance(one, dict)]) if isinstance(cited, list) else (),
        inner_marks=sum(bool(block.get("cache_control")) for block in blocks),
    )


def cited_source(citation: Mapping[str, Any], sources: list[Source]) -> Source | None:
    """What a citation names, among the sources of a request. None if it is not there."""
    for source_type, key in INDEX_KEYS.items():
        if isinstance(index := citation.get(key), int):
            alike = [source for source in sources if source.type == source_type]
            return alike[index] if 0 <= index < len(alike) else None
    page = Source("web_search_result", str(citation.get("url")))
    return page if page in sources else None


def digest(value: Any) -> str:
    """Equal for equal JSON data, whatever the order of its keys."""
    try:
        return xxh3_64_hexdigest(msgspec.json.encode(value, order="sorted", enc_hook=str))
    except (UnicodeEncodeError, TypeError):  # Half of a surrogate pair, or a key that is no text.
        return xxh3_64_hexdigest(ascii(value).encode())


def unread_tokens(value: Any, key: str = "") -> int:
    """An estimate for content of any kind."""
    if isinstance(value, list):
        return sum([unread_tokens(inner) for inner in value])
    if isinstance(value, dict):
        if value.get("type") in (*IMAGE_TYPES, *FILE_TYPES) and (tokens := _media_tokens(value)):
            return tokens
        return sum([1 + unread_tokens(inner, name) for name, inner in value.items()])
    text = str(value)
    if str(key).startswith("encrypted"):
        return len(text) * 3 // 16
    if len(text) > _SHORTEST_FILE_CHARS and text.isascii() and " " not in text and "\n" not in text:
        return MEDIA_ALLOWANCE_TOKENS  # A picture or another file, in base64.
    return round(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)


def _media_tokens(item: dict[str, Any]) -> int:
    try:
        return media_tokens_of(msgspec.convert(item, Item))
    except msgspec.ValidationError:
        return 0


def _encrypted_tokens(thinking: Mapping[str, Any]) -> int:
    """Base64 has four characters for three bytes, and a token has about four bytes."""
    chars = sum(map(len, _strings(thinking, "encrypted_content", "signature", "data")))
    return max(chars * 3 // 4 - _ENVELOPE_BYTES, 0) // 4


def _source(block: Mapping[str, Any]) -> Source | None:
    if (block_type := str(block.get("type"))) == "web_search_result":
        return Source(block_type, str(block.get("url")))
    if block_type == "web_fetch_tool_result" and isinstance(fetched := block.get("content"), dict):
        return _source(fetched["content"]) if isinstance(fetched.get("content"), dict) else None
    if block_type in INDEX_KEYS:
        return Source(block_type, digest([block.get("source"), block.get("content")]))
    return None


def _loaded_tools(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for inner in value:
            yield from _loaded_tools(inner)
    elif isinstance(value, dict):
        if value.get("type") == "tool_reference":
            yield from _strings(value, "tool_name")
        for tool in value.get("tools") or () if value.get("type") in ("tool_search_output", "namespace") else ():
            yield from _strings(tool, "name") if isinstance(tool, dict) else ()
        yield from _loaded_tools(list(value.values()))


def _strings(item: Mapping[str, Any], *keys: str) -> tuple[str, ...]:
    return tuple([value for key in keys if isinstance(value := item.get(key), str)])
