"""The chooser, on tables small enough to work by hand. Each session has 100 needs."""

import random

import pytest
from support.view_support import handmade

from simulator.analysis.choice import Verdict, choose
from simulator.analysis.matrix import SessionMatrix
from simulator.wording.choice import describe

DOZEN = {"cost": [10] * 12}


def chosen(runs, baseline=None, *, windows=None, **options):
    return choose(SessionMatrix(handmade(runs, windows=windows), baseline), **options)


def verdicts(choice):
    return {trial.label: trial.verdict for trial in choice.trials}


def in_words(choice):
    return describe(choice, {trial.run_id: trial.label for trial in choice.trials}, "the baseline")


def test_the_cheapest_run_that_passes_every_check_wins_and_each_other_has_its_reason():
    runs = {
        "default": DOZEN,
        "dearer": {"cost": 11},
        "trifling": {"cost": 9.95},
        "mild": {"cost": 9, "missed_needs": 1},
        "best": {"cost": 8, "missed_needs": 5},
        "lucky": {"cost": [0] * 3 + [10] * 9},
        "lossy": {"cost": 5, "missed_needs": 6},
        "hindsight": {"cost": 1},
        "overflowing": {"cost": 1, "overflows": [1] + [0] * 11},
        "unpriced": {"cost": 1, "unpriced_requests": 1},
    }
    choice = chosen(runs)
    assert verdicts(choice) == {
        "dearer": "not cheaper",
        "trifling": "not cheaper",
        "mild": "another is cheaper",
        "best": "recommended",
        "lucky": "within noise",
        "lossy": "too lossy",
        "hindsight": "reference",
        "overflowing": "flagged",
        "unpriced": "unpriced",
    }
    assert in_words(choice) == (
        "Use best: it costs 20.0% less than the baseline. The 95% interval of that change in cost is -20.0% to -20.0%. "
        "It loses 5.0% of needs in the 12 sessions that it changes. Beyond the limit of 5%, lossy costs 50.0% less "
        "than the baseline, but loses 6.0% of needs in the 12 sessions that it changes."
    )
    assert [chosen(runs, max_missed=limit).best.label for limit in (0.01, 0.06)] == ["mild", "lossy"]


def test_sessions_that_a_setting_never_touches_do_not_dilute_its_loss():
    def run(cost, missed):
        return {
            "cost": [cost] * 8 + [10] * 32,
            "missed_needs": [missed] * 8 + [0] * 32,
            "history_tokens": [1] * 8 + [0] * 32,
        }

    choice = chosen({"default": {"cost": [100] * 8 + [10] * 32}, "200k": run(50, 9), "400k": run(80, 4)})
    assert (choice.best.label, choice.best.missed_rate, choice.best.changed_sessions) == ("400k", 0.04, 8)
    assert (choice.beyond_limit.label, choice.beyond_limit.missed_rate) == ("200k", 0.09)


def test_a_change_that_leaves_the_history_alone_is_judged_on_its_cost_only():
    lossy = {"missed_needs": 20, "history_tokens": 0}
    for same in (lossy, lossy | {"needs": 0, "missed_needs": 0}):
        choice = chosen({"client": DOZEN | same, "client 1h": {"cost": 9} | same}, "client")
        assert (choice.verdict, choice.best.missed_rate, choice.best.changed_sessions) == ("recommended", 0, 0)


def test_a_setting_is_judged_on_the_sessions_of_every_window():
    runs = {"default": {"cost": [10] * 24}, "low": {"cost": 7, "missed_needs": [1] * 12 + [12] * 12}}
    assert verdicts(chosen(runs, windows=[200_000] * 12 + [1_000_000] * 12)) == {"low": "too lossy"}


def test_a_loss_that_was_measured_in_five_sessions_is_not_trusted():
    def run(changed):
        return {"cost": [5] * changed + [10] * (12 - changed), "history_tokens": [1] * changed + [0] * (12 - changed)}

    assert [chosen({"default": DOZEN, "b": run(n)}).verdict for n in (5, 6)] == ["too few sessions", "recommended"]


@pytest.mark.parametrize(("sessions", "verdict"), [(20, "may lose more"), (40, "recommended")])
def test_with_few_sessions_a_loss_that_is_only_just_within_the_limit_is_not_trusted(sessions, verdict):
    runs = {"default": {"cost": [10] * sessions}, "b": {"cost": 5, "missed_needs": [16, 0, 0, 0] * (sessions // 4)}}
    assert chosen(runs).verdict == verdict


@pytest.mark.parametrize(("limit", "verdict"), [(0.07, "may lose more"), (0.1, "recommended")])
def test_the_margin_of_a_few_sessions_loss_counts_twice(limit, verdict):
    """The loss is 4%. Of 20 draws, 14 or 15 lossy ones end its interval: 5.6% to 6%, and so 7.8% to 9% taken twice."""
    runs = {"default": {"cost": [10] * 20}, "b": {"cost": 5, "missed_needs": [8, 0] * 10}}
    assert choose(SessionMatrix(handmade(runs)), limit).verdict == verdict


def test_against_the_bill_a_setting_changes_only_the_sessions_in_which_it_differs_from_plain_client():
    runs = {
        "recorded": {"cost": [10] * 12},
        "client": {"cost": 10, "history_tokens": 1},
        "client early": {"cost": 5, "history_tokens": [2] * 6 + [1] * 6, "missed_needs": [8] * 6 + [0] * 6},
    }
    assert chosen(runs).beyond_limit.missed_rate == 0.08


def test_a_loss_that_is_over_the_limit_on_one_window_is_said_to_be():
    runs = {"default": {"cost": [10] * 40}, "b": {"cost": 5, "missed_needs": [1] * 30 + [13] * 10}}
    choice = choose(SessionMatrix(handmade(runs, windows=[200_000] * 30 + [1_000_000] * 10)))
    said = describe(choice, {"b": "b"}, "default")
    assert (
        "4.0% of needs in the 40 sessions that it changes. In sessions with a 1M window it loses 13.0%, which" in said
    )


def test_pure_noise_is_seldom_recommended():
    chance = random.Random(2)
    noise = ({f"run{n}": {"cost": [chance.gauss(10, 1) for _ in range(30)]} for n in range(8)} for _ in range(30))
    assert [chosen(runs).verdict for runs in noise].count("recommended") <= 3


@pytest.mark.parametrize("condition", [Verdict.HIGH_RECOVERY, Verdict.BLIND, Verdict.ALREADY_SAVED])
def test_when_the_boldest_fails_a_retrial_the_next_is_tried(condition):
    runs = {"default": DOZEN} | {
        name: {"cost": cost, "missed_needs": 1, "ttl": "1h"} for name, cost in (("bold", 7), ("mild", 8), ("meek", 9))
    }
    asked = set()

    def retrial(under, position):
        asked.add(position)
        return SessionMatrix(
            handmade({"default": DOZEN, "b": {"cost": 10 if (under, position) == (condition, 1) else 8}})
        )

    assert verdicts(chosen(runs, retrial=retrial)) == {
        "bold": condition,
        "mild": "recommended",
        "meek": "another is cheaper",
    }
    assert asked == {1, 2}


@pytest.mark.parametrize(("bill_usd", "verdict"), [(131, "recommended"), (133, "gap"), (107, "gap")])
def test_a_saving_must_be_larger_than_the_gap_to_the_bill(bill_usd, verdict):
    assert chosen({"client": DOZEN, "client b": {"cost": 9}}, "client", bill_usd=bill_usd).verdict == verdict


@pytest.mark.parametrize(
    ("default", "other", "verdict", "words"),
    [
        ({"cost": [10] * 11}, {"cost": 5}, "too few sessions", "(11; it takes 12)"),
        (DOZEN, {"cost": 10}, "keep baseline", "Keep the baseline"),
        (DOZEN | {"missed_needs": 9}, {"cost": 5, "missed_needs": 8}, "none within limit", "at most 5%"),
        (DOZEN | {"missed_needs": 9}, {"cost": 11}, "recommended", "loses too many needs"),
        (DOZEN | {"needs": 0}, {"cost": 1, "needs": 0}, "no needs", "cannot be measured"),
        ({"cost": [0] * 12, "unpriced_requests": 1}, {"cost": 0, "unpriced_requests": 1}, "unpriced", "no price"),
    ],
)
def test_verdicts(default, other, verdict, words):
    choice = chosen({"default": default, "other": other})
    assert (choice.verdict, words in in_words(choice)) == (verdict, True)


def test_as_a_baseline_recorded_may_be_kept_but_hindsight_may_not():
    runs = {"default": DOZEN, "hindsight": {"cost": 5}, "recorded": {"cost": 9}}
    assert chosen(runs, "hindsight").best.label == "default"
    assert chosen(runs, "recorded").verdict == "keep baseline"


def test_against_the_recording_the_gap_of_the_simulation_is_no_saving():
    runs = {"recorded": DOZEN, "default": {"cost": 9}, "default same": {"cost": 9}}
    assert chosen(runs, "recorded").verdict == "keep baseline"
    assert chosen(runs | {"default lower": {"cost": 8}}, "recorded").best.label == "default lower"
