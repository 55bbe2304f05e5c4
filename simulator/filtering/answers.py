"""Remembering what a filter answered, so that it runs once for each distinct result."""

import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from simulator.errors import SimulatorError

if TYPE_CHECKING:
    from sqlite3 import Connection

Ask = Callable[[str], str]
_LATEST_CHARS = 8_000_000
_ENTRY_CHARS = 200
"""About what an entry takes beside its text."""


class SharedAnswers(NamedTuple):
    """The answers of one command, for all its rounds and workers.

    They lie in a temporary folder. A killed command cannot remove that, so they are encrypted with a key that only
    memory holds.
    """

    folder: Path
    secret: bytes

    @classmethod
    def create(cls, folder: Path) -> "SharedAnswers":
        shared = cls(folder, os.urandom(32))
        with closing(shared.connect()) as database:
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("CREATE TABLE answers (question BLOB PRIMARY KEY, answer BLOB)")
        return shared

    def connect(self) -> "Connection":
        import sqlite3

        database = sqlite3.connect(self.folder / "answers.db", timeout=600, isolation_level=None)
        database.execute("PRAGMA synchronous = OFF")
        return database

    def answer(self, database: "Connection", question: bytes, text: str, ask: Ask) -> str:
        from filelock import FileLock

        name, select = hashlib.sha256(self.secret + question).digest(), "SELECT answer FROM answers WHERE question = ?"
        try:
            if (row := database.execute(select, [name]).fetchone()) is None:
                with FileLock(self.folder / f"{name[0]}.lock"):  # Another worker may be asking the same.
                    if (row := database.execute(select, [name]).fetchone()) is None:
                        answer = ask(text).encode(errors="surrogatepass")
                        is_same = answer == text.encode(errors="surrogatepass")
                        row = [None if is_same else self._crypted(question, answer)]
                        database.execute("INSERT INTO answers VALUES (?, ?)", [name, *row])
        except database.Error as error:
            raise SimulatorError(
                f"could not write temporary data in {self.folder.parent}: {error}. Free some space, or set TMPDIR."
            ) from error
        return text if row[0] is None else self._crypted(question, row[0]).decode(errors="surrogatepass")

    def _crypted(self, question: bytes, data: bytes) -> bytes:
        """Its own inverse. Each question has one answer, so no key stream is used twice."""
        stream = hashlib.shake_256(self.secret + question).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))


_shared: ContextVar["tuple[SharedAnswers, Connection] | None"] = ContextVar("shared_answers", default=None)


@contextmanager
def sharing(shared: SharedAnswers | None) -> Iterator[None]:
    """The filters in this block use these answers. A worker on another machine does not have the folder."""
    if shared is None or not shared.folder.is_dir():
        yield
        return
    with closing(shared.connect()) as database:
        token = _shared.set((shared, database))
        try:
            yield
        finally:
            _shared.reset(token)


class Answers:
    """One filter's way to its answers: those that the command shares, or in a live agent its own latest ones."""

    def __init__(self) -> None:
        self._latest: OrderedDict[bytes, str | None] = OrderedDict()
        """None for a result that stayed as it was."""
        self._chars = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Answers, ()

    def answer(self, asked: object, text: str, ask: Ask) -> str:
        """`asked` holds all that the answer depends on, apart from the text."""
        question = hashlib.sha256(f"{asked!r}\0{text}".encode(errors="surrogatepass")).digest()
        if (opened := _shared.get()) is not None:
            return opened[0].answer(opened[1], question, text, ask)
        with self._lock:
            if question in self._latest:
                return text if (known := self._latest[question]) is None else known
        answer = ask(text)
        with self._lock:
            if question not in self._latest:
                self._latest[question] = changed = None if answer == text else answer
                self._chars += _ENTRY_CHARS + len(changed or "")
            while self._chars > _LATEST_CHARS:
                self._chars -= _ENTRY_CHARS + len(self._latest.popitem(last=False)[1] or "")
        return answer
