"""Small corpora and hand-made tables for sweeps, plots and reports."""

import json

import polars as pl

from simulator import Results

# Fit for a file name, and wrong wherever it is taken for HTML, TeX, Jinja or terminal markup.
MARKUP = "<img src=x onerror=alert(1)> $x^$ & {{7*7}} [red]"
_ZEROS = (
    "cache_read_tokens prompt_tokens stable_prefix_tokens previous_prompt_tokens compactions retention_sum "
    "retention_requests wait_s overflows breakers unpriced_requests missed_needs"
)


def write_scenario(folder, name="work", *, sessions=1, requests=30, **keys):
    """Sessions that outgrow a threshold of 20k, and reuse what they read."""
    folder.mkdir(parents=True, exist_ok=True)
    keys = {"scenario": 1, "sessions": sessions, "prefix_tokens": 4000} | keys
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    lines += ["[generate]", f"requests = {requests}", "tools = { edit = 35, read = 35, agent = 0 }"]
    (folder / f"{name}.toml").write_text("\n".join(lines), encoding="utf-8")
    return folder


def handmade(runs, *, windows=None):
    """Results from `{label: {column: one value, or one for each session}}`. A label starts with its strategy.

    Unless `history_tokens` is given, each run changes the history of every session.
    """
    count = max(len(value) for own in runs.values() for value in own.values() if isinstance(value, list))
    run_rows, sessions = [], []
    for label, own in runs.items():
        columns = dict.fromkeys(_ZEROS.split(), 0) | {"needs": 100, "window_tokens": windows or 200_000} | own
        columns = {"rated_needs": columns["needs"], "history_tokens": len(run_rows)} | columns
        columns["priced_cost_usd"], ttl = columns.pop("cost"), columns.pop("ttl", None)
        rows = [
            {"run_id": label, "session_id": f"s{n:03}", "digest": "", "format": "made"}
            | {name: value[n] if isinstance(value, list) else value for name, value in columns.items()}
            for n in range(count)
        ]
        strategy = label.split()[0]
        sessions += rows
        run_rows.append(
            {
                "run_id": label,
                "label": label,
                "strategy": strategy,
                "changes": "{}",
                "params": "{}",
                "needs_version": 2,
                "settings": json.dumps({"seed": 0, "ttl": ttl}),
                "sees_future": strategy in ("recorded", "hindsight"),
                **{name: float(sum(row[name] for row in rows)) for name in columns},
                **dict.fromkeys(("cost_usd", "cache_hit_rate", "prefix_stability", "instruction_retention")),
                "missed_rate": sum(row["missed_needs"] for row in rows) / (sum(row["needs"] for row in rows) or 1),
            }
        )
    return Results({"runs": pl.LazyFrame(run_rows), "sessions": pl.LazyFrame(sessions, infer_schema_length=None)})
