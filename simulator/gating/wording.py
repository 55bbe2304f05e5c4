"""A verdict as text and as Markdown. Whatever a user or a transcript named is quoted, and stays text."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from simulator.gating.cache_breaks import CacheBreak
from simulator.gating.divergence import Divergence, Sent
from simulator.gating.metrics import DEFAULT_ORIGIN, METRICS, Metric
from simulator.gating.verdict import GateVerdict, Judgement
from simulator.outputs import FileKind
from simulator.wording import units

HEADINGS = ("metric", "before", "now", "change", "limit", "result", "limit set by")
SUMMARY = FileKind("a gate's summary", rb"\A### (Gate (passed:|FAILED:|could not compare)|Baseline `)")
_MAX_LISTED = 20
Quote = Callable[[str], str]
Finding = tuple[str, list[str]]
"""A sentence and the items under it."""


def as_text(verdict: GateVerdict) -> str:
    rows = [HEADINGS, *(_row(one, verdict) for one in verdict.metrics)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [_headline(verdict, printable), ""]
    for name, *figures, result, origin in rows:
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), result.ljust(widths[-2]), origin]
        lines.append("  ".join(cells).rstrip())
    lines.append("")
    for sentence, items in _findings(verdict, printable):
        lines += [sentence, *(f"  {item}" for item in items)]
    return "\n".join(lines).rstrip()


def as_markdown(verdict: GateVerdict) -> str:
    rows = [HEADINGS, ("---", *["--:"] * 4, "---", "---"), *(_row(one, verdict) for one in verdict.metrics)]
    parts = [f"### {_headline(verdict, _code)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    for sentence, items in _findings(verdict, _code):
        parts += [sentence, "\n".join(f"- {item}" for item in items)]
    return "\n\n".join(part for part in parts if part) + "\n"


def error_as_markdown(message: str) -> str:
    fence = "``" + _ticks(message)
    text = "\n".join(map(printable, message.split("\n")))
    return f"### Gate could not compare\n\n{fence}\n{text}\n{fence}\n"


def printable(name: str) -> str:
    """On one line, whatever it holds."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


def listed(names: Sequence[str], quote: Quote = printable) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(quote, names[:_MAX_LISTED])) + more


def changed(values: dict[str, tuple[Any, Any]]) -> list[str]:
    return [f"{key}: {json.dumps(old)} -> {json.dumps(new)}" for key, (old, new) in values.items()]


def _ticks(text: str) -> str:
    return "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)


def _code(name: str) -> str:
    """A code span, since escaping would not stop a host from linking addresses and mentioning users."""
    ticks = _ticks(name)
    return f"{ticks} {printable(name)} {ticks}" if "`" in name or not name else f"`{printable(name)}`"


def _headline(verdict: GateVerdict, quote: Quote) -> str:
    old, new = verdict.strategy
    scope = units.counted(verdict.sessions, "session")
    reference = "its bounds" if verdict.mode == "bounds" else quote(verdict.baseline or old)
    if verdict.mode == "update":
        return f"Baseline {reference} {'written' if verdict.passed else 'NOT written'}: {quote(new)} on {scope}"
    return f"Gate {'passed' if verdict.passed else 'FAILED'}: {quote(new)} against {reference} on {scope}"


def _row(judgement: Judgement, verdict: GateVerdict) -> tuple[str, ...]:
    metric, before, after = METRICS[judgement.metric], judgement.before, judgement.after
    result: str = judgement.status
    limit, origin = _in_force(judgement)
    if result == "breach":
        result = "accepted" if verdict.mode == "update" and not judgement.past_bound else "BREACH"
    if before is None or after is None:
        shown = [units.MISSING if value is None else metric.shown(value) for value in (before, after)]
        result = ("within" if judgement.limit.bound is not None else "") if result == "same" else result
        return metric.name, *shown, units.MISSING, limit, result, origin
    change = _amount(metric, after - before, "+")
    if before and not metric.is_rate:
        change += f" ({units.change(after / before - 1)})"
    return metric.name, metric.shown(before), metric.shown(after), change, limit, result, origin


def _in_force(judgement: Judgement) -> tuple[str, str]:
    """The limit and the bound, and where each was set."""
    metric, limit = METRICS[judgement.metric], judgement.limit
    parts = [(_limit(judgement), limit.origin)] if limit.amount is not None else []
    if limit.bound is not None:
        parts.append((f"{'min' if metric.is_rate else 'max'} {metric.shown(limit.bound)}", limit.bound_origin or ""))
    if not parts:
        return ("off", limit.origin) if judgement.status == "off" and limit.origin != DEFAULT_ORIGIN else ("", "")
    return ", ".join(text for text, _ in parts), ", ".join(dict.fromkeys(origin for _, origin in parts))


def _amount(metric: Metric, amount: float, sign: str = "") -> str:
    if metric.is_rate:
        return f"{amount * 100:{sign}.2f} pt"
    return (sign if amount >= 0 else "") + metric.shown(amount)


def _limit(judgement: Judgement) -> str:
    limit = judgement.limit
    if limit.amount is None:
        return "off"
    return f"{limit.amount * 100:g}%" if limit.is_relative else _amount(METRICS[judgement.metric], limit.amount)


def _findings(verdict: GateVerdict, quote: Quote) -> Iterator[Finding]:
    for judgement in verdict.metrics:
        if judgement.status == "breach":
            yield _breach(judgement, quote)
    if verdict.cache_breaks:
        yield "What breaks the cache now:", [_cache_break(one, quote) for one in verdict.cache_breaks]
    if verdict.divergence:
        yield _divergence(verdict.divergence, quote)
    elif verdict.mode == "against":
        yield "The two sides send the same requests.", []
    for what, values in (("parameters", verdict.changed_params), ("settings", verdict.changed_settings)):
        if values:
            yield f"Changed {what}:", [quote(line) for line in changed(values)]
    for sentence in _notes(verdict, quote):
        yield sentence, []


def _breach(judgement: Judgement, quote: Quote) -> Finding:
    metric, reasons = METRICS[judgement.metric], []
    if judgement.over_limit:
        moved = "fell" if metric.is_rate else "rose"
        reasons.append(f"{moved} from {metric.shown(judgement.before)} by more than {_limit(judgement)}")
    if judgement.past_bound:
        side = "below the minimum" if metric.is_rate else "above the maximum"
        reasons.append(f"is {side} of {metric.shown(judgement.limit.bound)}")
    movers = [
        f"{quote(mover.session_id)}: {metric.shown(mover.before)} to {metric.shown(mover.after)}"
        for mover in judgement.movers
    ]
    return f"{quote(metric.name)} {' and '.join(reasons)}.{' Moved most:' if movers else ''}", movers


def _cache_break(found: CacheBreak, quote: Quote) -> str:
    where = f" at {quote(found.position)}" if found.position else ""
    who = f" by {quote(found.stage)}" if found.stage else ""
    return f"{found.cause}{where}{who}: {units.counted(found.requests, 'request')}, {found.missed_tokens:,} tokens"


def _divergence(found: Divergence, quote: Quote) -> Finding:
    agent = f", subagent {quote(found.agent_id)}" if found.agent_id else ""
    sentence = (
        f"The sides diverge in {units.counted(found.diverging_sessions, 'session')}. In the one whose cost moved most, "
        f"{quote(found.session_id)}{agent}, they first do at request {found.index}:"
    )
    return sentence, [f"before: {_sent(found.before, quote)}", f"now: {_sent(found.after, quote)}"]


def _sent(sent: Sent | None, quote: Quote) -> str:
    if sent is None:
        return "no further request"
    miss = f" (miss: {sent.miss_cause})" if sent.miss_cause else ""
    stages = f"; acted: {listed(sent.stages, quote)}" if sent.stages else ""
    return (
        f"{quote(sent.strategy)} sends a {sent.kind} of {sent.prompt_tokens:,} tokens, "
        f"{sent.stable_prefix_tokens:,} stable, {sent.cache_read_tokens:,} from cache{miss}{stages}"
    )


def _notes(verdict: GateVerdict, quote: Quote) -> Iterator[str]:
    is_check = verdict.mode == "check"
    for what, names in (
        (
            "Added sessions, not judged until the next --update" if is_check else "Added sessions",
            verdict.added_sessions,
        ),
        ("Removed sessions", verdict.removed_sessions),
        ("Altered sessions", verdict.altered_sessions),
        (
            "The baseline's rates were used in place of --price for" if is_check else "New rates",
            verdict.repriced_models,
        ),
    ):
        if names:
            yield f"{what}: {listed(names, quote)}."
    for what, (old, new) in (("strategy", verdict.strategy), ("version", verdict.tool_version)):
        if old != new and verdict.mode != "against":
            yield f"The baseline was made with {what} {quote(old)}; this is {quote(new)}."
    if verdict.redefined_metrics and is_check:
        redefined = listed(verdict.redefined_metrics, quote)
        yield f"A baseline of version 1 is judged blind. Redefined since, and not judged until --update: {redefined}."
    if verdict.ignores_text:
        yield "The export's texts are filler. This verdict rests on --ignores-text: your code must not read them."
    yield from map(quote, verdict.notes)
    if verdict.damaged_lines:
        yield f"Skipped {units.counted(verdict.damaged_lines, 'damaged line')}; --strict makes that an error."
    if verdict.skipped_files:
        yield f"Skipped {units.counted(verdict.skipped_files, 'file')} without requests of their own."
    better = [one.metric for one in verdict.metrics if one.status == "better"]
    if better and is_check and verdict.passed:
        yield f"Improved: {listed(better, quote)}. Tighten the baseline with --update, so that the gain is kept."
