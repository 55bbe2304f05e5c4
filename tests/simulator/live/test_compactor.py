"""What a live agent can rely on."""

import asyncio
import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.live_support import MODEL, Clock, check_anthropic, check_responses, lines, said, tool_round, user

from simulator import PERSISTED, Compactor, InputError, Kind, Strategy, StrategyError, UsageError
from simulator.messages import decode


class Fold(Strategy):
    """Summarises all but the newest round once there are more than `blocks`."""

    blocks: int = 8

    def before_request(self, context):
        if len(context.blocks) > self.blocks:
            old = [block for blocks in context.rounds()[:-1] for block in blocks]
            if (summary := context.summarise(old)).ok:
                context.compact(old, summary.text)


class Blank(Strategy):
    """Blanks all results but the newest."""

    def before_request(self, context):
        for result in context.tool_results(except_newest=1):
            context.replace(result, "gone")


class Echo:
    """A summariser that keeps every word."""

    def __init__(self):
        self.calls = []

    def __call__(self, messages, instructions):
        self.calls.append(messages)
        return f"SUMMARY {words(messages)}"


def words(messages):
    return " ".join(part.text for part in decode(messages))


def work(rounds, form="anthropic", chars=20):
    steps = [tool_round(number, lines(f"out{number}.", chars), form) for number in range(rounds)]
    return [user("Fix it."), *(message for step in steps for message in step)]


def live(strategy, **options):
    return Compactor(strategy, **{"model": MODEL, "summarise": Echo()} | options)


def run(compactor, history, step=2):
    return [compactor.compact(history[:end]) for end in range(1, len(history) + 1, step)]


@pytest.mark.parametrize(("form", "step"), [("anthropic", 2), ("openai", 2), ("responses", 3)])
def test_the_input_stays_and_untouched_messages_are_the_same_objects(form, step):
    history = work(3, form)
    before = copy.deepcopy(history)
    sent = run(live(Blank), history, step)[-1]
    assert history == before
    assert [place for place, message in enumerate(sent) if message is not history[place]] == [step, 2 * step]
    assert json.dumps(sent[step]) == json.dumps(history[step]).replace(json.dumps(lines("out0.", 20)), '"gone"')


def test_the_prefix_is_the_same_bytes_between_rewrites():
    prompts = [json.dumps(sent)[:-1] for sent in run(live(Fold), work(10))]
    rewrites = [number for number in range(1, 11) if not prompts[number].startswith(prompts[number - 1])]
    assert rewrites == [4, 7, 10]  # 9 blocks; then a summary, one round and three more.


def test_both_conventions_give_the_same_even_with_retries():
    history, compactor, sent = work(10), live(Fold), []
    for number, expected in enumerate(run(live(Fold), history)):
        given = json.loads(json.dumps([*sent, *history[max(2 * number - 1, 0) : 2 * number + 1]]))
        assert compactor.compact(given) == expected
        sent = compactor.compact(given)
        assert sent == expected


@pytest.mark.parametrize("passes_whole", [True, False])
def test_the_agents_own_moving_mark_is_no_edit(passes_whole):
    echo, history, held = Echo(), work(10), []
    compactor = live(Fold, summarise=echo)
    for end in range(3, len(history) + 1, 2):
        held = history[:end] if passes_whole or not held else [*held, *history[end - 2 : end]]
        history[end - 1]["content"][0]["cache_control"] = {"type": "ephemeral"}
        held = compactor.compact(held)
        assert json.dumps(held).count("cache_control") == 1
        del held[-1]["content"][0]["cache_control"]
    assert len(echo.calls) == 3


def test_a_rewind_returns_to_what_was_sent_then_without_a_new_summary():
    echo, history = Echo(), work(10)
    compactor = live(Fold, summarise=echo)
    prompts = run(compactor, history)
    assert compactor.compact(history[:11]) == prompts[5]
    assert compactor.compact([*history[:5], said("No."), user("Yes.")]) == [*history[:5], said("No."), user("Yes.")]
    assert len(echo.calls) == 3


def test_edited_words_leave_the_summary():
    history, compactor = work(5), live(Fold)
    assert "Fix it." in words(run(compactor, history)[-1])
    history[0]["content"] = "Leave it."
    sent = words(compactor.compact(history))
    assert "SUMMARY Leave it." in sent and "Fix it." not in sent


def test_a_note_that_lasts_one_request_costs_no_summary():
    echo, history = Echo(), work(10)
    compactor = live(Fold, summarise=echo, params={"blocks": 9})
    for end in range(1, len(history) + 1, 2):
        sent = compactor.compact([*history[:end], user(f"It is {end} o'clock.")])
        assert words(sent).count("o'clock") == 1
    assert len(echo.calls) == 3


@given(st.lists(st.tuples(st.sampled_from("ttttuuredks"), st.integers(0, 99)), min_size=15, max_size=40), st.booleans())
def test_whatever_the_agent_does_the_prompt_says_what_it_gave(moves, passes_whole):
    """With a summariser that keeps every word, nothing may be lost, repeated or brought back."""
    compactor, held = live(Fold, params={"blocks": 5}), [user("start")]
    for number, (move, chance) in enumerate(moves):
        place = chance % len(held)
        users = [at for at, message in enumerate(held) if message["role"] == "user"]
        if move in "tu":
            held = held + (tool_round(number, f"r{number}") if move == "t" else [said(f"a{number}"), user("again")])
        elif move == "r":
            held = held[: users[chance % len(users)] + 1]
        elif move == "e" and isinstance(held[place]["content"], str):
            held = [*held[:place], user(f"edit{number}"), *held[place + 1 :]]
        elif move == "d" and held[place]["role"] == "assistant":
            held = held[:place] + held[place + 2 :]
        elif move == "k":
            held = [*held, user(f"more{number}")]
        elif move == "s":
            compactor = live(Fold, params={"blocks": 5}, state=json.loads(json.dumps(compactor.state())))
        sent = compactor.compact(held)
        check_anthropic(sent)
        assert words(sent).replace("SUMMARY ", "") == words(held).replace("SUMMARY ", "")
        assert compactor.notices == []
        held = held if passes_whole else sent


def failing(messages, instructions):
    raise TimeoutError("no answer")


@pytest.mark.parametrize(
    "summarise",
    [
        failing,
        lambda messages, instructions: " ",
        lambda *_: None,
        None,
        lambda *_: ".",
        lambda *_: "I'm sorry, but I can't help with that.",
    ],
)
def test_a_failed_summary_leaves_the_history_intact(summarise):
    history, compactor = work(8, chars=7000), live("default", summarise=summarise, window_tokens=30_000)
    assert run(compactor, history)[-1] == history
    assert "summary" in compactor.notices[0]


def test_a_history_longer_than_the_window_is_summarised_in_turns():
    sizes = []
    compactor = live("default", summarise=lambda old, _: sizes.append(len(words(old))) or "S", window_tokens=30_000)
    check_anthropic(compactor.compact(work(100, chars=3000)))
    assert compactor.tokens < 30_000 and len(sizes) >= 3 and max(sizes) < 90_000 and sum(sizes) > 210_000


def test_a_focus_compacts_now():
    asked = []
    compactor = live("default", summarise=lambda _, instructions: asked.append(instructions) or "SUMMARY")
    assert "SUMMARY" in words(compactor.compact(work(9, chars=6000), focus="the port")) and asked == ["the port"]


def test_acompact_awaits_the_summariser_and_survives_being_cancelled():
    async def main():
        started, answers = asyncio.Event(), asyncio.Queue()

        async def summarise(messages, instructions):
            started.set()
            return await answers.get()

        compactor = live(Fold, summarise=summarise)
        with pytest.raises(UsageError, match="acompact"):
            compactor.compact(work(4))
        task = asyncio.create_task(compactor.acompact(work(4)))
        await started.wait()
        with pytest.raises(UsageError, match="one for each conversation"):
            await compactor.acompact(work(1))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        answers.put_nowait("Later.")
        assert await compactor.acompact(work(4)) == [user("Later."), *work(4)[-2:]]

    asyncio.run(main())


def test_the_state_goes_to_another_process_which_loads_no_tables_or_plots(tmp_path):
    history, options = work(30, chars=4000), {"model": MODEL, "window_tokens": 30_000}
    compactor = live("default", summarise=lambda *_: "Paid for once.", **options)
    run(compactor, history[:-2])
    program = (
        "import json, sys; from simulator import Compactor; state, options, history = json.load(sys.stdin)\n"
        "print(json.dumps(Compactor('default', state=state, **options).compact(history)))\n"
        "assert not {'polars', 'matplotlib'} & sys.modules.keys()"
    )
    given = json.dumps([compactor.state(), options, history])
    done = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == compactor.compact(history) and "Paid for once." in done.stdout


def test_a_state_that_does_not_fit_is_told_of():
    run(compactor := live(Fold), work(6))
    state = compactor.state()
    other = live("none", state=state)
    assert other.compact(work(9)) == [*compactor.compact(work(6)), *work(9)[13:]] and "afresh" in other.notices[0]
    broken = {"conversation": state["conversation"] | {"blocks": []}}
    for damaged, problem in (({"version": 3}, "version 3"), (broken, "damaged"), ({"format": ""}, "state()")):
        with pytest.raises(InputError, match=problem):
            live(Fold, state=state | damaged)


@pytest.mark.parametrize("name", ["recorded", "hindsight", "client"])
def test_a_strategy_that_sees_the_future_is_refused(name):
    with pytest.raises(UsageError, match="sees the future"):
        live(name)


def test_cache_edits_are_off_with_a_notice(caplog):
    class Deleting(Strategy):
        def before_request(self, context):
            context.delete_from_cache(context.tool_results())

    for compactor in (live(Deleting), live("default", params={"microcompact.cached": True})):
        assert run(compactor, work(15))[-1] == work(15)
        (notice,) = compactor.notices
        assert notice in caplog.text
    assert "microcompact.cached=false" in notice


def test_each_conversation_persists_to_a_file_of_its_own(tmp_path):
    for text in ("a\n" * 20_000, "b\n" * 20_000):
        sent = live("default", persist_dir=tmp_path / "kept").compact([user("Go."), *tool_round(0, text)])
        assert Path(words(sent).split("saved to ")[1].split(". It begins")[0]).read_text() == text


@pytest.mark.parametrize("is_blocked", [False, True])
def test_without_a_folder_no_file_is_promised(tmp_path, is_blocked):
    (tmp_path / "file").touch()
    compactor = live("default", persist_dir=tmp_path / "file" / "kept" if is_blocked else None)
    sent = words(compactor.compact(work(1, chars=40_000)))
    assert "only the start is kept" in sent and ".txt" not in sent and len(compactor.notices) == 1


def test_a_placeholder_that_never_asked_gets_the_true_path(tmp_path):
    class Saving(Strategy):
        def on_results(self, context, results):
            context.replace(results[0], "Put away.", label=PERSISTED)

    assert words(live(Saving).compact(work(1))).endswith("Put away.\n[No file holds the rest.]")
    sent, (path,) = live(Saving, persist_dir=tmp_path).compact(work(1)), tmp_path.rglob("*.txt")
    assert words(sent).endswith(f"is in {path}]") and path.read_text() == lines("out0.", 20)


class Warm(Fold):
    def on_start(self, context):
        context.choose_ttl(3600)
        context.keep_warm(every_s=3000, for_s=7000)


@pytest.mark.parametrize(("ttl", "mark"), [(None, {"type": "ephemeral", "ttl": "1h"}), ("5m", {"type": "ephemeral"})])
def test_one_mark_ends_each_request_and_a_summary_reads_the_last(ttl, mark):
    echo, sent = Echo(), [user("Fix it.")]
    compactor = live(Warm, summarise=echo, mark_cache=True, ttl=ttl)
    for number in range(4):
        previous, sent = sent, compactor.compact([*sent, *tool_round(number, "ok")])
        assert sent[-1]["content"][-1]["cache_control"] == mark == compactor.cache_control
        assert json.dumps(sent).count("cache_control") == 1
    assert echo.calls == [previous]


def test_keep_warm_requests_fall_due_until_the_limit():
    clock, due = Clock(), []
    compactor = live(Warm, clock=clock, prefix_tokens=5000)
    compactor.compact(work(1))
    while due_s := compactor.keep_warm_at_s:
        clock.now_s = due_s
        due.append(due_s - Clock.now_s)
        compactor.kept_warm()
    assert due == [3000, 6000]
    compactor.compact(work(2))
    clock.now_s += 3600
    assert compactor.keep_warm_at_s is None  # Too late: it would write the whole prompt.


def test_usage_makes_the_sizes_exact():
    seen = []

    class Watching(Strategy):
        def before_request(self, context):
            seen.append((context.prefix_tokens, [block.tokens for block in context.blocks]))

    compactor, history = live(Watching), [user("a" * 288), said("b" * 300), user("c" * 288), said("d"), user("e" * 18)]
    compactor.compact(history[:1])
    compactor.observe({"input_tokens": 100, "cache_creation_input_tokens": 5000, "output_tokens": 150})
    compactor.compact(history[:3])
    compactor.observe({"prompt_tokens": 5600, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 5000}})
    compactor.compact(history)
    # The reply was measured at 150, so the message after it has the rest of 5,600.
    assert seen[1:] == [(5000, [100, 150, 100]), (5000, [100, 150, 350, 2, 10])]
    with pytest.raises(InputError, match="usage"):
        compactor.observe({"usage": {}})


def test_what_the_provider_strips_or_we_do_not_understand_stays_with_its_message():
    thought = {"type": "thinking", "thinking": "x" * 3000, "signature": "s"}
    search = [{"type": "server_tool_use", "id": "s"}, {"type": "web_search_tool_result", "tool_use_id": "s"}]
    reply = {"role": "assistant", "content": [thought, *search, *said("Found.")["content"]]}
    history, compactor = [user("Look."), reply, user("Thanks.")], live("none", model="claude-sonnet-4-5")
    assert compactor.compact(history)[1] is reply and compactor.tokens < 100


@pytest.mark.parametrize("kinds", [{Kind.THINKING}, {Kind.TOOL_CALL, Kind.TOOL_RESULT}])
def test_reasoning_and_its_call_are_never_sent_apart(kinds):
    class Dropping(Strategy):
        def before_request(self, context):
            context.drop([block for block in context.blocks if block.kind in kinds and block.round == 0])

    sent = live(Dropping, model="gpt-5.5").compact(work(2, "responses"))
    check_responses(sent)
    assert [item["id"] for item in sent if "id" in item] == ["rs_1", "fc_1"]


def test_an_error_changes_nothing():
    class Fragile(Fold):
        def on_results(self, context, results):
            assert results[0].text != "poison"

    compactor, history = live(Fragile), work(5)
    expected = run(compactor, history)[-1]
    call, result = tool_round(9, "poison")
    for extra, error in (
        ([call], InputError),
        ([result], InputError),
        ([{}], InputError),
        ([call, result], StrategyError),
    ):
        with pytest.raises(error):
            compactor.compact([*history, *extra])
        assert compactor.compact(history) == expected


def test_a_function_of_messages_runs_live():
    def newest(messages):
        return messages[:2] + messages[2:][-2:]

    history = [{"role": "system", "content": "Be brief."}, *work(4, "openai")]
    assert live(newest).compact(history) == [*history[:2], *history[-2:]]
