import base64
import html
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest
from support import ROOT
from support.view_support import MARKUP, handmade, write_scenario

import simulator
from simulator.analysis.spending import spending
from simulator.explaining.bill import Bill
from simulator.reporting import figures
from simulator.reporting.data import ReportData
from simulator.reporting.finding import headline
from simulator.running.configuration import configure
from simulator.running.runner import execute
from strategies.default import Default

THRESHOLD = "auto_compact.threshold"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("corpus"), sessions=2)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of the time, so tests of the text go without."""
    monkeypatch.setattr(figures, "_picture", lambda description, draw: figures.Picture(description, "", ""))


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def sections(path="report.html"):
    page = Path(path).read_text(encoding="utf-8")
    found = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL))
    found |= {tag: re.search(f"<{tag}>(.*?)</{tag}>", page, re.DOTALL)[1] for tag in ("h1", "header")}
    return {name: words(markup) for name, markup in found.items()}


@pytest.mark.slow
def test_a_sweep_gets_every_section_in_one_file_with_names_as_text(cli, tmp_path):
    named = type(MARKUP, (Default,), {})
    corpus = write_scenario(tmp_path / "corpus", MARKUP)
    swept = simulator.sweep(corpus, {THRESHOLD: "20k,30k"}, strategy=[named, "hindsight"], jobs=1, out="results")
    assert cli("report", "results", "--out", "shared/page.html").status == 0
    page, found = Path("shared/page.html").read_text(encoding="utf-8"), sections("shared/page.html")
    assert " ".join(found).startswith("recommendation comparison sweeps spending sessions misses trust")
    costs_usd = swept.runs["cost_usd"]
    for cost_usd in costs_usd[:3]:
        assert f"${cost_usd:.2f}" in found["comparison"]
        assert f"{cost_usd / costs_usd[3] - 1:+.1%}" in found["comparison"]
    assert "Best in hindsight sees the future" in found["comparison"]
    assert f"{MARKUP}, compact at 20k" in found["comparison"]
    assert MARKUP in found["sessions"]
    assert "<img src=x" not in page
    addresses = re.findall(r'(?:src|srcset|href)="([^"#][^"]*)"', page)
    assert len(addresses) > 8
    assert all(address.startswith("data:") for address in addresses)
    assert b"&lt;img" in base64.b64decode(addresses[-1].partition(",")[2])
    assert str(tmp_path) not in page
    assert len(page) < 600_000


def test_a_single_run_leads_with_its_cost_and_largest_cause(cli, corpus, undrawn):
    cli(corpus, "--jobs", 1)
    done, found = cli("report"), sections()
    run = pl.read_parquet("results/runs.parquet").row(0, named=True)
    assert found["h1"].startswith(
        f"Under “Standard rules”, 2 invented sessions would cost ${run['cost_usd']:.2f}, with "
    )
    assert found["h1"] in done.out
    assert f"{run['cache_hit_rate']:.1%} cache hits" in found["header"]
    assert "First request nothing was cached yet 2" in found["misses"]
    assert "claude-sonnet-4-6 3 15 0.3 3.75 6" in found["trust"]
    assert not {"recommendation", "comparison", "sweeps"} & found.keys()


def test_unpriced_sessions_are_never_shown_as_free(cli, tmp_path, undrawn):
    write_scenario(tmp_path / "corpus", "odd", model="homegrown")
    cli("corpus", "--strategy", "default", "--strategy", "mask", "--jobs", 1)
    assert cli("report").status == 0
    found = sections()
    assert "prompt tokens" in found["h1"]
    assert "Unpriced: homegrown" in found["header"]
    assert "$" not in " ".join(found.values())

    write_scenario(tmp_path / "corpus", "priced")
    cli("corpus", "--jobs", 1)
    assert cli("report").status == 0
    assert "would cost at least $" in sections()["h1"]
    assert "have their prices already" in cli("report", "--price", "homegrown=1,2").err


def test_several_folders_are_compared_on_the_sessions_that_they_share(cli, corpus, tmp_path, undrawn):
    cli(corpus, "--out", "a", "--jobs", 1)
    cli(corpus, write_scenario(tmp_path / "more", "extra"), "--ttl", "1h", "--out", "b", "--jobs", 1)
    assert cli("report", "a", "b").status == 0
    assert "Standard rules, 1-hour cache" in sections()["comparison"]
    assert "the 2 sessions that all runs share" in sections()["comparison"]
    cli("more", "--out", "c", "--jobs", 1)
    assert "no session in common" in cli("report", "a", "c").err


def test_a_large_grid_keeps_its_table_short(tmp_path, undrawn):
    corpus = write_scenario(tmp_path / "corpus", requests=3)
    simulator.report(simulator.sweep(corpus, {"restore.files": "6:55:1"}, jobs=1), out=tmp_path / "page.html")
    assert "Showing 40 of 51 settings" in sections(tmp_path / "page.html")["comparison"]


def test_own_prices_are_never_called_list_prices(cli, corpus, undrawn):
    cli(corpus, "--jobs", 1, "--price", "claude-sonnet-4-6=1,2")
    cli("report")
    text = " ".join(sections().values())
    assert ("your own prices" in text, "list price" in text) == (True, False)


def test_a_report_can_judge_by_another_limit(cli, corpus, undrawn):
    cli("sweep", corpus, "--vary", f"{THRESHOLD}=20k", "--max-missed", "7%", "--jobs", 1)
    for options, limit in (([], "7%"), (["--max-missed", "0.5"], "50%")):
        cli("report", *options)
        assert f"The limit on loss is {limit}." in sections()["comparison"]
    assert "needs the transcripts" in cli("report", "--changed-on", "2026-03-01").err


def test_only_a_report_is_ever_replaced(cli, corpus, undrawn):
    cli(corpus, "--jobs", 1)
    Path("notes.html").write_text("mine")
    for target in ("notes.html", "results/runs.parquet", "results"):
        done = cli("report", "--out", target)
        assert (done.status, "left alone" in done.err) == (2, True)
    assert "Cannot write" in cli("report", "--out", "notes.html/page.html").err
    assert Path("notes.html").read_text() == "mine"
    assert cli("report").status == cli("report").status == 0
    assert sorted(path.name for path in Path().iterdir()) == ["notes.html", "report.html", "results"]


@pytest.mark.parametrize("folder", ["absent", "corpus", "corpus/work.toml"])
def test_a_path_without_results_is_refused(cli, tmp_path, folder):
    write_scenario(tmp_path / "corpus")
    done = cli("report", folder)
    assert (done.status, "holds no results" in done.err, Path("report.html").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("sessions", "other", "expected"),
    [
        (12, {"cost": 8, "missed_needs": 2}, "Use b: it costs 20.0% less than default."),
        (12, {"cost": 1, "missed_needs": 50}, "Keep default: no setting proved cheaper while losing at most 5%"),
        (12, {"cost": 1, "overflows": 1}, "Keep default"),
        (12, {"cost": [1, 1] + [10] * 10}, "Keep default for now: b costs 15.0% less than default, but"),
        (5, {"cost": 8}, "Too few sessions to recommend a setting (5; it takes 12); here b costs 20.0% less"),
        (5, {"cost": 11}, "Too few sessions to recommend a setting (5; it takes 12); here none is cheaper"),
    ],
)
def test_the_headline_claims_no_more_than_the_recommendation(monkeypatch, sessions, other, expected):
    monkeypatch.setattr("simulator.reporting.data.spending", lambda *_: [])
    said = headline(ReportData(handmade({"default": {"cost": [10] * sessions}, "b": other})))
    assert said.replace("“Standard rules”", "default").replace("“b”", "b").startswith(expected)


def test_the_headline_is_about_the_sessions_of_every_window(monkeypatch):
    monkeypatch.setattr("simulator.reporting.data.spending", lambda *_: [])
    runs = {"default": {"cost": [10] * 12 + [100] * 12 + [999]}, "b": {"cost": [5] * 12 + [90] * 12 + [1]}}
    data = ReportData(handmade(runs, windows=[200_000] * 12 + [1_000_000] * 12 + [400_000]))
    assert headline(data) == f"Use “b”: it costs {1 - 1141 / 2319:.1%} less than “Standard rules”."


@pytest.mark.parametrize("options", [{}, {"cache": "none"}, {"model": "claude-sonnet-4-5", "window": "1M"}])
def test_spending_agrees_with_the_bill_that_sees_the_blocks(tmp_path, options):
    # The last has a higher rate above 200k, which this prefix reaches.
    prefix_tokens = 190_000 if "model" in options else 4000
    corpus = simulator.load(write_scenario(tmp_path, requests=60, prefix_tokens=prefix_tokens))
    params = {THRESHOLD: prefix_tokens + 20_000}
    results = execute(corpus, configure("default", params, options | {"jobs": 1}), probes=[Bill])
    without_blocks = simulator.Results({name: results.scan(name) for name in ("runs", "requests")})
    ours, theirs = (
        {part.cause: part.cost_usd for part in spending(one, results.runs["run_id"][0])}
        for one in (without_blocks, results)
    )
    assert sum(ours.values()) == pytest.approx(results.runs["cost_usd"][0])
    same = ["output", "summaries", *(cause for cause in theirs if cause.startswith("rewriting"))]
    assert [ours[cause] for cause in same] == pytest.approx([theirs[cause] for cause in same], abs=1e-6)
    # Only the bill can tell refetched blocks from others.
    carried_usd = sum(cost_usd for cause, cost_usd in theirs.items() if cause.startswith("carrying"))
    assert carried_usd - 1e-6 <= ours["carrying the context"] <= carried_usd + theirs["refetches"]


@pytest.mark.slow
def test_mixed_formats_under_every_strategy(cli, real_transcripts):
    assert cli(real_transcripts, "--strategy", "all", "--sample", 20, "--jobs", 1).status == 0
    assert cli("report").status == 0
    found, results = sections(), simulator.Results.read("results")
    assert all(name in found["comparison"] for name in results.runs["strategy"])
    assert all(name in found["header"] for name in results.sessions["format"].unique())
    predicted, recorded = results.table("calibration").filter(by="all").select("hit_rate", "recorded_hit_rate").row(0)
    assert f"{predicted:.2%} {recorded:.2%}" in found["trust"]


@pytest.mark.slow
def test_the_page_does_not_grow_with_the_corpus(tmp_path):
    results = simulator.run(write_scenario(tmp_path / "corpus", sessions=10_000, requests=2), jobs=1)
    simulator.report(results, out=tmp_path / "page.html")
    assert "10,000 invented sessions" in sections(tmp_path / "page.html")["h1"]
    assert (tmp_path / "page.html").stat().st_size < 300_000


@pytest.mark.slow
def test_the_templates_ship_in_the_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if "/templates/" in name}
    assert shipped == {path.relative_to(ROOT).as_posix() for path in ROOT.glob("simulator/*/templates/*")} != set()
