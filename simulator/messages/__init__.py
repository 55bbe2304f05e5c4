"""The one codec between parts and Anthropic, OpenAI Chat and OpenAI Responses messages. `__all__` is public."""

from simulator.core.stand_ins import stand_in
from simulator.core.summaries import SMALL_WINDOW_TOKENS, SUMMARY_PROMPT_START
from simulator.core.validity import check_order
from simulator.core.waiting import can_wait, wait
from simulator.messages.decoding import REPLY_ITEMS, as_dict, decode, parts_of, plain, role_of
from simulator.messages.encoding import Form, copied, encode
from simulator.messages.marks import cache_mark, mark_ttl_s, unmarked
from simulator.messages.matching import Diff, diff
from simulator.messages.parts import Part, is_inside_round
from simulator.messages.pydantic_ai import pydantic_ai_items, pydantic_ai_message
from simulator.messages.rules import broken_rules
from simulator.messages.shell import resolve
from simulator.messages.tools import describe_tool, todo_state
from simulator.messages.wire import (
    MEDIA_ALLOWANCE_TOKENS,
    ApiMessage,
    CacheControl,
    Content,
    Item,
    image_tokens,
    items_of,
    media_tokens_of,
    parse_arguments,
    render_arguments,
    text_of,
)
from simulator.providers.cache import LIFETIMES_S
from simulator.transcript.api_usage import ApiUsage, CacheCreation, Tokens, inclusive_usage
from simulator.transcript.model import REPLY_KINDS

__all__ = [
    "LIFETIMES_S",
    "MEDIA_ALLOWANCE_TOKENS",
    "REPLY_ITEMS",
    "REPLY_KINDS",
    "SMALL_WINDOW_TOKENS",
    "SUMMARY_PROMPT_START",
    "ApiMessage",
    "ApiUsage",
    "CacheControl",
    "CacheCreation",
    "Content",
    "Diff",
    "Form",
    "Item",
    "Part",
    "Tokens",
    "as_dict",
    "broken_rules",
    "cache_mark",
    "can_wait",
    "check_order",
    "copied",
    "decode",
    "describe_tool",
    "diff",
    "encode",
    "image_tokens",
    "inclusive_usage",
    "is_inside_round",
    "items_of",
    "mark_ttl_s",
    "media_tokens_of",
    "parse_arguments",
    "parts_of",
    "plain",
    "pydantic_ai_items",
    "pydantic_ai_message",
    "render_arguments",
    "resolve",
    "role_of",
    "stand_in",
    "text_of",
    "todo_state",
    "unmarked",
    "wait",
]
