"""The strategy interface."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from simulator.core.client_controls import ClientControls, ClientSetting
from simulator.core.context import CompactionPlan, Context, Handler
from simulator.core.summaries import Summary
from simulator.errors import UsageError
from simulator.filtering.stage import FILTER, FILTER_KEYS, Filter
from simulator.parameters import Configurable
from simulator.transcript.model import Block, RecordedClearing, RecordedCompaction, RecordedEdit, Session

NO_FILTER = "{name} repeats the recorded sizes, so a filter cannot change its bill; put the filter on `client`."


class Strategy(Configurable):
    """Override the hooks that you need. Each conversation gets its own deep copy."""

    sees_future: ClassVar[bool] = False
    """Grants `context.recording` and `on_recorded`."""
    server_side: ClassVar[bool] = False
    """Edits made by the provider do not invalidate later thinking blocks."""
    cache_edit_switch: ClassVar[str | None] = None
    """The parameter that turns its cache edits on. A live agent sets it to false."""
    threshold_parameter: ClassVar[str | None] = None
    """For a built-in: the parameter that `context.mark_threshold` can vouch for."""
    optional_parameters: ClassVar[tuple[str, ...]] = ()
    """For a built-in: the parameters, None by default, that `without_effect` can vouch for."""
    client_controls: ClassVar[ClientControls | None] = None
    """For a preset: what its real client's settings can express."""
    takes_filter: ClassVar[bool] = True
    """False for a strategy under which a filter of tool output could not change the bill."""
    __filter = None

    def set(self, key: str, value: object) -> None:
        """Beside its own parameters, every strategy takes those of a filter, and gains that stage with the first."""
        if key in FILTER_KEYS and self.__filter is None and key not in self.parameters():
            if not self.takes_filter:
                raise UsageError(NO_FILTER.format(name=type(self).__name__))
            self.__filter = Filter()
        if key in FILTER_KEYS and self.__filter is not None:
            self.__filter.set(key.partition(".")[2], value)
        else:
            super().set(key, value)

    def calls_users_code(self) -> bool:
        return self._output_filter() is not None

    def on_start(self, context: Context) -> None:
        """The conversation begins. Set up state here, in attributes whose names start with `_`."""

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        """A round's tool results have all arrived."""

    def before_request(self, context: Context) -> None:
        """A request is about to be sent."""

    def on_turn_end(self, context: Context) -> None:
        """The model replied without calling a tool."""

    def on_overflow(self, context: Context) -> None:
        """The provider refused the request as too long. It is retried once."""

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        """The user asked for a compaction, or a pause set off the one that `context.compact_if_idle` planned."""

    def on_resume(self, context: Context) -> None:
        """The client restarted on the stored session."""

    def on_background(self, context: Context, summary: Summary) -> None:
        """A background summary finished. Called just before the next `before_request`."""

    def before_compaction(self, context: Context, plan: CompactionPlan) -> None:
        """Some stage called `context.plan_compaction`."""

    def after_compaction(self, context: Context, summary: Block) -> None:
        """Some stage called `context.compact`."""

    def on_recorded(self, context: Context, edit: RecordedCompaction | RecordedClearing | RecordedEdit) -> None:
        """The recorded client changed its context here. Needs `sees_future`."""

    def for_session(self, session: Session) -> "Strategy":
        """The strategy that replays this session in its place. Needs `sees_future`."""
        return self

    def session_to_replay(self, session: Session) -> Session:
        """A changed copy of the session, for settings that act before any hook, such as a subagent's model.

        Needs `sees_future`. `for_session` is given the session as it was recorded.
        """
        return session

    def without_effect(self, session: Session, longest_pause_s: float) -> Mapping[str, int | str]:
        """The `optional_parameters` that could be set without changing the replay that has just ended.

        Each comes with the least number, or the one word, for which that holds; 0 allows any value.
        `longest_pause_s` is between two turns of that replay.
        """
        return {}

    def client_setting(self, window_tokens: int, ttl: str | None = None) -> ClientSetting | None:
        """How to make the real client behave like this, where it can be told to. Sweeps print it."""
        return None

    def _output_filter(self) -> Filter | None:
        return self.__filter if self.__filter and self.__filter.calls_users_code() else None

    def _leaves(self, path: str) -> Iterator[tuple[str, Configurable, str]]:
        yield from super()._leaves(path)
        if self.__filter is not None:
            yield from self.__filter._leaves(f"{path}{FILTER}.")

    def _handlers(self, hook: str, name: str) -> list[Handler]:
        return self._own_handlers(hook, name)

    def _own_handlers(self, hook: str, name: str) -> list[Handler]:
        return [] if getattr(type(self), hook) is getattr(Strategy, hook) else [(name, getattr(self, hook))]


class Stage(Strategy):
    """A strategy meant for a pipeline, where it can be switched off."""

    enabled: bool = True
    """Whether the stage runs."""

    def _handlers(self, hook: str, name: str) -> list[Handler]:
        return self._own_handlers(hook, name) if self.enabled else []


class Pipeline(Strategy):
    """Stages are parameters, and run in the order declared. A hook that you override replaces theirs."""

    def run_stage(self, context: Context, name: str, hook: str = "before_request", *arguments: Any) -> None:
        """Run one stage's hook, from a hook that you override."""
        for stage, handler in getattr(self, name)._handlers(hook, name):
            with context.acting_as(stage):
                handler(context, *arguments)

    def _own_handlers(self, hook: str, name: str) -> list[Handler]:
        return super()._own_handlers(hook, name) or [
            handler
            for stage_name, stage in self.parts().items()
            if isinstance(stage, Strategy)
            for handler in stage._handlers(hook, stage_name)
        ]


HOOKS = tuple(name for name in vars(Strategy) if name.startswith(("on_", "before_", "after_")))
