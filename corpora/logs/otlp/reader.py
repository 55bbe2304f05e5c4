"""Turning each span that is a request into an exchange, by the convention that it follows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from corpora.logs.exchange import Damaged, Exchange, Pool
from corpora.logs.otlp import claude_code, gen_ai, open_inference
from corpora.logs.otlp.spans import Batch, decoded
from corpora.logs.sessions import sessions_of
from simulator import Reader, Session, SourceFile

_CONVENTIONS = (claude_code.exchange_of, gen_ai.exchange_of, open_inference.exchange_of)


class OtlpReader(Reader):
    """A session for each conversation id, or for each conversation that the content shows."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return file.has_keys("resourceSpans") or (file.has_keys("resourceLogs") and b'"claude_code.' in head)

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        pool, exchanges, is_claude_code = Pool(file), dict[object, Exchange](), False
        for pool.line, batch in file.records(Batch, keys=("resourceSpans",)):
            for record in batch.records():
                with suppress(Damaged):
                    span = decoded(pool, record)
                    if exchange := next(filter(None, (convert(pool, span) for convert in _CONVENTIONS)), None):
                        is_claude_code |= span.name in claude_code.REQUEST_NAMES
                        # An export that is tried again repeats its spans, and Claude Code logs an event beside each.
                        own_id = span.text("request_id") if span.name in claude_code.REQUEST_NAMES else None
                        key = own_id or (span.trace_id, record.span_id or len(exchanges), span.start_s)
                        exchanges.setdefault(key, exchange)
        for session in sessions_of(file.stem, exchanges.values()):
            session.notes += (claude_code.NOTE,) * is_claude_code
            yield session
