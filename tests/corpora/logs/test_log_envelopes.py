"""Each envelope gives the same conversation: a call, its result, and an answer."""

import pytest
from support.envelopes import (
    ANTHROPIC,
    ENVELOPES,
    USAGES,
    anthropic,
    events,
    http,
    litellm,
    otlp,
    paired,
    wrapped_sdk_run,
)
from support.format_writers import MODEL, only_session, read, replay
from support.request_logs import START_S, log

from simulator import InputError


def check(path):
    (conversation,) = only_session(path).conversations
    first, second = conversation.steps
    assert [first.usage, second.usage] == USAGES
    assert [block.label for block in conversation.prefix if block.text] == ["tools", "system"]
    assert [(block.path, block.text) for block in first.results] == [("a.py", "x = 1")]
    assert (first.result_delays_s, second.events, second.reply[0].text) == ((10,), (), "Done")


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_every_envelope_gives_the_same_conversation(envelope, tmp_path):
    check(log(tmp_path, map(ENVELOPES[envelope], range(2))))


@pytest.mark.parametrize(
    ("envelope", "other"),
    [
        ("http", http(*anthropic(1), 1) | {"response": {"status_code": 529, "body": "Overloaded"}}),
        ("http", http(anthropic(1)[0], events({"type": "error", "error": {"type": "overloaded_error"}}), 1)),
        ("anthropic", paired(anthropic(1)[0], None, 1)),
        ("anthropic", paired(*anthropic(1), 2) | {"url": "/v1/messages/count_tokens"}),
        ("chat", paired({"model": "embed", "input": "text"}, {"object": "list", "usage": {"prompt_tokens": 1}}, 0)),
        ("litellm", litellm(1) | {"status": "failure", "response": {}}),
        ("litellm", litellm(1) | {"cache_hit": True, "startTime": START_S + 50}),
        ("otlp", otlp(1, "invoke_agent")),
        ("langsmith", wrapped_sdk_run(1, "chain")),
    ],
    ids=["529", "error event", "no response", "count", "embedding", "failure", "litellm's cache", "agent", "chain"],
)
def test_what_no_model_answered_is_not_billed(envelope, other, tmp_path):
    check(log(tmp_path, [ENVELOPES[envelope](0), other, ENVELOPES[envelope](1)]))


@pytest.mark.parametrize(
    "damaged",
    [
        paired({"model": MODEL, "messages": [{"role": "user", "content": 5}]}, anthropic(0)[1], 0),
        paired(anthropic(0)[0], events({"type": "content_block_delta"}), 0),
    ],
)
def test_a_damaged_record_costs_only_itself(damaged, tmp_path):
    path = log(tmp_path, [paired(*anthropic(0), 0), damaged, paired(*anthropic(1), 1)])
    (session,), skips = read(path)
    assert (len(session.conversations[0].steps), [skip.line for skip in skips]) == (2, [2])


def test_spans_without_content_give_usage_and_times_and_say_so(tmp_path):
    path = log(tmp_path, [otlp(n, has_content=False) for n in (1, 0)])
    rows = replay(path, blind=True).requests.select("start_s", "prompt_tokens", "cache_read_tokens").rows()
    assert rows == [(0, 2003, 0), (10, 2103, 2000)]
    assert "no message content" in only_session(path).notes[0]


def test_redacted_requests_that_nothing_links_are_refused(tmp_path):
    redacted = {"messages": [{"role": "user", "content": "redacted-by-litellm"}]}
    with pytest.raises(InputError, match="neither message content nor a conversation id"):
        read(log(tmp_path, [litellm(n) | redacted for n in range(2)]))


def test_a_saved_conversation_of_a_failed_task_is_read(tmp_path):
    assert len(only_session(log(tmp_path, [{"messages": ANTHROPIC, "status": "failed"}])).conversations[0].steps) == 2
