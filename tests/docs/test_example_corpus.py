"""The example folder, corpus/."""

import json
import runpy

from support import ROOT


def test_the_example_folder_shows_a_compaction_and_needs(cli):
    done = cli("--strategy", "default", "--strategy", "recorded", ROOT / "corpus", "--json", "--strict", "--jobs", 1)
    for run in json.loads(done.out):
        assert (run["sessions"], run["skipped_files"], run["overflows"]) == (3, 0, 0)
        assert run["compactions"] >= 1 and run["needs"] > 30 and run["cache_hit_rate"] > 0.9


def test_the_example_sessions_are_called_invented(cli):
    out = cli(ROOT / "corpus", "--jobs", 1).out
    assert (out.startswith("3 invented sessions"), out.count("nobody paid"), "Generated" in out) == (True, 1, False)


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
