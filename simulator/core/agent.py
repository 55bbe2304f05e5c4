"""One conversation under one strategy: it holds the context, runs the hooks and validates the result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from simulator.core.actions import Actions
from simulator.core.context import Context
from simulator.core.history import NOT_EDITED
from simulator.core.host import Host, Recording
from simulator.core.state import State
from simulator.core.strategy import HOOKS, Strategy
from simulator.core.summaries import Summaries
from simulator.core.validity import check_order
from simulator.errors import SimulatorError, StrategyError
from simulator.facts import model_facts
from simulator.filtering.stage import FILTER, Filter
from simulator.transcript.model import (
    Block,
    Event,
    Input,
    InstructionsEdit,
    Kind,
    ManualCompaction,
    NewPrefix,
    PrefixChange,
    RecordedClearing,
    RecordedCompaction,
    RecordedEdit,
    Resume,
    Rewind,
    Shrink,
    ThinkingSwitch,
    Trigger,
)
from simulator.user_code.plugins import user_traceback

_THINKING = Kind.THINKING


class Counters(NamedTuple):
    """What an `Agent` keeps track of beside its `State`, for a driver that saves a conversation."""

    user_turn_index: int
    thinking_ids: list[int]
    after_tool_call: bool


class Agent:
    """A driver calls `start`, and for each request `apply` and `receive`, `prepare`, `sent`, `reply`, `end_round`.

    `title` names the strategy and the conversation in errors. The agent owns `strategy`, so pass a copy.
    `output_filter` is for a strategy that stands in for the one that was given the filter.
    """

    def __init__(
        self,
        strategy: Strategy,
        name: str,
        host: Host,
        state: State,
        title: str,
        recording: Recording | None = None,
        output_filter: Filter | None = None,
    ) -> None:
        self._filter = output_filter or strategy._output_filter()
        self._strategy = strategy
        self._conditions = host.conditions
        self._state = state
        self._title = title
        self._actions = Actions(state, host)
        self._summaries = Summaries(state, host, self._actions)
        self._handlers = {hook: strategy._handlers(hook, name) for hook in HOOKS}
        granted = recording if strategy.sees_future else None
        self._context = Context(state, host, self._actions, granted, self._summaries, strategy, self._handlers)
        self._user_turn_index = -1
        self._thinking_ids: list[int] = []
        self._after_tool_call = False
        self._setting = ""

    def start(self) -> None:
        self._hook("on_start")

    def apply(self, event: Event) -> None:
        """Something happened between two requests."""
        state = self._state
        match event:
            case Input(blocks=blocks):
                self.receive(blocks)
            case ManualCompaction(focus=focus):
                self._hook("on_manual_compaction", focus, trigger="manual")
            case Resume(parameters=parameters):
                for key in parameters.keys() & self._strategy.parameters().keys():
                    self._strategy.set(key, parameters[key])
                state.reload_instructions()
                self._hook("on_resume")
            case Rewind(block_ids=ids):
                state.abandon(ids)
            case Shrink(sizes=sizes):
                state.shrink(dict(sizes))
            case PrefixChange():
                state.set_prefix(tuple(replace(block, key=hash((block.key, "changed"))) for block in state.prefix))
            case NewPrefix(blocks=blocks):
                state.set_prefix(blocks)
                self._setting = ""
            case ThinkingSwitch(setting=setting) if state.prefix:
                self._switch(("" if self._setting else "other") if setting is None else setting)
            case InstructionsEdit(block=block):
                state.pending_instructions = block
            case RecordedCompaction(trigger=trigger) if self._strategy.sees_future:
                self._hook("on_recorded", event, trigger=trigger)
            case RecordedClearing() | RecordedEdit() if self._strategy.sees_future:
                self._hook("on_recorded", event)

    def compact_idle(self) -> None:
        """A pause has lasted as long as the strategy asked for with `compact_if_idle`."""
        self._state.caching.idle_compaction = None
        self._hook("on_manual_compaction", "", trigger="idle")

    def receive(self, blocks: Sequence[Block]) -> None:
        """Input arrived: a user's message, attachments."""
        state = self._state
        if any(block.kind is Kind.USER for block in blocks):
            if self._user_turn_index != state.index:
                self._user_turn_index = state.index
                state.user_turns += 1
            facts = model_facts(self._conditions.model)
            if not self._conditions.keeps_thinking and facts.strips_thinking(after_tool_call=self._after_tool_call):
                state.history.remove(self._thinking_ids)
                self._thinking_ids = []
        state.arrive(blocks)
        self._filtered(blocks)

    def prepare(self) -> Sequence[Block]:
        """The blocks to send after the prefix, once the strategy has had its turn."""
        for summary in self._summaries.take_finished():
            self._hook("on_background", summary)
        self._hook("before_request")
        self._validate()
        return self._state.history.blocks

    def fetched(self, blocks: Sequence[Block]) -> None:
        """Calls and results that the coming request needs, and that no stage may touch before it."""
        self._state.arrive(blocks)
        self._state.protected_ids = {block.id for block in blocks}
        self._validate()

    def sent(self) -> None:
        """The prepared request went out."""
        self._state.mark_sent()
        self._state.caching.idle_compaction = None
        self._state.protected_ids.clear()

    def reply(self, blocks: Sequence[Block]) -> None:
        """The model answered."""
        self._state.round += 1
        self._state.reply_times_s[self._state.round] = self._conditions.now_s
        self._state.arrive(blocks)
        self._thinking_ids += [block.id for block in blocks if block.kind is _THINKING]
        self._after_tool_call = bool(blocks) and blocks[-1].kind is Kind.TOOL_CALL

    def end_round(self, results: Sequence[Block]) -> None:
        """The reply's tools have all finished, if it called any."""
        self._state.index += 1
        if results:
            self._state.arrive(results)
            self._hook("on_results", self._filtered(results))
        else:
            self._hook("on_turn_end")

    def intervene(self, stage: str, handler: Callable[[Context], None]) -> None:
        """Let the driver itself change the context, as a stage of this name would."""
        self._state.stage = stage
        handler(self._context)
        self._actions.finish()
        self._validate(may_overflow=False)

    def review(self, result: Block, *, was_cut: bool) -> None:
        """An earlier tool result has new text. The filter sees it, and so does a strategy that had cut the old one."""
        results = self._filtered([result])
        if was_cut:
            self._hook("on_results", results)

    def parts(self) -> list[object]:
        """The objects that a strategy may hold on to, and that belong to this conversation."""
        return [self._context, self._summaries.note_read]

    def counters(self) -> Counters:
        thinking_ids = [key for key in self._thinking_ids if self._state.history.get(key)]
        self._thinking_ids = thinking_ids
        return Counters(self._user_turn_index, list(thinking_ids), self._after_tool_call)

    def set_counters(self, counters: Counters) -> None:
        self._user_turn_index, self._after_tool_call = counters.user_turn_index, counters.after_tool_call
        self._thinking_ids = list(counters.thinking_ids)

    def held(self) -> dict[str, Any]:
        """What the core holds for the strategy: summaries under way, its random numbers, and the prefix that it saw."""
        random = vars(self._context).get("random")
        return {"summaries": self._summaries.background, "random": random, "prefix": self._state.prefix}

    def set_held(self, held: dict[str, Any]) -> None:
        self._summaries.background = held["summaries"]
        self._state.set_prefix(held["prefix"])
        if held["random"] is not None:
            vars(self._context)["random"] = held["random"]

    def _filtered(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """Blocks that have just arrived, as the strategy gets them. A result with an image cannot be rewritten."""
        if self._filter is None:
            return blocks
        state, passed = self._state, []
        state.stage, self._actions.trigger = FILTER, "auto"
        for block in blocks:
            if block.kind is Kind.TOOL_RESULT and block.tool and not block.media_tokens and state.history.get(block.id):
                try:
                    text = self._filter.filtered(block)
                except SimulatorError as error:
                    raise self._error(str(error)) from error.__cause__
                if text != block.text:
                    state.provenance.filtered(block, self._context.replace(block, text))
            passed.append(state.provenance.origin(block).original)
        self._actions.finish()
        return passed

    def _switch(self, setting: str) -> None:
        """Switching back restores the key, and with it any entry that is still alive."""
        *first, last = self._state.prefix
        self._state.set_prefix((*first, replace(last, key=last.key ^ hash(self._setting) ^ hash(setting))))
        self._setting = setting

    def _validate(self, *, may_overflow: bool = True) -> None:
        """Do what a provider would with the prompt as it stands."""
        state, history = self._state, self._state.history
        if may_overflow and state.prefix_tokens + history.tokens > self._conditions.window_tokens:
            self._hook("on_overflow", trigger="overflow")
        self._summaries.wait_for_those_read()
        if history.unpaired or history.is_rearranged:
            try:
                check_order(history.blocks)
            except StrategyError as error:
                raise self._error(f"invalid request: {error}") from None
        if (
            history.edited_from != NOT_EDITED
            and model_facts(self._conditions.model).checks_thinking_prefix
            and not self._strategy.server_side
        ):
            history.remove([block.id for block in history.blocks[history.edited_from :] if block.kind is _THINKING])

    def _hook(self, hook: str, *arguments: Any, trigger: Trigger = "auto") -> None:
        state, actions = self._state, self._actions
        actions.trigger = trigger
        for state.stage, handler in self._handlers[hook]:
            try:
                handler(self._context, *arguments)
            except (Exception, SystemExit) as error:
                raise self._error(f"{hook} raised\n{user_traceback(error)}") from error
            if actions.open is not None:
                actions.finish()

    def _error(self, problem: str) -> StrategyError:
        error = StrategyError(f"{self._title}, request {self._state.index}: {problem}")
        error.request_index = self._state.index
        return error
