"""Gemini CLI's settings."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from simulator import OwnSettings
from strategies.clients.settings.base import ClientSettings, Model, OutputLimit, number, value_of
from strategies.clients.settings.files import Values, user_file
from strategies.stages.clip import ran_in_shell

_THRESHOLD = ("model", "compressionThreshold")
_WINDOW_TOKENS = 1_048_576
_SHELL_CHARS = 10_000


class GeminiSettings(ClientSettings):
    client = "gemini-cli"
    managed_files = (
        "/etc/gemini-cli/settings.json",
        "/Library/Application Support/GeminiCli/settings.json",
        "C:/ProgramData/gemini-cli/settings.json",
    )
    json_dialect = "comments"
    project_files = (".gemini/settings.json",)
    output_limits = (
        OutputLimit(
            "shell output",
            f"Cut shell output to {_SHELL_CHARS:,} characters",
            ("tools", "truncateToolOutputThreshold"),
            _SHELL_CHARS,
            {"setting.shell_chars": _SHELL_CHARS},
            lambda result: ran_in_shell(result) and len(result.text) > _SHELL_CHARS,
        ),
    )
    preset_parameters: ClassVar[Mapping[str, str]] = {"shell_chars": "clip.limit"}
    compact_command, clear_command = "/compress", "/clear"

    def user_files(self) -> tuple[str, ...]:
        return (user_file("GEMINI_CLI_HOME", "~", ".gemini/settings.json"),)

    def threshold_values(self, threshold_tokens: int, models: Sequence[Model]) -> Values:
        return {_THRESHOLD: round(threshold_tokens / _WINDOW_TOKENS, 6)}

    def threshold_remark(self, threshold_tokens: int) -> str | None:
        return f"Gemini CLI takes the size as a share of its window of {_WINDOW_TOKENS:,} tokens."

    def threshold_in(self, own: OwnSettings) -> int | None:
        share = number(value_of(own, *_THRESHOLD)) or 0
        return int(round(share * _WINDOW_TOKENS, -1)) or None  # Six digits of a share fix it to within a token.
