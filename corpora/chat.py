"""API messages and responses as logs keep them: with ids, models, usage and times."""

from typing import Any

from msgspec import Struct

from corpora.values import Time
from simulator.messages import ApiMessage, ApiUsage


class Message(ApiMessage, gc=False):
    """A message, an item of the Responses API, or a whole response of it."""

    object: str | None = None
    id: str | int | None = None
    model: str | None = None
    usage: ApiUsage | None = None
    service_tier: str | None = None
    timestamp: Time = None
    created_at: Time = None


class Choice(Struct, gc=False):
    message: Message | None = None
    finish_reason: Any = None


class Response(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: ApiUsage | None = None
    choices: list[Choice] | None = None
    service_tier: str | None = None
