"""Invariants over generated sessions, and the incremental engine against one that rebuilds everything."""

import shutil
from itertools import groupby, pairwise

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Script, call, play, same_tables, simulate
from support.claude_files import write_corpus

import simulator
from simulator import PERSISTED, Input, Kind, ManualCompaction, PrefixChange, Results, Resume, Role, Strategy

MODELS = ["claude-sonnet-4-6", "claude-sonnet-4-5"]  # Both store from 1,024 tokens. The second strips thinking.
QUOTED = "def parse_invoice(path, strict):"
calls = st.builds(
    lambda role, letter, length, takes_s, path: call(
        f"{QUOTED}\n" * (role is Role.READ) + letter * length,
        role=role,
        takes_s=takes_s,
        path=path,
        quote=QUOTED * (role is Role.EDIT),
    ),
    st.sampled_from([Role.READ, Role.SHELL, Role.SEARCH, Role.EDIT, Role.AGENT]),
    st.sampled_from(["x", "汉"]),
    st.sampled_from([0, 50, 3000, 12_000, 31_000]),
    st.sampled_from([0.0, 1.0, 295.0]),
    st.sampled_from("ab"),
)
rounds = st.lists(calls, min_size=1, max_size=3) | calls.map(lambda one: [one | {"text": "ok"}] * 11)
events = st.sampled_from(
    [
        None,
        None,
        ManualCompaction("invoice"),
        PrefixChange(),
        Resume({"budget.shell_chars": 900, "budget.preview_bytes": 9}),
    ]
)
turns = st.tuples(events, st.sampled_from([0, 100, 295, 4000]), st.sampled_from(MODELS), st.lists(rounds, max_size=5))


@st.composite
def sessions(draw):
    script = Script(draw(st.sampled_from([500, 2000])), window=60_000, ttl_s=draw(st.sampled_from([300.0, 3600.0])))
    for event, pause_s, script.model, tool_rounds in draw(st.lists(turns, min_size=2, max_size=6)):
        (script.event(event) if event else script).user(after_s=pause_s)
        for specs in tool_rounds:
            script.tools(*specs, thinking_tokens=draw(st.sampled_from([0, 400])))
        script.reply()
    return script.session()


default_params = st.fixed_dictionaries(
    {
        "auto_compact.threshold": st.sampled_from([1500, 8000, 25_000]),
        "auto_compact.enabled": st.sampled_from([True, True, False]),
        "auto_compact.session_memory": st.booleans(),
        "auto_compact.failure_rate": st.sampled_from([0, 0.5]),
        "microcompact.cached": st.booleans(),
        "microcompact.keep": st.sampled_from([0, 5]),
    }
)


@settings(max_examples=100)
@given(sessions(), default_params)
def test_pairs_sums_and_the_clock(session, params):
    played = play(session, params=params)
    assert [row.index for row in played.turns] == list(range(len(session.conversations[0].steps)))
    for row, blocks in played.sent:
        waiting = []
        for previous, block in pairwise(blocks):
            if block.kind is Kind.TOOL_RESULT:
                waiting.remove(block.tool.call_id)
                continue
            assert not waiting or (block.kind, previous.kind) == (Kind.TOOL_CALL, Kind.TOOL_CALL)
            waiting += [block.tool.call_id] if block.tool else []
        assert not waiting
        parts = row.cache_read_tokens, row.cache_write_tokens, row.uncached_tokens
        assert min(parts) >= 0
        assert sum(parts) == row.prompt_tokens == sum(block.tokens for block in blocks)
        for kind in Kind:
            assert getattr(row, f"{kind}_tokens") == sum(block.tokens for block in blocks if block.kind is kind)
        assert row.overflow == (row.prompt_tokens > 60_000)
    assert all(one.start_s <= following.start_s for one, following in pairwise(played.requests))
    blocking = [row for row in played.requests if row.stage != "memory"]
    assert all(one.start_s + one.duration_s <= following.start_s for one, following in pairwise(blocking))


@settings(max_examples=60)
@given(sessions())
def test_a_result_is_only_ever_sent_in_one_form(session):
    forms = {}
    for _, blocks in play(session, params={"microcompact.idle": False}).sent:
        for block in blocks:
            if block.kind is Kind.TOOL_RESULT:
                assert forms.setdefault(block.id, block) == block
    assert all(
        block.label == PERSISTED or len(block.text) <= 30_000
        for block in forms.values()
        if block.role is Role.SHELL and block.id >= 0
    )


class NaiveCache:
    """Anthropic's rules with whole prompts as keys. A prompt is a list of (kind, content, tokens)."""

    def __init__(self, ttl_s):
        self.ttl_s, self.entries = ttl_s, {}

    def serve(self, model, prompt, now_s):
        def size(end):
            return sum(tokens for *_, tokens in prompt[:end])

        ends = [
            end
            for end in range(1, len(prompt) + 1)
            if end == len(prompt)
            or prompt[end - 1][0] not in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
            or prompt[end][0] is not prompt[end - 1][0]
        ]
        hit = max((end for end in [1, *ends[-20:]] if self.entries.get((model, *prompt[:end]), -1) > now_s), default=0)
        stored = [end for end in (1, len(prompt)) if size(end) >= 1024]
        for end in [hit, *stored]:
            self.entries[model, *prompt[:end]] = now_s + self.ttl_s
        total = size(len(prompt))
        return (size(hit), total - size(hit), 0) if stored else (0, 0, total)


def shared_tokens(one, other):
    same = next(groupby(zip(one, other, strict=False), lambda pair: pair[0] == pair[1]), (False, ()))
    return sum(block[2] for block, _ in same[1]) if same[0] else 0


def observed(row):
    split = row.cache_read_tokens, row.cache_write_tokens, row.uncached_tokens
    return row.start_s, split, row.stable_prefix_tokens


@settings(max_examples=100)
@given(sessions(), st.lists(st.tuples(st.sampled_from("rdiu..."), st.integers(0, 40)), min_size=40, max_size=40))
def test_the_engine_equals_a_naive_replay_of_arbitrary_edits(session, edits):
    """Before each request one edit: replace a block, drop a round, insert at the start, or undo a replacement."""

    class Arbitrary(Strategy):
        def before_request(self, context):
            verb, number = edits[context.index]
            block = context.blocks[number % len(context.blocks)]
            if verb == "r":
                context.replace(block, f"edit {number}", tokens=number + context.original(block).tokens * 9 + 50)
            elif verb == "d" and block.round != context.blocks[-1].round:
                context.drop([other for other in context.blocks if other.round == block.round])
            elif verb == "i":
                context.insert(f"note {number}", before=context.blocks[0], tokens=50 + number)
            elif verb == "u":
                context.restore(block)

    (conversation,) = session.conversations
    cache, expected, previous = NaiveCache(conversation.steps[0].ttl_s), [], []
    history, now_s, prefix = [], 0.0, (Kind.PREFIX, 0, conversation.prefix[0].tokens)

    def arrive(blocks):
        for block in blocks:
            form = block.kind, block.id, block.tokens
            history.append({"form": form, "original": form, "round": block.round})

    for step, (verb, number) in zip(conversation.steps, edits, strict=False):
        for event in step.events:
            now_s += event.delay_s
            if isinstance(event, PrefixChange):
                prefix = (Kind.PREFIX, prefix[1] + 1, prefix[2])
            elif isinstance(event, Input):
                if step.model == MODELS[1]:
                    history[:] = [entry for entry in history if entry["form"][0] is not Kind.THINKING]
                arrive(event.blocks)
        entry = history[number % len(history)]
        if verb == "r":
            entry["form"] = entry["form"][0], (entry["original"], number), number + entry["original"][2] * 9 + 50
        elif verb == "d" and entry["round"] != history[-1]["round"]:
            history[:] = [other for other in history if other["round"] != entry["round"]]
        elif verb == "i":
            form = Kind.ATTACHMENT, f"note {number}", 50 + number
            history.insert(0, {"form": form, "original": form, "round": -1})
        elif verb == "u":
            entry["form"] = entry["original"]
        prompt = [prefix, *(entry["form"] for entry in history)]
        expected.append((now_s, cache.serve(step.model, prompt, now_s), shared_tokens(previous, prompt)))
        previous, now_s = prompt, now_s + step.latency_s + max(step.result_delays_s, default=0)
        arrive((*step.reply, *step.results))
    assert [observed(row) for row in play(session, Arbitrary, refetch=False).requests] == expected


@settings(max_examples=60)
@given(sessions(), default_params)
def test_summaries_and_refetches_are_billed_as_a_naive_cache_would(session, params):
    played = play(session, params=params | {"auto_compact.session_memory": False, "microcompact.cached": False})
    cache, previous = NaiveCache(session.conversations[0].steps[0].ttl_s), []
    for row, blocks in played.sent:
        prompt = [(block.kind, (block.key, block.text), block.tokens) for block in blocks]
        assert observed(row)[1:] == (cache.serve(row.model, prompt, row.start_s), shared_tokens(previous, prompt))
        previous = prompt


SCENARIO = """
scenario = 1
sessions = 3
window = "60k"
prefix_tokens = "8k"
generate = { requests = 50, tools = { agent = 8 }, result_scale = 3 }
"""


@pytest.fixture
def mixed_corpus(tmp_path):
    (write_corpus(tmp_path / "corpus", 3, padded=True) / "generated.toml").write_text(SCENARIO)
    return tmp_path / "corpus"


def test_a_session_with_subagents_keeps_each_conversation_in_order(tmp_path):
    (tmp_path / "generated.toml").write_text(SCENARIO)
    results = simulator.run(tmp_path, jobs=1)
    assert (results.requests["agent_id"].n_unique() > 2, results.runs["compactions"][0] > 0) == (True, True)
    gaps = pl.col("start_s") - (pl.col("start_s") + pl.col("duration_s")).shift().over("session_id", "agent_id")
    assert results.requests.select(gaps.min()).item() >= -1e-9


def test_rows_do_not_depend_on_jobs_the_hash_seed_or_the_corpuss_place(mixed_corpus, tmp_path):
    options = ["--strategy", "default", "--strategy", "recorded", "--set", "auto_compact.failure_rate=0.3"]
    first = simulate(mixed_corpus, *options, "--jobs", 1, "--out", "one", cwd=tmp_path, PYTHONHASHSEED="1")
    moved = shutil.move(mixed_corpus, tmp_path / "else where")
    second = simulate(moved, *options, "--jobs", 2, "--out", "two", cwd=tmp_path, PYTHONHASHSEED="2")
    assert (first.returncode, first.stderr, second.returncode, second.stderr) == (0, "", 0, "")
    one, two = Results.read(tmp_path / "one"), Results.read(tmp_path / "two")
    assert one.runs["failed_compactions"][0] > 0
    assert same_tables(one, two)
