"""The tables of one or more runs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import count
from pathlib import Path
from typing import Any, Self

import polars as pl

from simulator.errors import UsageError, unknown_name
from simulator.outputs import user_path
from simulator.tables.migrations import migrated
from simulator.tables.readable import ReadableFrame, without_mathematics
from simulator.tables.store import read_tables, write_tables

HEADLINE_COLUMNS = (
    "label",
    "cost_usd",
    "cache_hit_rate",
    "prefix_stability",
    "compactions",
    "overflows",
    "missed_needs",
    "needs",
    "instruction_retention",
)


class Results:
    """Result tables as polars frames. A table is loaded when it is first used; `scan` does not load it."""

    def __init__(self, tables: Mapping[str, pl.LazyFrame]) -> None:
        self._scans = dict(tables)
        self._frames: dict[str, pl.DataFrame] = {}

    @classmethod
    def read(cls, *folders: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> Self:
        """Open the results in one folder, or several together. A `run_id` that repeats gets a suffix."""
        paths = [Path(one) for given in folders for one in ([given] if isinstance(given, str | os.PathLike) else given)]
        if not paths:
            raise UsageError("Name at least one results folder.")
        return cls.together([cls(migrated(read_tables(user_path(path)))) for path in paths])

    @classmethod
    def together(cls, several: Sequence["Results"]) -> Self:
        """The runs of several results, in order. A `run_id` that repeats gets a suffix."""
        frames: dict[str, list[pl.LazyFrame]] = {}
        seen: set[str] = set()
        for number, results in enumerate(several, 1):
            tables = results._scans
            run_ids = tables["runs"].collect()["run_id"]
            repeated = [run_id for run_id in run_ids if run_id in seen]
            seen.update(run_ids)
            renamed = {}
            for run_id in repeated:
                renamed[run_id] = next(new for n in count(number) if (new := f"{run_id}~{n}") not in seen)
                seen.add(renamed[run_id])
            for name, table in tables.items():
                if renamed and "run_id" in table.collect_schema():
                    table = table.with_columns(pl.col("run_id").replace(renamed))
                frames.setdefault(name, []).append(table)
        return cls({name: pl.concat(parts, how="diagonal_relaxed") for name, parts in frames.items()})

    @property
    def runs(self) -> pl.DataFrame:
        return self.table("runs")

    @property
    def sessions(self) -> pl.DataFrame:
        return self.table("sessions")

    @property
    def requests(self) -> pl.DataFrame:
        return self.table("requests")

    @property
    def compactions(self) -> pl.DataFrame:
        return self.table("compactions")

    @property
    def needs(self) -> pl.DataFrame:
        return self.table("needs")

    @property
    def table_names(self) -> tuple[str, ...]:
        return tuple(self._scans)

    def table(self, name: str) -> pl.DataFrame:
        """Any table by name."""
        if name not in self._frames:
            self._frames[name] = self.scan(name).collect()
        return self._frames[name]

    def scan(self, name: str) -> pl.LazyFrame:
        """A table as a lazy frame."""
        if name not in self._scans:
            raise unknown_name("table", name, self._scans)
        return self._scans[name]

    def summary(self) -> pl.DataFrame:
        """The headline columns of `runs`."""
        return ReadableFrame(self.runs.select(HEADLINE_COLUMNS))

    def refuse_mixed_definitions(self) -> None:
        """Raise if the runs count needs in different ways, so that neither their loss nor their cost compares."""
        if (older := self.runs.filter(pl.col("needs_version") < pl.col("needs_version").max())).height:
            raise UsageError(
                f"The run '{older['label'][0]}' comes from an earlier release, which defined needs and their refetches "
                "in another way. Replay it again to compare it with the others, or open it alone."
            )

    def only(self, run_ids: Iterable[str]) -> "Results":
        """These results, for some of their runs."""
        keep = pl.col("run_id").is_in(list(run_ids))
        scans = {
            name: scan.filter(keep) if "run_id" in scan.collect_schema() else scan for name, scan in self._scans.items()
        }
        return Results(scans)

    def with_tables(self, **tables: pl.DataFrame) -> "Results":
        """These results, with tables added or replaced."""
        added = {name: table.lazy() for name, table in tables.items()}
        return Results(self._scans | added)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Replace the results in a folder with these."""
        write_tables(self._scans, user_path(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        """With the rows, since the scans read what only this process has."""
        return type(self), ({name: scan.collect().lazy() for name, scan in self._scans.items()},)

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary()), *self._recommendations()])

    def _repr_html_(self) -> str:
        sentences = "".join(without_mathematics(f"<p>{escape(text)}</p>") for text in self._recommendations())
        return self.summary()._repr_html_() + sentences

    def _recommendations(self) -> list[str]:
        return self.table("recommendations")["advice"].to_list() if "recommendations" in self._scans else []
