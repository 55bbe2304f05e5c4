"""Intervals, the front and regret, on tables small enough to work by hand."""

import math
import random
import statistics

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.view_support import handmade

from simulator import UsageError, compare
from simulator.analysis.bootstrap import resampled_sums


def overall(results):
    return {row["label"]: row for row in compare(results).filter(pl.col("window_tokens").is_null()).to_dicts()}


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
    rows = overall(
        handmade(
            {"default": {"cost": [1, 2, 3]}, "b": {"cost": [1, 2, 2], "missed_needs": [0, 1, 0], "history_tokens": 0}}
        )
    )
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


def test_each_window_has_its_own_comparison():
    runs = {"default": {"cost": [10] * 24}, "low": {"cost": [7] * 12 + [9] * 12}, "high": {"cost": [9] * 12 + [6] * 12}}
    results = handmade(runs, windows=[200_000] * 12 + [1_000_000] * 12)
    low = compare(results).filter(label="low").select("window_tokens", "cost_usd", "pareto")
    assert low.rows() == [(None, 192, False), (200_000, 84, True), (1_000_000, 108, False)]


def test_an_unknown_baseline_is_named():
    with pytest.raises(UsageError, match=r"defualt.*default"):
        compare(handmade({"default": {"cost": [1]}}), "defualt")


def test_resampled_sums_do_not_depend_on_the_order_of_adding():
    """Threads of BLAS add the terms up in any order. Their order also depends on the shape of the product."""
    chance = random.Random(3)
    costs = np.array([[chance.lognormvariate(0, 3)] for _ in range(300)])
    alone = resampled_sums(costs, 0)[:, 0]
    among_many = resampled_sums(np.tile(costs, 40), 0)
    assert (among_many == alone[:, None]).all()
    assert alone[0] == pytest.approx(math.fsum(costs[:, 0]), rel=1e-12)


def test_loss_and_the_front_leave_out_the_sessions_that_a_run_does_not_change():
    runs = {
        "default": {"cost": [10] * 4, "missed_needs": 1},
        "rare": {"cost": [9, 10, 10, 10], "missed_needs": [9, 1, 1, 1], "history_tokens": [1, 0, 0, 0]},
        "often": {"cost": 8, "missed_needs": 4},
        "lifetime": {"cost": 9.9, "missed_needs": 1, "history_tokens": 0},
    }
    rows = compare(handmade(runs)).select("changed_sessions", "loss", "pareto").rows()
    assert rows == [(0, 0.01, False), (1, 0.09, False), (4, 0.04, True), (0, 0.01, True)]
