"""A function of messages as a strategy."""

import copy
import functools
import json
import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, Script, call, play

import simulator
from corpora.scenarios import FOLDER
from simulator import Kind, Rewind, StrategyError, UsageError
from strategies.messages import MessagesFunction

both_forms = pytest.mark.parametrize("form", ["anthropic", "openai"])
TASK = "Find out why the nightly build fails, and fix it."


def small(**settings):
    """Sizes are far from the estimates, so a block that lost its recorded size shows."""
    script = Script(**settings).user(TASK, 1000)
    script.tools(call("first log " * 30, 3000, arguments={"command": "make"}), thinking_tokens=70)
    script.tools(call("second", 500, path="a.py"), call("third", 700, is_error=True))
    script.reply("Done.", 110).user("Go on.", 120).reply("Done.", 130).user("Go on.", 140)
    return script.reply("Done.", 150)


def at_the_end(change):
    """A function that acts before the last request of `small` only."""

    def function(messages):
        return change(messages) if json.dumps(messages).count("Go on.") == 2 else messages

    return function


def run(function, form, script=None, **params):
    return play(script or small(), function, {"form": form} | params)


def sizes(played):
    return [block.tokens for block in played.prompts[-1]]


def user(text):
    return {"role": "user", "content": text}


ALL = [1000, 70, 50, 3000, 50, 50, 500, 700, 110, 120, 130, 140]


def seen(form, script=None, **params):
    calls = []
    run(lambda messages: calls.append(copy.deepcopy(messages)) or messages, form, script, **params)
    return calls


def test_the_openai_form():
    system, *messages = seen("openai")[1]
    function = {"name": "shell", "arguments": '{"command": "make"}'}
    assert system["role"] == "system"
    assert messages == [
        user(TASK),
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "call-0-0", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "call-0-0", "content": "first log " * 30},
    ]


def test_the_anthropic_form():
    messages = seen("anthropic")[2]
    assert messages[0] == user(TASK)
    thinking, use = messages[1]["content"]
    assert (thinking["type"], messages[1]["role"]) == ("thinking", "assistant")
    assert use == {"type": "tool_use", "id": "call-0-0", "name": "shell", "input": {"command": "make"}}
    assert messages[4] == user(
        [
            {"type": "tool_result", "tool_use_id": "call-1-0", "content": "second"},
            {"type": "tool_result", "tool_use_id": "call-1-1", "content": "third", "is_error": True},
        ]
    )


def restyled(messages):
    """The same content in other spellings."""
    messages = json.loads(json.dumps(messages))
    for message in messages:
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}] if message["content"] else None
        for item in message.get("tool_calls", ()):
            item["function"]["arguments"] = json.dumps(json.loads(item["function"]["arguments"]), indent=1)
        message["cache_control"] = {"type": "ephemeral"}
    return (message for message in messages)


def awkward():
    script = Script(model="claude-sonnet-4-5").user("", 9000, kind=Kind.OPAQUE).user("", 800, kind=Kind.IMAGE).user()
    script.tools(call("", 40), call("a screenshot", 900, media_tokens=850), thinking_tokens=30)
    script.user("", 30, kind=Kind.ATTACHMENT).reply("", 5, thinking_tokens=60).user("Again.").tools(call())
    reply = script.steps[-1].reply
    script.steps[-1].reply = (*reply, script.block(Kind.ASSISTANT, "Text after a call.", 33))
    script.reply("Abandoned.").event(Rewind(frozenset({script.steps[-1].reply[0].id})))
    return script.user().reply().reply().user().reply()


@both_forms
@pytest.mark.parametrize("history", ["returned", "full"])
@pytest.mark.parametrize("function", [lambda messages: messages, copy.deepcopy, restyled])
def test_a_function_that_changes_nothing_equals_none(form, history, function):
    wrapped = lambda messages: function(messages)  # noqa: E731
    for session in (small().session(), awkward().session(), *simulator.load(FOLDER / "parallel-rounds.toml")):
        played, expected = run(wrapped, form, session, history=history), play(session, "none")
        assert (played.requests, played.needs, played.compactions) == (expected.requests, expected.needs, [])


def touch_the_newest(messages):
    return [*map(dict, messages[:-5]), *(message | {"seen": len(messages)} for message in messages[-5:])]


@both_forms
@pytest.mark.parametrize("history", ["returned", "full"])
def test_a_block_that_shrank_with_the_recorded_prompt_is_not_put_back(form, history):
    script = Script().user().tools(call(tokens=900), thinking_tokens=400)
    thinking, result = script.steps[0].reply[0], script.steps[0].results[0]
    session = script.reply().user().reply().session()
    session.conversations[0].steps[2].events += (simulator.Shrink(((thinking.id, 1), (result.id, 100))),)
    assert run(touch_the_newest, form, session, history=history).requests == play(session, "none").requests


@pytest.mark.slow
@both_forms
def test_copies_equal_none_on_real_sessions_of_every_format(real_transcripts, form):
    for session in simulator.load(real_transcripts):
        played = run(touch_the_newest, form, session)
        assert played.requests == play(session, "none").requests, session.source


def mask_openai(messages, keep=10):
    for message in [message for message in messages if message["role"] == "tool"][:-keep]:
        message["content"] = "[Old tool result content cleared]"
    return messages


def mask_anthropic(messages, keep=10):
    messages = copy.deepcopy(messages)
    items = [item for message in messages if isinstance(message["content"], list) for item in message["content"]]
    for item in [item for item in items if item["type"] == "tool_result"][:-keep]:
        item["content"] = "[Old tool result content cleared]"
    return messages


@pytest.mark.parametrize("history", ["returned", "full"])
@pytest.mark.parametrize("function", [mask_openai, mask_anthropic])
def test_masking_costs_what_the_native_strategy_does(function, history):
    (session,) = simulator.load(FOLDER / "idle-gaps.toml")
    played, native = play(session, function, {"keep": 4, "history": history}), play(session, "mask", {"mask.keep": 4})
    assert any(row.kind == "refetch" for row in native.requests)
    assert [(row.prompt_tokens, row.cost_usd) for row in played.requests] == [
        (row.prompt_tokens, row.cost_usd) for row in native.requests
    ]


@both_forms
def test_of_equal_copies_the_newest_are_the_tail(form):
    played = run(at_the_end(lambda messages: copy.deepcopy(messages[-2:])), form)
    assert sizes(played) == [130, 140]


@both_forms
def test_reordering_keeps_sizes_and_breaks_the_prefix_there(form):
    played = run(at_the_end(lambda m: [*m[:-4], m[-3], m[-4], *m[-2:]]), form)
    assert sizes(played) == [*ALL[:-4], 120, 110, 130, 140]
    assert played.turns[-1].stable_prefix_tokens == 2000 + sum(ALL[:-4])


@both_forms
def test_a_message_moved_to_the_end(form):
    def change(messages):
        messages.remove(user(TASK))
        return [*messages, user(TASK)]

    assert sizes(run(at_the_end(change), form)) == [*ALL[1:], 1000]


@both_forms
def test_merged_messages_keep_their_sizes(form):
    played = run(at_the_end(lambda m: [*m[:-3], user("Go on.\n\nGo on.")]), form)
    assert sizes(played) == [*ALL[:-2], 140]
    assert not any(row.summarised for row in played.compactions)


@both_forms
@pytest.mark.parametrize("drops_too", [False, True])
def test_shortened_text_is_an_edit_with_a_scaled_size(form, drops_too):
    def change(messages):
        place = messages.index(user(TASK))
        return [*messages[:place], user(TASK[:18]), *messages[place + (3 if drops_too else 1) :]]

    played = run(at_the_end(change), form)
    # The estimates are 49 / 3 + 4 = 20 and 18 / 3 + 4 = 10 tokens.
    assert sizes(played) == [500, *ALL[4 if drops_too else 1 :]]
    assert played.prompts[-1][0].kind is Kind.USER
    assert not any(row.summarised for row in played.compactions)


def test_edited_arguments_leave_the_recording_alone():
    def change(messages):
        messages[1]["content"][1]["input"]["command"] = "m"
        return messages

    session = small().session()
    edited = run(at_the_end(change), "anthropic", session).prompts[-1][2]
    assert (edited.text, edited.tool.arguments) == ("command: m", {"command": "make"})


def test_thinking_can_be_dropped():
    def change(messages):
        del messages[1]["content"][0]
        return messages

    assert sizes(run(at_the_end(change), "anthropic")) == [1000, *ALL[2:]]


def test_an_image_in_a_result_can_be_dropped():
    def strip(messages):
        if len(messages) == 3:
            del messages[2]["content"][0]["content"][1]
        return messages

    script = Script().user().tools(call("x" * 300, 1000, media_tokens=900)).reply()
    played = play(script, strip, {"form": "anthropic"}, refetch=False)
    framed = 100 + simulator.model_facts(script.model).tool_block_tokens
    assert sizes(played)[-1] == pytest.approx(1000 * framed / (framed + 900), abs=5)


@both_forms
def test_new_text_for_dropped_history_is_a_compaction(form):
    played = run(at_the_end(lambda messages: [user("s" * 300), *messages[-1:]]), form)
    assert [(block.kind, block.tokens) for block in played.prompts[-1]] == [(Kind.SUMMARY, 104), (Kind.USER, 140)]
    assert [row.summarised for row in played.compactions] == [True]
    assert played.turns[-1].miss_cause == "compaction"


@pytest.mark.parametrize(
    ("source", "tokens"),
    [({"type": "text", "data": "d" * 3000}, 3000 // 3 + 4), ({"type": "base64", "data": "JVBERi0="}, 1600)],
)
def test_an_added_document_is_counted(source, tokens):
    played = run(at_the_end(lambda m: [*m, user([{"type": "document", "source": source}])]), "anthropic")
    assert sizes(played) == [*ALL, tokens]


@pytest.mark.parametrize("history", ["returned", "full"])
def test_an_addition_to_the_system_message_is_counted_once_and_is_no_compaction(history):
    def note(messages):
        system, *rest = messages
        return [system | {"content": system["content"].removesuffix("n" * 30) + "n" * 30}, *rest]

    played = run(note, "openai", history=history)
    assert (sizes(played), played.turns[-1].prompt_tokens) == (ALL, 2000 + 14 + sum(ALL))
    assert [row.summarised for row in played.compactions] == [False]
    assert [row.miss_cause for row in played.turns] == ["first", None, None, None, None]


def test_a_summary_in_the_system_message_is_a_compaction():
    def compact(messages, summarise):
        system, *rest = messages
        if len(rest) != 6:
            return messages
        return [system | {"content": f"{system['content']}\n{summarise(rest)}"}, user("Next.")]

    played = run(compact, "openai", small().user().reply())
    assert (played.prompts[-1][0].kind, played.turns[2].miss_cause) == (Kind.SUMMARY, "compaction")


def test_the_function_gets_back_what_it_returned():
    marks = []

    def mark(messages):
        marks.append(sum("mark" in message for message in messages))
        return [message | {"mark": True} for message in messages]

    run(mark, "anthropic", small(model="claude-sonnet-4-5"))
    assert marks == [0, 1, 3, 5, 7]


@both_forms
def test_from_the_full_history_a_function_can_bring_things_back(form):
    def function(messages):
        return messages[-1:] if json.dumps(messages).count("Go on.") == 1 else messages

    played = run(function, form, history="full")
    assert [block.tokens for block in played.prompts[-2]] == [120]
    assert sizes(played) == [1000, *ALL[2:]]  # A provider takes no thinking back.


def test_unrecorded_history_looks_as_large_as_it_is():
    assert len(seen("anthropic", awkward())[0][0]["content"][0]["text"]) == pytest.approx(3 * 9000, abs=11)


@both_forms
@pytest.mark.parametrize(("cached", "prompt_tokens", "is_read"), [(False, 5780 + 1200, False), (True, 8980, True)])
def test_a_summary_is_billed_and_waited_for(form, cached, prompt_tokens, is_read):
    def compact(messages, summarize=print):
        if json.dumps(messages).count("Go on.") < 2:
            return messages
        history = [message for message in messages[:-1] if message["role"] != "system"]
        return [user("Summary: " + summarize(history, cached=cached)), messages[-1]]

    played = run(compact, form)
    (summary,) = (row for row in played.requests if row.kind == "summary")
    assert (summary.prompt_tokens, summary.cache_read_tokens > 0) == (prompt_tokens, is_read)
    assert played.turns[-1].start_s == summary.start_s + summary.duration_s > summary.start_s
    assert "a.py" in played.prompts[-1][0].text and played.prompts[-1][0].kind is Kind.SUMMARY


@pytest.mark.parametrize("what", [lambda messages: "x" * 3000, lambda messages: messages[:2]], ids=["text", "half"])
def test_text_and_half_a_round_can_be_summarised(what):
    async def compact(messages, summarise):
        return [user(await summarise(what(messages)))] if len(messages) == 9 else messages

    played = run(compact, "anthropic")
    assert [row.kind for row in played.requests[-2:]] == ["summary", "turn"]
    assert [block.kind for block in played.prompts[-1]] == [Kind.SUMMARY]


def test_a_summary_that_does_not_fit_leaves_the_request_as_it_is():
    played = run(lambda messages, summarise: [user(summarise("x" * 900_000))], "openai")
    assert sizes(played) == ALL
    assert {row.reason for row in played.compactions} == {"too long"}


@both_forms
def test_sizes_on_request(form):
    answers = []

    def measure(messages, count_tokens, window_tokens, prefix_tokens):
        answers.append((count_tokens(messages), count_tokens(user(TASK)), count_tokens("x" * 30)))
        assert (window_tokens, prefix_tokens) == (200_000, 2000)
        return messages

    run(measure, form)
    assert answers[-1] == (sum(ALL), 1000, 10)


def test_the_function_runs_again_when_a_refetch_overflows():
    line = "def parse_the_header(text):"
    script = Script(window=10_000).user(tokens=100).tools(call(line * 500, 5000)).tools(call("log" * 5000, 5000))
    script.tools(call(quote=line, tokens=10)).reply()
    played = run(lambda messages: mask_openai(messages, keep=1), "openai", script)
    assert [row.kind for row in played.requests[2:4]] == ["refetch", "turn"]
    assert not any(row.overflow for row in played.requests)


@given(st.integers(), st.sampled_from(["returned", "full"]))
def test_the_prompt_is_always_what_was_returned(seed, history):
    """Whole rounds are dropped, moved, copied, edited and added at random."""
    chance, expected = random.Random(seed), []
    script = Script().user("opening")
    for number in range(8):
        script.tools(*(call(f"result {number} {n}", 100 + number) for n in range(chance.randint(1, 2))))
        if chance.random() < 0.5:
            script.reply("Done.").user("Go on.")

    def shuffle(messages):
        groups = []
        for message in messages[1:] if messages[0]["role"] == "system" else messages:
            groups[-1].append(message) if message["role"] == "tool" else groups.append([message])
        groups = [copy.deepcopy(group) if chance.random() < 0.5 else group for group in groups if chance.random() < 0.9]
        groups.insert(chance.randint(0, len(groups)), [user(f"note {chance.randint(0, 3)}")])
        groups.insert(chance.randint(0, len(groups)), groups.pop(chance.randrange(len(groups))))
        chance.choice(groups)[-1]["content"] += "!"
        returned = [message for group in groups for message in group]
        expected.append(
            [text for m in returned for text in [c["id"] for c in m.get("tool_calls", ())] or [m["content"]]]
        )
        return returned

    prompts = play(script, shuffle, {"form": "openai", "history": history}, refetch=False).prompts
    assert [[b.tool.call_id if b.kind is Kind.TOOL_CALL else b.text for b in blocks] for blocks in prompts] == expected
    for block in (block for blocks in prompts for block in blocks):
        if block.text.startswith("result") and not block.text.endswith("!"):
            assert block.tokens == 100 + int(block.text.split()[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m[3:], "call-0-0 is parted from its result, which precedes its call"),
        (lambda m: m[:3], "in the returned list, tool call call-0-0 is parted from its result"),
        (lambda m: [*m[:3], user("between"), *m[3:]], "call-0-0 is parted from its result by a user block"),
        (lambda m: [*m, *m[2:4]], "repeats tool call call-0-0"),
        (lambda m: None, "returned None, not a list of messages"),
        (lambda m: {"messages": m}, "returned a value of type dict, not a list"),
        (lambda m: ["text"], "a list that holds a value of type str"),
        (lambda m: m[:1], "returned no message"),
        (lambda m: [{"content": "x"}], "it lacks 'role'"),
        (lambda m: [{"role": "robot", "content": "x"}], "the role must be one of"),
        (lambda m: [user(7)], "got `int` - at `$.content`"),
        (lambda m: [user([{"type": "hologram"}])], "type 'hologram' is not supported"),
    ],
)
def test_what_a_provider_would_refuse_is_an_error(change, message):
    with pytest.raises(StrategyError, match=r"session script .* request 4") as raised:
        run(at_the_end(change), "openai")
    assert message in str(raised.value) and "File" not in str(raised.value)


def test_an_exception_shows_the_users_frames_alone(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def broken(messages):\n    return messages[0]['missing']\n")
    done = cli(ROOT / "corpus", "--strategy", "mine.py:broken", "--jobs", 1)
    assert done.status == 2 and done.err.count("File ") == 1
    assert 'mine.py", line 2' in done.err and "KeyError: 'missing'" in done.err and "request 0" in done.err


class Trimmer:
    def __init__(self):
        self.calls = 0

    def __call__(self, messages):
        self.calls += 1
        return self.trim(messages)

    def trim(self, messages):
        return mask_anthropic(messages)


@pytest.mark.parametrize(
    ("function", "form"),
    [
        (mask_openai, "openai"),
        (mask_anthropic, "anthropic"),
        (lambda messages: messages[-9:], "openai"),
        (lambda messages: mask_anthropic(messages, 3), "anthropic"),
        (functools.partial(mask_anthropic, keep=3), "anthropic"),
        (Trimmer(), "anthropic"),
        (Trimmer().trim, "anthropic"),
    ],
)
def test_the_form_is_told_from_the_code(function, form):
    assert MessagesFunction(function).form == form
    assert len(play(small(), function if form == "anthropic" else mask_openai).turns) == 5


def test_each_conversation_has_its_own_copy_of_an_object():
    trimmer = Trimmer()
    play(small(), trimmer)
    assert trimmer.calls == 0
    trimmer.lock = threading.Lock()
    with pytest.raises(UsageError, match="cannot be copied"):
        play(small(), trimmer)


def test_keyword_arguments_are_typed_parameters():
    def function(messages, keep=3, ratio: float = 1, limit=None, summarize=True, tools=("a",)):
        return messages

    strategy = MessagesFunction(function).with_parameters({"keep": "2k", "ratio": "0.5", "limit": "120k"})
    expected = {"keep": 2000, "ratio": 0.5, "limit": 120_000, "summarize": True}
    assert strategy.parameters() == expected | {"form": "openai", "history": "returned"}
    for key, value, message in (
        ("keep", "many", "not valid"),
        ("kep", 1, "did you mean 'keep'"),
        ("form", "x", "form"),
    ):
        with pytest.raises(UsageError, match=message):
            strategy.set(key, value)


@pytest.mark.parametrize(
    ("function", "message"), [(lambda: None, "first argument"), (lambda messages, client: [], "'client'")]
)
def test_a_signature_that_cannot_be_called(function, message):
    with pytest.raises(UsageError, match=message):
        play(small(), function)


def test_a_call_that_thinking_follows_keeps_its_result():
    script = Script().user().tools(call(), call(), thinking_tokens=10).reply()
    thinking, first, second = script.steps[0].reply
    script.steps[0].reply = first, thinking, second
    session = script.session()
    assert run(touch_the_newest, "openai", session).requests == play(session, "none").requests
