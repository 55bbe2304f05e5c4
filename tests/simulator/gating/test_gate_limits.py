"""Limits at and beside their boundaries, on sums small enough to judge by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from simulator import InputError, UsageError
from simulator.gating.measured_side import MeasuredSide
from simulator.gating.metrics import SessionSums, make_limits
from simulator.gating.verdict import judge

USUAL = SessionSums(
    digest="d",
    turns=10,
    cost_usd=100.0,
    prompt_tokens=1000,
    cache_read_tokens=900,
    previous_prompt_tokens=1000,
    stable_prefix_tokens=950,
    compactions=20,
    overflows=0,
    missed_needs=40,
    retention_requests=100,
    retention_sum=90.0,
)


def snapshot(sessions):
    sums = {name: replace(USUAL, **changes) for name, changes in sessions.items()}
    return MeasuredSide("0.1.0", "default", {}, {}, {}, sums)


def breaches(after, before=None, limits=None, minimums=None, maximums=None):
    made = make_limits(limits or {}, minimums or {}, maximums or {})
    verdict = judge(snapshot({"a": before or {}}), snapshot({"a": after}), made, "check")
    found = [one.metric for one in verdict.metrics if one.status == "breach"]
    assert verdict.passed == (not found)
    return found


@pytest.mark.parametrize(
    ("metric", "column", "at_limit", "past_limit", "better"),
    [
        ("cache_hit_rate", "cache_read_tokens", 895, 894, 1000),
        ("prefix_stability", "stable_prefix_tokens", 945, 944, 1000),
        ("cost_usd", "cost_usd", 102.0, 102.01, 1.0),
        ("compactions", "compactions", 21, 22, 0),
        ("overflows", "overflows", 0, 1, 0),
        ("missed_needs", "missed_needs", 42, 43, 0),
        ("instruction_retention", "retention_sum", 89.0, 88.99, 100.0),
    ],
)
def test_default_limits(metric, column, at_limit, past_limit, better):
    assert breaches({column: at_limit}) == breaches({column: better}) == []
    assert breaches({column: past_limit}) == [metric]
    assert breaches({column: past_limit}, limits={metric: "off"}) == []


@pytest.mark.parametrize(("limit", "lowest"), [(0.1, 800), ("10%", 810), ("0.5%", 896), (0, 900)])
def test_a_limit_is_absolute_unless_it_is_a_percentage(limit, lowest):
    assert breaches({"cache_read_tokens": lowest}, limits={"cache_hit_rate": limit}) == []
    assert breaches({"cache_read_tokens": lowest - 1}, limits={"cache_hit_rate": limit}) == ["cache_hit_rate"]


def test_a_percentage_of_zero_passes_only_while_nothing_changes():
    assert breaches({"missed_needs": 0}, before={"missed_needs": 0}) == []
    assert breaches({"missed_needs": 1}, before={"missed_needs": 0}) == ["missed_needs"]


def test_floors_and_ceilings_hold_even_if_nothing_changed():
    assert breaches({}, minimums={"cache_hit_rate": "90%"}, maximums={"cost_usd": 100}) == []
    assert breaches({}, minimums={"cache_hit_rate": 0.901}, maximums={"cost_usd": 99.9}) == [
        "cache_hit_rate",
        "cost_usd",
    ]


@pytest.mark.parametrize(("ceiling", "status"), [(400, "not judged"), (399, "breach")])
def test_a_metric_redefined_since_the_baseline_keeps_only_its_bound(ceiling, status):
    before, after = replace(snapshot({"a": {}}), version=1), snapshot({"a": {"missed_needs": 400}})
    verdict = judge(before, after, make_limits({}, {}, {"missed_needs": ceiling}), "check")
    assert [(one.metric, one.status) for one in verdict.metrics if one.status != "same"] == [("missed_needs", status)]
    assert verdict.passed == (status != "breach")


def test_sessions_are_ranked_by_their_effect_on_the_total():
    tiny = {"prompt_tokens": 10, "cache_read_tokens": 9}
    before = {"tiny": tiny, "large": {}, "improved": {}}
    after = {"tiny": tiny | {"cache_read_tokens": 0}, "large": {"cache_read_tokens": 800}}
    after["improved"] = {"cache_read_tokens": 910}
    hit_rate = judge(snapshot(before), snapshot(after), make_limits({}, {}, {}), "check").metrics[0]
    assert (hit_rate.before, hit_rate.after) == (1809 / 2010, 1710 / 2010)
    assert [(one.session_id, one.before, one.after) for one in hit_rate.movers] == [
        ("large", 0.9, 0.8),
        ("tiny", 0.9, 0),
    ]


@given(st.integers(0, 1000), st.floats(0, 1e6))
def test_an_added_session_neither_hides_a_regression_nor_causes_one(read_tokens, cost_usd):
    added = {"new": {"cache_read_tokens": read_tokens, "cost_usd": cost_usd}}
    for own, passes in (({}, True), ({"cache_read_tokens": 890}, False)):
        verdict = judge(snapshot({"a": {}}), snapshot({"a": own} | added), make_limits({}, {}, {}), "check")
        assert (verdict.passed, verdict.added_sessions) == (passes, ["new"])


@pytest.mark.parametrize("null", [{"cost_usd": None}, {"cost_usd": float("nan")}, {"retention_requests": 0}])
def test_a_null_on_either_side_is_no_pass(null):
    for after, before in ((null, {}), ({}, null), (null, null)):
        with pytest.raises(InputError, match="is null"):
            breaches(after, before)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"limits": {"cache_hit": 0.1}}, "did you mean 'cache_hit_rate'"),
        ({"limits": {"cost_usd": "nan"}}, "number from 0 up"),
        ({"limits": {"cost_usd": "inf%"}}, "number from 0 up"),
        ({"limits": {"cost_usd": -1}}, "number from 0 up"),
        ({"limits": {"cache_hit_rate": 5}}, "would allow anything"),
        ({"minimums": {"cache_hit_rate": 90}}, "write 0.9 or 90%"),
        ({"minimums": {"cost_usd": 1}}, "takes --max"),
        ({"maximums": {"cost_usd": "5%"}}, "not a percentage"),
        ({"limits": dict.fromkeys(make_limits({}, {}, {}), "off")}, "could never fail"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(given, message):
    with pytest.raises(UsageError, match=message):
        breaches({}, **given)
