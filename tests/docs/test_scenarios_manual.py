"""docs/scenarios.md, and the example folder."""

import json
import re
import runpy
import shlex
from pathlib import Path

import polars as pl
import pytest
from support import ROOT
from support.scenario_support import documented_files

from corpora.scenarios import FOLDER
from corpora.synthetic import script

MANUAL = (ROOT / "docs/scenarios.md").read_text()


def first_column(heading):
    section = MANUAL.partition(f"# {heading}\n")[2].partition("\n#")[0]
    return {
        name for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE) for name in cell.strip("`").split("`, `")
    }


def test_the_examples(cli):
    for name, text in documented_files("docs/scenarios.md").items():
        Path(name).write_text(text)
    Path("focus.toml").write_text(Path("port.toml").read_text().replace("compact = true", 'compact = "the proxy"'))
    facts = []
    for line in [*re.findall(r"^simulate (.*)", MANUAL, re.MULTILINE), "focus.toml"]:
        done = cli(*shlex.split(line), "--jobs", 1)
        assert done.status == 0, done.err
        needs = pl.read_parquet("results/needs.parquet").filter(kind="fact")
        facts.append(needs.select("met", pl.col("refetch_tokens") > 0).rows())
    assert facts == [[], [(False, True)], [(True, False)], [(True, False)]]


@pytest.mark.parametrize(
    ("heading", "table"),
    [
        ("The file", script.Scenario),
        ("`generate`", script.Generate),
        ("`step`", script.ScriptStep),
        ("`call`", script.Call),
        ("`attachment`", script.Attachment),
        ("`subagent`", script.Subagent),
    ],
)
def test_every_key_is_documented(heading, table):
    assert first_column(heading) == set(table.__struct_fields__)


def test_every_bundled_scenario_is_documented():
    assert first_column("The bundled scenarios") == {path.stem for path in FOLDER.glob("*.toml")}


def test_the_example_folder_shows_a_compaction_and_needs(cli):
    done = cli("--strategy", "default", "--strategy", "recorded", ROOT / "corpus", "--json", "--strict", "--jobs", 1)
    for run in json.loads(done.out):
        assert (run["sessions"], run["skipped_files"], run["overflows"]) == (3, 0, 0)
        assert run["compactions"] >= 1 and run["needs"] > 30 and run["cache_hit_rate"] > 0.9


def test_the_script_wrote_the_example_folder(tmp_path):
    def content(folder):
        """Usage and the summary follow the estimator and the summariser, which may improve."""
        return {
            path.relative_to(folder): [
                record["message"]["content"]
                for record in map(json.loads, path.read_text().splitlines())
                if record["type"] == "assistant"
            ]
            for path in folder.rglob("*.jsonl")
        }

    runpy.run_path(str(ROOT / "examples/make_corpus.py"))["main"](tmp_path)
    assert content(tmp_path) == content(ROOT / "corpus")
