"""Which candidates the search replays, on made-up costs."""

from support.view_support import handmade

from simulator.advising.present import as_candidate
from simulator.advising.replays import Replays
from simulator.advising.search import Search
from simulator.analysis.advice import Setting
from simulator.running.configuration import configure

THRESHOLDS = [as_candidate(Setting(thousands * 1000)) for thousands in (400, 300, 200, 150, 100)]
HOUR = [as_candidate(Setting(ttl="1h"))]


def search(columns):
    """Twelve sessions cost $10 each under `client`, and have `columns(thousands, ttl, settings)` under a change."""
    replayed = []

    def replay(configurations):
        runs = {}
        for one in configurations:
            thousands, ttl = (one.strategy.setting.threshold or 0) // 1000, one.strategy.cache.ttl
            own = columns(thousands, ttl, one.settings) if thousands or ttl else {"cost": 10}
            runs[one.label] = (
                {"history_tokens": thousands, "ttl": ttl, "missed_needs": 0} | own | {"cost": [float(own["cost"])] * 12}
            )
            replayed.append(thousands)
        return handmade(runs)

    outcome = Search(Replays(replay, configure("client", None, {})[0]), 0.05).best_of(
        [THRESHOLDS, HOUR], additions=HOUR
    )
    best = outcome.choice.best
    return outcome.choice.verdict, best and [value for _, value in outcome.candidate(best).values], set(replayed) - {0}


def test_the_search_stops_one_step_past_the_limit_on_loss():
    missed = {400: 4, 300: 6, 200: 9}
    found = search(
        lambda thousands, ttl, _: {"cost": 11 if ttl else thousands / 50, "missed_needs": missed.get(thousands, 0)}
    )
    assert found == ("recommended", [400_000], {400, 300, 200})


def test_a_lifetime_that_pays_only_with_the_threshold_is_added_to_it():
    def columns(thousands, ttl, _):
        return {"cost": (9 if thousands == 200 else 10.5) - (2 if thousands and ttl else 0)}

    assert search(columns)[:2] == ("recommended", [200_000, "1h"])


def test_a_lifetime_that_adds_nothing_is_left_out():
    assert search(lambda thousands, ttl, _: {"cost": 8 if thousands == 200 else 10})[:2] == ("recommended", [200_000])


def test_a_lifetime_must_also_pay_without_the_recordings_unexplained_misses():
    def columns(thousands, ttl, settings):
        return {"cost": 10 + (ttl is not None) * (1 if settings.blind else -1)}

    assert search(columns)[:2] == ("blind", ["1h"])


def test_a_threshold_that_fails_at_high_recovery_gives_way_to_a_milder_one():
    def columns(thousands, ttl, settings):
        is_dear = ttl or (settings.recovery == "high" and thousands < 200)
        return {"cost": 11 if is_dear else 5 + thousands / 100, "missed_needs": int(thousands > 0)}

    assert search(columns)[:2] == ("recommended", [200_000])
