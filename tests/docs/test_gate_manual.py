"""The examples and the defaults in docs/gate.md."""

import re
import shlex
from pathlib import Path

from support import ROOT
from support.gate_support import write_scenario

from simulator.gate.metrics import METRICS

MANUAL = (ROOT / "docs/gate.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_every_example_runs(cli):
    write_scenario(Path("corpus/one.toml"))
    (project,), (workflow,), (test,) = examples("toml"), examples("yaml"), examples("python")
    Path("pyproject.toml").write_text(project)
    lines = [*"".join(examples("sh")).splitlines(), *re.findall("run: (simulate .*)", workflow)]
    for line in lines:
        done = cli(*shlex.split(line.replace("$GITHUB_STEP_SUMMARY", "summary"), comments=True)[1:])
        assert done.status == 0, line + done.err
    assert re.search(r"^### Gate passed.*\| cost_usd .* \| 1% \| same", Path("summary").read_text(), re.DOTALL)
    names = {}
    exec(test, names)
    names["test_compaction_has_not_regressed"]()


def test_the_table_of_limits():
    assert re.findall(r"^\| `(\w+)` \| (lower|higher) \| (\S+) \|$", MANUAL, re.MULTILINE) == [
        (name, "lower" if metric.is_rate else "higher", metric.default_limit) for name, metric in METRICS.items()
    ]
