"""Claude Code's own telemetry: a span or a log event for each request, with its usage and without its content."""

import msgspec
from msgspec import Struct

from corpora.chat import Response
from corpora.logs.exchange import Exchange, Pool
from corpora.logs.otlp.spans import Span
from simulator.messages import ApiUsage, Tokens

REQUEST_NAMES = ("claude_code.llm_request", "claude_code.api_request")
NOTE = (
    "Claude Code's telemetry gives no cache lifetime, so writes are billed as for 5 minutes. "
    "Its transcripts, in ~/.claude/projects, have that and the content."
)
_MAIN_SOURCES = ("repl_main_thread", "sdk", "main")


class _Counts(Struct, gc=False):
    """The input leaves out reads and writes."""

    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_creation_tokens: Tokens = None
    duration_ms: float = 0.0


def exchange_of(pool: Pool, span: Span) -> Exchange | None:
    """None for any other span. Each subagent, and each kind of side request, is a conversation of its own."""
    if span.name not in REQUEST_NAMES or span.values.get("success") in (False, "false"):
        return None
    counts, model = pool.value(msgspec.json.encode(span.values), _Counts), span.text("model")
    usage = ApiUsage(
        input_tokens=counts.input_tokens,
        output_tokens=counts.output_tokens,
        cache_read_input_tokens=counts.cache_read_tokens,
        cache_creation_input_tokens=counts.cache_creation_tokens,
        speed="fast" if span.text("speed") == "fast" else None,
    )
    source = span.text("agent_id", "query_source") or _MAIN_SOURCES[0]
    session_id = span.text("session.id") or span.trace_id or "claude-code"
    return pool.exchange(
        (),
        [],
        model=model,
        response=Response(span.text("request_id"), model, usage),
        start_s=span.start_s or (span.end_s and span.end_s - counts.duration_ms / 1000),
        end_s=span.end_s,
        conversation_id=session_id if source.startswith(_MAIN_SOURCES) else f"{session_id}/{source}",
        shows_marks=False,
    )
