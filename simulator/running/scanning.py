"""A table as a lazy frame over the replays' packed rows. A query unpacks only the runs and columns that it asks for."""

from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from simulator.keeping.spool import Spooled
from simulator.running.parts import unpack_columns
from simulator.tables.columns import schema_of

_BATCH_CELLS = 400_000

StepKey = tuple[str | None, int]
"""A conversation's `agent_id`, and a request's `index`."""


class PackedRows(NamedTuple):
    """One session's rows of one table, in one run."""

    data: Spooled
    unbilled: frozenset[StepKey] = frozenset()
    """The rows of these steps are left out."""
    retrigger: tuple[int, int] | None = None
    """The rows were made under the first threshold, and stand for a run under the second."""


def scan_rows(row_type: type, keys: pl.DataFrame, packed: Sequence[PackedRows]) -> pl.LazyFrame:
    """`keys` has a row for each of `packed`. Its columns go before those of `row_type`."""
    own_schema = schema_of(row_type)
    schema = {**keys.schema, **own_schema}

    def batches(
        wanted: list[str] | None, test: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = list(schema) if wanted is None else wanted
        tested = test.meta.root_names() if test is not None else []
        names = [name for name in own_schema if name in wanted or name in tested] or ["index"]
        places: Sequence[int] = range(len(packed))
        if most is None and (
            on_keys := [one for one in _conditions(test) if {*one.meta.root_names()} <= {*keys.columns}]
        ):
            places = keys.with_row_index("place").filter(on_keys)["place"].to_list()
        for owners, columns in _unpacked(packed, places, list(own_schema), names):
            own = pl.DataFrame(columns, schema={name: own_schema[name] for name in names}, orient="col")
            frame = keys[pl.Series(owners, dtype=pl.UInt32)].hstack(own)
            if most is not None:
                frame, most = frame.head(most), max(most - frame.height, 0)
            yield (frame if test is None else frame.filter(test)).select(wanted)
            if most == 0:
                return

    return register_io_source(batches, schema=schema)


def _conditions(test: pl.Expr | None) -> list[pl.Expr]:
    """The terms of a conjunction."""
    if test is None:
        return []
    match test.meta.pop():
        case [first, second] if test.meta.eq(first & second) or test.meta.eq(second & first):
            return [*_conditions(first), *_conditions(second)]
    return [test]


def _unpacked(
    packed: Sequence[PackedRows], places: Sequence[int], all_names: list[str], names: list[str]
) -> Iterator[tuple[list[int], list[list[Any]]]]:
    """Batches of columns, each with the place in `packed` of every row. There is at least one."""
    positions = [all_names.index(name) for name in names]
    step_positions = [all_names.index("agent_id"), all_names.index("index")]
    owners: list[int] = []
    columns: list[list[Any]] = [[] for _ in names]
    for place in places:
        data, unbilled, retrigger = packed[place]
        if not data.size_bytes:
            continue
        found = unpack_columns(data.read(), positions + step_positions if unbilled else positions)
        if unbilled:
            is_billed = [step not in unbilled for step in zip(*found[-2:], strict=True)]
            found = [list(compress(column, is_billed)) for column in found[:-2]]
        if retrigger and "trigger_tokens" in names:
            at = names.index("trigger_tokens")
            found[at] = [retrigger[1] if tokens == retrigger[0] else tokens for tokens in found[at]]
        for column, values in zip(columns, found, strict=True):
            column += values
        owners += repeat(place, len(found[0]))
        if len(owners) * len(names) >= _BATCH_CELLS:
            yield owners, columns
            owners, columns = [], [[] for _ in names]
    yield owners, columns
