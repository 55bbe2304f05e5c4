"""Anthropic's caching rules, on prompts small enough to work by hand. Results are read, write and uncached tokens."""

from itertools import accumulate

import pytest

from simulator import Block, CacheRequest, Kind, Tool, model_facts
from simulator.providers.anthropic import AnthropicCache

SIZES = {"S": 2000, "X": 1000}
LIFETIMES_S = {"*": 300.0, "^": 3600.0}
KINDS = {"call": Kind.TOOL_CALL, "result": Kind.TOOL_RESULT}


def serve(cache, start_s, prompt, *, begins_after_s=0, model="claude-sonnet-4-6", sizes=SIZES):
    """`S` has 2,000 tokens and a lowercase name 100. `*` marks a 5-minute breakpoint, and `^` a 1-hour one."""
    words = prompt.split()
    names = [word.rstrip("*^") for word in words]
    blocks = []
    for number, name in enumerate(names):
        kind = KINDS.get(name.rstrip("0123456789"))
        tool = Tool(name, "Bash") if kind else None
        blocks.append(Block(number, hash(name), kind or Kind.USER, name, sizes.get(name, 100), tool=tool))
    identities = [hash(tuple(names[:end])) for end in range(len(names) + 1)]
    offsets = [0, *accumulate(block.tokens for block in blocks)]
    marks = [(end, LIFETIMES_S[word[-1]]) for end, word in enumerate(words, 1) if word[-1] in LIFETIMES_S]
    request = CacheRequest(model, blocks, identities, offsets, marks, start_s, start_s + begins_after_s)
    return cache.serve(request), offsets[-1]


def split(*arguments, **options):
    outcome, tokens = serve(*arguments, **options)
    return outcome.read_tokens, outcome.write_tokens, tokens - outcome.read_tokens - outcome.write_tokens


def run_of(name, length):
    return " ".join(f"{name}{number}" for number in range(length))


OPENING = (0, "S* a*", (0, 2100, 0))
PARALLEL = f"S* a {run_of('call', 12)} {run_of('result', 12)}*"
VECTORS = {
    "minimum": [(0, "X*", (0, 0, 1000)), (10, "X* a*", (0, 1100, 0)), (20, "X* b*", (0, 1100, 0))],
    "refresh, then expiry": [
        (0, "S* a", (0, 2000, 100)),
        (290, "S* a", (2000, 0, 100)),
        (580, "S* a", (2000, 0, 100)),
        (881, "S* a", (0, 2000, 100)),
    ],
    "19 back is found": [OPENING, (10, f"S* a {run_of('t', 19)}*", (2100, 1900, 0))],
    "20 back is not": [OPENING, (10, f"S* a {run_of('t', 20)}*", (2000, 2100, 0))],
    "tool runs merge": [OPENING, (10, PARALLEL, (2100, 2400, 0))],
    "growth, then a middle edit": [
        OPENING,
        (10, "S* a b c*", (2100, 200, 0)),
        (20, "S* a b c d e*", (2300, 200, 0)),
        (30, "S* a b x d e f g*", (2100, 600, 0)),
    ],
    "mixed lifetimes": [(0, "S^ a*", (0, 2100, 0)), (600, "S^ a b c*", (2000, 300, 0))],
    "switching to one hour": [(0, "S* a", (0, 2000, 100)), (10, "S a^", (0, 2100, 0))],
    "thinking kept": [
        OPENING,
        (10, "S* a think call result*", (2100, 300, 0)),
        (20, "S* a think call result reply user*", (2400, 200, 0)),
    ],
    "thinking stripped": [
        OPENING,
        (10, "S* a think call result*", (2100, 300, 0)),
        (20, "S* a call result reply user*", (2100, 400, 0)),
    ],
    "alive just before the lifetime": [OPENING, (299.9, "S* a*", (2100, 0, 0))],
    "expired at exactly the lifetime": [OPENING, (300, "S* a*", (0, 2100, 0))],
    "an hour, and no more": [(0, "S^", (0, 2000, 0)), (3599, "S^", (2000, 0, 0)), (7199, "S^", (0, 2000, 0))],
    "a read keeps the tier": [(0, "S^", (0, 2000, 0)), (10, "S*", (2000, 0, 0)), (3605, "S*", (2000, 0, 0))],
    "a hit does not refresh unmarked entries beneath it": [
        OPENING,
        (10, "S* a b*", (2100, 100, 0)),
        (200, "S* a b c*", (2200, 100, 0)),
        (400, "S* a x*", (2000, 200, 0)),
    ],
    "no breakpoint, no cache": [OPENING, (10, "S a", (0, 0, 2100))],
}


@pytest.mark.parametrize("name", VECTORS)
def test_vector(name):
    cache = AnthropicCache()
    assert [split(cache, at_s, prompt) for at_s, prompt, _ in VECTORS[name]] == [want for *_, want in VECTORS[name]]


@pytest.mark.parametrize(
    ("setting", "name", "last"),
    [
        ({"merge_tool_runs": False}, "tool runs merge", (2000, 2500, 0)),
        ({"live_at_expiry": True}, "expired at exactly the lifetime", (2100, 0, 0)),
        ({"refresh_beneath": True}, "a hit does not refresh unmarked entries beneath it", (2100, 100, 0)),
        ({"lookback": 21}, "20 back is not", (2100, 2000, 0)),
        ({"minimum_tokens": 1000}, "minimum", (1000, 100, 0)),
    ],
)
def test_each_setting_gives_the_other_reading(setting, name, last):
    cache = AnthropicCache(**setting)
    assert [split(cache, at_s, prompt) for at_s, prompt, _ in VECTORS[name]][-1] == last


@pytest.mark.parametrize(("name", "writes"), [("mixed lifetimes", [2000, 0]), ("switching to one hour", [0, 2100])])
def test_the_hours_share_of_a_write(name, writes):
    cache = AnthropicCache()
    assert [serve(cache, at_s, prompt)[0].write_1h_tokens for at_s, prompt, _ in VECTORS[name]] == writes


def test_an_entry_is_readable_once_its_response_begins():
    cache = AnthropicCache()
    found = [split(cache, at_s, "S* a", begins_after_s=5) for at_s in (0, 2, 6)]
    assert found == [(0, 2000, 100), (0, 2000, 100), (2000, 0, 100)]


def test_of_two_writers_the_one_that_answers_first_makes_the_entry_readable():
    cache = AnthropicCache()
    split(cache, 0, "S*", begins_after_s=60)
    split(cache, 1, "S*", begins_after_s=2)
    assert split(cache, 4, "S*") == (2000, 0, 0)


def test_models_share_nothing():
    cache = AnthropicCache()
    reads = [split(cache, 0, "S*", model=model)[0] for model in ("claude-sonnet-4-6", "claude-sonnet-4-5") * 2]
    assert reads == [0, 0, 2000, 2000]


@pytest.mark.parametrize(
    ("minimum", "models"),
    [
        (512, "fable-5 fable-5-1 mythos-5-2 opus-5 opus-5-5 sonnet-5-5 haiku-5-5"),
        (1024, "opus-4-20250514 opus-4-1 opus-4-8 sonnet-4-20250514 sonnet-4-5-20250929 sonnet-4-6 sonnet-5"),
        (2048, "opus-4-7"),
        (4096, "opus-4-5-20251101 opus-4-6 opus-4-6[1m] haiku-4-5"),
    ],
)
def test_each_models_minimum(minimum, models):
    for model in models.split():
        sizes = ({"S": minimum - 1}, {"S": minimum})
        writes = [split(AnthropicCache(), 0, "S*", model=f"claude-{model}", sizes=size)[1] for size in sizes]
        assert writes == [0, minimum], model


def test_which_models_keep_and_check_thinking():
    models = "opus-4-1 opus-4-5 sonnet-4-5 sonnet-4-6 haiku-4-5 haiku-5-5 fable-5 fable-5-1 opus-5 opus-5-5"
    facts = {model: model_facts(f"claude-{model}") for model in models.split()}
    assert [model for model, one in facts.items() if not one.keeps_thinking] == ["opus-4-1", "sonnet-4-5", "haiku-4-5"]
    checking = [model for model, one in facts.items() if one.checks_thinking_prefix]
    assert checking == ["haiku-5-5", "fable-5-1", "opus-5-5"]
