"""The process behind a plug-in, with a stand-in for the client. tests/clients has the real ones."""

import json
import re
import stat
from pathlib import Path

import pytest
from support.live_support import lines
from support.toy_plug_in import SUMMARY, ToyClient

import simulator
from simulator import Strategy
from simulator.keeping import places

both = pytest.mark.parametrize("name", ["claude-code", "pi"])


def work(client, rounds, *, start=0, chars=6000, **options):
    """Returns the answers that cut."""
    answers = []
    for number in range(start, start + rounds):
        client.reply(lines(f"said{number}", 900), (f"call{number}", f"make {number}", lines(f"log{number}", chars)))
        answers.append(client.report(**options))
        assert "error" not in answers[-1], answers[-1]
    return [answer for answer in answers if "report" in answer]


def begun(name, *arguments, **options):
    client = ToyClient(name, *arguments, window_tokens=40_000, **options)
    client.say("Never touch the schema.")
    return client


def saved_text():
    return "".join(path.read_text() for path in places.plug_in_folder().glob("*/*.txt"))


@both
@pytest.mark.parametrize(
    "strategy",
    [
        "adaptive",
        *[
            pytest.param(one, marks=pytest.mark.slow)
            for one in ("default", "mask", "sliding-window", "ladder", "funnel")
        ],
    ],
)
def test_all_that_is_cut_can_be_read_back_by_the_owner_alone_until_clean(name, strategy):
    client = begun(name, strategy)
    assert work(client, 30) and len(client.text) < 30 * 6000 * 0.6
    kept = client.text + saved_text()
    assert "Never touch the schema." in kept
    assert all(lines(f"log{n}", 6000) in kept and lines(f"said{n}", 900) in kept for n in range(30))
    folder = places.plug_in_folder()
    assert all(Path(path).exists() for path in re.findall(rf"{re.escape(str(folder))}\S+txt", kept))
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.rglob("*")))
    assert str(folder) in [one["path"] for one in simulator.clean()] and not folder.exists()


@both
def test_a_restart_changes_no_decision(name):
    steady, restarted = begun(name), begun(name)
    restarted.conversation = "two"
    for client in (steady, restarted):
        for turn in range(6):
            work(client, 5, start=5 * turn)
            client.reply("Done.")
            client.report(None)
            client.say(f"Task {turn}")
            if client is restarted:
                client.restart()
    without_paths = [re.sub(r"/\S+\.txt", "", client.text) for client in (steady, restarted)]
    assert SUMMARY in steady.text and without_paths[0] == without_paths[1]


@both
def test_watching_changes_nothing_asks_nothing_and_records_the_cuts(name):
    watched, twin = begun(name, watch=True), begun(name, "none")
    answers = work(watched, 30)
    work(twin, 30)
    assert watched.rows == twin.rows and not watched.questions
    assert [path.name for path in places.plug_in_folder().iterdir()] == ["cuts.jsonl"]
    records = [json.loads(line) for line in (places.plug_in_folder() / "cuts.jsonl").read_text().splitlines()]
    assert len(records) == len(answers) > 1 and all(answer["report"].startswith("would have") for answer in answers)
    assert all(one["watch"] and one["tokens_after"] < one["tokens_before"] < 45_000 for one in records)


@both
def test_a_cut_that_the_client_could_not_apply_is_offered_again(name):
    client = begun(name)
    number = 0
    while not work(client, 1, start=number, applies=False):
        number += 1
    size = len(client.text)
    assert work(client, 1, start=number + 1) and len(client.text) < size


@both
@pytest.mark.parametrize("conversation", ["one", "a fork"])
def test_a_rewind_or_a_fork_goes_on_and_keeps_every_file(name, conversation):
    client = begun(name)
    work(client, 2)
    early = list(client.rows)
    work(client, 20, start=2)
    files = set(places.plug_in_folder().glob("*/*.txt"))
    client.conversation = conversation
    if conversation == "one":
        client.rows = early
    assert work(client, 20, start=30) and "Never touch the schema." in client.text
    assert files and all(path.exists() for path in files)


@both
@pytest.mark.parametrize("summary", ["", "I'm sorry, I can't do that."])
def test_a_failed_summary_replaces_nothing(name, summary):
    client = begun(name)
    client.summary = summary
    work(client, 30)
    assert client.questions and all(lines(f"said{number}", 900) in client.text for number in range(30))


def test_a_summary_follows_the_cached_request_only_while_that_is_warm():
    warm, cold = begun("pi"), begun("pi")
    work(warm, 30)
    cold.conversation = "cold"
    for number in range(30):
        cold.reply(lines(f"said{number}", 900), (f"call{number}", "make", "ok"))
        cold.steps[-1]["at_s"] -= 600
    cold.report()
    assert warm.questions[0]["followsLastRequest"] and "said0" not in warm.questions[0]["prompt"]
    assert not cold.questions[0]["followsLastRequest"] and lines("said0", 900) in cold.questions[0]["prompt"]


@both
def test_a_result_with_an_image_stays_whole(name):
    client = begun(name)
    client.reply("Look.", ("shot", "screenshot", lines("pixels", 3000)), has_image=True)
    assert work(client, 30) and lines("pixels", 3000) in client.text


def test_what_claude_code_sent_after_a_result_outlasts_that_result():
    client, typed = begun("claude-code"), "<system-reminder>The user typed: stop deleting.</system-reminder>"
    client.attached = {"call0": ["...", typed, "<system-reminder>\n<total_tokens>9</total_tokens></system-reminder>"]}
    work(client, 30)
    assert "make 0" not in client.text and client.text.count(typed) == 1 and "total_tokens" not in client.text


@pytest.mark.parametrize(("name", "version"), [("claude-code", "2.1.357"), ("claude-code", "2.2.0"), ("pi", "2.0.0")])
def test_an_unknown_version_turns_it_off(name, version):
    client = begun(name)
    client.version = version
    answer = client.report()
    assert answer["isFinal"] and version in answer["error"]


class Broken(Strategy):
    def before_request(self, context):
        raise KeyError("no such thing")


def test_a_strategy_that_raises_and_rows_of_another_shape_are_errors_of_one_line():
    broken, odd = begun("pi", f"{__file__}:Broken"), begun("claude-code")
    odd.rows[0] = {"role": "user", "blocks": []}
    assert broken.report() == {"error": "KeyError: 'no such thing'", "isFinal": False}
    assert "text" in odd.report()["error"]


@both
def test_nothing_is_cut_that_cannot_be_saved(name):
    client = begun(name)
    places.state_folder().mkdir(parents=True)
    places.plug_in_folder().write_text("in the way")
    for number in range(20):
        client.reply("So.", (f"call{number}", "make", lines("log", 6000)))
    assert client.report().keys() == {"error", "isFinal"}
