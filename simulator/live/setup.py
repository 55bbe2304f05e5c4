"""Checking what a `Compactor` is made with, and switching off what a live agent cannot do."""

import logging
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from simulator.core.making import StrategyLike, make_live_strategy
from simulator.core.strategy import Strategy
from simulator.errors import UsageError, unknown_name
from simulator.live.files import ResultFiles
from simulator.messages import describe_tool, todo_state
from simulator.outputs import user_path
from simulator.parameters import Count, Positive, convert
from simulator.providers.cache import LIFETIMES_S
from simulator.providers.windows import FALLBACK_WINDOW_TOKENS, model_window_tokens
from simulator.transcript.model import Role, Tool

_MOST_NOTICES = 100


class ToolReading(Protocol):
    """What a tool call means. A client's reader may know its own tools better than the usual rules do."""

    def describe_call(self, call_id: str, name: str, arguments: Any) -> Tool: ...

    def state_after(self, tool: Tool, result: str) -> tuple[tuple[str, str], ...]:
        """What a successful result sets, such as the todo list."""


class UsualToolReading:
    describe_call = staticmethod(describe_tool)

    def state_after(self, tool: Tool, result: str) -> tuple[tuple[str, str], ...]:
        return todo_state(tool) if tool.role is Role.TODO else ()


@dataclass
class Setup:
    """What a `Compactor` was made with."""

    strategy: Strategy
    name: str
    model: str
    window_tokens: int
    prefix_tokens: int
    persist_dir: str | None
    ttl_s: float | None
    marks_cache: bool
    notices: list[str] = field(default_factory=list)
    secret: str = field(default_factory=lambda: secrets.token_hex(16))
    """The names of the conversation's files follow from it."""
    tools: ToolReading = field(default_factory=UsualToolReading)
    keeps_files: bool = False
    """Files stay when their results leave the history, since another branch of it may still name them."""

    @property
    def files(self) -> ResultFiles | None:
        return ResultFiles(self.persist_dir, self.secret) if self.persist_dir else None

    def set_model(self, model: str, window_tokens: int | str | None) -> None:
        if not isinstance(model, str) or not model:
            raise UsageError(f"model must be a name, not {model!r}.")
        window = convert(window_tokens, Positive | None, "window_tokens") or model_window_tokens(model)
        self.model, self.window_tokens = model, window or FALLBACK_WINDOW_TOKENS
        if window is None:
            self.notify(
                f"The window of '{model}' is unknown, so {self.window_tokens:,} is assumed; give window_tokens."
            )

    def notify(self, notice: str) -> None:
        """Each is said once, and only the latest are kept."""
        if notice not in self.notices:
            self.notices[:] = [*self.notices[1 - _MOST_NOTICES :], notice]
            logging.getLogger("simulator").warning("%s", notice)


def make_setup(
    given: StrategyLike,
    params: Mapping[str, Any],
    model: str,
    window_tokens: int | str | None,
    prefix_tokens: int | str,
    persist_dir: str | os.PathLike[str] | None,
    ttl: str | None,
    *,
    marks_cache: bool,
) -> Setup:
    name, strategy = make_live_strategy(given, params)
    if ttl is not None and ttl not in LIFETIMES_S:
        raise unknown_name("cache lifetime", ttl, LIFETIMES_S)
    folder = persist_dir or next((value for key, value in params.items() if key.endswith("persist_dir")), None)
    setup = Setup(
        strategy,
        name,
        model,
        FALLBACK_WINDOW_TOKENS,
        convert(prefix_tokens, Count, "prefix_tokens"),
        str(user_path(folder)) if folder else None,
        LIFETIMES_S[ttl] if ttl else None,
        marks_cache,
    )
    setup.set_model(model, window_tokens)
    _switch_off_cache_edits(setup.strategy, "", setup)
    return setup


def _switch_off_cache_edits(strategy: Strategy, path: str, setup: Setup) -> None:
    if not getattr(strategy, "enabled", True):
        return
    if (switch := strategy.cache_edit_switch) and getattr(strategy, switch):
        strategy.set(switch, False)
        setup.notify(f"Cache edits are off, since no public API offers them. Measure with --set {path}{switch}=false.")
    for name, part in strategy.parts().items():
        if isinstance(part, Strategy):
            _switch_off_cache_edits(part, f"{path}{name}.", setup)
