"""A filter of tool output, in a replay and in a live agent."""

import json
import sys
import threading
import time
from pathlib import Path

import pytest
from support import Script, call, play, same_tables
from support.live_support import MODEL, lines, tool_round, user

import simulator
from simulator import Compactor, Kind, Role, Strategy, StrategyError, UsageError
from simulator.filtering.answers import SharedAnswers
from strategies.default import Default

SOURCE = "def total(order):\n    amount = sum(order.prices)\n\n    return amount * order.tax_rate\n"
MATCHES = [(f"src/billing/{name}.py", row) for name in ("invoice_lines", "tax_tables") for row in range(1, 4)]


def filtered(script, function, strategy="none", **params):
    return play(script, strategy, {"filter.function": function, **params})


def marked(text, call):
    return f"{text}!"


def last_results(played):
    return [block.text for block in played.prompts[-1] if block.kind is Kind.TOOL_RESULT]


def missed(played):
    return [(need.kind, need.removed_by) for need in played.needs if not need.met]


def one_log(text="a" * 300):
    return Script().user().tools(call(text, name="Bash", arguments={"command": "make"})).reply()


def test_the_filter_gets_the_call_and_its_answer_is_billed_without_a_cache_miss():
    seen = []

    def shorter(text, call):
        seen.append((call.name, call.arguments, call.role))
        return text[:180]

    played = filtered(one_log(), shorter)
    assert seen == [("Bash", {"command": "make"}, Role.SHELL)]
    # The prefix, the user, the call, and 180 bytes at 3 a token with 38 for the frame.
    assert (played.turns[1].prompt_tokens, played.turns[1].miss_cause) == (2000 + 100 + 50 + 60 + 38, None)
    assert [(one.stage, one.tokens_before - one.tokens_after) for one in played.compactions] == [("filter", 40)]


def test_to_the_strategy_the_filtered_text_is_what_arrived():
    seen = []

    class Undoing(Strategy):
        def on_results(self, context, results):
            (result,) = results
            seen.append((result.text, context.is_intact(result), context.past[-1].text))
            context.restore(context.replace(result, "cut"))

    assert last_results(filtered(one_log("abc"), marked, Undoing)) == ["abc!"]
    assert seen == [("abc!", True, "abc!")]


@pytest.mark.parametrize("strategy", ["default", "adaptive", "claude-code", lambda messages: messages])
def test_it_goes_on_top_of_any_strategy(strategy):
    assert last_results(filtered(one_log("abc"), marked, strategy)) == ["abc!"]


def test_it_reaches_the_preset_that_client_chooses_and_is_refused_on_recorded():
    session = one_log("abc").session()
    session.client = "claude-code"
    assert last_results(filtered(session, marked, "client")) == ["abc!"]
    with pytest.raises(UsageError, match="put the filter on `client`"):
        filtered(session, lambda text, call: text, "recorded")


def test_a_result_with_an_image_is_left_alone():
    script = Script().user().tools(call("shot", 1500, media_tokens=1400)).reply()
    assert last_results(filtered(script, lambda text, call: "")) == ["shot"]


def test_a_refetch_bypasses_it():
    played = filtered(one_log(lines("log", 3000)), lambda text, call: "gone")
    assert last_results(played) == ["gone", lines("log", 3000)]
    assert missed(played) == [("unread", "filter")]


@pytest.mark.parametrize(
    ("rewrite", "is_met"),
    [
        (lambda text: f"{text}[end of file]", True),
        (lambda text: "".join(f"{n:>6}\t{line}\n" for n, line in enumerate(text.split("\n"), 1)), True),
        (lambda text: text.replace("    ", ""), False),
        (lambda text: text.replace("    ", "\t"), False),
        (lambda text: text.replace("\n\n", "\n"), False),
        (lambda text: text.replace(" * ", "*"), False),
    ],
)
def test_a_quote_needs_the_exact_text(rewrite, is_met):
    script = Script().user().tools(call(SOURCE, role=Role.READ, path="order.py"))
    script.tools(call("ok", role=Role.EDIT, path="order.py", quote=SOURCE))
    played = filtered(script, lambda text, call: rewrite(text))
    assert [need.met for need in played.needs if need.kind == "quote"] == [is_met]


def searched():
    found = "\n".join(f"{path}:{row}:rate_of_{row}({path[12:15]})" for path, row in MATCHES)
    return Script().user().tools(call(found)).tools(call("x", role=Role.READ, path="src/billing/tax_tables.py"))


def test_matches_that_are_only_grouped_by_file_lose_nothing():
    grouped = "\n".join(f"{path}\n" * (row == 1) + f"{row}:rate_of_{row}({path[12:15]})" for path, row in MATCHES)
    assert missed(filtered(searched(), lambda text, call: grouped if "rate" in text else text)) == []


def test_a_list_of_the_names_is_no_substitute():
    played = filtered(searched(), lambda text, call: "tax_tables.py\ninvoice_lines.py\nrate_of_1\nrate_of_2")
    assert {kind for kind, _ in missed(played)} == {"reference", "unread"}


def spin(text, call):
    while True:
        try:
            time.sleep(0.01)
        except BaseException:
            continue


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"filter.function": lambda text, call: None}, "must return text, not NoneType"),
        ({"filter.function": lambda text, call: 1 / 0}, r"(?s)failed on a result of Bash:.*ZeroDivisionError"),
        ({"filter.function": lambda text, call: sys.exit(0)}, "failed on a result of Bash"),
        ({"filter.function": spin, "filter.timeout_s": 0.05}, "'spin' took over 0.05 s"),
        ({"filter.command": "sh -c 'echo broken >&2; exit 3'"}, "exit status 3:\nbroken"),
        ({"filter.command": "sh -c 'sleep 60; cat'", "filter.timeout_s": 0.05}, "took over 0.05 s"),
        ({"filter.command": "yes"}, "printed over 16 MB more"),
    ],
)
def test_a_faulty_filter_stops_the_run_with_its_cause(params, message):
    with pytest.raises(StrategyError, match=message):
        play(one_log(), "none", params)


def test_the_time_limit_holds_in_a_servers_thread():
    from concurrent.futures import ThreadPoolExecutor

    released = threading.Event()
    with ThreadPoolExecutor() as pool, pytest.raises(StrategyError, match=r"took over 0\.05 s"):
        pool.submit(filtered, one_log(), lambda *_: released.wait(), **{"filter.timeout_s": 0.05}).result()
    released.set()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"filter.function": lambda text: text}, r"function of \(text, call\)"),
        ({"filter.function": "nowhere.py:f"}, "No such file"),
        ({"filter.command": "no-such-program -x"}, "'no-such-program' was not found"),
        ({"filter.command": "sort | uniq"}, "without a shell"),
        ({"filter.command": " "}, "empty"),
        ({"filter.comand": "cat"}, "did you mean 'filter.command'"),
    ],
)
def test_a_wrong_filter_is_refused_before_any_work(params, message):
    with pytest.raises(UsageError, match=message):
        simulator.run("no/such/folder", params=params)


@pytest.mark.parametrize(
    ("command", "text", "expected"),
    [("tr 'a$' 'b|'", "é a $HOME", "é b |HOME"), ("head -c 3", "x" * 500_000, "xxx"), ("cat", "a\r\nb", "a\r\nb")],
    ids=["no shell", "reads only the start", "line ends"],
)
def test_a_command_is_piped_the_text(command, text, expected):
    assert last_results(play(one_log(text), "none", {"filter.command": command}, refetch=False)) == [expected]


def test_a_live_agent_sends_what_the_replay_measured_also_after_a_restore():
    seen = []

    def shout(text, call):
        seen.append(text)
        return text.upper()

    def made(**options):
        return Compactor("adaptive", model=MODEL, filter=shout, **options)

    def results(messages):
        return [message["content"][0]["content"] for message in messages[2::2]]

    history, first = [user("Go."), *tool_round(1, "one")], made()
    assert results(first.compact(history)) == ["ONE"]
    history += tool_round(2, "two")
    second = made(state=json.loads(json.dumps(first.state())))
    assert results(second.compact(history)) == ["ONE", "TWO"]
    assert (results(history), seen) == (["one", "two"], ["one", "two"])


COUNTING = """
def note(text, call):
    with open({log!r}, "a") as log:
        log.write(repr((text, call)) + "\\n")
    return text[:-1]
"""


@pytest.mark.slow
def test_it_runs_once_for_each_result_of_a_whole_search_and_leaves_nothing(split_corpus, tmp_path, monkeypatch):
    log, scratch = tmp_path / "log", tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    (tmp_path / "f.py").write_text(COUNTING.format(log=str(log)))
    simulator.sweep(split_corpus, {"restore.files": "0:9"}, trials=5, filter=f"{tmp_path}/f.py:note", jobs=2)
    calls = log.read_text().splitlines()
    assert len(calls) == len(set(calls)) > 0
    assert list(scratch.iterdir()) == []


def test_the_runs_of_one_command_share_its_answers(split_corpus):
    calls = []

    def note(text, call):
        calls.append(repr((text, call)))
        return text

    simulator.run(split_corpus, ["default", "none"], filter=note, jobs=1)
    assert len(calls) == len(set(calls)) > 0


@pytest.mark.slow
def test_workers_give_the_same_rows(split_corpus):
    params = {"filter.function": lambda text, call: text[: len(text) // 3]}
    assert same_tables(*(simulator.run(split_corpus, params=params, jobs=jobs) for jobs in (1, 2)))


def test_the_shared_answers_cannot_be_read_from_their_folder(tmp_path):
    shared = SharedAnswers.create(tmp_path)
    database = shared.connect()
    answers = [shared.answer(database, b"q", "private input", ask) for ask in (lambda _: "private \ud800é", None)]
    database.close()
    assert answers == ["private \ud800é"] * 2
    assert not any(b"private" in path.read_bytes() for path in tmp_path.iterdir())


def test_no_answer_outlives_its_run(split_corpus):
    times = [1]
    strategy = Default().with_parameters({"filter.function": lambda text, call: text * times[0]})
    before = simulator.run(split_corpus, strategy, jobs=1).runs["cost_usd"][0]
    times[0] = 50
    assert simulator.run(split_corpus, strategy, jobs=1).runs["cost_usd"][0] > before


def test_an_edited_filter_is_run_afresh(cli, split_corpus):
    costs = []
    for body in ("text", "text * 50"):
        Path("f.py").write_text(f"def f(text, call):\n    return {body}\n")
        costs += [json.loads(cli(split_corpus, "--filter", "f.py:f", "--jobs", 1, "--json").out)[0]["cost_usd"]]
    assert json.loads(cli(split_corpus, "--jobs", 1, "--json").out)[0]["cost_usd"] == costs[0] < costs[1]


@pytest.mark.parametrize(
    "setting",
    [
        'filter = "f.py:f"',
        'filter-command = "touch ran"',
        'set = {"filter.command" = "touch ran"}',
        'set = [" default.filter.command =touch ran"]',
        'set = {filter = {function = "f.py:f"}}',
        'sweep = {vary = {"filter.command" = ["touch ran", "cat"]}}',
    ],
)
def test_a_found_project_file_cannot_name_a_filter(cli, split_corpus, setting):
    Path("f.py").write_text("open('ran', 'w')\ndef f(text, call):\n    return text\n")
    Path("pyproject.toml").write_text(f"[tool.simulate]\n{setting}\n")
    done = cli("sweep", split_corpus, "--vary", "ttl=5m", "--jobs", 1)
    assert (done.status, "--config" in done.err, Path("ran").exists()) == (2, True, False)


def test_a_filter_in_a_project_file_is_found_from_its_folder(cli, split_corpus):
    Path("p").mkdir()
    Path("p/f.py").write_text("def f(text, call):\n    return text\n")
    Path("p/pyproject.toml").write_text('[tool.simulate]\nset = {filter.function = "f.py:f"}\n')
    assert cli(split_corpus, "--config", "p/pyproject.toml", "--jobs", 1, "--json").status == 0
