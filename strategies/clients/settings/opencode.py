"""OpenCode's settings, which are written for each model."""

from collections.abc import Sequence

from simulator import OwnSettings, client_facts, model_facts
from strategies.clients.settings.base import ClientSettings, Model, Switch, compaction_switch, number, value_of
from strategies.clients.settings.files import Values, user_file

_RESERVE_TOKENS = client_facts("opencode").reserve_tokens
_INPUT_RESERVE_TOKENS = 20_000
_OUTPUT_TOKENS = 64_000
_RESERVED = ("compaction", "reserved")


class OpenCodeSettings(ClientSettings):
    client = "opencode"
    json_dialect = "comments and last commas"
    project_files = (".opencode/opencode.jsonc", ".opencode/opencode.json", "opencode.jsonc", "opencode.json")
    threshold_switches = (
        compaction_switch("compaction", "auto"),
        compaction_switch("env", "OPENCODE_DISABLE_AUTOCOMPACT"),
        Switch(_RESERVED, lambda value: value != _INPUT_RESERVE_TOKENS, _INPUT_RESERVE_TOKENS, "would move the size"),
    )

    def user_files(self) -> tuple[str, ...]:
        return tuple(user_file("XDG_CONFIG_HOME", "~/.config", f"opencode/opencode.{end}") for end in ("jsonc", "json"))

    def threshold_values(self, threshold_tokens: int, models: Sequence[Model]) -> Values:
        # An input limit in OpenCode's catalogue would outrank `context`, so both are set.
        limits = {
            "context": threshold_tokens + _RESERVE_TOKENS,
            "input": threshold_tokens + _INPUT_RESERVE_TOKENS,
            "output": _OUTPUT_TOKENS,
        }
        return {
            (*_key_of(model), "limit", name): tokens
            for model in models
            if model.compacts_after(threshold_tokens)
            for name, tokens in limits.items()
        }

    def threshold_remark(self, threshold_tokens: int) -> str | None:
        return f"OpenCode compacts {_INPUT_RESERVE_TOKENS:,} tokens below a model's input limit."

    def threshold_in(self, own: OwnSettings) -> int | None:
        reserves = {"input": number(value_of(own, *_RESERVED)) or _INPUT_RESERVE_TOKENS, "context": _RESERVE_TOKENS}
        for name, reserve_tokens in reserves.items():
            if limits := {
                number(value_of(own, *entry.key)) for entry in own.entries if entry.key[4:] == ("limit", name)
            }:
                # Different limits on different models are no single threshold, and are left to the sessions to show.
                return max(round((limits.pop() or 0) - reserve_tokens), 0) or None if len(limits) == 1 else None
        return None

    def lifetime_values(self, ttl: str, models: Sequence[Model]) -> Values:
        return {
            (*_key_of(model), "options", "cacheControl", name): value
            for model in models
            if model_facts(model.id).is_claude
            for name, value in (("type", "ephemeral"), ("ttl", ttl))
        }

    def lifetime_in(self, own: OwnSettings) -> str | None:
        lifetimes = (entry.value for entry in own.entries if entry.key[-2:] == ("cacheControl", "ttl"))
        return next((ttl for ttl in lifetimes if ttl in ("5m", "1h")), None)


def _key_of(model: Model) -> tuple[str, ...]:
    return "provider", model.provider_name, "models", model.id
