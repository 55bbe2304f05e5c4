"""Whichever agent wrote a session, strategies see the same thing."""

import pytest
from support.format_writers import FORMATS, MODEL, QWEN, generate, inputs, only_session, replay, steps_of

SEEDS = range(4)
TIMED = [name for name in FORMATS if name != "swe-agent"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_generated_blocks_and_rounds(name, tmp_path):
    for seed in SEEDS:
        rounds = generate(seed, 10)
        session = only_session(FORMATS[name].write(tmp_path / "session", rounds))
        (conversation,) = session.conversations
        assert (session.format, session.estimated) == (FORMATS[name].reader, name in ("swe-agent", "atif"))
        for index, (step, one) in enumerate(zip(conversation.steps, rounds, strict=True)):
            assert step.model == (QWEN if name == "qwen-code" else MODEL)
            assert inputs(step) == ([("user", one.user)] if one.user else [])
            assert [block.kind for block in step.reply] == ["assistant"] + ["tool_call"] * len(one.calls)
            assert step.reply[0].text == one.text
            assert [block.tool for block in step.reply[1:]] == [block.tool for block in step.results]
            assert [(b.tool.call_id, b.role, b.path, b.tool.quote, b.text) for b in step.results] == [
                (call.id, call.role, call.path, call.quote, call.result) for call in one.calls
            ]
            assert {block.round for block in (*step.reply, *step.results)} == {index}
            assert sum(need.kind == "quote" for need in step.needs) == sum(bool(call.quote) for call in one.calls)


@pytest.mark.parametrize("name", TIMED)
def test_every_format_gives_the_generated_usage_and_times(name, tmp_path):
    rounds = generate(1, 12)
    path = FORMATS[name].write(tmp_path / "session", rounds)
    assert [step.usage for step in steps_of(path)] == [one.usage for one in rounds]
    requests = replay(path).requests
    assert requests["prompt_tokens"].to_list() == [one.usage.prompt_tokens for one in rounds]
    for start_s, one in zip(requests["start_s"], rounds, strict=True):
        if name not in ("atif", "amp") or one.user:  # These do not say when a tool finished.
            assert start_s == pytest.approx(one.start_s - rounds[0].start_s)


def test_a_folder_may_mix_all_formats(tmp_path):
    for seed, (name, one) in enumerate(FORMATS.items()):
        one.write(tmp_path / f"{name}.json", generate(seed))
    sessions = replay(tmp_path, "default").sessions
    assert sorted(sessions.select("source", "format", "requests").rows()) == sorted(
        (f"{name}.json", one.reader, 6) for name, one in FORMATS.items()
    )
