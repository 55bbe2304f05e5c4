"""No free content. Text is 3 bytes a token here, so 9,000 characters are 3,000 tokens."""

import pytest
from msgspec.structs import replace
from support import Script, call, play

from simulator import Block, Kind, Role, Strategy, StrategyError

TEXT = "0123456789" * 900


def second_request(act, *, result_tokens=3038, **options):
    class Acting(Strategy):
        def before_request(self, context):
            if context.index == 1:
                act(context, context.blocks[-1])

    script = Script().user().tools(call(TEXT, result_tokens, role=Role.READ, path="a.py"))
    return play(script.tools(call(role=Role.EDIT, path="a.py", quote=TEXT)), Acting, **options)


@pytest.mark.parametrize(("stated", "billed"), [(1, 3000), (5000, 5000)])
def test_a_stated_size_can_only_raise_an_insertion(stated, billed):
    played = second_request(lambda context, _: context.insert("x" * 9000, tokens=stated))
    assert played.turns[1].attachment_tokens == billed


def test_the_start_of_a_block_keeps_that_blocks_density():
    played = second_request(lambda context, _: context.insert(TEXT[:4500], tokens=1), result_tokens=2000)
    assert played.turns[1].attachment_tokens == 1000


def test_a_replacement_cannot_understate_its_text():
    played = second_request(lambda context, result: context.replace(result, result.text, tokens=1))
    assert played.turns[1].tool_result_tokens == 3038 - 4


def test_a_sparse_block_gives_no_room_to_longer_text():
    played = second_request(lambda context, result: context.replace(result, TEXT * 2), result_tokens=10)
    assert played.turns[1].tool_result_tokens == 10 + 3000


@pytest.mark.parametrize(
    "act",
    [
        lambda context, _: context.insert("", kind=Kind.CORRECTION, tokens=-1000),
        lambda context, _: context.restore(Block(999, 999, Kind.ATTACHMENT, TEXT, 1)),
        lambda context, _: context.summarise(context.blocks, prompt_tokens=-3000),
        lambda context, _: context.set_prefix([replace(context.prefix[0], tokens=1)]),
    ],
)
def test_made_up_sizes_are_refused(act):
    with pytest.raises(StrategyError):
        second_request(act)


@pytest.mark.parametrize(("parts", "added_tokens"), [([], 0), (["x" * 300], 104)])
def test_the_unrecorded_part_of_the_prefix_cannot_be_left_out(parts, added_tokens):
    first, second = second_request(lambda context, _: context.set_prefix(parts), refetch=False).turns
    assert (first.prefix_tokens, second.prefix_tokens) == (2000, 2000 + added_tokens)


def test_a_summariser_reads_only_what_is_billed():
    summaries = []
    second_request(lambda context, _: summaries.append(context.summarise(context.blocks, rendered="x")))
    assert "0123456789" not in summaries[0].text


def test_a_summary_calls_own_blocks_are_sized():
    def act(context, _):
        context.summarise([Block(999, context.blocks[0].key, Kind.USER, "x" * 9000, 1)], prompt_tokens=0)

    (summary_call,) = [row for row in second_request(act).requests if row.kind == "summary"]
    assert (summary_call.prompt_tokens, summary_call.cache_read_tokens) == (2000 + 3000, 2000)


def test_a_strategy_cannot_opt_out_of_refetching():
    played = second_request(lambda context, result: context.replace(result, "gone"))
    assert "refetch" in [row.kind for row in played.requests]
