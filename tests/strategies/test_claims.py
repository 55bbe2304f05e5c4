"""Each verdict follows from its corpus. The sessions here are small enough to judge by hand."""

import pytest

import simulator
from strategies.claims import check_claims, of_default, of_funnel, of_ladder
from strategies.claims.bench import Bench

ASK = '[[step]]\nuser = "Go."\n'
DONE = '[[step]]\nsay = "Done."\n'


def rounds(count, tokens, chars=100):
    return (
        f'[[step]]\nrepeat = {count}\ncall = [{{ arguments.command = "make", chars = {chars}, tokens = {tokens} }}]\n'
    )


@pytest.fixture
def findings(tmp_path):
    def measure(test, steps, header=""):
        (tmp_path / "one.toml").write_text(f"scenario = 1\n{header}\n{steps}")
        return list(test(Bench(simulator.load(tmp_path), jobs=1)))

    return measure


def test_a_corpus_that_bears_on_nothing_tests_nothing(tmp_path):
    (tmp_path / "one.toml").write_text('scenario = 1\nmodel = "unpriced"\n' + ASK)
    tables = [check_claims(tmp_path, account, jobs=1) for account in ("default", "ladder", "funnel")]
    assert {one.claim.split()[0]: one.verdict for table in tables for one in table if one.verdict != "untested"} == {
        # These four rest on scripted sessions or on arithmetic.
        "Frozen": "depends",
        "Focus": "depends",
        "Project": "holds",
        "A": "fails",
    }
    assert str(tables[0]).splitlines()[2].startswith("| Frozen decisions keep the prefix stable | depends | ")
    with pytest.raises(simulator.UsageError, match="did you mean 'ladder'"):
        check_claims(tmp_path, "lader")


@pytest.mark.parametrize(("tokens", "expected"), [(8000, "fails"), (20_000, "holds"), (40_000, "fails")])
def test_the_share_that_micro_frees(findings, tokens, expected):
    # Micro takes about 95% of the one long result from a prompt of just over 120,000: 6%, 16% and 32% of it.
    steps = ASK + rounds(1, tokens, 24_000) + rounds(1, 94_000 - tokens) + DONE
    micro, _, full = findings(of_ladder.freed_shares, steps)
    assert (micro.verdict, full.verdict) == (expected, "untested")
    intact, lossless = findings(of_ladder.harmless_shortening, steps)
    assert (intact.verdict, lossless.verdict) == ("fails", "holds")


@pytest.mark.parametrize(("tokens", "expected"), [(2000, "fails"), (4000, "holds"), (6000, "fails")])
def test_tools_against_dialogue(findings, tokens, expected):
    steps = ASK + "user_chars = 3000\n" + rounds(1, tokens) + DONE  # About 1,000 tokens of dialogue.
    assert findings(of_ladder.tools_against_dialogue, steps)[0].verdict == expected


def test_results_that_are_used_again(findings):
    calls = ", ".join(f'{{ arguments.command = "ls", result = "The answer is number {n}." }}' for n in range(4))
    steps = ASK + f"call = [{calls}]\n" + DONE + 'needs = ["The answer is number 0."]\n'
    (finding,) = findings(of_funnel.unused_results, steps + ASK + 'needs = ["The answer is number 1."]\n')
    assert finding.measured.startswith("Of 4 results, 50% supply a need, and 25% do so later")
    assert finding.verdict == "holds"


@pytest.mark.parametrize(("model", "expected"), [("claude-sonnet-4-6", "holds"), ("deepseek-chat", "fails")])
def test_idle_clearing_is_free_only_if_the_cache_is_cold_by_then(findings, model, expected):
    steps = ASK + rounds(8, 3000) + DONE + ASK + "pause_s = 3700\n"
    assert findings(of_default.idle_clearing, steps, f'model = "{model}"')[0].verdict == expected


def test_the_calls_that_the_breaker_saves(findings):
    # The prefix of 27,000 and 15 rounds of 9,500 pass 167,000. That request and 9 more would each call in vain.
    (finding,) = findings(of_funnel.breaker, ASK + rounds(15, 9500) + rounds(9, 10) + DONE)
    assert "billed 3 times with the breaker and 10 without" in finding.measured
    assert finding.verdict == "holds"


@pytest.mark.parametrize(("chars", "expected"), [(9000, "holds"), (50, "fails")])
def test_the_first_two_levels_are_enough_only_if_they_have_something_to_cut(findings, chars, expected):
    # Cache edits wait for a 13th result.
    enough, free = findings(of_funnel.cheap_levels, ASK + rounds(12, 11_000, chars) + DONE)
    assert (enough.verdict, free.verdict) == (expected, "fails")
