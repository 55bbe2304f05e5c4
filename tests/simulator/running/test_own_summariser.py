"""A user's function as the summariser."""

import re
import stat
from types import SimpleNamespace

import pytest
from support import simulate

import simulator

SCENARIO = """scenario = 1
[[step]]
user = "Fix the uploader."
call = [{ arguments.command = "make test", chars = "9k" }]
[[step]]
say = "The tests pass."
[[step]]
compact = "the uploader"
user = "Go on."
"""
SOURCE = """
import pathlib, threading
client = threading.Lock()  # Cannot be pickled, like an API's client.
{keyword}def summarise(messages, instructions):
    with pathlib.Path(__file__).with_name("calls").open("a") as log:
        print(messages[0]["content"], instructions, file=log)
    return {answer}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "one.toml").write_text(SCENARIO)
    return tmp_path


def write(folder, answer='"x" * 3000', keyword=""):
    (folder / "mine.py").write_text(SOURCE.format(answer=answer, keyword=keyword))
    return f"{folder}/mine.py:summarise"


@pytest.mark.parametrize("keyword", ["", "async "])
def test_a_second_run_is_free_and_identical(folder, caplog, keyword):
    first, second = (
        simulator.run(folder / "one.toml", summariser=write(folder, keyword=keyword), jobs=1) for _ in "12"
    )
    assert (folder / "calls").read_text() == "Fix the uploader. the uploader\n"
    assert first.requests.filter(kind="summary")["output_tokens"].to_list() == [1000]  # 3 bytes a token.
    assert first.requests.equals(second.requests)
    assert re.findall(r"at most (\d+) call", caplog.text) == ["7", "0"]
    (kept,) = folder.glob("**/answers/*.answer")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (kept, kept.parent)] == [0o600, 0o700]


def test_a_run_stops_at_the_calls_that_it_announced(folder, caplog):
    class Wary(simulator.Strategy):
        """Asks once of the fake, whose answers are padded with dots, and without end of anything else."""

        def on_turn_end(self, context):
            for number in range(100):
                if context.summarise(f"text {number}").text.endswith("."):
                    return

    with pytest.raises(simulator.SimulatorError, match="has made the 7 calls that were announced"):
        simulator.run(folder / "one.toml", Wary, summariser=write(folder), jobs=1)
    assert "at most 7 calls" in caplog.text
    assert len((folder / "calls").read_text().splitlines()) == 7


def test_an_edited_function_is_asked_again(folder):
    for answer in ('"one"', '"two"'):
        simulator.run(folder / "one.toml", summariser=write(folder, answer), jobs=1)
    assert len((folder / "calls").read_text().splitlines()) == 2


def test_closures_of_one_function_do_not_share_answers(folder):
    def of_length(chars):
        return lambda messages, instructions: "x" * chars

    runs = [simulator.run(folder / "one.toml", summariser=of_length(chars), jobs=1) for chars in (300, 600)]
    assert [run.requests.filter(kind="summary")["output_tokens"][0] for run in runs] == [100, 200]


@pytest.mark.parametrize(("answer", "message"), [("None", "must return text, not NoneType"), ("1 / 0", "ZeroDivision")])
def test_a_bad_answer_stops_the_run_and_is_not_kept(folder, cli, answer, message):
    done = cli("one.toml", "--summariser", write(folder, answer), "--jobs", 1)
    assert done.status != 0 and message in done.err
    assert not list(folder.glob("**/answers/*.answer"))


def test_a_function_of_other_arguments_is_refused():
    with pytest.raises(simulator.UsageError, match=r"function of \(messages, instructions\)"):
        simulator.run(summariser=lambda text: text)


@pytest.mark.slow
def test_answers_do_not_outlive_a_change_to_what_the_summariser_imports(folder):
    (folder / "asks.py").write_text("def summarise(*_):\n    import prompts\n    return prompts.answer()\n")
    sizes = []
    for chars in (300, 3000):
        (folder / "prompts.py").write_text(f"def answer():\n    return 'x' * {chars}\n")
        done = simulate(folder / "one.toml", "--summariser", "asks.py:summarise", "--jobs", 1, cwd=folder)
        assert done.returncode == 0, done.stderr
        sizes += simulator.Results.read(folder / "results").requests.filter(kind="summary")["output_tokens"].to_list()
    assert sizes == [100, 1000]


def test_answers_go_with_their_transcript(folder):
    simulator.run(folder / "one.toml", summariser=write(folder), jobs=1)
    assert list(folder.glob("**/answers/*.answer"))
    (folder / "one.toml").rename(folder / "two.toml")
    simulator.run(folder / "two.toml", jobs=1)
    assert not list(folder.glob("**/answers/*"))


def summary_tokens(folder, summariser, **options):
    results = simulator.run(folder / "one.toml", summariser=summariser, jobs=1, **options)
    return results.requests.filter(kind="summary")["output_tokens"].item()


def test_answers_do_not_outlive_a_file_or_variable_that_the_summariser_reads(folder, monkeypatch):
    reads = f"pathlib.Path({str(folder / 'prompt.txt')!r}).read_text() * int(__import__('os').environ['TIMES'])"
    summariser, sizes = write(folder, reads), []
    for chars, times in ((300, 1), (300, 1), (600, 1), (600, 2)):
        (folder / "prompt.txt").write_text("x" * chars)
        monkeypatch.setenv("TIMES", str(times))
        sizes.append(summary_tokens(folder, summariser))
    assert (sizes, len((folder / "calls").read_text().splitlines())) == ([100, 100, 200, 400], 3)


SETTINGS = {"summary": SimpleNamespace(chars=300)}


def as_long_as_set(messages, instructions):
    return "x" * SETTINGS["summary"].chars


def test_answers_do_not_outlive_a_change_inside_a_global(folder, monkeypatch):
    before = summary_tokens(folder, as_long_as_set)
    monkeypatch.setattr(SETTINGS["summary"], "chars", 900)
    assert (before, summary_tokens(folder, as_long_as_set)) == (100, 300)


def test_an_edited_helper_is_loaded_again_in_the_same_process(folder):
    (folder / "asks.py").write_text("from summary_size import CHARS\ndef summarise(*_):\n    return 'x' * CHARS\n")
    sizes = []
    for chars in (300, 900):
        (folder / "summary_size.py").write_text(f"CHARS = {chars}\n")
        sizes.append(summary_tokens(folder, f"{folder}/asks.py:summarise"))
    assert sizes == [100, 300]


def test_prepared_off_asks_afresh_and_keeps_no_answer(folder):
    assert [summary_tokens(folder, write(folder), prepared="off") for _ in "12"] == [1000, 1000]
    assert len((folder / "calls").read_text().splitlines()) == 2 and not list(folder.glob("**/answers/*"))
