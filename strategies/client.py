from typing import ClassVar, Literal

from simulator import Configurable, Count, Positive, Session, Strategy
from simulator.messages import LIFETIMES_S
from strategies.clients.controls import ClientPreset
from strategies.presets.claude_code import ClaudeCode
from strategies.presets.codex import Codex
from strategies.presets.gemini_cli import GeminiCli
from strategies.presets.opencode import OpenCode
from strategies.presets.pi import Pi
from strategies.recorded import Recorded
from strategies.stages.after_break import AfterBreak
from strategies.stages.lifetime import Lifetime
from strategies.stages.plug_in import PlugIn

_OFF = "off"
_PRESETS: dict[str | None, type[ClientPreset]] = {
    preset.client_controls.client: preset for preset in (ClaudeCode, Codex, GeminiCli, OpenCode, Pi)
}


class Setting(Configurable):
    """What a user can change in a client. A client that has no such setting ignores it."""

    threshold: Count | None = None
    """Compact at this size, or with 0 where the client does by default. Without it, as each session shows."""
    shell_chars: Positive | None = None
    """The limit on shell output, in Claude Code and Gemini CLI."""
    read_tokens: Positive | None = None
    """The limit on a file read, in Claude Code."""
    mcp_tokens: Positive | None = None
    """The limit on an MCP result, in Claude Code."""
    output_bytes: Positive | None = None
    """The limit on any tool result, in Codex, which counts four bytes as a token."""
    without: tuple[str, ...] = ()
    """What Claude Code no longer sends: a list of tool:NAME, server:NAME and skill:NAME."""
    subagent_model: str | None = None
    """The model of Claude Code's subagents, which are taken to do the same work in as many tokens."""
    after_break: Literal["compact", "clear"] | None = None
    """What the user does first on coming back to a large context after an hour."""
    plugin: str | None = None
    """The strategy that a plug-in runs in Claude Code or pi, or `off`. Without it, `adaptive` where ours cut."""
    plugin_params: tuple[str, ...] = ()
    """That strategy's parameters, as a list of KEY=VALUE."""

    def calls_users_code(self) -> bool:
        return (
            self.plugin not in (None, _OFF)
            and PlugIn(strategy=self.plugin, params=self.plugin_params).calls_users_code()
        )


class Client(Strategy):
    """For each session, its own client's preset with the settings that it shows; `recorded` where there is none."""

    sees_future: ClassVar[bool] = True
    threshold_parameter: ClassVar[str] = "setting.threshold"
    optional_parameters: ClassVar[tuple[str, ...]] = (
        *(f"setting.{name}" for name in ("shell_chars", "read_tokens", "mcp_tokens", "subagent_model", "after_break")),
        "cache.ttl",
    )

    cache: Lifetime = Lifetime()
    setting: Setting = Setting()

    def for_session(self, session: Session) -> Strategy:
        preset = _PRESETS.get(session.client)
        if preset is None:
            return Recorded()
        controls = preset.client_controls
        parameters = dict(controls.in_force(session).parameters)
        if self.cache.enabled and self.cache.ttl in controls.lifetimes:
            parameters["cache.ttl"] = self.cache.ttl
        if (threshold_tokens := self.setting.threshold) is not None:
            parameters = {key: value for key, value in parameters.items() if key not in controls.lifted}
            parameters[controls.threshold_parameter] = threshold_tokens or None
        given = self.setting.parameters()
        parameters |= {key: given[name] for name, key in controls.settings.preset_parameters.items() if given[name]}
        if controls.has_plug_ins and (plugin := self.setting.plugin):
            parameters |= {"plugin.strategy": None if plugin == _OFF else plugin}
            parameters |= {"plugin.params": self.setting.plugin_params}
        if session.is_headless and parameters.get("plugin.strategy"):
            parameters["plugin.between_turns"] = False
        return preset().with_parameters(parameters | {"after_break.action": self.setting.after_break})

    def session_to_replay(self, session: Session) -> Session:
        preset = _PRESETS.get(session.client)
        return preset.client_controls.settings.as_set(session, self.setting.parameters()) if preset else session

    def without_effect(self, session: Session, longest_pause_s: float) -> dict[str, int | str]:
        preset = _PRESETS.get(session.client)
        least = preset.client_controls.settings.without_effect(session) if preset else {}
        least |= {"after_break": 0} if longest_pause_s < AfterBreak().minutes * 60 else {}
        found: dict[str, int | str] = {f"setting.{name}": value for name, value in least.items()}
        if preset is ClaudeCode:
            recorded_s = {step.ttl_s for step in session.conversations[0].steps}
            if same := [name for name, seconds in LIFETIMES_S.items() if recorded_s == {seconds}]:
                found["cache.ttl"] = same[0]
        return found
