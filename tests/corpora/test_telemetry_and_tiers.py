"""Spans in each convention, and the tier that a framework's history names. Costs are from list prices, by hand."""

import base64
import json

import pytest
from support.format_support import START, prompts, recorded, usage_rows, write

import simulator

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5.5"}


def span(number, values, name="chat"):
    start_ns = int(START.timestamp() + 10 * number) * 10**9
    attributes = [
        {"key": key, "value": {"stringValue" if isinstance(value, str) else "intValue": str(value)}}
        for key, value in values.items()
    ]
    times = {"startTimeUnixNano": str(start_ns), "endTimeUnixNano": str(start_ns + 10**9)}
    return {"traceId": "ab", "spanId": f"{number:02}", "name": name, "attributes": attributes, **times}


def traces(folder, *batches):
    return write(folder / "spans.jsonl", [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]} for spans in batches])


@pytest.mark.parametrize(
    ("read", "written"),
    [
        ("cache_read.input_tokens", "cache_creation.input_tokens"),
        ("cache_read_tokens", "cache_write_tokens"),
        ("input_cached_tokens", "input_cache_creation"),
        ("input_tokens.cached", "details.cache_write_tokens"),
    ],
)
def test_cache_counts_are_known_by_their_words(tmp_path, read, written):
    counts = {"input_tokens": 5000, "output_tokens": 9, "total_tokens": 5009, read: 3000, written: 1000}
    path = traces(tmp_path, [span(0, CHAT | {f"gen_ai.usage.{key}": tokens for key, tokens in counts.items()})])
    assert usage_rows(recorded(path)) == [("turn", 5000, 3000, 1000, 9)]


def test_a_cache_count_that_is_not_understood_is_reported(tmp_path):
    plain = CHAT | {"gen_ai.usage.input_tokens": 5000}
    path = traces(tmp_path, [span(0, plain)], [span(1, plain | {"gen_ai.usage.cache_tokens": 3000})])
    assert "neither a read nor a write" in simulator.run(path, "recorded", jobs=1).table("skips")["reason"].item()


def test_a_repeated_span_is_billed_once_and_at_its_tier(tmp_path):
    values = CHAT | {"gen_ai.usage.input_tokens": 10_000, "openai.response.service_tier": "priority"}
    path = traces(tmp_path, [span(0, values)], [span(0, values)])
    assert recorded(path).runs.select("requests", "cost_usd").row(0) == (1, pytest.approx(0.125))


def test_open_inference_gives_messages_calls_and_usage(tmp_path):
    call = {"role": "assistant", "tool_calls.0.tool_call.id": "c", "tool_calls.0.tool_call.function.name": "ls"}
    messages = [{"role": "user", "content": "List."}, call, {"role": "tool", "tool_call_id": "c", "content": "a.py"}]

    def request(number, sent, reply, tokens):
        values = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-5.5", "llm.token_count.prompt": tokens}
        values |= {"llm.token_count.completion": 5, "llm.token_count.prompt_details.cache_read": 1024 * number}
        for side, listed in (("input", sent), ("output", [reply])):
            values |= {
                f"llm.{side}_messages.{n}.message.{k}": v for n, one in enumerate(listed) for k, v in one.items()
            }
        return span(number, values)

    answer = {"role": "assistant", "contents.0.message_content.text": "One file."}
    path = traces(tmp_path, [request(0, messages[:1], call, 2000), request(1, messages, answer, 2050)])
    assert usage_rows(recorded(path)) == [("turn", 2000, 0, 0, 5), ("turn", 2050, 1024, 0, 5)]
    assert prompts(path)[1] == ["List.", "a.py"]


def test_claude_codes_spans_and_events_are_each_request_once(tmp_path):
    def values(number, source="repl_main_thread"):
        counts = {
            "input_tokens": 3,
            "cache_read_tokens": 2000 * number,
            "cache_creation_tokens": 2000,
            "output_tokens": 9,
        }
        return {
            "session.id": "s",
            "model": "claude-opus-4-8",
            "request_id": f"req_{number}",
            "query_source": source,
            **counts,
        }

    spans = [span(number, values(number), "claude_code.llm_request") for number in (0, 1)]
    events = [
        span(number, values(number, source), "") | {"body": {"stringValue": "claude_code.api_request"}}
        for number, source in ((1, "repl_main_thread"), (2, "title"))
    ]
    path = traces(tmp_path, spans)
    path.write_text(path.read_text() + "\n" + json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]}))
    results = recorded(path)
    assert usage_rows(results) == [("turn", 2003 + 2000 * number, 2000 * number, 2000, 9) for number in range(3)]
    assert results.sessions["session_id"].to_list() == ["s", "s/title"]


@pytest.mark.parametrize(("tier", "cost_usd"), [("priority", 0.0125 + 0.01125), ("flex", 0.0025 + 0.00225)])
def test_langchain_puts_the_tiers_name_before_the_reads(tmp_path, tier, cost_usd):
    usage = {"input_tokens": 10_000, "output_tokens": 0, "input_token_details": {f"{tier}_cache_read": 9000}}
    about = {"model_name": "gpt-5.5", "service_tier": tier}
    said = {"content": "Hi", "additional_kwargs": {}}
    reply = {"type": "ai", "data": said | {"usage_metadata": usage, "response_metadata": about}}
    path = write(tmp_path / "history.json", [[{"type": "human", "data": said}, reply]])
    assert recorded(path).runs["cost_usd"].item() == pytest.approx(cost_usd)


def pydantic_history(folder, *parts, **response):
    """The parts alternate between requests and responses."""
    messages = [
        {"kind": "response", "parts": own, "model_name": "claude-opus-4-8", **response}
        if n % 2
        else {"kind": "request", "parts": own}
        for n, own in enumerate(parts)
    ]
    return write(folder / "history.json", [messages])


ASK, SAY = [{"part_kind": "user-prompt", "content": "Go."}], [{"part_kind": "text", "content": "Done."}]


def test_pydantic_ai_names_fast_mode_beside_the_usage(tmp_path):
    path = pydantic_history(tmp_path, ASK, SAY, usage={"input_tokens": 500}, provider_details={"speed": "fast"})
    assert recorded(path).runs["cost_usd"].item() == pytest.approx(0.005)


def test_pydantic_ais_compaction_part_replaces_the_history(tmp_path):
    path = pydantic_history(tmp_path, ASK, SAY, ASK, [{"part_kind": "compaction", "content": "So far"}, *SAY])
    assert prompts(path) == [["Go."], ["So far"]]


def test_an_image_that_a_pydantic_ai_tool_returns_is_not_text(tmp_path):
    image = {"kind": "binary", "media_type": "image/png", "data": base64.b64encode(bytes(60_000)).decode()}
    named = {"tool_name": "look", "tool_call_id": "c"}
    call, result = (
        {"part_kind": "tool-call", **named},
        {"part_kind": "tool-return", "content": ["Seen", image], **named},
    )
    path = pydantic_history(tmp_path, ASK, [call], [result], SAY)
    assert prompts(path)[1] == ["Go.", "Seen"]
    assert 1600 < recorded(path).requests["prompt_tokens"][1] < 1800  # The allowance for an image of unknown size.


@pytest.mark.parametrize("blind", [False, True])
def test_openais_12_hour_writes_cost_more_and_last(tmp_path, blind):
    def reply(hour, read, written):
        details = {
            "cached_tokens": read,
            "cache_write_tokens": written,
            "cache_write_tokens_details": {"ttl_12h_tokens": written},
        }
        usage = {"input_tokens": read + written, "input_tokens_details": details}
        time = f"2026-12-05T{hour:02}:00:00Z"
        return [
            {"role": "user", "content": "Go on. " * 100, "timestamp": time},
            {"role": "assistant", "content": "", "timestamp": time, "usage": usage},
        ]

    path = write(
        tmp_path / "chat.json", {"model": "gpt-5.6-sol", "messages": [*reply(1, 0, 4000), *reply(9, 4000, 200)]}
    )
    costs_usd = simulator.run(path, "none", jobs=1, blind=blind).requests["cost_usd"].to_list()
    assert costs_usd == pytest.approx([4000 * 12.5e-6, 4000 * 0.5e-6 + 200 * 12.5e-6])
