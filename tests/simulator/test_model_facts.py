import pytest

from simulator import Block, CacheRequest, Kind, client_facts, model_facts
from simulator.providers.gemini import GeminiCache


@pytest.mark.parametrize(
    ("client", "model", "version", "window", "trigger"),
    [
        ("claude-code", "claude-opus-5-6", None, 1_000_000, 367_000),
        ("claude-code", "claude-opus-4-7", "2.1.358", 1_000_000, 367_000),
        ("claude-code", "claude-opus-4-7", "2.1.140", 1_000_000, 967_000),
        ("claude-code", "claude-sonnet-4-6", "2.1.358", 200_000, 167_000),
        ("claude-code", "claude-opus-4-6[1m]", "2.1.358", 1_000_000, None),
        ("claude-code", "claude-haiku-4-5-20251001", "2.1.358", 200_000, None),
        ("claude-code", "claude-opus-4-5-20251101", "2.1.29", 200_000, 167_000),
        ("claude-code", "claude-opus-4-5-20251101", "2.0.76", 200_000, 155_000),
        ("claude-code", "house-model", "2.1.358", 1_000_000, 967_000),
        ("pi", "gpt-5.6-terra", None, 272_000, 255_616),
    ],
)
def test_windows_and_triggers_are_those_observed(client, model, version, window, trigger):
    facts = client_facts(client, model, version)
    assert (facts.window_tokens, facts.trigger_tokens(window)) == (window, trigger)


@pytest.mark.parametrize(
    ("client", "model", "window", "trigger"),
    [
        ("codex", "gpt-5.5", 258_400, 244_800),
        ("gemini-cli", "gemini-3-flash", 1_048_576, 524_288),
        ("opencode", "claude-haiku-4-5", 200_000, 168_000),
        ("opencode", "gpt-5.3-codex", 272_000, 252_000),
        ("claude-code", "claude-opus-5-6", 200_000, 167_000),
    ],
)
def test_triggers_in_a_given_window(client, model, window, trigger):
    assert client_facts(client, model).trigger_tokens(window) == trigger


@pytest.mark.parametrize(
    ("model", "peak", "compacted_at", "expected"),
    [
        ("claude-opus-4-8", 50_000, (), (1_000_000, True)),
        ("claude-opus-4-8", 250_000, (168_000,), (1_000_000, False)),
        ("claude-opus-4-8", 168_000, (168_000,), (200_000, False)),
        ("claude-opus-4-8", 120_000, (120_000,), (1_000_000, True)),
        ("claude-opus-4-6", 50_000, (), (200_000, True)),
        ("claude-opus-4-6", 250_000, (), (1_000_000, False)),
        ("claude-opus-4-6[1m]", 50_000, (), (1_000_000, False)),
        ("claude-haiku-4-5", 50_000, (), (200_000, False)),
    ],
)
def test_the_window_follows_the_evidence(model, peak, compacted_at, expected):
    assert client_facts("claude-code", model).window_from(peak, compacted_at) == expected


@pytest.mark.parametrize(
    ("model", "version", "provider", "keeps"),
    [
        ("claude-opus-4-8", None, None, False),
        ("claude-fable-5-1", "2.1.259", None, False),
        ("claude-fable-5-1", "2.1.260", None, True),
        ("claude-sonnet-5-5", None, None, True),
        ("claude-sonnet-5-5", None, "bedrock", False),
    ],
)
def test_which_changes_of_effort_keep_the_cache(model, version, provider, keeps):
    assert client_facts("claude-code", model, version, provider).keeps_cache_over_effort is keeps


def test_versions_compare_by_number():
    newer = [
        client_facts("pi", version=version).is_newer_than_tested for version in ("1.9.0", "1.10.0", "1.10.1", None)
    ]
    assert newer == [False, False, True, False]
    assert not client_facts("unheard-of", version="9.0").is_newer_than_tested


def test_only_the_400k_models_have_an_input_limit():
    limited = ["gpt-5", "gpt-5-mini", "gpt-5-2025-08-07", "gpt-5.2-codex", "openai/gpt-5.3-codex", "gpt-5.4-mini"]
    others = ["gpt-5.4", "gpt-5.5", "gpt-5-5", "gpt-5.2-chat-latest", "gpt-6-sol", "gpt-4o"]
    assert [model for model in limited + others if model_facts(model).input_limit_tokens == 272_000] == limited


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [("claude-opus-4-7", (3840, 2160), 92 * 52), ("claude-opus-4-6", (1000, 1000), 36 * 36), ("", (4000, 4000), 1600)],
)
def test_an_image_costs_a_token_for_each_patch(model, size, tokens):
    assert model_facts(model).image_tokens(*size) == tokens


@pytest.mark.parametrize(
    ("model", "tokens", "read"),
    [("gemini-3.5-flash", 12_000, 0), ("gemini-3.5-flash", 18_000, 18_000), ("gemini-3.1-pro", 12_000, 12_000)],
)
def test_some_gemini_models_read_nothing_of_a_middling_prompt(model, tokens, read):
    cache, blocks = GeminiCache(), [Block(0, 0, Kind.USER, "", tokens)]
    outcomes = [cache.serve(CacheRequest(model, blocks, [0, 1], [0, tokens], (), at_s, at_s)) for at_s in (0, 10)]
    assert outcomes[1].read_tokens == read
