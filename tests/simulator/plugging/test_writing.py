"""`simulate plugin`"""

import json
from pathlib import Path

import pytest

import simulator


@pytest.mark.parametrize(("client", "load"), [("claude-code", "claude --plugin-dir"), ("pi", "pi -e")])
def test_it_writes_only_its_folder_and_prints_commands_that_survive_a_shell(cli, client, load):
    done = cli("plugin", client, "--out", "my plug-in", "--set", "prune.keep_requests=20")
    assert done.status == 0 and f"{load} '{Path.cwd()}/my plug-in'" in done.out and "has not been measured" in done.out
    assert "setting.plugin_params=prune.keep_requests=20" in done.out
    assert not list(Path.home().glob(".claude*")) and not (Path.home() / ".pi").exists()
    assert cli("plugin", client, "--out", "my plug-in", "--watch").status == 0
    (settings,) = Path("my plug-in").rglob("settings.js")
    server = json.loads(settings.read_text().partition("export default")[2].rstrip(";\n"))["server"]
    assert (server["watch"], server["params"], server["format_version"]) == (True, {}, 1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["claude"], "claude-code"),
        (["pi", "--strategy", "hindsight"], "future"),
        (["pi", "--strategy", "adaptiv"], "adaptive"),
        (["pi", "--set", "prune.keep_request=3"], "prune.keep_requests"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, words, cause):
    done = cli("plugin", *words, "--out", "new")
    assert done.status == 2 and cause in done.err and not Path("new").exists()


def test_another_folder_is_never_written_into(tmp_path):
    simulator.plugin("claude-code", tmp_path / "claude")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/index.js").write_text("mine")
    for name in ("claude", "mine", "mine/index.js"):
        with pytest.raises(simulator.UsageError, match="name a new folder"):
            simulator.plugin("pi", tmp_path / name)
    assert (tmp_path / "mine/index.js").read_text() == "mine"
