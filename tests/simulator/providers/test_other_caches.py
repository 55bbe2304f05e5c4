"""The caches of providers other than Anthropic, on prompts small enough to work by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Block, CacheRequest, Kind, model_facts
from simulator.providers.deepseek import DeepSeekCache
from simulator.providers.gemini import GeminiCache
from simulator.providers.ideal import IdealCache
from simulator.providers.lookup import default_cache_name
from simulator.providers.openai import OpenAIBreakpointCache, OpenAICache
from simulator.providers.prefix_tree import PrefixTree
from simulator.replay.prompt import Prompt

KINDS = {"S": Kind.PREFIX, "call": Kind.TOOL_CALL, "result": Kind.TOOL_RESULT, "reply": Kind.ASSISTANT}
ALL = [IdealCache, OpenAICache, OpenAIBreakpointCache, GeminiCache, DeepSeekCache]


def blocks(text):
    """`S` is 2,000 tokens of prefix, `name:N` has N tokens, and any other name has 100."""
    made = []
    for word in text.split():
        name, _, size = word.partition(":")
        kind = KINDS.get(name.rstrip("0123456789"), Kind.USER)
        made.append(Block(hash(word), hash(word), kind, "", int(size or (2000 if name == "S" else 100))))
    return made


def send(cache, model, at_s, text, *, reply="", first_token_s=0, marked=True, **fields):
    """Returns (read, written, uncached)."""
    prompt = Prompt()
    prompt.advance((), blocks(text), 0)
    ends = [1] * text.startswith("S ") + [len(prompt.blocks)]
    request = CacheRequest(
        model,
        prompt.blocks,
        prompt.identities,
        prompt.offsets,
        [(end, None) for end in ends if marked],
        at_s,
        at_s + first_token_s,
        reply=blocks(reply),
        **fields,
    )
    outcome = cache.serve(request)
    return outcome.read_tokens, outcome.write_tokens, prompt.offsets[-1] - outcome.read_tokens - outcome.write_tokens


def reads(cache, model, *requests):
    return [send(cache, model, at_s, text)[0] for at_s, text in requests]


@pytest.mark.parametrize(
    ("cache", "model", "expected"),
    [
        (OpenAICache, "gpt-4.1", [(0, 0, 5000), (4992, 0, 508), (4480, 0, 520)]),
        (OpenAICache, "gpt-5.5", [(0, 0, 5000), (4096, 0, 1404), (4096, 0, 904)]),
        (OpenAIBreakpointCache, "gpt-5.6", [(0, 5000, 0), (5000, 500, 0), (0, 5000, 0)]),
        (IdealCache, "any", [(0, 0, 5000), (5000, 0, 500), (4500, 0, 500)]),
        (GeminiCache, "gemini-3.5-flash", [(0, 0, 5000), (5000, 0, 500), (4500, 0, 500)]),
    ],
)
def test_a_message_is_extended_and_then_its_end_is_replaced(cache, model, expected):
    cache = cache()
    prompts = [(0, "a:4500 b:500"), (60, "a:4500 b:500 c:500"), (120, "a:4500 x:500")]
    assert [send(cache, model, *prompt) for prompt in prompts] == expected


def test_a_deepseek_branch_misses_once():
    cache = DeepSeekCache()
    outcomes = [send(cache, "deepseek-flash", *prompt) for prompt in [(0, "S a"), (60, "S b"), (120, "S c")]]
    assert outcomes == [(0, 0, 2100), (0, 0, 2100), (2000, 0, 100)]


def test_deepseek_units_end_at_prompts_replies_and_intervals():
    cache = DeepSeekCache()
    send(cache, "m", 0, "S a", reply="reply")
    assert reads(cache, "m", (1, "S a reply b c"), (2, "S a reply b x"), (3, "S a y")) == [2200, 2200, 2100]
    assert reads(DeepSeekCache(interval_tokens=768), "m", (0, "S a"), (1, "S b"), (2, "S c")) == [0, 1536, 2000]


def test_a_reply_is_read_only_if_it_is_stored_and_resent_unchanged():
    for stores_output, resent, expected in [(True, "reply", 2200), (True, "reply2", 2100), (False, "reply", 2100)]:
        cache = IdealCache(stores_output=stores_output)
        send(cache, "m", 0, "S a", reply="reply")
        assert send(cache, "m", 1, f"S a {resent} b")[0] == expected


def test_hidden_tokens_shift_the_cache_points():
    # Points at 2,048 and 4,096 are 1,848 and 3,896 visible tokens; 3,896 is reported as 30 × 128.
    assert reads(OpenAICache(hidden_tokens=200), "gpt-5.5", (0, "a:5000"), (1, "a:5000 b")) == [0, 3840]


@pytest.mark.parametrize(
    ("cache", "model", "minimum"),
    [
        (OpenAICache, "gpt-4o", 1024),
        (OpenAIBreakpointCache, "gpt-5.6-sol", 1024),
        (GeminiCache, "gemini-2.5-pro", 2048),
        (GeminiCache, "gemini-3.1-pro-preview", 4096),
        (DeepSeekCache, "deepseek-v4-pro", 1),
        (IdealCache, "claude-opus-4-6", 1),
    ],
)
def test_nothing_is_read_below_the_minimum(cache, model, minimum):
    for size, expected in [(minimum - 1, 0), (minimum, minimum)]:
        assert reads(cache(), model, (0, f"a:{size}"), (1, f"a:{size} b")) == [0, expected]


@pytest.mark.parametrize(
    ("cache", "model", "lifetime_s"),
    [
        (OpenAICache(), "gpt-4o", 300),
        (OpenAICache(), "gpt-5.4", 1800),
        (OpenAIBreakpointCache(), "gpt-5.6", 1800),
        (GeminiCache(), "gemini-2.5-pro", 3600),
        (DeepSeekCache(), "deepseek-flash", 21_600),
        (IdealCache(lifetime_s=50), "m", 50),
    ],
)
def test_a_read_refreshes_and_idleness_expires(cache, model, lifetime_s):
    times_s = [0, lifetime_s - 1, 2 * lifetime_s - 2, 3 * lifetime_s - 2]
    assert reads(cache, model, *[(at_s, "a:4096") for at_s in times_s]) == [0, 4096, 4096, 0]


@pytest.mark.parametrize("cache", [OpenAICache, OpenAIBreakpointCache])
def test_the_lifetime_can_run_from_the_response(cache):
    cache = cache(lifetime_s=100, lifetime_from_response=True)
    send(cache, "m", 0, "a:2048", first_token_s=20)
    assert send(cache, "m", 119, "a:2048")[0] == 2048


def test_the_ideal_cache_never_expires():
    assert reads(IdealCache(), "m", (0, "S a"), (1e9, "S a b")) == [0, 2100]


@pytest.mark.parametrize("cache", ALL)
def test_models_share_nothing_but_other_sessions_keep_a_prefix_warm(cache):
    cache = cache()
    send(cache, "one", 0, "a:8192 b")
    assert send(cache, "two", 1, "a:8192 b")[0] == 0
    assert send(cache, "three", 2, "a:8192 b", warm_tokens=4096)[0] == 4096


@pytest.mark.parametrize("cache", ALL)
def test_a_negative_correction_never_reads_more_than_the_prompt(cache):
    cache = cache()
    send(cache, "m", 0, "a:8192")
    assert send(cache, "m", 1, "a:8192 fix:-4096") == (4096, 0, 0)


@pytest.mark.parametrize(("rounds", "expected"), [(20, 2100), (21, 2000)])
def test_twenty_earlier_endings_are_looked_up_and_a_run_of_results_is_one(rounds, expected):
    grown = "S a" + " call call2 result result2" * rounds
    assert reads(OpenAIBreakpointCache(), "gpt-5.6", (0, "S a"), (1, grown)) == [0, expected]


def test_the_prefix_survives_an_edit_only_if_it_is_marked():
    for marks_prefix, expected in [(True, 2000), (False, 0)]:
        assert reads(OpenAIBreakpointCache(marks_prefix=marks_prefix), "m", (0, "S a"), (1, "S b")) == [0, expected]


def test_breakpoints_follow_input_only_and_can_be_left_out():
    assert send(OpenAIBreakpointCache(), "m", 0, "S a reply") == (0, 2100, 100)
    assert send(OpenAIBreakpointCache(), "m", 0, "S a", marked=False) == (0, 0, 2100)


def test_an_entry_is_readable_once_its_response_begins():
    cache = OpenAIBreakpointCache()
    assert [send(cache, "m", at_s, "S a", first_token_s=5)[0] for at_s in (0, 2, 6)] == [0, 0, 2100]


def identities_of(letters):
    return [hash(letters[:length]) for length in range(len(letters) + 1)]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 4), st.text("ab", max_size=6), st.integers(1, 9)), max_size=25))
def test_the_tree_agrees_with_refreshing_every_prefix(requests):
    tree, expiry_s, now_s = PrefixTree(), {}, 0
    for wait_s, letters, lifetime_s in requests:
        now_s += wait_s
        prefixes = [letters[: end + 1] for end in range(len(letters))]
        expected = max([len(prefix) for prefix in prefixes if expiry_s.get(prefix, 0) > now_s], default=0)
        assert tree.live_blocks(identities_of(letters), now_s) == expected
        tree.store(identities_of(letters), now_s + lifetime_s)
        expiry_s |= {prefix: max(expiry_s.get(prefix, 0), now_s + lifetime_s) for prefix in prefixes}


class Counted(list):
    """Counts the items that are read."""

    touched = 0

    def __getitem__(self, index):
        item = super().__getitem__(index)
        self.touched += len(item) if isinstance(index, slice) else 1
        return item

    def __iter__(self):
        self.touched += len(self)
        return super().__iter__()


@pytest.mark.parametrize("cache", ALL)
def test_work_does_not_grow_with_the_context(cache):
    """Two conversations take turns, and each masks a recent result before every request."""
    cache, prefix = cache(), tuple(blocks("S"))
    conversations, touched = [(Prompt(), []), (Prompt(), [])], []
    for turn in range(2000):
        prompt, history = conversations[turn % 2]
        unchanged = max(0, len(history) - 5)
        history[unchanged : unchanged + 1] = blocks(f"result{turn}:5")
        history += blocks(f"call{turn} result{turn}")
        prompt.advance(prefix, history, unchanged)
        if turn in (200, 1998):
            lists = [Counted(items) for items in (prompt.blocks, prompt.identities, prompt.offsets)]
        else:
            lists = [prompt.blocks, prompt.identities, prompt.offsets]
        cache.serve(CacheRequest("m", *lists, [(1, None), (len(prompt.blocks), None)], turn, turn))
        if turn in (200, 1998):
            touched.append(sum(items.touched for items in lists))
    assert touched[1] < 1.5 * touched[0]


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("gpt-4o-2024-08-06", "openai"),
        ("gpt-4-0613", "openai"),
        ("openai/o3", "openai"),
        ("o4-mini", "openai"),
        ("codex-mini-latest", "openai"),
        ("gpt-5-2025-08-07", "openai"),
        ("gpt-5.3-codex-spark", "openai"),
        ("azure/GPT-5.5", "openai"),
        ("gpt-5.6-sol", "openai-breakpoints"),
        ("gpt-5-6-luna", "openai-breakpoints"),
        ("gpt-6", "openai-breakpoints"),
        ("models/gemini-2.5-pro", "gemini"),
        ("gemini-flash-latest", "gemini"),
        ("openrouter/deepseek/deepseek-v4-pro", "deepseek"),
        ("us.anthropic.claude-opus-4-6-v1", "anthropic"),
    ],
)
def test_the_model_picks_its_makers_cache(model, name):
    assert default_cache_name(model) == name


@pytest.mark.parametrize("model", ["openai/gpt-oss-120b", "kimi-k2", "olmo3", "unknown"])
def test_other_models_have_no_known_maker(model):
    assert model_facts(model).maker == ""
