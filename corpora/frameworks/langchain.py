"""LangChain's messages, as `messages_to_dict`, `dumps` and `model_dump_json` write them."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from corpora.chat import Message
from corpora.frameworks.lists import saved_lists
from corpora.logs.exchange import LoggedMessage, Pool
from corpora.logs.sessions import sessions_of
from corpora.logs.spelling import api_usage
from simulator import Reader, Session, SourceFile
from simulator.messages import ApiUsage, Content, Item, Tokens, items_of

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "user", "function": "user"}
_CALL_ITEMS = ("tool_use", "tool_call", "function_call")


class _Call(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    args: Any = None


class _InputDetails(Struct, gc=False):
    cache_read: Tokens = None
    cache_creation: Tokens = None
    priority_cache_read: Tokens = None
    priority_cache_creation: Tokens = None
    flex_cache_read: Tokens = None
    flex_cache_creation: Tokens = None
    ephemeral_5m_input_tokens: Tokens = None
    ephemeral_1h_input_tokens: Tokens = None


class _Usage(Struct, gc=False):
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    input_token_details: _InputDetails | None = None

    def as_api(self) -> ApiUsage | None:
        details = self.input_token_details or _InputDetails()
        # `cache_creation` is 0 where the write is given by lifetime.
        by_lifetime = (details.ephemeral_5m_input_tokens or 0) + (details.ephemeral_1h_input_tokens or 0)
        # On OpenAI's other tiers, each count has the tier's name in front.
        write = (
            by_lifetime or details.cache_creation or details.priority_cache_creation or details.flex_cache_creation or 0
        )
        read = details.cache_read or details.priority_cache_read or details.flex_cache_read or 0
        return api_usage(
            self.input_tokens or 0, read, write, self.output_tokens or 0, details.ephemeral_1h_input_tokens
        )


class _Service(Struct, gc=False):
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class _Metadata(Struct, gc=False):
    id: str | None = None
    model_name: str | None = None
    model: str | None = None
    service_tier: str | None = None
    usage: _Service | None = None
    """Anthropic's own, which alone says how the request was served."""


class LangChainMessage(Struct, gc=False):
    """The fields of a message, or a wrapper that has them in `data` or `kwargs`."""

    type: str | None = None
    role: str | None = None
    data: "LangChainMessage | None" = None
    kwargs: "LangChainMessage | None" = None
    id: Any = None
    content: Content = None
    tool_calls: list[_Call] | None = None
    invalid_tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    status: str | None = None
    usage_metadata: _Usage | None = None
    response_metadata: _Metadata | None = None

    def as_api(self) -> Message:
        fields = self.data or self.kwargs or self
        of_class = self.id[-1] if self.kwargs and isinstance(self.id, list) and self.id else None
        kind = str(fields.type or of_class or self.type).lower().removesuffix("chunk").removesuffix("message")
        items: list[Item | str] = [*items_of(fields.content or None)]
        if kind in ("tool", "function"):
            call_id, is_error = fields.tool_call_id or fields.name, fields.status == "error"
            items = [Item("tool_result", tool_use_id=call_id, content=fields.content, is_error=is_error)]
        elif calls := [*(fields.tool_calls or ()), *(fields.invalid_tool_calls or ())]:
            # Some providers' calls are in the content too.
            items = [item for item in items_of(fields.content or None) if item.type not in _CALL_ITEMS]
            items += [Item("tool_use", id=call.id, name=call.name, input=call.args) for call in calls]
        about = fields.response_metadata or _Metadata()
        usage, served = fields.usage_metadata.as_api() if fields.usage_metadata else None, about.usage
        if usage and served:
            usage.service_tier, usage.speed, usage.inference_geo = (
                served.service_tier,
                served.speed,
                served.inference_geo,
            )
        return Message(
            _ROLES.get(kind, fields.role),
            content=items,
            id=about.id or (fields.id if isinstance(fields.id, str) else None),
            model=about.model_name or about.model,
            usage=usage,
            service_tier=about.service_tier,
        )


def langchain_entry(pool: Pool, data: bytes) -> LoggedMessage:
    """Also from a message in a provider's own form, which LangChain's traces and states may hold."""
    message = pool.value(data, LangChainMessage)
    is_plain = message.role and message.type in (None, "message")
    return LoggedMessage(pool.value(data, Message) if is_plain else message.as_api())


class LangChainReader(Reader):
    """One session for a file of messages, or for each conversation in a file of lists."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return (
            file.has_keys("type", "data.content", "data.additional_kwargs")
            or file.has_keys("lc", "kwargs.content")
            or file.has_keys("type", "content", "additional_kwargs")
        )

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        pool = Pool(file)
        lists = saved_lists(file, LangChainMessage, ("type",))
        return sessions_of(
            file.stem, (pool.exchange((), [LoggedMessage(one.as_api()) for one in saved]) for saved in lists)
        )
