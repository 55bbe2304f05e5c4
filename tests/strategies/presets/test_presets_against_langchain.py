"""The LangChain presets beside LangChain's own classes, on generated histories. Nothing here reaches a network."""

import copy
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import ClearToolUsesEdit, SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, trim_messages
from support import Script, call, play
from support.preset_histories import Spy, history, names

from simulator import Kind, StrategyError
from strategies.presets.langchain_summarize import PREAMBLE, TOO_LONG

pytestmark = pytest.mark.slow

TOOLS = ("read", "shell", "memory")
lines = st.lists(st.integers(1, 60), min_size=1, max_size=6)
rounds = st.lists(st.tuples(st.sampled_from(TOOLS), st.integers(0, 40), st.integers(0, 600)), min_size=1, max_size=3)
turns = st.lists(st.tuples(lines, st.lists(rounds, max_size=6), st.integers(1, 80)), min_size=1, max_size=5)


def build(turns):
    """A script, and the same conversation as the messages that arrive before each request."""
    script, arrivals, pending = Script(0), [], []
    for turn, (line_chars, tool_rounds, reply_chars) in enumerate(turns):
        request = "\n".join(f"{turn}.{number}".ljust(chars, "u") for number, chars in enumerate(line_chars))
        script.user(request, 1)
        pending.append(HumanMessage(request))
        for uses in tool_rounds:
            index = len(script.steps)
            calls = [
                {"id": f"call-{index}-{number}", "name": name, "args": {"input": "a" * chars}}
                for number, (name, chars, _) in enumerate(uses)
            ]
            outputs = [f"{one['id']} ".ljust(chars, "r") for one, (*_, chars) in zip(calls, uses, strict=True)]
            both = list(zip(calls, outputs, strict=True))
            script.tools(*(call(out, 1, name=one["name"], arguments=one["args"], call_tokens=1) for one, out in both))
            arrivals.append(pending)
            pending = [
                AIMessage("", tool_calls=calls),
                *(ToolMessage(out, tool_call_id=one["id"]) for one, out in both),
            ]
        script.reply(reply := f"{turn}".ljust(reply_chars, "t"), 1)
        arrivals.append(pending)
        pending = [AIMessage(reply)]
    return script, arrivals


def texts(messages):
    """One text for each of our blocks."""
    return [
        text
        for message in messages
        for text in [one["args"].get("input", "") for one in getattr(message, "tool_calls", ())] or [message.content]
    ]


def count_tokens(messages):
    return sum(math.ceil(len(text) / 4) for text in texts(messages))


@settings(max_examples=60)
@given(
    turns,
    st.fixed_dictionaries(
        {
            "trigger": st.integers(0, 800),
            "keep": st.integers(0, 4),
            "clear_at_least": st.just(0) | st.integers(1, 500),
            "clear_tool_inputs": st.booleans(),
            "exclude_tools": st.lists(st.sampled_from(TOOLS), max_size=1),
        }
    ),
)
def test_clearing_sends_what_langchain_does(turns, options):
    script, arrivals = build(turns)
    played = play(script, "langchain-clear-tools", {f"clear.{k}": v for k, v in options.items()}, refetch=False)
    messages = []
    for arrived, prompt in zip(arrivals, played.prompts, strict=True):
        messages += arrived
        edited = copy.copy(messages)
        ClearToolUsesEdit(**options).apply(edited, count_tokens=count_tokens)
        assert [block.text for block in prompt] == texts(edited)


triggers = st.fixed_dictionaries({}, optional={"tokens": st.integers(40, 900), "messages": st.integers(2, 20)})
keeps = st.tuples(st.just("messages"), st.integers(1, 8)) | st.tuples(st.just("tokens"), st.integers(1, 400))


@settings(max_examples=60)
@given(turns, triggers.filter(bool), st.booleans(), keeps, st.none() | st.integers(5, 600))
def test_summarising_sends_what_langchain_does(turns, trigger, needs_all, keep, trim_tokens):
    script, arrivals = build(turns)
    params = {f"trigger_{unit}": size for unit, size in trigger.items()} | {f"keep_{keep[0]}": keep[1]}
    params |= {"trigger_fraction": None, "trigger_all": needs_all, "trim_tokens": trim_tokens, "chars_per_token": 4}
    spy, shown = Spy(), []
    params = {f"summarize.{key}": value for key, value in params.items()}
    # Sizes of 1 keep the reported usage, which the fake model lacks, below the guess.
    played = play(script, "langchain-summarize", params, summariser=spy, refetch=False)
    middleware = SummarizationMiddleware(
        FakeListChatModel(responses=[]),
        trigger=trigger if needs_all else list(trigger.items()),
        keep=keep,
        token_counter=count_tokens,
        trim_tokens_to_summarize=trim_tokens,
        summarizer=lambda messages: shown.append(texts(messages)) or spy.answer,
    )
    messages = []
    for arrived, prompt in zip(arrivals, played.prompts, strict=True):
        messages += arrived
        if update := middleware.before_model({"messages": messages}, None):
            _, summary, *kept = update["messages"]
            # Our fixed sentences have LangChain's lengths, and other words.
            ours = PREAMBLE + (spy.answer if summary.content.endswith(f"\n{spy.answer}") else TOO_LONG)
            assert len(ours) == len(summary.content)
            messages = [HumanMessage(ours, additional_kwargs=summary.additional_kwargs), *kept]
        assert [block.text for block in prompt] == texts(messages)
        assert (prompt[0].kind is Kind.SUMMARY) == bool(messages[0].additional_kwargs)
    assert [[block.text for block in request.blocks] for request in spy.requests] == shown


def trimmed(start_on):
    """The last prompt of a task and six pairs under `trim_messages`, with results at 400 and the rest at 40."""

    def count(messages):
        return sum(400 if isinstance(message, ToolMessage) else 40 for message in messages)

    def trim(messages):
        if sum(message["role"] == "tool" for message in messages) < 6:
            return messages
        return trim_messages(messages, max_tokens=850, token_counter=count, start_on=start_on)

    return names(play(history("U" + "AR" * 6, prefix_tokens=0), trim).prompts[-1])


def test_trim_messages_orphans_a_result_unless_told_where_to_start():
    with pytest.raises(StrategyError, match="call-4-0"):
        trimmed(None)
    assert trimmed("ai") == "A6 R6"
    with pytest.raises(StrategyError, match="no message"):
        trimmed("human")
