"""The claims of the account behind `ladder`."""

from collections.abc import Iterator

import polars as pl

from strategies.claims.bench import CONVERSATION, REQUEST, Bench, Finding, cost_ratio, costs_more, verdict
from strategies.default import Default
from strategies.ladder import Ladder
from strategies.none import NeverCompact

_SHORTENING = ("micro", "snip")
_SMALL_WINDOW_TOKENS, _LARGE_WINDOW_TOKENS = 200_000, 1_000_000


def freed_shares(bench: Bench) -> Iterator[Finding]:
    whole, snip_first, summary_only = bench.replay(Ladder(), _without("micro"), _without(*_SHORTENING, "collapse"))
    for layer, stage, low, high, runs in (
        ("Micro", "micro", 10, 20, {"On its first pass": whole}),
        ("Snip", "snip", 15, 30, {"On its first pass, after micro": whole, "With micro off": snip_first}),
        ("A full compaction", "auto_compact", 60, 80, {"With the lower layers off": summary_only}),
    ):
        claim, within, sentences = f"{layer} frees {low}–{high}%", dict.fromkeys(runs, False), []
        for how, run in runs.items():
            # Later passes find only what has arrived since the first.
            first = run.rows("compactions", stage=stage, trigger="auto", ok=True).unique(CONVERSATION, keep="first")
            if first.height:
                freed = 100 * (1 - pl.col("tokens_after") / pl.col("tokens_before"))
                lower, median, upper = _quartiles(first, freed)
                before, after = (_quartiles(first, pl.col(name))[1] for name in ("tokens_before", "tokens_after"))
                within[how] = low <= median <= high
                sentences.append(
                    f"{how}: a median of {median:.0f}% of the prompt (quartiles {lower:.0f}% and {upper:.0f}%, "
                    f"n = {first.height:,}), {before / 1000:.0f}k to {after / 1000:.0f}k."
                )
        if sentences:
            yield Finding(claim, verdict(*within.values()), " ".join(sentences))
        else:
            yield Finding(claim, "untested", "The layer never acts.")


def harmless_shortening(bench: Bench) -> Iterator[Finding]:
    intact, lossless = "Shortening old results leaves the cache intact", "Micro and snip lose nothing"
    _, ladder = bench.replay(_without(*_SHORTENING), Ladder())
    passes = ladder.rows("compactions", pl.col("stage").is_in(_SHORTENING)).unique(REQUEST).height
    if not passes:
        yield from (Finding(claim, "untested", "Neither layer ever acts.") for claim in (intact, lossless))
        return
    misses = ladder.rows("requests", pl.col("miss_stage").is_in(_SHORTENING), miss_cause="edit")
    yield Finding(
        intact,
        verdict(misses.is_empty()),
        f"Micro or snip acts before {passes:,} requests and causes {misses.height:,} cache misses, of "
        f"{misses['missed_tokens'].sum():,} tokens in all. `ladder` costs {cost_ratio(ladder.totals)} as much as it "
        "does without the two.",
    )
    lost = ladder.rows("needs", pl.col("removed_by").is_in(_SHORTENING), met=False)
    yield Finding(
        lossless,
        verdict(lost.is_empty()),
        f"They remove the source of {lost.height:,} of the {ladder.totals['missed_needs']:,} needs that `ladder` "
        f"misses; {lost['recoverable'].sum():,} of those can be read again from a file.",
    )


def tools_against_dialogue(bench: Bench) -> Iterator[Finding]:
    claim = "Tool calls and results are 3 to 5 times the dialogue"
    (run,) = bench.replay(NeverCompact())
    tools = pl.col("tool_call_tokens") + pl.col("tool_result_tokens")
    dialogue = pl.col("user_tokens") + pl.col("assistant_tokens")
    last = run.rows("requests", pl.col("agent_id").is_null()).unique("session_id", keep="last")
    last = last.filter(tools > 0, dialogue > 0)
    if last.is_empty():
        yield Finding(claim, "untested", "No session has both.")
        return
    lower, median, upper = _quartiles(last, tools / dialogue)
    pooled, within = last.select(pooled=tools.sum() / dialogue.sum(), n=(tools / dialogue).is_between(3, 5).sum()).row(
        0
    )
    yield Finding(
        claim,
        verdict(3 <= median <= 5, 3 <= pooled <= 5),
        f"{pooled:.1f} times in all, and {median:.1f} in the median session (quartiles {lower:.1f} and {upper:.1f}). "
        f"The range fits {within:,} of the {last.height:,} sessions that use tools. Thinking counts as neither.",
    )


def large_window_as_small(bench: Bench) -> Iterator[Finding]:
    claim = "Treating a 1M window as 200k compacts far too early"
    threshold_tokens = Default().auto_compact.threshold_tokens(_SMALL_WINDOW_TOKENS)
    runs = bench.replay(Default(), Default().with_parameters({"auto_compact.threshold": threshold_tokens}))
    large = [run.rows("sessions", window_tokens=_LARGE_WINDOW_TOKENS) for run in runs]
    own_count, early_count = (sessions["compactions"].sum() for sessions in large)
    if early_count == own_count:
        yield Finding(claim, "untested", f"No session on a 1M window reaches {threshold_tokens:,} tokens.")
        return
    # With a single window, the only row is that of all sessions.
    own, early = (
        run.comparison.filter(pl.col("window_tokens").fill_null(_LARGE_WINDOW_TOKENS) == _LARGE_WINDOW_TOKENS).row(
            -1, named=True
        )
        for run in runs
    )
    yield Finding(
        claim,
        verdict(costs_more(early), early["missed_needs"] > own["missed_needs"]),
        f"On 1M windows (n = {large[0].height:,}), `default` at {threshold_tokens:,} compacts {early_count:,} times "
        f"against {own_count:,}. It misses {early['missed_needs']:,} of {early['needs']:,} needs against "
        f"{own['missed_needs']:,}, and costs {cost_ratio(early)} as much.",
    )


def kept_constraints(bench: Bench) -> Iterator[Finding]:
    ladder = Ladder(manual_full=True).with_parameters({"auto_compact.instructions": "Keep anything about payroll."})
    (run,) = Bench.scripted("four-constraints").replay(ladder)
    unaided, by_focus, by_instructions, by_project = run.rows("needs", kind="fact")["met"]
    fate = {True: "kept", False: "lost"}
    yield Finding(
        "Focus text and compact instructions keep a constraint that a plain summary loses",
        "depends" if by_focus and by_instructions and not unaided else "fails",
        f"In a scripted session, the constraint that the focus names is {fate[by_focus]}, the one that the "
        f"instructions name is {fate[by_instructions]}, and one that neither names is {fate[unaided]}. The fake "
        "summariser is built to obey both, so this says nothing of a real model.",
    )
    yield Finding(
        "Project instructions keep such a constraint",
        verdict(by_project and not unaided),
        f"In the same session it is {fate[by_project]}. They are in the prefix, which no summariser touches.",
    )


def _without(*layers: str) -> Ladder:
    return Ladder().with_parameters({f"{layer}.enabled": False for layer in layers})


def _quartiles(rows: pl.DataFrame, values: pl.Expr) -> tuple[float, ...]:
    return rows.select(values.quantile(share, "linear").alias(str(share)) for share in (0.25, 0.5, 0.75)).row(0)


TESTS = (freed_shares, harmless_shortening, tools_against_dialogue, large_window_as_small, kept_constraints)
