"""One replay's rows as bytes: what a worker sends back, and what is kept for later runs."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple
from zlib_ng import zlib_ng

from simulator.core.host import Action
from simulator.replay.rows import NeedRow, RequestRow
from simulator.replay.validity import Validity

CORE_ROW_TYPES: dict[str, type] = {"requests": RequestRow, "compactions": Action, "needs": NeedRow}
_COLUMNS = msgspec.msgpack.Decoder(list[msgspec.Raw])


class Head(Struct, array_like=True):
    """All about a replay but its rows."""

    nth: int
    """The session's place among those of its source."""
    validity: Validity
    window_tokens: int
    providers: bytes
    """As JSON: the rates, and the parameters of the cache models, that the replay used."""
    spans: dict[str, tuple[int, int]]
    """For each table, where its packed rows start and end in the replay's data."""
    totals: list[Any] | None = None
    totals_without: bytes = b""
    """Stands for the requests that `totals` leaves out, since other sessions are billed for them."""


class Part(Struct):
    head: Head
    data: bytes


def pack_rows(rows: Sequence[Struct]) -> bytes:
    """Column by column, so that a query decodes only the columns that it needs."""
    return zlib_ng.compress(msgspec.msgpack.encode(list(zip(*map(astuple, rows), strict=True))), 1) if rows else b""


def unpack_columns(packed: bytes, positions: Collection[int]) -> list[list[Any]]:
    if not packed:
        return [[] for _ in positions]
    columns = _COLUMNS.decode(zlib_ng.decompress(packed))
    return [msgspec.msgpack.decode(columns[position]) for position in positions]
