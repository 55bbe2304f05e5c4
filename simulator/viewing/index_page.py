"""The list of a folder's sessions."""

import re
import zlib
from collections.abc import Collection

import polars as pl

from simulator.advising.evidence import names_in
from simulator.analysis.naming import UNKNOWN
from simulator.pages.rendering import render
from simulator.tables.results import Results
from simulator.viewing.session_page import side_name, warnings
from simulator.wording import units
from simulator.wording.caveats import sessions_text

_COLUMNS = ("session_id", "started_at_s", "project", "model", "task", "cache_hit_rate", "compactions")


def file_name(session_id: str) -> str:
    """An id can hold any character, and two can differ only in case."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", session_id)[:40]
    return f"session-{readable}-{zlib.crc32(session_id.encode(errors='replace')):08x}.html"


def costliest_first(results: Results) -> pl.DataFrame:
    return results.sessions.sort("priced_cost_usd", "prompt_tokens", "session_id", descending=[True, True, False])


def index_page(results: Results, with_pages: Collection[str]) -> str:
    """From one run, replayed with `Evidence` and `Tasks`."""
    tokens = results.scan("requests").group_by("session_id", "model").agg(pl.sum("prompt_tokens"))
    models = tokens.sort("prompt_tokens", "model").group_by("session_id").agg(pl.last("model")).collect()
    tasks = results.table("tasks").filter(pl.col("conversation").is_null()).select("session_id", "task")
    sessions = costliest_first(results).drop("project")
    for more in (names_in(results), models, tasks.unique("session_id", keep="first")):
        sessions = sessions.join(more, on="session_id", how="left", maintain_order="left")
    rows = [
        {name: row[name] for name in _COLUMNS}
        | {
            "day": units.day(row["started_at_s"]),
            "project": row["project"] if row["project"] != UNKNOWN else "",
            "cost_usd": row["priced_cost_usd"] or row["cost_usd"],
            "cost": units.known_dollars(row["cost_usd"], row["priced_cost_usd"]),
            "page": file_name(row["session_id"]) if row["session_id"] in with_pages else None,
        }
        for row in sessions.iter_rows(named=True)
    ]
    totals = results.runs.row(0, named=True)
    cost = f"cost {'at least ' * bool(totals['unpriced_requests'])}{units.dollars(totals['priced_cost_usd'])}"
    return render(
        "simulator.viewing",
        "index.html",
        scripts=("dom.js", "table.js", "index.js"),
        data=rows,
        headline=f"{sessions_text(results)} {cost if totals['priced_cost_usd'] else 'without a price'}",
        run_name=side_name(totals["label"]),
        pages=len(with_pages),
        sessions=len(rows),
        warnings=warnings(results),
    )
