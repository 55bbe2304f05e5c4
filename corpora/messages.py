"""OpenAI and Anthropic messages: a plain list of them, or a log of the requests that held them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count

from corpora.chat_conversation import ChatConversation
from corpora.logs.bodies import Bodies, Record
from corpora.logs.exchange import Damaged, Pool, is_given
from corpora.logs.sessions import numbered, session_of, sessions_of
from simulator import Reader, Session, SourceFile

_KEYS = (
    ("role", "content"),
    ("messages.role", "messages.content"),
    ("model", "input.role"),
    ("model", "input", "instructions"),
    ("model", "input", "response.output"),
    *[(f"{key}.model", f"{key}.{prompt}") for key in ("request", "body") for prompt in ("messages", "input")],
)


class MessagesReader(Reader):
    """One session for a file of messages, or for each conversation in a log."""

    priority = 60  # Several agents' own formats are message lists with additions.

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if file.has_keys("parentUuid", "message"):  # In damaged JSON, Claude Code's nested messages would match.
            return False
        if any(file.has_keys(*keys) for keys in _KEYS):
            return True
        # A body may lie deeper than keys are listed, or be JSON in a string.
        is_pair = file.has_keys("request.body") or file.has_keys("request", "response")
        return is_pair and any(
            b'"%s%s"' % (key, escape) in head for key in (b"role", b"model") for escape in (b"", b"\\")
        )

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        pool, loose, exchanges = Pool(file), ChatConversation(), []
        bodies = Bodies(pool)
        for pool.line, record in file.records(Record, keys=("role",)):
            with suppress(Damaged):
                if record.is_message:
                    record.input = pool.value(record.input, object) if is_given(record.input) else None  # type: ignore[assignment]
                    loose.add(record)
                elif exchange := bodies.exchange(record):
                    exchanges.append(exchange)
        numbers = count(1)
        for session in sessions_of(file.stem, exchanges):
            next(numbers)
            yield session
        if loose.builder.requests:
            yield session_of(numbered(file.stem, next(numbers)), [loose])
