"""What the manual states is so. `test_examples.py` runs its examples."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from support.format_writers import only_session, write
from support.manual import PAGES, examples, saved, text_of

from benchmarks.manual.figures import FIGURES
from benchmarks.manual.pages import fill, marked
from benchmarks.manual.reference import REFERENCE
from corpora.scenarios import FOLDER
from corpora.synthetic import script
from simulator import Usage, client_facts
from simulator.core.strategy import HOOKS
from simulator.transcript import files
from simulator.user_code.plugins import find, registered


def names_in(text):
    return set(re.findall(r"`([\w-]+)[`(]", text))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists() and (not anchor or anchor in anchors(path)), (target, anchor)


def test_each_generated_part_stands_in_one_place():
    parts = [part for path in PAGES.values() for part in marked(path)]
    assert sorted(name for name, text in parts if text) == sorted([*REFERENCE, *FIGURES])


def test_filling_replaces_only_the_named_part(tmp_path):
    page = write(
        tmp_path / "page.md", "a\n<!--generated:x-->\nold\n<!--end-->\nb\n<!--generated:y-->\nkept\n<!--end-->"
    )
    fill(page, "x", r"new \1")
    assert page.read_text() == "a\n<!--generated:x-->\nnew \\1\n\n<!--end-->\nb\n<!--generated:y-->\nkept\n<!--end-->"


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCE)
def test_the_generated_reference_is_current(name):
    parts = dict(part for path in PAGES.values() for part in marked(path))
    assert parts[name] == REFERENCE[name](), "run `make reference`"


def test_the_first_strategy_is_under_20_lines():
    assert len(saved("clear_old.py").splitlines()) < 20


def test_every_hook_is_documented():
    assert set(HOOKS) - names_in(text_of("your-code")) == set()


def test_every_cache_is_documented():
    assert registered("cache").keys() - names_in(text_of("model")) == set()


@pytest.mark.parametrize("name", ["default", "ladder", "funnel"])
def test_the_stated_defaults_are_the_real_ones(name):
    section = text_of("strategies").split(f"\n### `{name}`\n")[1].split("\n#")[0]
    stated, pipeline = dict(re.findall(r"`([\w.]+)=([\w.]+)`", section)), find("strategy", name)()
    assert stated and pipeline.with_parameters(stated).parameters() == pipeline.parameters()
    assert pipeline.parts().keys() - names_in(section) <= {"hooks"}


def test_set_overrides_the_settings_file(cli):
    Path("settings.json").write_text(saved("settings.json"))
    arguments = ["--strategy", "funnel", "--settings", "settings.json", "--set", "snip.keep_chars=7", "--json"]
    (run,) = json.loads(cli(FOLDER / "thrash.toml", *arguments, "--jobs", 1).out)
    params = json.loads(run["params"])
    assert (params["snip.keep_chars"], params["snip.over_chars"]) == (7, 2000)


def test_the_workflow_reports_under_the_projects_limits(cli):
    write(Path("corpus/port.toml"), saved("port.toml"))
    (project,) = (one.code for one in examples("gate") if one.file_name == "pyproject.toml")
    Path("pyproject.toml").write_text(project)
    for command in (words for one in examples("gate") for words in one.commands if "ci/sessions.jsonl.xz" in words):
        assert cli(*command[1:]).status == 0
    summary = Path("$GITHUB_STEP_SUMMARY").read_text()
    assert re.search(r"^### Gate passed.*\| cost_usd .* \| 1% \| same", summary, re.DOTALL)


def test_the_scenario_loses_its_fact_unless_told_to_keep_it(cli):
    Path("port.toml").write_text(saved("port.toml"))
    Path("focus.toml").write_text(saved("port.toml").replace("compact = true", 'compact = "the proxy"'))
    commands = [words[1:] for one in examples("sessions") for words in one.commands if "port.toml" in words]
    facts = []
    for command in [*commands, ["focus.toml"]]:
        assert cli(*command, "--jobs", 1).status == 0
        needs = pl.read_parquet("results/needs.parquet").filter(kind="fact")
        facts += needs.select("met", pl.col("refetch_tokens") > 0).rows()
    assert facts == [(False, True), (True, False), (True, False)]


@pytest.mark.parametrize(
    ("heading", "table"),
    [
        ("The file", script.Scenario),
        ("generate", script.Generate),
        ("step", script.ScriptStep),
        ("call", script.Call),
        ("attachment", script.Attachment),
        ("subagent", script.Subagent),
    ],
)
def test_every_key_of_a_scenario_is_documented(heading, table):
    item = re.search(rf"^- \*\*{heading}:\*\*(.*?)\n(?! )", text_of("sessions"), re.MULTILINE | re.DOTALL)[1]
    assert names_in(item) - {"--seed"} == set(table.__struct_fields__)


def test_every_bundled_scenario_is_documented():
    assert {path.stem for path in FOLDER.glob("*.toml")} - names_in(text_of("sessions")) == set()


def test_the_table_of_clients_agrees_with_the_readers_the_facts_and_the_findings():
    text = text_of("sessions")
    assert registered("reader").keys() - names_in(text) == {"export", "unreadable"}
    errors = dict(re.findall(r"^\| `([\w-]+)` .* ([\d.]+)% \|$", text_of("findings").split("## Calibration")[1], re.M))
    rows = re.findall(r"^\| `([\w-]+)`.*\| ([^|]*) \| (?:(Within) (\d+)%|\w+ \w+) \|$", text.split("\n###")[0], re.M)
    assert len(rows) == 15
    for client, versions, side, bound in rows:
        assert (client_facts(client).tested_version or "") in versions
        assert float(errors[client]) <= int(bound) if side else client not in errors


def test_the_documented_message_list(tmp_path):
    session = only_session(write(tmp_path / "chat.json", saved("chat.json")))
    (step,) = session.conversations[0].steps
    assert (session.estimated, step.usage, step.latency_s) == (False, Usage(12, 0, 4000, 5), 9)


def test_the_documented_limits_are_the_real_ones():
    stated = [
        f"line may have {files.MAX_LINE_BYTES >> 20} MiB",
        f"document {files.MAX_DOCUMENT_BYTES >> 20} MiB",
        f"expanded file {files.MAX_EXPANDED_BYTES >> 30} GiB",
        f"{files.MAX_LINES:,} lines, {files.MAX_DAMAGED_LINES:,} of them damaged",
    ]
    assert [limit for limit in stated if limit not in " ".join(text_of("sessions").split())] == []
