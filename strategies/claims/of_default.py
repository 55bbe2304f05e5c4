"""The claims of the account behind `default`."""

from collections.abc import Iterator, Mapping

import polars as pl

from strategies.claims.bench import REQUEST, Bench, Finding, Run, cost_ratio, verdict
from strategies.default import Default

THRESHOLDS_TOKENS = (140_000, 120_000, 100_000, 80_000, 60_000)


def frozen_decisions(bench: Bench) -> Iterator[Finding]:
    def saved_tokens(on: Bench) -> int:
        frozen, afresh = map(_rewritten_tokens, on.replay(Default(), _default({"budget.frozen": False})))
        return afresh - frozen

    here, scripted = saved_tokens(bench), saved_tokens(Bench.scripted("lowered-limit"))
    yield Finding(
        "Frozen decisions keep the prefix stable",
        verdict(here > 0, scripted > 0),
        f"It matters only if a limit changes across a resume. Freezing saves rewriting {here:,} tokens in these "
        f"sessions, and {scripted:,} in a scripted one where a limit is lowered.",
    )


def pinned_edits(bench: Bench) -> Iterator[Finding]:
    claim = "Pinned cache edits keep the prefix stable"
    editing = {"microcompact.cached": True, "microcompact.idle": False}
    pinned, moving = bench.replay(_default(editing), _default(editing | {"microcompact.pinned": False}))
    if not (edits := pinned.rows("compactions", cache_edit=True).height):
        yield Finding(claim, "untested", "No session has enough results for a cache edit.")
        return
    misses = [run.rows("requests", miss_cause="edit", miss_stage="microcompact").height for run in (pinned, moving)]
    yield Finding(
        claim,
        verdict(misses[0] == 0 < misses[1]),
        f"{edits:,} pinned edits cause {misses[0]:,} cache misses. Moved to the end of each request they cause "
        f"{misses[1]:,}, at {cost_ratio(moving.totals)} the cost. No public API offers such edits, "
        "so they are modelled as the account says.",
    )


def idle_clearing(bench: Bench) -> Iterator[Finding]:
    claim = "Clearing after an idle hour costs no cache reads"
    keeping, clearing = bench.replay(_default({"microcompact.idle": False}), Default())
    cleared = clearing.rows("compactions", stage="microcompact")
    if cleared.is_empty():
        yield Finding(claim, "untested", "No session goes on after an idle hour.")
        return
    kept_reads, cleared_reads = (
        run.rows("requests")
        .join(cleared, on=REQUEST, how="semi", nulls_equal=True, maintain_order="left")
        .unique(REQUEST, keep="first")["cache_read_tokens"]
        .sum()
        for run in (keeping, clearing)
    )
    yield Finding(
        claim,
        # An unexplained read is carried as a share of the prompt, so it shrinks a little with it.
        verdict(cleared_reads >= 0.99 * int(kept_reads)),
        f"The requests after {cleared.height:,} clearings read {cleared_reads:,} tokens from the cache, and "
        f"{kept_reads:,} without clearing. Clearing costs {cost_ratio(clearing.totals)} as much in all, and misses "
        f"{clearing.totals['missed_needs']:,} needs against {keeping.totals['missed_needs']:,}.",
    )


def earlier_compaction(bench: Bench) -> Iterator[Finding]:
    claim = "Compacting earlier is not always better"
    runs = bench.replay(Default(), *(_default({"auto_compact.threshold": tokens}) for tokens in THRESHOLDS_TOKENS))
    usual, *lower = (run.totals for run in runs)
    lowest = lower[-1]
    if not lowest["affected_sessions"] or any(totals["cost_usd"] is None for totals in lower):
        yield Finding(claim, "untested", "No priced session reaches the lowest threshold.")
        return
    cheapest = min(lower, key=lambda totals: totals["cost_usd"])
    costs_more = lowest["cost_usd"] > min(cheapest["cost_usd"], usual["cost_usd"])
    at_cheapest, at_lowest = (
        f"{totals['auto_compact.threshold']:,} costs {cost_ratio(totals)} as much and misses {totals['missed_needs']:,}"
        for totals in (cheapest, lowest)
    )
    yield Finding(
        claim,
        verdict(costs_more or lowest["missed_needs"] > usual["missed_needs"]),
        f"`default` misses {usual['missed_needs']:,} of {usual['needs']:,} needs. A threshold of {at_cheapest}, "
        f"and is the cheapest of {len(lower)} from {THRESHOLDS_TOKENS[0]:,} down."
        + ("" if cheapest is lowest else f" One of {at_lowest}."),
    )


def _default(params: Mapping[str, object]) -> Default:
    return Default().with_parameters(params)


def _rewritten_tokens(run: Run) -> int:
    return int(run.rows("sessions").select(pl.sum("previous_prompt_tokens") - pl.sum("stable_prefix_tokens")).item())


TESTS = (frozen_decisions, pinned_edits, idle_clearing, earlier_compaction)
