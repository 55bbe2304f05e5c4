"""The comparison of savers, on a bill that can be added up by hand."""

import json
import runpy
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ROOT
from support.live_support import said, tool_round, user

import simulator
from simulator.wording.savers import filter_effect

FLAT = {"cache": "none", "prices": {"claude-sonnet-4-6": "1,1"}, "jobs": 1}


@pytest.fixture
def log(tmp_path):
    """Four requests. A result of 1,038 tokens is in the last three, and one of 39 in the last two."""
    text = "".join(f"{number:03} {chr(97 + number % 26) * 20}{number:05}\n" for number in range(100))
    messages = [user("Go."), *tool_round(1, text), *tool_round(2, "ok."), said("Done."), user("Bye."), said("Bye.")]
    (path := tmp_path / "chat.json").write_text(json.dumps({"model": "claude-sonnet-4-6", "messages": messages}))
    return path


def test_what_is_removed_and_what_that_does_to_the_bill(log):
    filters = {"mild": lambda text, call: text[:2400], "drastic": lambda text, call: text[:300]}
    mild, drastic = simulator.compare_savers(log, filters=filters, **FLAT).to_dicts()
    bill_tokens = mild["baseline_cost_usd"] * 1e6
    assert (mild["baseline"], mild["missed_needs"], drastic["missed_needs"]) == ("default", 0, 1)
    assert (mild["output_removed"], drastic["output_removed"]) == pytest.approx((200 / 1077, 900 / 1077))
    assert mild["untouched_share"] == pytest.approx(1 - (3 * 1038 + 2 * 39) / bill_tokens)
    assert (mild["cost_change"], mild["refetch_change"]) == pytest.approx((-3 * 200 / bill_tokens, 0))
    assert drastic["sending_change"] == pytest.approx(-3 * 900 / bill_tokens)
    assert drastic["refetch_change"] > 3 * 1038 / bill_tokens and drastic["cost_change"] > 0


def test_a_saver_that_breaks_the_cache_shows_it(log):
    def late(messages):
        return [
            one | {"content": one["content"][:2400]} if one["role"] == "tool" and len(messages) > 4 else one
            for one in messages
        ]

    (row,) = simulator.compare_savers(log, strategies={"late": late}, jobs=1).to_dicts()
    assert row["output_removed"] is None and row["prompt_change"] < 0 < row["rewrite_change"]
    assert row["sending_change"] + row["rewrite_change"] + row["refetch_change"] == pytest.approx(row["cost_change"])


def test_a_run_with_a_filter_says_what_it_did_and_stores_only_itself(cli, log):
    done = cli(log, "--filter-command", "head -c 2400", "--jobs", 1)
    assert "The filter removed 18.6% of the tool output. Against default without it" in " ".join(done.out.split())
    assert simulator.Results.read("results").runs["label"].to_list() == ["default filter.command=head -c 2400"]
    assert not Path("results/tool_costs.parquet").exists()


def test_the_plain_recipes():
    recipes, shell = runpy.run_path(str(ROOT / "examples/savers/plain.py")), SimpleNamespace(role="shell")
    assert recipes["tidy"]("\x1b[31mFAIL\x1b[0m\nx\nx\nx\ny\ny", shell) == "FAIL\nx [3 times]\ny\ny"
    assert recipes["head_and_tail"]("1\n2\n3\n4\n5", shell, keep=1) == "1\n[3 lines removed]\n5"


def test_a_filter_that_could_not_see_the_text_is_not_reported_as_idle(cli, log, split_corpus, caplog):
    arguments = ("--strategy", "client", "--filter-command", "head -c 9", "--jobs", 1)
    alone, mixed = cli(log, *arguments), cli(log, split_corpus, *arguments)
    assert (alone.status, "no filter runs" in alone.err) == (2, True)
    assert "The filter did not run on 1 of 5 sessions" in mixed.out
    simulator.export(log, out="export.jsonl.xz")
    simulator.compare_savers("export.jsonl.xz", filters={"same": lambda text, call: text}, jobs=1)
    assert "the texts in an export are filler" in caplog.text


@pytest.mark.parametrize(
    ("sessions", "low", "high", "words"),
    [
        (9, -0.2, -0.1, "So it lowers"),
        (9, -0.2, 0.1, "not shown to"),
        (9, 0.1, 0.2, "So it raises"),
        (5, -0.2, -0.1, "It takes 6"),
    ],
)
def test_the_verdict_goes_by_the_whole_interval(sessions, low, high, words):
    row = defaultdict(int, sessions=sessions, cost_change_low=low, cost_change_high=high)
    text = filter_effect(row | {"sending_change": -0.2, "rewrite_change": -0.05, "refetch_change": 0.1})
    assert words in text and text.endswith("the change would be -25.0%.")
