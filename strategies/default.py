from typing import ClassVar

from simulator import ClientSetting, Pipeline
from strategies.presets.claude_code import ClaudeCode
from strategies.stages.auto_compact import AutoCompact
from strategies.stages.budget import Budget
from strategies.stages.hooks import Hooks
from strategies.stages.idle_compact import IdleCompact
from strategies.stages.microcompact import Microcompact
from strategies.stages.reactive import Reactive
from strategies.stages.restore import Restore
from strategies.stages.session_memory import SessionMemory

_CLIENT_WINDOWS_TOKENS = range(100_000, 1_000_001)


class Default(Pipeline):
    """Claude Code as published: persist large results, clear old ones after an idle hour, summarise near the window."""

    threshold_parameter: ClassVar[str] = "auto_compact.threshold"

    budget: Budget = Budget()
    microcompact: Microcompact = Microcompact()
    auto_compact: AutoCompact = AutoCompact()
    idle_compact: IdleCompact = IdleCompact(enabled=False)
    memory: SessionMemory = SessionMemory()
    restore: Restore = Restore()
    reactive: Reactive = Reactive()
    hooks: Hooks = Hooks()

    def client_setting(self, window_tokens: int, ttl: str | None = None) -> ClientSetting | None:
        if self.with_parameters({"auto_compact.threshold": None}).parameters() != Default().parameters():
            return None  # The client has no setting for the other parameters.
        threshold_tokens = self.auto_compact.threshold_tokens(window_tokens)
        is_changed = threshold_tokens != AutoCompact().threshold_tokens(window_tokens)
        if is_changed and window_tokens not in _CLIENT_WINDOWS_TOKENS:
            return None
        return ClaudeCode.client_controls.setting_on_any_model(
            threshold_tokens if is_changed else None, ttl, window_tokens
        )
