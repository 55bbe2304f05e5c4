import re

import pytest
from support import ROOT
from support.view_support import handmade

import simulator
from corpora.scenarios import FOLDER
from simulator.user_code import plugins
from strategies.mask import Mask

PRESETS = [name for name, point in plugins.registered("strategy").items() if ".presets." in point.value]
BASELINES = ["mask", "sliding-window"]
SCENARIO = FOLDER / "huge-logs.toml"


def masking(**values):
    return Mask().with_parameters({f"mask.{key}": value for key, value in values.items()})


def test_clearing_every_result_is_not_ranked_first_however_cheap():
    results = simulator.run(SCENARIO, [masking(keep=0), "default", "none", "hindsight"], refetch=False, jobs=1)
    table = simulator.league(results)
    assert table.select("label", "standing").rows() == [
        ("default", "ranked"),
        ("mask mask.keep=0", "lossy"),
        ("none", "flagged"),
        ("hindsight", "reference"),
    ]
    assert table["cost_usd"][1] < table["cost_usd"][0]
    assert simulator.league(results, max_missed=1)["label"][0] == "mask mask.keep=0"


def standings(runs, **options):
    return simulator.league(handmade(runs), **options).select("label", "standing").rows()


@pytest.mark.parametrize("failure", ["overflows", "breakers"])
@pytest.mark.parametrize("sound", ["default", "mine"])
def test_a_run_that_fails_more_stands_behind_and_off_the_front_with_or_without_default(failure, sound):
    runs = {"cheap": {"cost": [1], failure: 1}, sound: {"cost": [2]}}
    assert standings(runs) == [(sound, "ranked"), ("cheap", "flagged")]
    assert simulator.compare(handmade(runs))["pareto"].to_list() == [False, True]


@pytest.mark.parametrize("other", ["default", "mine"])
def test_a_partly_unpriced_run_stands_behind_one_whose_cost_is_known(other):
    runs = {"cheap": {"cost": [1], "unpriced_requests": 1}, other: {"cost": [2]}}
    assert standings(runs) == [(other, "ranked"), ("cheap", "unpriced")]


def test_the_limit_is_not_eased_by_a_lossy_default_and_where_all_exceed_it_the_least_lossy_leads():
    runs = {"default": {"cost": [3], "missed_needs": 4}, "b": {"cost": [2], "missed_needs": 3}}
    runs["c"] = {"cost": [1], "missed_needs": 90}
    assert standings(runs, max_missed="1%") == [("default", "ranked"), ("c", "lossy"), ("b", "lossy")]
    del runs["default"]
    assert standings(runs, max_missed="1%") == [("b", "lossy"), ("c", "lossy")]


def test_the_table_of_all_strategies_fits_a_terminal(cli):
    done = cli("--strategy", "all", ROOT / "corpus", "--jobs", 1)
    assert done.status == 0
    rows = [line for line in done.out.splitlines() if " $" in line]
    assert sorted(row.split()[0] for row in rows) == sorted(plugins.registered("strategy"))
    assert max(map(len, rows)) <= 100
    marks = "".join(row.split()[1] if row.split()[1] in "~!" else "." for row in rows)
    assert re.fullmatch(r"\.+~*!*\.{2,3}", marks)


def test_the_manual_covers_every_preset():
    page = (ROOT / "docs/strategies.md").read_text()
    assert len(PRESETS) == 13
    assert [name for name in PRESETS + BASELINES if f"`{name}`" not in page] == []


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, "100k"])
def test_every_preset_replays_the_public_sessions(real_transcripts, window):
    results = simulator.run(real_transcripts, ["none", *PRESETS, *BASELINES], window=window, jobs=1)
    runs = results.runs
    assert results.requests.filter(kind="turn")["run_id"].value_counts()["count"].n_unique() == 1
    overflows = dict(runs.select("strategy", "overflows").rows())
    recovering = ["cline", "codex", "opencode", "openhands", "pi", "sliding-window"]
    assert [name for name in recovering if overflows[name] > overflows["none"] / 10] == []


@pytest.mark.slow
def test_masking_saves_without_a_cache_and_costs_with_one(real_transcripts):
    corpus = simulator.load(real_transcripts / "claude-code")
    strategies = ["none", masking(), masking(every=20)]
    raw, masked, _ = simulator.run(corpus, strategies, cache="none", jobs=1).runs["cost_usd"]
    assert masked < 0.8 * raw
    raw, masked, batched = simulator.run(corpus, strategies, jobs=1).runs["cost_usd"]
    assert masked > 3 * max(raw, batched)
