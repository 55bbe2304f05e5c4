"""Short names for runs, for where the full label does not fit."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from simulator.wording import units
from simulator.wording.plain import change_name
from simulator.wording.units import value_text as value_text

_TELLING_SETTINGS = ("window", "ttl", "cache", "model", "refetch", "tokenizer", "price_date", "seed")

MISS_CAUSES = {
    "first": ("first request", "nothing was cached yet"),
    "expired": ("expired", "a pause outlasted the cache's lifetime"),
    "compaction": ("compaction", "a summary replaced the history"),
    "edit": ("edit", "an earlier block was changed or removed"),
    "prefix": ("prefix changed", "the system prompt, the tools or the thinking setting changed"),
    "model": ("model changed", "each model has a cache of its own"),
    "lookback": ("beyond lookback", "too many blocks arrived at once"),
    "breakpoints": ("no breakpoint", "no cache breakpoint covered this part of the prompt"),
    "minimum": ("below minimum", "the prompt was too short to be cached, or asked for no caching"),
    "unexplained": ("unexplained", "the real request missed, and the files show no reason; any replay repeats that"),
    "system_changed": ("system changed", "the provider says that the client changed its system prompt"),
    "tools_changed": ("tools changed", "the provider says that the client changed its tools"),
    "messages_changed": ("messages changed", "the provider says that the client changed earlier messages"),
    "model_changed": ("served by another model", "the provider says that another model served the request"),
}
"""Each `miss_cause` with its name and its meaning."""
CAUSE_NAMES = {cause: name for cause, (name, _) in MISS_CAUSES.items()}
NEED_KINDS = {
    "quote": "the text that its edit quotes",
    "reference": "a name or path for a tool call",
    "fact": "a planted fact",
    "code": "a name for its new code",
    "copy": "lines to copy",
    "reply": "a name for its reply",
    "unread": "a result that had not been read yet",
    "attempt": "a failure that it went on to work around",
    "answer": "its own last reply, or the newest message",
}
NEEDS_NOTE = "A need is earlier content that a later step relies on. It is lost if it has left the context by then."
LOSS_NOTE = "Loss is counted in the sessions whose history a setting changes, or in all if it changes none."
REGRET_NOTE = "Regret: how much more a run costs than hindsight, which sees the future, under the same settings."
STANDING_NOTES = {
    "lossy": ("~", "Loses more than {limit} of needs: the harm of that is not in its cost."),
    "unpriced": ("?", "Has requests without a price that others have not, so it only looks cheap."),
    "flagged": ("!", "Overflows the window or gives up compacting more often than {standard}, so it is never advised."),
}
"""Each standing's mark, and what it means."""


def stage_name(stage: str | None) -> str:
    """Who changed the context. The `recorded` strategy only repeats what the real client did."""
    return "the client" if stage == "recorded" else "the provider" if stage in (None, "unknown") else str(stage)


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Each key without its stage, where what is left still says which parameter is meant."""
    endings = {key: key.rpartition(".")[2] for key in keys}
    counts = Counter(endings.values())
    return {key: key if counts[ending] > 1 or ending == "enabled" else ending for key, ending in endings.items()}


def changes_text(changes: Mapping[str, Any], names: Mapping[str, str]) -> str:
    return " ".join(f"{names.get(key, key)}={value_text(value)}" for key, value in changes.items())


def short_labels(runs: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """A distinct name for each `run_id`, without what all runs share."""
    names = short_keys(key for run in runs for key in json.loads(run["changes"]))
    return _labels(runs, lambda changes: changes_text(changes, names), " ")


def plain_labels(runs: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The same in everyday words. A run's `title`, if it has one, stands for its strategy."""
    return _labels(runs, plain_changes, ", ")


def plain_changes(changes: Mapping[str, Any]) -> str:
    return ", ".join(change_name(key, value) for key, value in changes.items())


def title_of(run: Mapping[str, Any]) -> str:
    return str(run.get("title") or run["strategy"])


def _labels(runs: Sequence[Mapping[str, Any]], written: Callable[[dict[str, Any]], str], joint: str) -> dict[str, str]:
    changes = [json.loads(run["changes"]) for run in runs]
    # A setting of `client` is a change to what the user has, so it needs no strategy's name.
    changed = {run["strategy"] for run, own in zip(runs, changes, strict=True) if own}
    with_strategy = len(runs) == 1 or (len({run["strategy"] for run in runs}) > 1 and changed != {"client"})
    labels = []
    for run, own in zip(runs, changes, strict=True):
        text = written({key: value for key, value in own.items() if len(runs) == 1 or _differs(key, changes)})
        labels.append(text if text and not with_strategy else joint.join(filter(None, [title_of(run), text])))
    # Runs from several folders may share a label, and differ in a setting or only in code.
    settings = [json.loads(run["settings"]) for run in runs]
    counts = Counter(labels)
    if len(counts) < len(labels):
        keys = [key for key in _TELLING_SETTINGS if _differs(key, settings)]
        labels = [
            joint.join(filter(None, [label, written({key: own[key] for key in keys if own.get(key) is not None})]))
            if counts[label] > 1
            else label
            for label, own in zip(labels, settings, strict=True)
        ]
    counts = Counter(labels)
    return {
        run["run_id"]: label if counts[label] == 1 else run["run_id"] for run, label in zip(runs, labels, strict=True)
    }


def comparison_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Rows of the comparison as text, under headings that may break at their newlines."""
    columns = {
        "cost": [units.dollars(row["cost_usd"]) for row in rows],
        "change\n(95% interval)": [cost_change(row) for row in rows],
        "regret": [units.change(row["regret"]) for row in rows],
        "needs\nlost": [units.percent(row["loss"]) for row in rows],
        "user's\nlines kept": [units.percent(row["instruction_retention"], 0) for row in rows],
        "cache\nhits": [units.percent(row["cache_hit_rate"]) for row in rows],
        "compac-\ntions": [f"{row['compactions']:,.0f}" for row in rows],
        "sessions\nchanged": [units.MISSING if row["baseline"] else f"{row['changed_sessions']:,}" for row in rows],
    }
    return _without_empty_regret(columns)


def league_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """The same for rows of the league, with their `priced_cost_usd`."""
    columns = {
        "cost": [units.known_dollars(row["cost_usd"], row["priced_cost_usd"]) for row in rows],
        "cache\nhits": [units.percent(row["cache_hit_rate"]) for row in rows],
        "stable\nprefix": [units.percent(row["prefix_stability"]) for row in rows],
        "compac-\ntions": [f"{row['compactions']:,}" for row in rows],
        "waited": [units.duration(row["wait_s"]) for row in rows],
        "over-\nflows": [f"{row['overflows']:,}" for row in rows],
        "needs\nlost": [units.percent(row["missed_rate"]) for row in rows],
        "user's\nlines kept": [units.percent(row["instruction_retention"], 0) for row in rows],
        "regret": [units.change(row["regret"]) for row in rows],
    }
    return _without_empty_regret(columns)


def _without_empty_regret(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: cells for name, cells in columns.items() if name != "regret" or set(cells) != {units.MISSING}}


def cost_change(row: Mapping[str, Any]) -> str:
    """From a row of the comparison: the change from the baseline, with its interval in percent."""
    if row["baseline"]:
        return "baseline"
    if row["cost_ratio"] is None:
        return units.MISSING
    if not row["affected_sessions"]:
        return "the same"
    change, low, high = (100 * (row[f"cost_ratio{end}"] - 1) for end in ("", "_low", "_high"))
    if row["sessions"] == 1:
        return f"{change:+.1f}%"
    # A narrow interval keeps a decimal. So does an end near zero, whose sign decides whether the change is noise.
    digits = [1 if abs(end) < 0.95 or high - low < 3 else 0 for end in (low, high)]
    ends = ", ".join(f"{end:+.{own}f}" if round(end, 1) else "0" for end, own in zip((low, high), digits, strict=True))
    return f"{change:+.1f}% ({ends})"


def _differs(key: str, mappings: Sequence[Mapping[str, Any]]) -> bool:
    return any(one.get(key, ...) != mappings[0].get(key, ...) for one in mappings)
