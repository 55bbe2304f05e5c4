"""Whatever mix of flags and configuration, the verdict is that of the limits in force, worked out here apart."""

import json
from functools import cache

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.gate_support import STRATEGIES, sides_here, write_scenario  # noqa: F401

import simulator

AMOUNTS = {
    "limit": {"cache_hit_rate": [0, 0.99], "prefix_stability": [0, "off"], "cost_usd": [0, "off"], "overflows": [5]},
    "min": {"cache_hit_rate": [0.01, 0.99], "prefix_stability": [0.01]},
    "max": {"cost_usd": [0.01, 999], "overflows": [0]},
}
# Loose limits in the first place leave a single later one to decide.
LOOSE = {"cache_hit_rate": 0.99, "prefix_stability": "off", "cost_usd": "off", "instruction_retention": "off"}
HARMLESS = [["--json"], ["--strict"], ["--markdown", "summary.md"], ["--out", "tables"], ["--price-date", "2026-06-01"]]
UNSETTLING = [["--cache", "none"], ["--sample", "1"], ["--price", "claude-sonnet-4-6=0,0"], ["--window", "1M"]]

# A place is the shared table, the gate's table or the command line. A later one wins, metric by metric.
RULES = [
    (option, name, amount)
    for option, metrics in AMOUNTS.items()
    for name, amounts in metrics.items()
    for amount in amounts
]
placed_rules = st.lists(st.tuples(st.integers(0, 2), st.sampled_from(RULES)), min_size=1, max_size=4)


def is_worse(before, after, limit, min, max):
    def rises_past(name):
        sign = -1 if name in ("cache_hit_rate", "prefix_stability") else 1
        return limit[name] != "off" and sign * (after[name] - before[name]) > limit[name]

    return (
        any(map(rises_past, limit))
        or any(after[name] < floor for name, floor in min.items())
        or any(after[name] > ceiling for name, ceiling in max.items())
    )


@pytest.mark.usefixtures("sides_here")
def test_a_worse_strategy_never_passes(cli, tmp_path, monkeypatch):
    write_scenario(corpus := tmp_path / "corpus/a.toml", requests=9)
    (tmp_path / "mine.py").write_text(STRATEGIES)
    baseline = tmp_path / "base.json"
    simulator.gate(corpus, baseline=baseline, update=True, jobs=1)
    totals = cache(lambda strategy: simulator.run(corpus, strategy, jobs=1).runs.row(0, named=True))
    verdicts = set()

    @settings(max_examples=20, phases=[Phase.generate])  # Shrinking would take minutes.
    @given(
        placed_rules,
        st.sampled_from(["Rewriting", "RewritingOnce"]),
        st.sampled_from([["--baseline", baseline], ["--against", "default"]]),
        st.lists(st.sampled_from(HARMLESS + UNSETTLING), max_size=2, unique_by=str),
        st.sampled_from([tmp_path, corpus.parent]),
    )
    def check(rules, name, reference, flags, folder):
        by_place = [{option: {} for option in AMOUNTS} for _ in range(3)]
        by_place[0]["limit"] |= LOOSE
        for place, (option, metric, amount) in rules:
            by_place[place][option][metric] = amount
        if "--against" in reference:  # There, other settings change both sides, and so what is worse.
            flags = [flag for flag in flags if flag in HARMLESS]
        texts = [
            {option: [f"{k}:{v}" for k, v in amounts.items()] for option, amounts in one.items()} for one in by_place
        ]
        shared, own = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in one.items()) for one in texts[:2])
        project = f'[tool.simulate]\nstrategy = "mine.py:{name}"\n{shared}[tool.simulate.gate]\n{own}'
        (tmp_path / "pyproject.toml").write_text(project)
        typed = [f"--{option}={text}" for option, values in texts[2].items() for text in values]
        monkeypatch.chdir(folder)
        done = cli("gate", corpus, "--jobs", 1, *reference, *typed, *(word for flag in flags for word in flag))

        in_force = {option: by_place[0][option] | by_place[1][option] | by_place[2][option] for option in AMOUNTS}
        worse = is_worse(totals("default"), totals(f"{tmp_path}/mine.py:{name}"), **in_force)
        may_refuse = any(flag in UNSETTLING for flag in flags)
        assert done.status == int(worse) or (may_refuse and done.status == 2), done.out + done.err
        verdicts.add(done.status)

    check()
    assert verdicts >= {0, 1}
