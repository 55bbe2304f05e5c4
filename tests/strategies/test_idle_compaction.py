"""Compacting during a pause. Costs are worked out from Sonnet's rates: $0.30 to read, and $6 to write for an hour."""

import pytest
from support import Script, call, play

from simulator import Resume

HOUR_S = 3600.0
ON = {"idle_compact.enabled": True, "idle_compact.min_tokens": 50_000, "idle_compact.past_end": False}


def away(pause_s, *, ttl_s=HOUR_S, resumes=False, tokens=8000, **step):
    script = Script(window=1_000_000, ttl_s=ttl_s).user()
    for index in range(10):
        script.tools(call(f"check {index} passed\n" * 1000, tokens), **step)
    script.reply(**step)
    if resumes:
        script.event(Resume(delay_s=pause_s))
    return script.user(after_s=0 if resumes else pause_s).reply(**step)


def summaries(played):
    return [row for row in played.requests if row.kind == "summary"]


@pytest.mark.parametrize(("ttl_s", "after_s"), [(HOUR_S, 3240), (300.0, 270)])
def test_it_summarises_from_the_cache_shortly_before_that_expires(ttl_s, after_s):
    played = play(away(2 * HOUR_S, ttl_s=ttl_s), "default", ON)
    (summary,), (*_, before, after) = summaries(played), played.turns
    assert summary.start_s - before.start_s == pytest.approx(after_s)
    assert summary.cache_read_tokens == before.prompt_tokens
    assert after.prompt_tokens < before.prompt_tokens / 3
    assert {row.trigger for row in played.compactions if row.summarised} == {"idle"}


@pytest.mark.parametrize("strategy", ["default", "codex", "opencode", "pi"])
def test_any_strategy_compacts_in_its_own_way(strategy):
    played = play(away(2 * HOUR_S), strategy, ON)
    assert [row.trigger for row in played.compactions if row.summarised] == ["idle"]


@pytest.mark.parametrize(
    ("script", "params"),
    [
        (lambda: away(50 * 60), ON),
        (lambda: away(2 * HOUR_S, resumes=True), ON),
        (lambda: away(2 * HOUR_S), ON | {"idle_compact.min_tokens": 200_000}),
        (lambda: away(2 * HOUR_S), {}),
    ],
    ids=["the user is back in time", "the client was closed", "a small context", "off by default"],
)
def test_it_leaves_other_pauses_alone(script, params):
    assert not summaries(play(script(), "default", params))


def test_an_agent_pays_for_it_after_its_last_turn_too():
    played = play(away(60), "default", ON | {"idle_compact.past_end": True})
    assert played.requests[-1].kind == "summary"


def test_a_user_who_returns_during_the_call_waits_for_it():
    played = play(away(3236), "default", ON)
    (summary,) = summaries(played)
    assert played.turns[-1].start_s == pytest.approx(summary.start_s + summary.duration_s)


@pytest.mark.parametrize(
    ("version", "ttl_s", "compacts"), [("2.1.290", HOUR_S, True), ("2.1.289", HOUR_S, False), ("2.1.358", 300.0, False)]
)
def test_claude_code_has_it_from_its_version_and_on_the_long_cache(version, ttl_s, compacts):
    params = {"release.version": version, "budget.enabled": False}
    played = play(away(2 * HOUR_S, ttl_s=ttl_s, tokens=21_000, model="claude-opus-5-5"), "claude-code", params)
    assert len(summaries(played)) == compacts
