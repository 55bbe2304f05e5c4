"""Intervals, the front, regret and the recommendation, on tables small enough to work by hand."""

import random
import statistics

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.view_support import handmade

from simulator import UsageError, compare
from simulator.analysis.choice import choose_by_window
from simulator.analysis.matrix import SessionMatrix
from simulator.wording.choice import describe


def overall(results):
    return {row["label"]: row for row in compare(results).filter(pl.col("window_tokens").is_null()).to_dicts()}


def advice(runs, baseline=None, seed=0, **options):
    matrix = SessionMatrix(handmade(runs), baseline)
    matrix.seed = seed
    (choice,) = choose_by_window(matrix, **options)
    return vars(choice) | {"advice": describe(choice, choice.label, "the baseline")}


def test_intervals_agree_with_a_plain_bootstrap():
    chance = random.Random(1)
    before = [chance.uniform(1, 20) for _ in range(40)]
    after = [cost * chance.uniform(0.5, 1.1) for cost in before]
    needs = [chance.randint(5, 50) for _ in before]
    missed = [chance.randint(0, 5) for _ in before]
    row = overall(
        handmade(
            {"default": {"cost": before, "needs": needs}, "b": {"cost": after, "needs": needs, "missed_needs": missed}}
        )
    )["b"]
    measures = {
        "cost_usd": lambda drawn: sum(after[n] for n in drawn),
        "cost_usd_diff": lambda drawn: sum(after[n] - before[n] for n in drawn),
        "cost_ratio": lambda drawn: sum(after[n] for n in drawn) / sum(before[n] for n in drawn),
        "missed_rate_diff": lambda drawn: sum(missed[n] for n in drawn) / sum(needs[n] for n in drawn),
    }
    draws = [chance.choices(range(40), k=40) for _ in range(6000)]
    for name, measure in measures.items():
        low, *_, high = statistics.quantiles(map(measure, draws), n=40)
        assert row[name] == pytest.approx(measure(range(40)))
        # Sampling error is 2% of the width; the ends of a 90% interval would be 8% away.
        assert (row[f"{name}_low"], row[f"{name}_high"]) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_pairing_finds_a_steady_saving_among_very_unequal_sessions():
    costs = [1.0, 3.0, 10.0, 100.0, 1000.0]
    row = overall(handmade({"default": {"cost": costs}, "b": {"cost": [0.99 * cost for cost in costs]}}))["b"]
    assert (row["cost_ratio_low"], row["cost_ratio_high"]) == pytest.approx((0.99, 0.99))
    assert row["cost_usd_high"] > 10 * row["cost_usd_low"]


def test_the_front_leaves_out_what_cannot_be_chosen():
    rows = overall(
        handmade(
            {
                "default": {"cost": [10], "missed_needs": 1, "overflows": 1},
                "cheap": {"cost": [6], "missed_needs": 9, "overflows": 1},
                "beaten": {"cost": [7], "missed_needs": 9},
                "recorded": {"cost": [1]},
                "hindsight": {"cost": [1]},
                "overflowing": {"cost": [1], "overflows": 2},
                "broken": {"cost": [1], "breakers": 1},
                "unpriced": {"cost": [1], "unpriced_requests": 1},
            }
        )
    )
    assert {label for label, row in rows.items() if row["pareto"]} == {"default", "cheap"}
    assert {label for label, row in rows.items() if row["flagged"]} == {"overflowing", "broken"}
    assert rows["unpriced"]["cost_usd"] is None


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 5)), min_size=1, max_size=8))
def test_the_front_is_the_staircase_of_lowest_losses(points):
    runs = {f"run{n}": {"cost": [cost], "missed_needs": missed} for n, (cost, missed) in enumerate(points)}
    staircase = []
    for point in sorted(points):
        if not staircase or point[1] < staircase[-1][1]:
            staircase.append(point)
    assert [row["pareto"] for row in overall(handmade(runs)).values()] == [point in staircase for point in points]


def test_affected_sessions_are_those_that_differ_in_anything():
    rows = overall(handmade({"default": {"cost": [1, 2, 3]}, "b": {"cost": [1, 2, 2], "missed_needs": [0, 1, 0]}}))
    assert (rows["default"]["affected_sessions"], rows["b"]["affected_sessions"]) == (0, 2)


def test_regret_is_from_the_cheapest_hindsight_under_the_same_settings():
    rows = overall(
        handmade(
            {
                "default": {"cost": [6, 6]},
                "clever": {"cost": [3, 3]},
                "hindsight careful": {"cost": [5, 5]},
                "hindsight": {"cost": [4, 4]},
                "default 1h": {"cost": [11, 11], "ttl": "1h"},
                "hindsight 1h": {"cost": [10, 10], "ttl": "1h"},
                "default 5m": {"cost": [9, 9], "ttl": "5m"},
            }
        )
    )
    assert [row["regret"] for row in rows.values()] == pytest.approx([0.5, -0.25, 0.25, None, 0.1, None, None])


def test_the_cheapest_usable_setting_within_the_limit_is_recommended():
    runs = {
        "default": {"cost": [10] * 12},
        "mild": {"cost": 9, "missed_needs": 1},
        "best": {"cost": 8, "missed_needs": 5},
        "lossy": {"cost": 5, "missed_needs": 6},
        "hindsight": {"cost": 1},
        "recorded": {"cost": 1},
        "overflowing": {"cost": 1, "overflows": [1] + [0] * 11},
        "broken": {"cost": 1, "breakers": [0] * 11 + [1]},
    }
    row = advice(runs)
    assert (row["verdict"], row["label"], row["held_out_sessions"]) == ("recommended", "best", 6)
    assert row["advice"] == (
        "Use best: it costs 20.0% less than the baseline. Checked on 6 sessions that played no part in the choice: "
        "-20.0% cost (95%: -20.0% to -20.0%) and 5.0% of needs lost (5.0% to 5.0%). It affects 12 of 12 sessions."
    )
    assert [advice(runs, max_missed=limit)["label"] for limit in (0.01, 0.06)] == ["mild", "lossy"]


def test_a_setting_is_never_scored_on_the_session_that_made_it_look_good():
    runs = {"default": {"cost": [10] * 12}, "lucky": {"cost": [1] + [10] * 11}}
    rows = [advice(runs, seed=seed) for seed in range(12)]
    assert {(row["verdict"], row["cost_ratio"]) for row in rows} == {("keep baseline", None), ("within noise", 1.0)}
    assert any("within noise" in row["advice"] for row in rows)


def test_loss_that_shows_only_in_held_out_sessions_withdraws_the_recommendation():
    runs = {"default": {"cost": [10] * 12}, "b": {"cost": 5, "missed_needs": [60] + [0] * 11}}
    assert {advice(runs, seed=seed)["verdict"] for seed in range(12)} == {"keep baseline", "too lossy"}


def test_pure_noise_is_seldom_recommended():
    chance = random.Random(2)
    verdicts = []
    for _ in range(30):
        runs = {f"run{n}": {"cost": [chance.gauss(10, 1) for _ in range(30)]} for n in range(8)}
        verdicts.append(advice(runs)["verdict"])
    assert verdicts.count("recommended") <= 3


@pytest.mark.parametrize(
    ("default", "other", "verdict", "words"),
    [
        ({"cost": [10] * 11}, {"cost": 5}, "too few sessions", "(11; it takes 12)"),
        ({"cost": [10] * 12}, {"cost": 10}, "keep baseline", "Keep the baseline"),
        ({"cost": [10] * 12, "missed_needs": 9}, {"cost": 5, "missed_needs": 8}, "none within limit", "at most 5%"),
        ({"cost": [10] * 12, "missed_needs": 9}, {"cost": 11}, "recommended", "loses too many needs"),
        ({"cost": [10] * 12, "needs": 0}, {"cost": 1, "needs": 0}, "no needs", "cannot be measured"),
        ({"cost": [10] * 3, "needs": 0}, {"cost": 1, "needs": 0}, "no needs", "too few sessions"),
        ({"cost": [0] * 12, "unpriced_requests": 1}, {"cost": 0, "unpriced_requests": 1}, "unpriced", "no price"),
    ],
)
def test_verdicts(default, other, verdict, words):
    row = advice({"default": default, "other": other})
    assert row["verdict"] == verdict
    assert words in row["advice"]


def test_as_a_baseline_recorded_may_be_kept_but_hindsight_may_not():
    runs = {"default": {"cost": [10] * 12}, "hindsight": {"cost": 5}, "recorded": {"cost": 9}}
    assert advice(runs, "hindsight")["label"] == "default"
    assert advice(runs, "recorded")["verdict"] == "keep baseline"


def test_against_the_recording_the_gap_of_the_simulation_is_no_saving():
    runs = {"recorded": {"cost": [10] * 12}, "default": {"cost": 9}, "default same": {"cost": 9}}
    assert advice(runs, "recorded")["verdict"] == "keep baseline"
    assert advice(runs | {"default lower": {"cost": 8}}, "recorded")["label"] == "default lower"


def test_each_window_has_its_own_comparison_and_recommendation():
    runs = {"default": {"cost": [10] * 24}, "low": {"cost": [7] * 12 + [9] * 12}, "high": {"cost": [9] * 12 + [6] * 12}}
    results = handmade(runs, windows=[200_000] * 12 + [1_000_000] * 12)
    choices = choose_by_window(SessionMatrix(results))
    assert [(one.window_tokens, one.label) for one in choices] == [(200_000, "low"), (1_000_000, "high")]
    low = compare(results).filter(label="low").select("window_tokens", "cost_usd", "pareto")
    assert low.rows() == [(None, 192, False), (200_000, 84, True), (1_000_000, 108, False)]


def test_an_unknown_baseline_is_named():
    with pytest.raises(UsageError, match=r"defualt.*default"):
        compare(handmade({"default": {"cost": [1]}}), "defualt")
