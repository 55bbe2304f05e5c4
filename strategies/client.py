from typing import ClassVar

from simulator import Session, Strategy
from strategies.clients.controls import ClientPreset
from strategies.presets.claude_code import ClaudeCode
from strategies.presets.codex import Codex
from strategies.presets.gemini_cli import GeminiCli
from strategies.presets.opencode import OpenCode
from strategies.presets.pi import Pi
from strategies.recorded import Recorded
from strategies.stages.lifetime import Lifetime

_PRESETS: dict[str | None, type[ClientPreset]] = {
    preset.client_controls.client: preset for preset in (ClaudeCode, Codex, GeminiCli, OpenCode, Pi)
}


class Client(Strategy):
    """For each session, its own client's preset with the settings that it shows; `recorded` where there is none."""

    sees_future: ClassVar[bool] = True

    cache: Lifetime = Lifetime()

    def for_session(self, session: Session) -> Strategy:
        preset = _PRESETS.get(session.client)
        if preset is None:
            return Recorded()
        controls = preset.client_controls
        parameters = dict(controls.in_force(session).parameters)
        if self.cache.enabled and self.cache.ttl in controls.lifetimes:
            parameters["cache.ttl"] = self.cache.ttl
        return preset().with_parameters(parameters)
