"""The claims of the account behind `funnel`."""

from collections.abc import Iterator, Mapping

import polars as pl

from strategies.claims.bench import Bench, Finding, Run, cost_ratio, costs_more, verdict
from strategies.funnel import Funnel

_TRIMMING = ("snip", "microcompact")
_NO_TRIMMING = {f"{level}.enabled": False for level in _TRIMMING}
_SUMMARY_ONLY = _NO_TRIMMING | {"collapse.enabled": False}
_NEVER_FULL = "No session fills its window that far."


def unused_results(bench: Bench) -> Iterator[Finding]:
    claim = "Most tool results are never used again"
    total = used = used_later = 0
    for conversation in (conversation for session in bench.corpus for conversation in session.conversations):
        steps = list(enumerate(conversation.steps))
        last_use = {
            source: index
            for index, step in steps
            for need in step.needs
            if need.kind != "unread"
            for source in need.source_ids
        }
        for index, step in steps:
            if not (step.copied or step.inherited):
                total += len(step.results)
                used += sum(result.id in last_use for result in step.results)
                used_later += sum(last_use.get(result.id, 0) > index + 1 for result in step.results)
    if not total:
        yield Finding(claim, "untested", "No session has a tool result.")
        return
    yield Finding(
        claim,
        verdict(2 * used_later < total),
        f"Of {total:,} results, {used / total:.0%} supply a need, and {used_later / total:.0%} do so later than the "
        "very next request. Needs see only quoted lines and names, so real use is higher.",
    )


def cheap_levels(bench: Bench) -> Iterator[Finding]:
    enough, free = "The first two levels are enough for most sessions", "Levels 0 to 3 cost nothing"
    without, funnel, folding = bench.replay(
        _funnel(_SUMMARY_ONLY | {"budget.enabled": False}), _funnel({}), _funnel(_NO_TRIMMING)
    )
    actions = funnel.rows("compactions", pl.col("trigger") != "manual")
    # A fold that never lands is a call all the same.
    called = {*actions.filter("summarised")["session_id"], *_calls(funnel, "collapse")["session_id"]}
    full = called | set(actions.filter(pl.col("stage").is_in(_TRIMMING))["session_id"])
    if not full:
        yield from (Finding(claim, "untested", _NEVER_FULL) for claim in (enough, free))
        return
    yield Finding(
        enough,
        verdict(2 * len(called) < len(full)),
        f"Snip and microcompact suffice in {len(full - called):,} of the {len(full):,} sessions that reach the budget.",
    )
    folds = _calls(folding, "collapse")
    yield Finding(
        free,
        verdict(not costs_more(funnel.totals) and folds.is_empty()),
        f"With them, `funnel` costs {cost_ratio(funnel.totals)} as much as with the summary alone, and misses "
        f"{funnel.totals['missed_needs']:,} needs against {without.totals['missed_needs']:,}. Level 3 calls a model: "
        f"with levels 1 and 2 off, it makes {folds.height:,} calls on {folds['uncached_tokens'].sum():,} uncached "
        "tokens.",
    )


def background_collapse(bench: Bench) -> Iterator[Finding]:
    claim = "Background collapse spares the wait of a full summary"
    blocking, folding = bench.replay(_funnel(_SUMMARY_ONLY), _funnel(_NO_TRIMMING))
    before_s, after_s = (
        float(run.rows("compactions", pl.col("trigger") != "manual")["duration_s"].sum()) for run in (blocking, folding)
    )
    if not before_s:
        yield Finding(claim, "untested", _NEVER_FULL)
        return
    yield Finding(
        claim,
        verdict(after_s < before_s, after_s < before_s / 2),
        f"With levels 1 and 2 off, the wait for automatic summaries goes from {before_s / 60:.1f} to "
        f"{after_s / 60:.1f} minutes, at {cost_ratio(folding.totals)} the cost.",
    )


def breaker(bench: Bench) -> Iterator[Finding]:
    claim = "The breaker saves many wasted calls when failures persist"
    failing = _SUMMARY_ONLY | {"auto_compact.failure_rate": 1}
    runs = bench.replay(_funnel(failing), _funnel(failing | {"auto_compact.max_failures": 0}))
    guarded, unguarded = (
        run.rows("compactions", stage="auto_compact", trigger="auto", reason="failed").height for run in runs
    )
    if not unguarded:
        yield Finding(claim, "untested", _NEVER_FULL)
        return
    yield Finding(
        claim,
        verdict(guarded < unguarded, guarded < unguarded / 2),
        f"With levels 1 to 3 off and every call failing, level 4 is billed {guarded:,} times with the breaker and "
        f"{unguarded:,} without, until the prompt outgrows the window.",
    )


def trigger_ratio(bench: Bench) -> Iterator[Finding]:
    usual, lower = (_funnel(_SUMMARY_ONLY | {"auto_compact.trigger_ratio": ratio}) for ratio in (0.8, 0.5))
    small, large = (usual.auto_compact.threshold_tokens(window_tokens) for window_tokens in (200_000, 1_000_000))
    yield Finding(
        "A ratio of 0.8 is the same as 167,000",
        verdict(small == 167_000),
        f"It is {small:,} of a 200k window, and {large:,} of 1M.",
    )
    claim = "A lower ratio costs more but is safer"
    runs = bench.replay(usual, lower)
    high, low = (run.totals for run in runs)
    if not low["affected_sessions"]:
        yield Finding(claim, "untested", _NEVER_FULL)
        return
    high_refused, low_refused = (
        run.rows("compactions", stage="reactive").n_unique(["session_id", "agent_id", "index"]) for run in runs
    )
    is_safer = low_refused < high_refused or low["missed_needs"] < high["missed_needs"]
    yield Finding(
        claim,
        verdict(costs_more(low), is_safer),
        f"With levels 1 to 3 off, 0.5 costs {cost_ratio(low)} as much as 0.8. It has {low_refused:,} requests refused "
        f"as too long against {high_refused:,}, and misses {low['missed_needs']:,} needs against "
        f"{high['missed_needs']:,}.",
    )


def _funnel(params: Mapping[str, object]) -> Funnel:
    """Without its random failures, which would blur a comparison."""
    return Funnel().with_parameters({"auto_compact.failure_rate": 0, **params})


def _calls(run: Run, stage: str) -> pl.DataFrame:
    return run.rows("requests", kind="summary", stage=stage)


TESTS = (unused_results, cheap_levels, background_collapse, breaker, trigger_ratio)
