"""Codex's settings."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from simulator import OwnSettings
from strategies.clients.settings.base import ClientSettings, Model, OutputLimit, number, value_of
from strategies.clients.settings.files import Values, user_file

_THRESHOLD = "model_auto_compact_token_limit"
_OUTPUT_TOKENS, _BYTES_PER_TOKEN = 4000, 4


class CodexSettings(ClientSettings):
    client = "codex"
    managed_files = ("/etc/codex/managed_config.toml",)
    project_files = (".codex/config.toml",)
    output_limits = (
        OutputLimit(
            "tool output",
            f"Limit each tool result to {_OUTPUT_TOKENS:,} tokens",
            ("tool_output_token_limit",),
            _OUTPUT_TOKENS,
            {"setting.output_bytes": _OUTPUT_TOKENS * _BYTES_PER_TOKEN},
            lambda result: len(result.text) > _OUTPUT_TOKENS * _BYTES_PER_TOKEN,
        ),
    )
    preset_parameters: ClassVar[Mapping[str, str]] = {"output_bytes": "clip.limit"}

    def user_files(self) -> tuple[str, ...]:
        return (user_file("CODEX_HOME", "~/.codex", "config.toml"),)

    def threshold_values(self, threshold_tokens: int, models: Sequence[Model]) -> Values:
        return {(_THRESHOLD,): threshold_tokens}

    def threshold_in(self, own: OwnSettings) -> int | None:
        return round(number(value_of(own, _THRESHOLD)) or 0) or None
