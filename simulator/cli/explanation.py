"""Printing what `simulate explain` found."""

from collections.abc import Iterator

from simulator.analysis.advice import Advice
from simulator.analysis.spending import Cause, Detail
from simulator.cli.advise import print_breakdown, print_lines
from simulator.cli.differences import print_differences
from simulator.cli.terminal import print_line, print_table
from simulator.explaining.context_listing import SentContext
from simulator.explaining.explanation import Explanation, Saving
from simulator.explaining.request_log import LoggedRequest
from simulator.wording import units
from simulator.wording.advice import Depth, sections
from simulator.wording.advice_text import Line, section_lines
from simulator.wording.labels import NEEDS_NOTE

_SHOWN_DETAILS = 4
_PREVIEW_CHARS = 60


def print_explanation(found: Explanation | SentContext, *, by: str | None, full: bool) -> None:
    if isinstance(found, SentContext):
        _print_context(found, full)
    else:
        _print_findings(found, by)
    for note in found.notes:
        print_line(note, "yellow")


def _print_findings(found: Explanation, by: str | None) -> None:
    if found.request_log is not None:
        _print_requests(found.request_log)
    noun = "invented session" if found.invented_sessions == found.sessions else "session"
    sessions = f"{noun.capitalize()} {found.session_id}" if found.session_id else units.counted(found.sessions, noun)
    how = "as billed" if found.label == "recorded" and found.bill_usd else f"replayed under {found.label}"
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in found.missed_by_kind.items())
    print_line(
        f"{sessions} {how}: {units.known_dollars(found.cost_usd, found.priced_cost_usd)}, "
        f"{units.percent(found.cache_hit_rate)} cache hits, {units.counted(found.missed_needs, 'need')} lost"
        + (f" ({kinds})" if kinds else ""),
        "bold",
    )
    if found.bill_usd and found.label != "recorded":
        print_line(f"The real bill was {units.dollars(found.bill_usd)}; --strategy recorded splits that instead.")
    print_line(NEEDS_NOTE, "dim")
    if found.priced_cost_usd:
        print_line()
        print_table(["where the money went", "tokens", "cost", "share"], _cause_rows(found))
    print_differences(found.differences)
    if by and found.breakdown:
        print_breakdown(by, found.breakdown)
    if found.advice is not None:
        _print_advice(found)
    elif found.savings is not None:
        _print_savings(found.savings, found.sessions, units.limit(found.max_missed or 0))
    if found.costliest:
        session_id, cost = found.costliest[0]["session_id"], units.dollars(found.costliest[0]["priced_cost_usd"])
        print_line()
        print_line(f"To follow the costliest session ({cost}) request by request, add --session {session_id}", "dim")


def _print_advice(found: Explanation) -> None:
    advice = Advice(
        sessions=found.sessions,
        bill_usd=found.bill_usd,
        unpriced_requests=0,
        advice=found.advice or [],
        habits=found.habits or [],
        total_saving_usd=found.total_saving_usd or 0,
        total_already_saved_usd=found.total_already_saved_usd,
        max_missed=found.max_missed or 0,
        notes=[],
    )
    for section in sections(advice, [Depth.BRIEF]):
        print_lines([Line(""), *section_lines(section)])
    print_line("`simulate advise --detail` shows all that was tried.", "dim")


def _cause_rows(found: Explanation) -> Iterator[list[str]]:
    def row(name: str, *parts: Cause | Detail) -> list[str]:
        tokens, cost_usd = sum(part.tokens for part in parts), sum(part.cost_usd for part in parts)
        return [name, units.tokens(tokens), units.dollars(cost_usd), units.percent(cost_usd / found.priced_cost_usd)]

    for cause in found.causes:
        details = cause.details
        if len(details) == 1:
            yield row(f"{cause.cause}: {details[0].detail}", cause)
            continue
        yield row(cause.cause, cause)
        shown = _SHOWN_DETAILS + (len(details) == _SHOWN_DETAILS + 1)
        yield from (row(f"  {detail.detail}", detail) for detail in details[:shown])
        if others := details[shown:]:
            yield row(f"  {len(others)} others", *others)
    yield row("total", *found.causes)


def _print_savings(savings: list[Saving], sessions: int, limit: str) -> None:
    print_line()
    if not savings:
        print_line(f"None of the usual changes proved to save money while losing at most {limit} of needs.")
        return
    rows = (
        [
            saving.change,
            units.dollars(-saving.cost_usd_diff),
            _share_saved(saving, has_interval=sessions > 1),
            units.percent(saving.missed_rate),
            f"{saving.changed_sessions:,}",
            saving.verdict,
        ]
        for saving in savings
    )
    print_table(["what would save most", "saves", "share", "needs\nlost", "sessions\nchanged", "verdict"], rows)
    print_line(
        f"Each was replayed alone. It may lose {limit} of needs in the sessions whose history it changes.", "dim"
    )


def _share_saved(saving: Saving, *, has_interval: bool) -> str:
    share, low, high = (
        1 - (ratio or 1) for ratio in (saving.cost_ratio, saving.cost_ratio_high, saving.cost_ratio_low)
    )
    return f"{share:.0%}" + (f" ({low:.0%} to {high:.0%})" if has_interval else "")


def _print_requests(requests: list[LoggedRequest]) -> None:
    print_line(f"{'request':>9} {'time':>9} {'prompt':>6} {'cached':>6} {'cost':>8}  what was new", "bold")
    agent_id = None
    for request in requests:
        if request.agent_id != agent_id:
            agent_id = request.agent_id
            print_line(f"subagent {agent_id}" if agent_id else "main conversation", "bold")
        for note in request.notes:
            print_line(f"{'':>9} * {note}", "yellow")
        minutes, seconds = divmod(round(request.start_s), 60)
        time = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        name = request.index if request.kind == "turn" else request.kind
        cached = units.percent(request.cache_read_tokens / max(request.prompt_tokens, 1), 0)
        cost = "unpriced" if request.cost_usd is None else f"${request.cost_usd:.3f}"
        line = f"{name:>9} {time:>9} {units.tokens(request.prompt_tokens):>6} {cached:>6} {cost:>8}"
        print_line(f"{line}  {request.added or ''}".rstrip())
    print_line()


def _print_context(found: SentContext, full: bool) -> None:
    agent = f", subagent {found.agent_id}" if found.agent_id else ""
    print_line(
        f"Request {found.index} of session {found.session_id}{agent} under {found.label}: "
        f"{found.prompt_tokens:,} tokens, {found.cache_read_tokens:,} from the cache",
        "bold",
    )
    print_line(f"{'round':>5} {'tokens':>7}  cached  block", "bold")
    for block in found.blocks:
        marks = "; ".join(mark for mark in (block.label, block.change) if mark)
        line = (
            f"{block.round if block.round >= 0 else '':>5} {block.tokens:>7,}  "
            f"{'yes' if block.cached else 'no':<6}  {block.block}{f' [{marks}]' if marks else ''}"
        )
        if full:
            print_line(line, "bold")
            print_line(block.text)
        else:
            preview = " ".join(block.text[: 4 * _PREVIEW_CHARS].split())
            print_line(f"{line}: {preview[:_PREVIEW_CHARS]}" if preview else line)
