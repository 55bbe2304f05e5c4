"""The core, driven by hand with no session, clock or bill."""

import copy
import json
from itertools import count

import pytest

from simulator import Block, Kind, Pipeline, Stage, Strategy, StrategyError, SummaryReply, Tool
from simulator.core.agent import Agent
from simulator.core.hooks import check_runnable
from simulator.core.host import Conditions
from simulator.core.state import State


class Bench:
    """A host whose summaries take 30 seconds. `act` is the strategy's `before_request`."""

    def __init__(self, act=None, strategy=None):
        self.conditions = Conditions(model="claude-sonnet-4-6", window_tokens=10_000)
        self.actions, self.calls, self._ids = [], [], count()
        strategy = strategy or type("Acting", (Strategy,), {"before_request": lambda _, context: act(context)})()
        self.agent = Agent(strategy, "mine", self, State(), "Strategy 'mine'")
        self.agent.start()
        self.agent.receive([self.block(Kind.USER, "task")])

    def block(self, kind, text, tool=None):
        number = next(self._ids)
        return Block(number, number, kind, text, 100, tool=tool)

    def round(self, name, arguments=None):
        tool = Tool(name, "Bash", arguments=arguments or {})
        self.agent.reply([self.block(Kind.TOOL_CALL, f"call {name}", tool)])
        self.agent.end_round([self.block(Kind.TOOL_RESULT, f"result {name}", tool)])
        return self

    def texts(self):
        return [block.text for block in self.agent.prepare()]

    def summarise(self, request):
        return SummaryReply(f"{len(request.blocks)} blocks", latency_s=30.0)

    def charge(self, call):
        self.calls.append(call)

    def wait_until(self, time_s):
        self.conditions.now_s = time_s

    def record(self, action):
        self.actions.append(action)


def test_a_strategy_summarises_without_any_session():
    def act(context):
        old = context.blocks[:3]
        context.compact(old, context.summarise(old).text)

    bench = Bench(act).round("a").round("b")
    assert bench.texts() == ["3 blocks", "call b", "result b"]
    (action,) = bench.actions
    # The summary is 8 bytes, so 3 tokens, and 4 of framing.
    assert (action.stage, action.index, action.tokens_before, action.tokens_after) == ("mine", 2, 500, 207)
    assert (action.summarised, action.duration_s, len(bench.calls)) == (True, 30.0, 1)


def test_a_loop_over_the_blocks_sees_each_one_while_it_drops_them():
    def act(context):
        for block in context.blocks:
            context.drop(block)

    assert Bench(act).round("a").round("b").texts() == []


@pytest.mark.parametrize("given", [lambda blocks: blocks, iter], ids=["the live blocks", "a generator"])
def test_compacting_everything_leaves_the_summary_alone(given):
    assert Bench(lambda context: context.compact(given(context.blocks), "short")).round("a").texts() == ["short"]


@pytest.mark.parametrize(
    "change",
    [
        lambda context: context.blocks.__delitem__(slice(1, 3)),
        lambda context: context.past.pop(),
        lambda context: context.blocks[1].tool.arguments.clear(),
        lambda context: context.blocks[1].tool.arguments["edits"][0].update(old="other"),
        lambda context: context.blocks[1].tool.arguments["edits"].reverse(),
    ],
)
def test_what_runs_share_cannot_be_changed(change):
    with pytest.raises(StrategyError, match="read-only"):
        Bench(change).round("a", {"edits": [{"old": "text"}]}).texts()


def test_read_only_arguments_serialise_and_copy_as_plain_ones():
    arguments = Tool("a", "Edit", arguments={"edits": [{"old": "text"}]}).arguments
    mine = copy.deepcopy(arguments)
    mine["edits"][0]["old"] = "other"
    assert (json.dumps(arguments), mine) == ('{"edits": [{"old": "text"}]}', {"edits": [{"old": "other"}]})


def test_a_block_named_twice_is_restored_once():
    def act(context):
        task = context.blocks[0]
        context.drop(task)
        context.restore([task, task])

    assert Bench(act).round("a").texts() == ["task", "call a", "result a"]


@pytest.mark.parametrize(("moved", "before"), [(2, 1), (0, 2), (2, 4)], ids=["ahead", "parted", "a round late"])
def test_a_result_must_follow_its_call(moved, before):
    def act(context):
        blocks = context.blocks
        context.drop(blocks[moved])
        context.restore(blocks[moved], before=blocks[before])

    bench = Bench(act).round("a")
    bench.agent.receive([bench.block(Kind.USER, "more")])
    with pytest.raises(StrategyError, match=r"request 2: invalid request: tool call a is parted"):
        bench.round("b").texts()


def test_reading_a_background_summary_early_waits_for_it():
    bench = Bench(lambda context: context.compact(context.blocks, context.summarise("x", background=True).text))
    assert (bench.texts(), bench.conditions.now_s) == (["1 blocks"], 30.0)


def test_a_background_summary_arrives_once_it_is_ready():
    class Patient(Strategy):
        def on_start(self, context):
            self._started = context.summarise("x", background=True)

        def on_background(self, context, summary):
            assert summary is self._started
            context.insert(summary.text)

    bench = Bench(strategy=Patient())
    bench.conditions.now_s = 29.0
    assert bench.texts() == ["task"]
    bench.conditions.now_s = 30.0
    assert bench.texts() == bench.texts() == ["task", "1 blocks"]


class Wipe(Stage):
    def before_request(self, context):
        context.drop(context.blocks)


@pytest.mark.parametrize("bases", [(Pipeline, Stage), (Stage, Pipeline)])
@pytest.mark.parametrize(("enabled", "left"), [(True, []), (False, ["task"])])
def test_a_group_of_stages_can_be_switched_off(bases, enabled, left):
    group = type("Group", bases, {"__annotations__": {"wipe": Wipe}, "wipe": Wipe()})
    outer = type("Outer", (Pipeline,), {"__annotations__": {"tidy": group}, "tidy": group(enabled=enabled)})
    assert Bench(strategy=outer()).texts() == left


class Asynchronous(Strategy):
    async def before_request(self, context): ...


class Misspelt:
    def before_requests(self, context): ...


@pytest.mark.parametrize(
    ("bases", "problem"), [((Asynchronous,), "neither async"), ((Misspelt, Strategy), "did you mean 'before_request'")]
)
def test_inherited_hooks_are_checked(bases, problem):
    with pytest.raises(StrategyError, match=problem):
        check_runnable(type("Heir", bases, {})())
