"""Claude Code's settings."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import structs

from simulator import Conversation, HabitChange, HabitSigns, OwnSettings, Role, Session, model_facts
from strategies.clients import optional_parts
from strategies.clients.settings.base import (
    ClientSettings,
    Model,
    OutputLimit,
    Switch,
    compaction_switch,
    is_on,
    number,
    value_of,
)
from strategies.clients.settings.files import Key, Values, user_file
from strategies.stages.budget import Budget
from strategies.stages.output_limits import is_from_mcp

RESERVE_TOKENS = 33_000
"""The client compacts this far below the window that it is given."""
_LOWEST_WINDOW_TOKENS = 100_000
_TOKENS_PER_PERCENT = 800
"""One percent of the lowest window, less the 20,000 tokens that the percentage leaves out."""
_PERCENTAGE = ("env", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")

_WINDOW = ("env", "CLAUDE_CODE_AUTO_COMPACT_WINDOW")
_LIFETIME = ("env", "CLAUDE_CODE_PROMPT_CACHE_TTL")
_FORCED_5M = ("env", "FORCE_PROMPT_CACHING_5M")
_SUBAGENT_MODEL = ("env", "CLAUDE_CODE_SUBAGENT_MODEL")
_SUMMARY_TOKENS = 20_000
_SMALL_MODEL, _SMALL_MODEL_ROOM_TOKENS = "claude-haiku-4-5", 200_000 - RESERVE_TOKENS
_SHELL_CHARS, _READ_TOKENS, _MCP_TOKENS = 10_000, 10_000, 5000


class ClaudeSettings(ClientSettings):
    client = "claude-code"
    managed_files = (
        "/etc/claude-code/managed-settings.json",
        "/Library/Application Support/ClaudeCode/managed-settings.json",
        "C:/Program Files/ClaudeCode/managed-settings.json",
    )
    project_files = (".claude/settings.local.json", ".claude/settings.json")
    files_hold_variables = True
    threshold_switches = (
        compaction_switch("autoCompactEnabled"),
        compaction_switch("env", "DISABLE_AUTO_COMPACT"),
        compaction_switch("env", "DISABLE_COMPACT")._replace(holds_from_shell=True),
        Switch(_PERCENTAGE, lambda value: (number(value) or 100) < 100, "100", "would make it compact sooner"),
    )
    threshold_resets: ClassVar[Mapping[Key, Any]] = {_PERCENTAGE: "100"}
    lifetime_switches = (
        Switch(_FORCED_5M, is_on, "0", "overrides any lifetime"),
        Switch(("env", "DISABLE_PROMPT_CACHING"), is_on, "0", "switches the cache off"),
    )
    output_limits = (
        OutputLimit(
            "shell output",
            f"Preview shell output over {_SHELL_CHARS:,} characters",
            ("env", "BASH_MAX_OUTPUT_LENGTH"),
            str(_SHELL_CHARS),
            {"setting.shell_chars": _SHELL_CHARS},
            lambda result: result.role is Role.SHELL and len(result.text) > _SHELL_CHARS,
            other_keys=(("bashOutputMaxChars",),),
        ),
        OutputLimit(
            "file reads",
            f"Limit each file read to {_READ_TOKENS:,} tokens",
            ("env", "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS"),
            str(_READ_TOKENS),
            {"setting.read_tokens": _READ_TOKENS},
            lambda result: result.role is Role.READ and result.tokens > _READ_TOKENS,
        ),
        OutputLimit(
            "MCP output",
            f"Limit each MCP result to {_MCP_TOKENS:,} tokens",
            ("env", "MAX_MCP_OUTPUT_TOKENS"),
            str(_MCP_TOKENS),
            {"setting.mcp_tokens": _MCP_TOKENS},
            lambda result: is_from_mcp(result) and result.tokens > _MCP_TOKENS,
        ),
    )
    preset_parameters: ClassVar[Mapping[str, str]] = {
        "shell_chars": "budget.shell_chars",
        "read_tokens": "limits.read_tokens",
        "mcp_tokens": "limits.mcp_tokens",
    }
    # From the client's changelog and documentation. 2.1.75 is the first package that holds the window's name.
    least_versions: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys((_WINDOW[1], _PERCENTAGE[1], "DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"), "2.1.75"),
        **dict.fromkeys((_LIFETIME[1], _FORCED_5M[1], "DISABLE_PROMPT_CACHING"), "2.1.242"),
        **dict.fromkeys((_SUBAGENT_MODEL[1], "CLAUDE_CODE_SUBAGENT_MODEL_FORCE"), "2.1.257"),
        "skillOverrides": "2.1.129",
    }
    clear_command = "/clear"

    def user_files(self) -> tuple[str, ...]:
        return (user_file("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),)

    def expressible(self, threshold_tokens: int) -> int:
        if threshold_tokens + RESERVE_TOKENS >= _LOWEST_WINDOW_TOKENS:
            return threshold_tokens
        return max(threshold_tokens // _TOKENS_PER_PERCENT, 1) * _TOKENS_PER_PERCENT

    def threshold_values(self, threshold_tokens: int, models: Sequence[Model]) -> Values:
        """A window means one size on every model. A percentage alone does not, so it never stands alone."""
        if (window_tokens := threshold_tokens + RESERVE_TOKENS) >= _LOWEST_WINDOW_TOKENS:
            return {_WINDOW: str(window_tokens)}
        return {_WINDOW: str(_LOWEST_WINDOW_TOKENS), _PERCENTAGE: str(threshold_tokens // _TOKENS_PER_PERCENT)}

    def threshold_remark(self, threshold_tokens: int) -> str | None:
        if (window_tokens := threshold_tokens + RESERVE_TOKENS) < _LOWEST_WINDOW_TOKENS:
            return f"The window cannot be below {_LOWEST_WINDOW_TOKENS}, so a percentage makes up the rest."
        return f"It says {window_tokens} because Claude Code compacts {RESERVE_TOKENS:,} tokens below that number."

    def threshold_in(self, own: OwnSettings) -> int | None:
        if window_tokens := number(value_of(own, *_WINDOW)):
            window_tokens = max(window_tokens, _LOWEST_WINDOW_TOKENS)
        elif (window_tokens := number(value_of(own, "autoCompactWindow")) or 0) < _LOWEST_WINDOW_TOKENS:
            return None  # The client ignores a smaller one in this key.
        share = min(number(value_of(own, *_PERCENTAGE)) or 100, 100) / 100
        return round(min(share * (window_tokens - _SUMMARY_TOKENS), window_tokens - RESERVE_TOKENS))

    def lifetime_values(self, ttl: str, models: Sequence[Model]) -> Values:
        return {_LIFETIME: ttl}

    def lifetime_in(self, own: OwnSettings) -> str | None:
        strongest_first = (
            is_on(value_of(own, *_FORCED_5M)) and "5m",
            value_of(own, *_LIFETIME),
            value_of(own, "promptCacheTtl"),
            is_on(value_of(own, "env", "ENABLE_PROMPT_CACHING_1H")) and "1h",
        )
        return next((ttl for ttl in strongest_first if ttl in ("5m", "1h")), None)

    def habit_signs(self, session: Session) -> HabitSigns:
        applicable = super().habit_signs(session).applicable
        applicable += ("subagents",) * any(map(_fits_small_model, session.conversations))
        applicable += ("measured sizes",) * optional_parts.rests_on_measured_sizes(session)
        return HabitSigns(applicable, optional_parts.sent_in(session), optional_parts.used_in(session))

    def habit_changes(self, signs: Sequence[HabitSigns], own: Sequence[OwnSettings]) -> list[HabitChange]:
        changes = [*self._without_unused_parts(signs, own), *super().habit_changes(signs, own)]
        is_moved = own and all("haiku" in str(value_of(one, *_SUBAGENT_MODEL)) for one in own)
        if any("subagents" in one.applicable for one in signs) and not is_moved:
            values: Values = {_SUBAGENT_MODEL: _SMALL_MODEL, ("env", "CLAUDE_CODE_SUBAGENT_MODEL_FORCE"): "1"}
            setting = self.edit(values, {"setting.subagent_model": _SMALL_MODEL}, own)
            action = f"Run subagents on {_SMALL_MODEL}"
            assumption = "the same work and quality, which is not measured"
            changes.append(HabitChange("subagents", action, setting, assumption, is_harmless=True))
        return changes

    def _without_unused_parts(self, signs: Sequence[HabitSigns], own: Sequence[OwnSettings]) -> list[HabitChange]:
        sent = {part for one in signs for part in one.sent}
        unused = optional_parts.unused(sent, {part for one in signs for part in one.used})
        parts = [part for part in unused if not (own and all(_is_switched_off(part, one) for one in own))]
        if not parts:
            return []
        values: Values = {}
        for key, value in map(_switching_off, parts):
            values[key] = [*values.get(key, ()), *value] if isinstance(value, list) else value
        is_measured = any("measured sizes" in one.applicable for one in signs) and "tool:" in " ".join(parts)
        return [
            HabitChange(
                "unused parts",
                f"Stop sending {optional_parts.counted(parts)} that the agent never called",
                self.edit(values, {"setting.without": ",".join(parts)}, own),
                "the tool sizes measured on Claude Code 2.1.358" * is_measured,
                tuple(parts),
                is_harmless=True,
            )
        ]

    def as_set(self, session: Session, setting: Mapping[str, Any]) -> Session:
        if parts := setting["without"]:
            session = optional_parts.without(session, parts)
        if model := setting["subagent_model"]:
            moved = [_on_model(one, model) if _fits_small_model(one) else one for one in session.conversations]
            session = structs.replace(session, conversations=moved)
        return session

    def without_effect(self, session: Session) -> dict[str, int]:
        results = [result for one in session.conversations for step in one.steps for result in step.results]
        least = {
            "shell_chars": max((len(result.text) for result in results if result.role is Role.SHELL), default=0),
            "read_tokens": max((result.tokens for result in results if result.role is Role.READ), default=0),
            "mcp_tokens": max((result.tokens for result in results if is_from_mcp(result)), default=0),
        }
        if least["shell_chars"] > Budget().shell_chars:  # A higher limit would let through what the usual one cuts.
            del least["shell_chars"]
        return least if any(map(_fits_small_model, session.conversations)) else least | {"subagent_model": 0}


def _switching_off(part: str) -> tuple[tuple[str, ...], Any]:
    """The key and value that keep a part out of the prompt. The client joins the lists of all its files."""
    kind, _, name = part.partition(":")
    if kind == "skill":
        return ("skillOverrides", name), "user-invocable-only"  # The user can still call it with a slash.
    if kind == "server":
        return ("deniedMcpServers",), [{"serverName": name}]
    return ("permissions", "deny"), [name]


def _is_switched_off(part: str, own: OwnSettings) -> bool:
    key, value = _switching_off(part)
    present = [entry.value for entry in own.entries if entry.key == key]
    if part == "tool:Workflow" and value_of(own, "disableWorkflows"):
        return True
    return (
        any(isinstance(one, list) and value[0] in one for one in present) if isinstance(value, list) else any(present)
    )


def _fits_small_model(conversation: Conversation) -> bool:
    """Whether this is a subagent on a larger Claude model, whose prompts the small model has room for."""
    facts = model_facts(conversation.steps[0].model)
    if conversation.agent_id is None or not facts.is_claude or facts.family == "haiku":
        return False
    return all((step.prompt_tokens or 0) <= _SMALL_MODEL_ROOM_TOKENS for step in conversation.steps)


def _on_model(conversation: Conversation, model: str) -> Conversation:
    return structs.replace(conversation, steps=[structs.replace(step, model=model) for step in conversation.steps])
