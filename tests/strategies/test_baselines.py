import pytest
from support import Script, call, play

from simulator import Kind
from strategies.stages.microcompact import CLEARED


def loop(rounds, **script):
    """A 2,000-token prefix, a 100-token task, then rounds of 1,000 tokens."""
    built = Script(**script).user("The task.")
    for number in range(rounds):
        built.tools(call(f"result {number} " * 200, 950))
    return built.reply()


def cleared(prompt):
    return [block.text == CLEARED for block in prompt if block.kind is Kind.TOOL_RESULT]


@pytest.mark.parametrize("keep", [0, 3, 9])
def test_mask_keeps_the_newest_results(keep):
    for index, prompt in enumerate(play(loop(8), "mask", {"mask.keep": keep}, refetch=False).prompts):
        assert cleared(prompt) == [True] * max(0, index - keep) + [False] * min(index, keep)


def test_mask_in_batches_edits_the_prompt_only_then():
    played = play(loop(13), "mask", {"mask.keep": 2, "mask.every": 5})
    assert [row.index for row in played.turns if row.miss_cause == "edit"] == [5, 10]
    assert sum(cleared(played.prompts[-1])) == 8


def test_sliding_window_keeps_the_task_and_what_fits():
    played = play(loop(8), "sliding-window", {"slide.max_tokens": 5100})
    assert [row.prompt_tokens for row in played.turns] == [2100, 3100, 4100] + [5100] * 6
    assert [block.round for block in played.prompts[-1]] == [-1, 5, 5, 6, 6, 7, 7]


def test_sliding_window_in_jumps_and_without_the_task():
    params = {"slide.max_tokens": 6000, "slide.keep_share": 0.7, "slide.keep_task": False}
    played = play(loop(8), "sliding-window", params)
    assert [row.prompt_tokens for row in played.turns] == [2100, 3100, 4100, 5100, 4000, 5000, 6000, 4000, 5000]


def test_sliding_window_never_drops_the_newest_round():
    played = play(loop(3), "sliding-window", {"slide.max_tokens": 1})
    assert [block.round for block in played.prompts[-1]] == [-1, 2, 2]
