"""A marker planted in a transcript is found in nothing that we write."""

import json
import lzma
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import request_logs, saved_histories
from support.envelopes import ENVELOPES
from support.format_writers import FORMATS, generate
from support.gate_support import sides_here  # noqa: F401

import simulator
from simulator.user_code import plugins

markers = st.text("bcdfghjkmpqvwxz", min_size=6, max_size=6).map("zq{}".format)
# The keys under which the formats keep a tool's name, a model, an id, a folder or a version.
NAMING_KEY = re.compile(r"(?i)(name|model|id|cwd|dir|directory|version|provider|branch|title|hash|path)$")
FIXED_WORDS = ("ledger", "make test", "Please fix", "Next,", "total = ", "/repo/")
FIXED_WORDS += ("Fix it", "a.py", "x = 1", "No such file", "Done", "Rules", "Reads.")  # Of logs and saved histories.


def write_marked(folder, marker, seed, *, names_too):
    """Every text, argument and result that `generate` makes holds one of the fixed words."""
    for number, (name, one) in enumerate(FORMATS.items()):
        value = marked(one.build(generate(seed * len(FORMATS) + number)), marker, names_too)
        path = folder / (marker if names_too else "") / f"{marker * names_too}{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(one.text(value), encoding="utf-8")
    entries = marked(FORMATS["pi"].build(generate(10**6 + seed)), marker, names_too)
    (openclaw := folder / "agents" / "main" / "sessions").mkdir(parents=True, exist_ok=True)
    (openclaw / "s.jsonl").write_text(FORMATS["pi"].text(entries), encoding="utf-8")
    request_logs.log(folder, marked(unstable_log(), marker, names_too))
    write_builders_files(folder, lambda value: marked(value, marker, names_too))
    return folder


def write_builders_files(folder, mark):
    files = {name: [envelope(0), envelope(1)] for name, envelope in ENVELOPES.items()}
    files |= {"langchain": [saved_histories.LANGCHAIN], "pydantic-ai": [saved_histories.pydantic_history()]}
    for number, (name, records) in enumerate(files.items()):
        # With the same ids and task they would be copies of each other, and left out.
        text = re.sub(r"\b(r[01]|msg_[12]|Fix it)\b", rf"\1_{number}", json.dumps(records))
        request_logs.log(folder, mark(json.loads(text)), f"log of {name}.jsonl")
    for old_store in folder.glob("*.db"):
        old_store.unlink()
    saved_histories.agent_sessions(folder, mark(saved_histories.AGENT_ITEMS), [mark({"id": "a"})["id"]])
    saved_histories.checkpoints(folder, saved_histories.checkpoint(mark(saved_histories.LANGCHAIN)))


def unstable_log():
    """Whole requests, whose system prompt and tools keep changing, so that each miss has a difference to name."""

    def change(number):
        tools = [tool | {"description": f"Reads ledger {number // 2}."} for tool in request_logs.TOOLS]
        return {"system": f"{request_logs.RULES}\nThe ledger is at {number}.", "tools": tools}

    return json.loads(json.dumps(request_logs.pairs(4, "ledger", change)))


def marked(value, marker, names_too, key=""):
    if isinstance(value, dict):
        return {key: marked(item, marker, names_too, key) for key, item in value.items()}
    if isinstance(value, list):
        return [marked(item, marker, names_too, key) for item in value]
    if not isinstance(value, str):
        return value
    for word in FIXED_WORDS:
        value = value.replace(word, f"{word}{marker}")
    is_name = names_too and NAMING_KEY.search(key) and not key.endswith("schema_version")
    return f"{value}_{marker}" if is_name else value


def count_marked_texts(corpus, marker):
    """By format. This shows that the marker does reach the sessions."""
    loaded = simulator.load(corpus)
    assert {source.format for source in loaded.sources} == {*plugins.registered("reader")} - {
        "export",
        "scenario",
        "unreadable",
    }
    sessions = list(loaded)
    blocks = [[block for step in one.conversations[0].steps for block in step.reply + step.results] for one in sessions]
    return [sum(marker in block.text for block in own) for own in blocks]


@settings(max_examples=3)
@given(markers, st.integers(0, 99))
def test_an_export_holds_no_text_and_no_name_that_is_not_on_the_list(marker, seed):
    with TemporaryDirectory() as name:
        corpus = write_marked(Path(name, "corpus"), marker, seed, names_too=True)
        assert len(counts := count_marked_texts(corpus, marker)) > len(FORMATS) + len(ENVELOPES)
        assert min(counts) > 0
        simulator.export(corpus, Path(name, "all.xz"))
        assert marker not in lzma.decompress(Path(name, "all.xz").read_bytes()).decode().lower()


@pytest.mark.slow
@pytest.mark.usefixtures("sides_here")
def test_no_table_baseline_report_or_verdict_holds_text(cli):
    Path("mine.py").write_text(
        "def stamp(messages):\n"
        "    return [{**one, 'content': f\"{len(messages)} {one['content']}\"} if one['role'] == 'user' else one"
        " for one in messages]"
    )

    @settings(max_examples=3)
    @given(markers, st.integers(0, 99))
    def check(marker, seed):
        corpus = write_marked(Path("corpus"), marker, seed, names_too=False)
        assert min(count_marked_texts(corpus, marker)) > 0
        worse = ["--strategy", "mine.py:stamp", "--set", "history=full"]
        gate = ["gate", corpus, "--price", "unknown=3,15"]  # A store of openai-agents names no model.
        gate += ["--price", "qwen3-coder-plus=1,5"]
        runs = [
            cli(corpus, "--strategy", "default", "--set", "auto_compact.threshold=5500", "--out", "replayed"),
            cli("report", "replayed", "--out", "report.html"),
            cli(*gate, "--baseline", "base.json", "--update"),
            cli(*gate, "--baseline", "base.json", *worse, "--markdown", "summary.md", "--out", "gated"),
            cli(*gate, "--against", "none", *worse, "--json"),
        ]
        assert [run.status for run in runs] == [0, 0, 0, 1, 1]
        written = [text for run in runs for text in (run.out, run.err)]
        written += [Path(name).read_text(encoding="utf-8") for name in ("report.html", "base.json", "summary.md")]
        for results in map(simulator.Results.read, ("replayed", "gated")):
            written += [json.dumps(results.table(table).to_dicts(), default=str) for table in results.table_names]
        assert [text[:200] for text in written if marker in text] == []

    check()
