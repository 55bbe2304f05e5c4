"""The examples in the README and the core pages run, and their tables are complete."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import simulator
from simulator.core.strategy import HOOKS

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("model", "strategies", "tables", "explain", "export", "findings")),
]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    return re.findall(r"^```(python|sh|toml)\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, cli, tmp_path):
    shutil.copytree(ROOT / "corpus", tmp_path / "corpus")
    ran = 0
    for language, code in examples(page):
        if named := re.match(r"# (\w+\.(?:py|toml))\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, {"__name__": "__main__"})
            ran += 1
        else:
            for line in re.findall(r"^(?:\.venv/bin/)?simulate (.*)", code, re.MULTILINE):
                arguments = shlex.split(line.replace("~/.claude/projects", "corpus"), comments=True)
                result = cli(*arguments)
                assert result.status == 0, f"simulate {line}\n{result.err}"
                ran += 1
    assert ran


def test_the_first_strategy_is_under_20_lines():
    assert len(examples("docs/strategies.md")[0][1].splitlines()) < 20


def test_every_hook_is_documented():
    assert [hook for hook in HOOKS if f"`{hook}(" not in text_of("docs/strategies.md")] == []


def test_every_column_is_documented():
    results = simulator.run(ROOT / "corpus", jobs=1)
    columns = {column for name in results.table_names for column in results.table(name).columns}
    assert columns - set(re.findall(r"`(\w+)`", text_of("docs/tables.md"))) == set()


def test_the_summarisers_defaults_are_as_documented():
    for name, value in simulator.FakeSummariser().parameters().items():
        assert f"| `{name}` | {value} |" in text_of("docs/model.md")


@pytest.mark.parametrize("page", ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))])
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page))
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
