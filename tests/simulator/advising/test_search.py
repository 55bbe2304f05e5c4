"""When a saving is advised, on made-up costs."""

from dataclasses import make_dataclass

import pytest
from support.view_support import handmade

from simulator.advising.search import Search
from simulator.core.client_controls import ClientSetting, InForce

SEEN = [InForce("unseen", 367_000, 367_000, 90_000, "5m", {})] * 12
Asked = make_dataclass("Asked", ["setting", "settings"])


class Controls:
    title = "Toy"
    lowest_threshold_tokens = 80_000
    lifetimes = ("5m", "1h")

    def highest_threshold_tokens(self, seen):
        return 367_000

    def setting(self, threshold_tokens, ttl, seen):
        return ClientSetting({"T": str(threshold_tokens), "L": str(ttl)}, {}, {})


def advice(cost, bill_usd=120, missed_needs=0):
    """Twelve sessions cost $10 each under `client`, and `cost(threshold, ttl, conditions)` under a setting."""

    class Made(Search):
        def _configuration(self, setting):
            return Asked(setting, None)

    def replay(asked):
        runs = {
            f"toy {setting}" if setting else "client": {
                "cost": [cost(setting.threshold_tokens, setting.ttl, conditions) if setting else 10] * 12,
                "missed_needs": missed_needs if setting and setting.threshold_tokens else 0,
            }
            for setting, conditions in ((one.setting, one.settings) for one in asked)
        }
        return handmade(runs)

    found = Made("toy", Controls(), SEEN, replay, {}).advise(bill_usd, 0.05)
    return found.verdict, found.reason, *found.settings.values()


def test_threshold_and_lifetime_are_searched_together():
    together = advice(lambda threshold, ttl, _: (9 if threshold else 10.5) - (2 if threshold and ttl else 0))
    assert together == ("change", "saves", "80000", "1h")


def test_a_lifetime_that_adds_nothing_is_left_out():
    assert advice(lambda threshold, ttl, _: 8 if threshold else 10) == ("change", "saves", "80000", "None")


def test_a_lifetime_must_also_pay_without_carried_events():
    def cost(threshold, ttl, conditions):
        return 10 + (ttl is not None) * (1 if conditions.blind else -1)

    assert advice(cost) == ("unsure", "blind")
    assert advice(lambda threshold, *rest: cost(None, *rest) - bool(threshold)) == ("change", "saves", "80000", "None")


def test_a_threshold_must_also_pay_at_high_recovery():
    def cost(threshold, ttl, conditions):
        return 9 if threshold and not ttl and conditions.recovery_scale == 1 else 11

    assert advice(cost) == ("unsure", "high recovery")


@pytest.mark.parametrize(("bill_usd", "verdict"), [(131, "change"), (133, "unsure"), (107, "unsure")])
def test_a_saving_smaller_than_the_gap_to_the_bill_is_unsure(bill_usd, verdict):
    assert advice(lambda threshold, ttl, _: 11 if ttl else 9, bill_usd)[0] == verdict


def test_a_setting_over_the_loss_limit_or_of_trifling_gain_is_not_advised():
    assert advice(lambda threshold, ttl, _: 11 if ttl else 5, missed_needs=6) == ("keep", "nothing cheaper")
    assert advice(lambda threshold, ttl, _: 11 if ttl else 9.95) == ("keep", "nothing cheaper")
