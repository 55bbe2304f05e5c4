"""The examples, defaults and settings keys in docs/pipelines.md."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support import ROOT

from strategies.default import Default
from strategies.funnel import Funnel
from strategies.ladder import Ladder
from strategies.settings_file import _PARAMETERS

MANUAL = (ROOT / "docs/pipelines.md").read_text()


def examples(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL))


def test_every_example_runs(cli):
    Path("corpus").mkdir()
    Path("corpus/one.toml").write_text("scenario = 1\n[generate]\nrequests = 10\n")
    Path("settings.json").write_text(examples("json"))
    Path("hooks.py").write_text(examples("python"))
    for line in examples("sh").splitlines():
        done = cli(*shlex.split(line)[1:])
        assert (done.status, done.err) == (0, "")


def test_set_overrides_the_settings_file(cli):
    Path("settings.json").write_text(examples("json"))
    arguments = ["--strategy", "funnel", "--settings", "settings.json", "--set", "snip.keep_chars=7", "--json"]
    (run,) = json.loads(cli(ROOT / "corpora/scenarios/bundled/thrash.toml", *arguments, "--jobs", 1).out)
    params = json.loads(run["params"])
    assert (params["snip.keep_chars"], params["snip.over_chars"]) == (7, 2000)


@pytest.mark.parametrize("pipeline", [Default, Ladder, Funnel])
def test_the_stated_defaults_are_the_real_ones(pipeline):
    section = MANUAL.split(f"\n## `{pipeline.__name__.lower()}`\n")[1].split("\n## ")[0]
    stated = dict(re.findall(r"`([\w.]+)=([\w.]+)`", section))
    assert len(stated) > 15
    assert pipeline().with_parameters(stated).parameters() == pipeline().parameters()
    assert all(f"`{stage}`" in section for stage in pipeline().parts().keys() - {"hooks"})


def test_the_table_of_settings():
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)` \| (.*→.*) \|$", MANUAL, re.MULTILINE)
    assert {
        group: {key: f"{stage}.{name or key}" for key, name in re.findall(r"`(\w+)`(?: → `(\w+)`)?", keys)}
        for group, stage, keys in rows
    } == _PARAMETERS
