"""What must hold for every preset on any session, with windows so small that every path runs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Script, call, play

from simulator import Input, Kind, ManualCompaction, Rewind, Role, Tool
from strategies.stages.measures import Tally

SMALL = {
    "aider": {"history.max_tokens": 1500},
    "anthropic-clear-tools": {"clear.trigger": 3000, "clear.clear_tool_inputs": True, "thinking.enabled": True},
    "anthropic-compact": {},
    "claude-code": {},
    "cline": {},
    "codex": {"compact.user_tokens": 300},
    "gemini-cli": {
        "masking.protect_tokens": 500,
        "masking.min_tokens": 300,
        "compact.result_tokens": 300,
        "collapse.history_bytes": 9000,
    },
    "langchain-clear-tools": {"clear.trigger": 1000, "clear.keep": 1},
    "langchain-summarize": {"summarize.keep_messages": 3, "summarize.trim_tokens": 1500},
    "mask": {"mask.keep": 1},
    "opencode": {"prune.enabled": True, "prune.protect_tokens": 100, "prune.min_tokens": 10},
    "openhands": {"condense.max_size": 12, "condense.keep_first": 3},
    "pi": {"compact.keep_recent_tokens": 800},
    "sliding-window": {},
    "swe-agent": {"observations.n": 1},
}
sizes = st.integers(0, 2500)
moves = st.lists(
    st.tuples(
        st.sampled_from(["tools"] * 4 + ["user", "reply", "attachment", "opaque", "stray", "manual", "rewind", "edit"]),
        st.lists(sizes, min_size=1, max_size=3),
        st.booleans(),
    ),
    min_size=8,
    max_size=30,
)


def build(moves, scale, model):
    script = Script(1000 * scale, window=8000 * scale, model=model)
    for number, (move, tokens, thinks) in enumerate(moves):
        lines = [f"a line that is long enough to quote, number {number}\n".ljust(3 * size, "x") for size in tokens]
        if move == "tools":
            reads = [
                call(line, size * scale, role=Role.READ, path="/a") for line, size in zip(lines, tokens, strict=True)
            ]
            script.tools(*reads, thinking_tokens=50 * thinks)
        elif move == "edit":  # A need, which may have to be fetched again.
            quote = f"a line that is long enough to quote, number {tokens[0] % (number + 1)}"
            script.tools(call(role=Role.EDIT, path="/a", quote=quote))
        elif move == "reply":
            script.reply(lines[0], tokens[0], thinking_tokens=50 * thinks)
        elif move == "manual":
            script.event(ManualCompaction())
        elif move == "stray":  # A result that was recorded without its call.
            tool = Tool(f"stray-{number}", "unknown")
            script.event(Input(tuple(script.block(k, "x", 10, tool=tool) for k in (Kind.TOOL_CALL, Kind.TOOL_RESULT))))
        elif move == "rewind":
            script.event(Rewind(frozenset(b.id for step in script.steps[-2:] for b in (*step.reply, *step.results))))
        else:
            script.user("" if move == "opaque" else lines[0], tokens[0], kind=Kind(move))
    return script.reply()


@pytest.mark.parametrize("preset", SMALL)
@settings(max_examples=20)
@given(moves=moves, model=st.sampled_from(["claude-sonnet-4-6", "claude-sonnet-4-5", "claude-opus-5-5"]))
def test_requests_stay_valid_and_in_order(preset, moves, model):
    """The engine raises on a broken pair, in a request or in a summary call."""
    script = build(moves, 30 if preset == "anthropic-compact" else 1, model)
    played = play(script, preset, SMALL[preset])
    assert len(played.turns) == len(script.steps)
    for prompt in played.prompts:
        rounds = [block.round for block in prompt if block.id >= 0]
        assert rounds == sorted(rounds)
        if preset != "openhands":  # It keeps a summary that is among the first events.
            assert sum(block.kind is Kind.SUMMARY for block in prompt) <= 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 20)), max_size=30))
def test_a_tally_matches_a_recount_as_blocks_come_and_go(changes):
    script, tally = Script(), Tally(lambda block: block.tokens)
    context = type("Context", (), {"blocks": []})
    for added, removed_at in changes:
        del context.blocks[removed_at : removed_at + 1]
        context.blocks += [script.block(Kind.USER, "", removed_at + number) for number in range(added)]
        blocks = context.blocks
        assert tally.sums(context) == [sum(block.tokens for block in blocks[:end]) for end in range(len(blocks) + 1)]
