"""Sizing a summary call whose usage the client does not log."""

from collections.abc import Iterable

from simulator import Block, Kind, RecordedCall, Step, Usage, model_facts

_RESULT_CHARS = 2000
_INSTRUCTIONS_TOKENS = 400


def cold_summary_call(last: Step, leaving: Iterable[Block], summary: str) -> RecordedCall:
    """An uncached call on the model of the `last` request. It sends what leaves as text, with each result cut short."""
    limits, per_token = {Kind.TOOL_RESULT: _RESULT_CHARS}, model_facts(last.model).bytes_per_token
    chars = sum(len(block.text[: limits.get(block.kind)]) for block in leaving if block.kind is not Kind.THINKING)
    usage = Usage(round(chars / per_token) + _INSTRUCTIONS_TOKENS, output_tokens=round(len(summary) / per_token))
    return RecordedCall(last.model, usage, summary, cached=False, service=last.service, estimated=True)
