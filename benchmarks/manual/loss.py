"""The figures on the loss measure."""

from collections import Counter

import simulator
from benchmarks.manual import gaming
from benchmarks.manual.pages import table
from benchmarks.manual.replays import Replays
from benchmarks.manual.summaries import kept_shares
from strategies.default import Default

_AT_160K = {"auto_compact.threshold": "160k"}


def recovery(replays: Replays) -> str:
    found = simulator.calibrate(replays.claude_code, recovery=True)
    assert found.ratio is not None and found.coverage is not None and found.bias_usd is not None
    rows = (
        [
            row["measure"].capitalize(),
            row["compactions"],
            "{:.1f}k ({:.1f}k–{:.1f}k)".format(*(row[f"tokens{end}"] / 1000 for end in ("", "_low", "_high"))),
            f"{row['requests']:.1f}",
        ]
        for row in found.table.to_dicts()
    )
    return (
        table(["Per compaction", "Compactions", "Tokens", "Requests"], rows)
        + f"\n\nThe charge is {found.ratio:.2f} times the real recovery, and needs explain {found.coverage:.0%} of "
        f"{found.rereads} real re-reads. The recorded re-reads cost about ${found.bias_usd:.0f}."
    )


def summaries(replays: Replays) -> str:
    shares = kept_shares(simulator.load(replays.claude_code))
    return table(
        ["Kept", "Fake", "Real"], ([kind, f"{fake:.0%}", f"{real:.0%}"] for kind, (fake, real) in shares.items())
    )


def cheats(replays: Replays) -> str:
    kinds = (Default, gaming.Unseeing, gaming.Mute, gaming.Skimming)
    results = replays.run(*(kind().with_parameters(_AT_160K) for kind in kinds))
    rows = []
    for kind, run in zip(kinds, results.runs.to_dicts(), strict=True):
        missed = Counter(results.needs.filter(run_id=run["run_id"], met=False)["kind"])
        commonest = ", ".join(
            f"`{name}` {count:,}" for name, count in sorted(missed.items(), key=lambda one: -one[1])[:3]
        )
        rows.append([f"`{kind.__name__}`", f"${run['cost_usd']:,.0f}", f"{run['missed_needs']:,}", commonest])
    return table(["At 160k", "Cost", "Missed needs", "Mostly"], rows)


def recovery_range(replays: Replays) -> str:
    lowered = {
        f"Threshold {size}": Default().with_parameters({"auto_compact.threshold": size}) for size in ("120k", "160k")
    }
    strategies = lowered | {f"`{name}`": name for name in ("adaptive", "anthropic-compact", "openhands")}
    columns = []
    for level in ("low", "central", "high"):
        own, *others = replays.run("default", *strategies.values(), recovery=level).runs["cost_usd"]
        columns.append([f"{cost / own:.3f}" for cost in others])
    return table(["Cost × `default`", "Low", "Central", "High"], zip(strategies, *columns, strict=True))


FIGURES = {one.__name__: one for one in (recovery, summaries, cheats, recovery_range)}
