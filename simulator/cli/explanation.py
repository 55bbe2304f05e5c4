"""Printing what `simulate explain` found."""

from collections.abc import Iterator
from typing import Any

from simulator import units
from simulator.cli.terminal import print_line, print_table

_SHOWN_DETAILS = 4
_PREVIEW_CHARS = 60

Found = dict[str, Any]


def print_explanation(found: Found, *, full: bool) -> None:
    if "blocks" in found:
        _print_context(found, full)
        return
    if "story" in found:
        _print_story(found["story"])
    subject = f"Session {found['session_id']}" if found["session_id"] else units.counted(found["sessions"], "session")
    print_line(
        f"{subject} under {found['label']}: {units.dollars(found['priced_cost_usd'] or found['cost_usd'])}, "
        f"{units.percent(found['cache_hit_rate'])} cache hits, "
        f"{found['missed_needs']:,} of {units.counted(found['needs'], 'need')} missed",
        "bold",
    )
    if found["priced_cost_usd"]:
        print_line()
        print_table(["where the money went", "tokens", "cost", "share"], _cause_rows(found))
    if "savings" in found:
        _print_savings(found)
    if costliest := found.get("costliest"):
        print_line()
        dearest = costliest[0]
        cost = units.dollars(dearest["priced_cost_usd"])
        print_line(f"For the story of the costliest session ({cost}), add --session {dearest['session_id']}", "dim")


def _cause_rows(found: Found) -> Iterator[list[str]]:
    total_usd = found["priced_cost_usd"]

    def row(name: str, *parts: Found) -> list[str]:
        tokens, cost_usd = (sum(part[column] for part in parts) for column in ("tokens", "cost_usd"))
        return [name, units.tokens(tokens), units.dollars(cost_usd), units.percent(cost_usd / total_usd)]

    for cause in found["causes"]:
        details = cause["details"]
        if len(details) == 1:
            yield row(f"{cause['cause']}: {details[0]['detail']}", cause)
            continue
        yield row(cause["cause"], cause)
        shown = _SHOWN_DETAILS + (len(details) == _SHOWN_DETAILS + 1)
        yield from (row(f"  {detail['detail']}", detail) for detail in details[:shown])
        if others := details[shown:]:
            yield row(f"  {len(others)} others", *others)
    yield row("total", *found["causes"])


def _print_savings(found: Found) -> None:
    limit = f"at most {units.percent(found['max_missed'], 0)} of needs, or no more than now"
    print_line()
    if not found["savings"]:
        print_line(f"None of the usual changes saves money while missing {limit}.")
        return
    rows = (
        [
            saving["change"],
            units.dollars(-saving["cost_usd_diff"]),
            units.percent(1 - saving["cost_ratio"], 0) + _interval(saving, found["sessions"]),
            f"{saving['missed_needs']:,}/{saving['needs']:,}",
            units.percent(saving["instruction_retention"], 0),
        ]
        for saving in found["savings"]
    )
    print_table(["what would save most", "saves", "share", "missed\nneeds", "user\nlines"], rows)
    print_line(f"Each was replayed alone, and misses {limit}.", "dim")
    print_line("They are the best on these very sessions; `simulate sweep` tests a choice on others.", "dim")


def _interval(saving: Found, sessions: int) -> str:
    if sessions < 2 or saving["cost_ratio_high"] is None:
        return ""
    return f" ({100 * (1 - saving['cost_ratio_high']):.0f} to {100 * (1 - saving['cost_ratio_low']):.0f})"


def _print_story(story: list[Found]) -> None:
    print_line(f"{'request':>9} {'time':>9} {'prompt':>6} {'cached':>6} {'cost':>8}  what was new", "bold")
    agent_id = None
    for request in story:
        if request["agent_id"] != agent_id:
            agent_id = request["agent_id"]
            print_line(f"subagent {agent_id}" if agent_id else "main conversation", "bold")
        for note in request["notes"]:
            print_line(f"{'':>9} * {note}", "yellow")
        minutes, seconds = divmod(round(request["start_s"]), 60)
        time = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        name = request["index"] if request["kind"] == "turn" else request["kind"]
        cached = units.percent(request["cache_read_tokens"] / max(request["prompt_tokens"], 1), 0)
        cost = "unpriced" if request["cost_usd"] is None else f"${request['cost_usd']:.3f}"
        line = f"{name:>9} {time:>9} {units.tokens(request['prompt_tokens']):>6} {cached:>6} {cost:>8}"
        print_line(f"{line}  {request['added'] or ''}".rstrip())
    print_line()


def _print_context(found: Found, full: bool) -> None:
    agent = f", subagent {found['agent_id']}" if found["agent_id"] else ""
    print_line(
        f"Request {found['index']} of session {found['session_id']}{agent} under {found['label']}: "
        f"{found['prompt_tokens']:,} tokens, {found['cache_read_tokens']:,} from the cache",
        "bold",
    )
    print_line(f"{'round':>5} {'tokens':>7}  cached  block", "bold")
    for block in found["blocks"]:
        marks = "; ".join(mark for mark in (block["label"], block["change"]) if mark)
        line = (
            f"{block['round'] if block['round'] >= 0 else '':>5} {block['tokens']:>7,}  "
            f"{'yes' if block['cached'] else 'no':<6}  {block['block']}{f' [{marks}]' if marks else ''}"
        )
        if full:
            print_line(line, "bold")
            print_line(block["text"])
        else:
            preview = " ".join(block["text"][: 4 * _PREVIEW_CHARS].split())
            print_line(f"{line}: {preview[:_PREVIEW_CHARS]}" if preview else line)
