"""Writing a framework's or a tracer's own shapes as those of Anthropic's API, which the codec reads."""

from typing import Any

from simulator.messages import ApiUsage, CacheCreation, Item, inclusive_usage, render_arguments


def api_usage(
    prompt_tokens: int, read_tokens: int, write_tokens: int, output_tokens: int, write_1h_tokens: int | None = None
) -> ApiUsage | None:
    """From a prompt size that includes the cached parts, as every framework reports it."""
    usage = inclusive_usage(prompt_tokens, read_tokens, write_tokens, output_tokens)
    if usage is None:
        return None
    return ApiUsage(
        input_tokens=usage.uncached_tokens,
        output_tokens=output_tokens,
        cache_read_input_tokens=read_tokens,
        cache_creation_input_tokens=write_tokens,
        cache_creation=None if write_1h_tokens is None else CacheCreation(write_1h_tokens),
    )


def result_item(call_id: str | None, value: Any, *, is_error: bool = False) -> Item:
    """A tool may return any value."""
    if not isinstance(value, str):
        value = "" if value is None else render_arguments(value if isinstance(value, dict) else {"result": value})
    return Item("tool_result", tool_use_id=call_id, content=value, is_error=is_error)
