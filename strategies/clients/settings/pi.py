"""pi's settings."""

from collections.abc import Sequence

from simulator import OwnSettings, model_window_tokens
from strategies.clients.settings.base import ClientSettings, Model, compaction_switch, number, value_of
from strategies.clients.settings.files import Values, user_file

_OVERRIDES = ("compaction", "modelOverrides")
_LIFETIME = ("env", "PI_CACHE_RETENTION")
_RETENTIONS = {"5m": "short", "1h": "long"}


class PiSettings(ClientSettings):
    client = "pi"
    project_files = (".pi/settings.json",)
    threshold_switches = (compaction_switch("compaction", "enabled"),)

    def user_files(self) -> tuple[str, ...]:
        return (user_file("PI_CODING_AGENT_DIR", "~/.pi/agent", "settings.json"),)

    def threshold_values(self, threshold_tokens: int, models: Sequence[Model]) -> Values:
        # One `reserveTokens` for all would mean another threshold on each window.
        return {
            (*_OVERRIDES, f"{model.provider_name}/{model.id}", "reserveTokens"): model.window_tokens - threshold_tokens
            for model in models
            if model.compacts_after(threshold_tokens)
        }

    def threshold_remark(self, threshold_tokens: int) -> str | None:
        return "pi takes the room to keep free: each model's window less that size."

    def threshold_in(self, own: OwnSettings) -> int | None:
        """Only a reserve for each model can mean one size on all. Any other is left to the sessions to show."""
        thresholds = {
            (model_window_tokens(entry.key[2].partition("/")[2]) or 0) - round(number(value_of(own, *entry.key)) or 0)
            for entry in own.entries
            if entry.key[:2] == _OVERRIDES and entry.key[3:] == ("reserveTokens",)
        }
        return max(thresholds.pop(), 0) or None if len(thresholds) == 1 else None

    def lifetime_values(self, ttl: str, models: Sequence[Model]) -> Values:
        return {_LIFETIME: _RETENTIONS[ttl]}

    def lifetime_in(self, own: OwnSettings) -> str | None:
        return next((ttl for ttl, retention in _RETENTIONS.items() if retention == value_of(own, *_LIFETIME)), None)
