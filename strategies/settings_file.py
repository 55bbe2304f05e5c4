"""`--settings FILE`: the `compact` object of a settings.json, as parameters of `funnel`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from simulator import InputError, SourceFile, UsageError, load_object, unknown_name
from strategies.funnel import Funnel

_PARAMETERS = {
    "toolResultBudget": {
        "maxResultSizeChars": "budget.max_chars",
        "maxMessageAggregateChars": "budget.round_chars",
        "previewBytes": "budget.preview_bytes",
        "persistDir": "budget.persist_dir",
    },
    "snip": {
        "enabled": "snip.enabled",
        "truncateToolOutputOverChars": "snip.over_chars",
        "keepFirstChars": "snip.keep_chars",
        "mergeSimilarAssistantMessages": "snip.merge_similar",
    },
    "microCompact": {
        "enabled": "microcompact.enabled",
        "timeWindowMinutes": "microcompact.idle_minutes",
        "useCacheEdits": "microcompact.cached",
        "placeholder": "microcompact.placeholder",
    },
    "contextCollapse": {
        "enabled": "collapse.enabled",
        "segmentSizeTokens": "collapse.segment_tokens",
        "async": "collapse.background",
    },
    "autoCompact": {
        "enabled": "auto_compact.enabled",
        "contextWindowTokens": "auto_compact.window",
        "summaryReserveTokens": "auto_compact.summary_reserve",
        "safetyBufferTokens": "auto_compact.buffer",
        "triggerRatio": "auto_compact.trigger_ratio",
        "circuitBreakerFailures": "auto_compact.max_failures",
    },
}


def read_settings(path: Path, strategies: Sequence[Any]) -> dict[str, Any]:
    """The parameters that the file changes, each addressed to the funnels among `strategies` and to no other."""
    funnels = dict(_funnels(strategies))
    try:
        document = SourceFile(path.expanduser(), path.name).document(dict[str, Any])
        values = {
            f"{name}.{parameter}": value
            for name, funnel in funnels.items()
            for parameter, value in _changes(document.get("compact", {}), funnel)
        }
    except (InputError, UsageError) as error:
        raise InputError(f"{path}: {error}") from None
    if "compact" not in document:
        _warn(f"{path} has no `compact` object, so it changes nothing.")
    elif not funnels:
        raise UsageError(f"The `compact` object of {path} configures `funnel` only; add --strategy funnel.")
    if document.get("hooks"):
        _warn(f"The shell commands under `hooks` in {path} are never run; use --hook file.py:function.")
    return dict(sorted(values.items()))


def _funnels(strategies: Sequence[Any]) -> Iterator[tuple[str, Funnel]]:
    for strategy in strategies:
        if strategy in ("funnel", "all"):
            yield "funnel", Funnel()
        elif ":" in strategy and isinstance(found := load_object(strategy), type) and issubclass(found, Funnel):
            yield strategy.rpartition(":")[2], found()


def _changes(compact: Any, funnel: Funnel) -> Iterator[tuple[str, Any]]:
    defaults = funnel.parameters()
    for group, keys in _object(compact, "compact").items():
        if group not in _PARAMETERS:
            raise unknown_name("key in compact:", group, _PARAMETERS)
        for key, value in _object(keys, f"compact.{group}").items():
            if key not in _PARAMETERS[group]:
                raise unknown_name(f"key in compact.{group}:", key, _PARAMETERS[group])
            parameter = _PARAMETERS[group][key]
            try:
                funnel.set(parameter, value)
            except UsageError as error:
                raise UsageError(str(error).replace(parameter, f"compact.{group}.{key}")) from None
            if funnel.parameters()[parameter] != defaults[parameter]:
                yield parameter, value


def _object(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"`{name}` must be an object.")
    return value


def _warn(text: str) -> None:
    print(f"simulate: warning: {text}", file=sys.stderr)
