"""Whatever the history holds and the strategy cuts, the provider takes the request."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.live_support import Clock, lines, said, tool_round, user
from support.sdk_histories import MARK, Claude, Gpt, items, required_keys

from simulator import Compactor
from simulator.messages import broken_rules
from simulator.user_code.plugins import find, registered

LIVE = [name for name in registered("strategy") if not find("strategy", name).sees_future]
MODELS = ["claude-opus-4-6", "claude-opus-5-5", "gpt-5.6"]


def talk(name, model, seed, passes_whole, requests=45):
    """Yields each request. The process restarts now and then, and the user is sometimes away for long."""
    chance, clock = random.Random(seed), Clock()
    provider = (Gpt if "gpt" in model else Claude)(chance, model == "claude-opus-5-5")
    options = {"model": model, "window_tokens": 25_000, "clock": clock, "mark_cache": True}
    options["summarise"] = lambda old, _: f"Summary of {len(old)} messages.\n{lines('note', 600)}"
    compactor, held, rules = Compactor(name, **options), [user("Fix the build.")], []
    for _ in range(requests):
        sent = compactor.compact(json.loads(json.dumps(held)))
        text = json.dumps(sent)
        assert broken_rules(sent, model) == [] and ".:.:" not in text
        assert all(rule in text for rule in rules)
        assert not [notice for notice in compactor.notices if "likely to refuse" in notice or "afresh" in notice]
        yield sent
        new = provider.answer(sent)
        rules += [message["content"] for message in new if message.get("role") in ("system", "developer")]
        held = [*(held if passes_whole else sent), *new]
        clock.now_s += chance.choice((5, 5, 5, 4000))
        if chance.random() < 0.15:
            compactor = Compactor(name, state=json.loads(json.dumps(compactor.state(), allow_nan=False)), **options)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("name", "passes_whole"), [("adaptive", True), ("default", False), ("sliding-window", True)])
def test_the_provider_takes_every_request(name, model, passes_whole):
    sizes = [len(json.dumps(sent)) for sent in talk(name, model, 0, passes_whole)]
    assert sizes != sorted(sizes)


@pytest.mark.slow
@pytest.mark.parametrize("name", LIVE)
@settings(max_examples=2, deadline=None)
@given(model=st.sampled_from(MODELS), seed=st.integers(0, 10**6), passes_whole=st.booleans())
def test_under_every_strategy_each_block_is_one_that_the_sdk_defines(name, model, seed, passes_whole):
    from anthropic.types import ContentBlockParam
    from openai.types.responses import ResponseInputItemParam

    required = required_keys(ResponseInputItemParam if "gpt" in model else ContentBlockParam)
    for sent in talk(name, model, seed, passes_whole):
        for block in sent if "gpt" in model else [item for _, item in items(sent)]:
            assert any(keys <= block.keys() for keys in required[block.get("type", "message")]), block


def marked(text, **mark):
    return user([{"type": "text", "text": text, "cache_control": MARK | mark}])


CALL, RESULT = tool_round(0, "ok")
CITING = {"role": "assistant", "content": [{"type": "text", "text": "So.", "citations": [{"document_index": 0}]}]}
THOUGHT = {"type": "reasoning", "id": "rs", "summary": []}


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        ([user("a"), CALL], "has no result"),
        ([user("a"), RESULT], "does not follow"),
        ([user("a"), CALL, user("b"), RESULT], "parted"),
        ([user("a"), CALL, RESULT, CALL, RESULT], "two tool calls"),
        ([user("a"), {"type": "web_search_call"}, user("b")], "lacks its id"),
        ([user("a"), CITING, user("b")], "cites a document"),
        ([said("a"), user("b")], "first message"),
        ([user("a"), {"role": "system", "content": "b"}, user("c")], "system message"),
        ([marked("a")] * 5, "more than 4"),
        ([marked("a"), marked("b", ttl="1h")], "1-hour"),
        ([user("a"), THOUGHT, user("b")], "reasoning item"),
    ],
)
def test_each_rule_is_checked(messages, problem):
    (found,) = broken_rules(messages, "claude-opus-4-6")
    assert problem in found


def test_a_request_that_the_agent_itself_made_invalid_is_told_of():
    compactor = Compactor("none", model="claude-opus-4-6")
    assert compactor.compact([marked("a")] * 5) == [marked("a")] * 5
    assert compactor.notices == ["The provider is likely to refuse this request: it has more than 4 cache marks."]
