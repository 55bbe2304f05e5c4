"""The process behind a plug-in. It answers each line of JSON on its input with one on its output."""

import os
import re
import sys
import time
from contextlib import suppress
from typing import Any, BinaryIO, Literal

import msgspec
from msgspec import Struct

from simulator.core.guest import Guest
from simulator.errors import UsageError
from simulator.keeping import places
from simulator.plugging.hosted import STATE_NAME, HostedConversation, Outcome, Question, Step
from simulator.plugging.rows import History
from simulator.plugging.settings import CLIENTS, FORMAT_VERSION, Settings
from simulator.printable import one_line
from simulator.private_files import append_private
from simulator.status_line import status
from simulator.wording import units

CUTS_NAME = "cuts.jsonl"
_STATE_KEPT_S = 30 * 86_400


class _Event(Struct, tag="event"):
    """The client's history is now the first `kept` rows of the last event, and then `rows`."""

    version: str
    conversation: str
    model: str
    window_tokens: int
    kept: int
    rows: list[Any]
    steps: list[Step]
    chance: Literal["free", "instead of a compaction"] | None = None
    """Whether the history can be rewritten now."""


class _Status(Struct, tag="status"):
    transcript_path: str


class _Unusable(UsageError):
    """Trying again would not help."""


class Server:
    def __init__(self, settings: Settings, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._settings, self._incoming, self._outgoing = settings, incoming, outgoing
        self._rows: list[Any] = []
        self._conversation: HostedConversation | None = None

    def serve(self) -> None:
        """After a failure nothing here can be trusted, so the process ends. The plug-in may start another."""
        try:
            for line in self._incoming:
                message = msgspec.json.decode(line, type=_Event | _Status)
                if isinstance(message, _Status):
                    self._send({"status": _status_text(message.transcript_path)})
                else:
                    self._answer(message)
        except Exception as error:
            problem = str(error).strip().rpartition("\n")[2] or type(error).__name__
            self._send({"error": one_line(problem), "isFinal": isinstance(error, _Unusable)})

    def _answer(self, event: _Event) -> None:
        self._check(event.version)
        client, rows = CLIENTS[self._settings.client], self._rows
        rows[event.kept :] = event.rows
        history, conversation = History(client.pieces(rows)), self._conversation
        if conversation is None or conversation.key != event.conversation:
            conversation = HostedConversation(self._settings, event.conversation, event.model, event.window_tokens)
        self._conversation = conversation
        conversation.catch_up(history, event.steps, event.model, event.window_tokens)
        answer: dict[str, object] = {}
        if event.chance and history.messages:
            outcome = conversation.take_turn(history, self._ask, is_full=event.chance != "free")
            answer["notices"] = outcome.notices
            if outcome.cut or outcome.tokens_after < outcome.tokens_before:
                answer["report"] = self._record(event, outcome)
            if outcome.cut:
                answer["edits"] = client.edits(rows, outcome.cut, self._look_up)
                answer["isEnough"] = Guest.is_enough(outcome.tokens_before, outcome.tokens_after)
        self._send(answer)
        if "report" in answer or (history.messages and history.messages[-1]["role"] == "assistant"):
            conversation.save()

    def _check(self, version: str) -> None:
        if self._settings.format_version != FORMAT_VERSION:
            raise _Unusable("it was written by another release; run `simulate plugin` again")
        client = CLIENTS[self._settings.client]
        first, beyond = client.versions
        if not first <= tuple(map(int, re.findall(r"\d+", version)[:3])) < beyond:
            known = " up to, but not including, ".join([".".join(map(str, one)) for one in client.versions])
            raise _Unusable(f"it knows {client.title} from {known}, and this is {version}")

    def _ask(self, question: Question) -> str:
        """The answer is empty if the call failed."""
        self._send({"summarise": {"prompt": question.prompt, "followsLastRequest": question.follows_last_request}})
        return msgspec.json.decode(self._incoming.readline(), type=str)

    def _look_up(self) -> Any:
        self._send({"lookUp": True})
        return msgspec.json.decode(self._incoming.readline())

    def _record(self, event: _Event, outcome: Outcome) -> str:
        """Note a cut in a file that holds no text of the conversation. Returns what to tell the user."""
        settings, (_, tokens_before, tokens_after, _) = self._settings, outcome
        record = {"format_version": FORMAT_VERSION, "at_s": round(time.time()), "client": settings.client}
        record |= {"conversation": event.conversation, "watch": settings.watch}
        record |= {"tokens_before": tokens_before, "tokens_after": tokens_after}
        append_private(places.plug_in_folder() / CUTS_NAME, msgspec.json.encode(record) + b"\n")
        verb = "would have cut" if settings.watch else "cut"
        return f"{verb} the context from {units.tokens(tokens_before)} to {units.tokens(tokens_after)} tokens."

    def _send(self, message: dict[str, Any]) -> None:
        self._outgoing.write(msgspec.json.encode(message) + b"\n")
        self._outgoing.flush()


def _status_text(transcript: str) -> str | None:
    """Cutting goes on even if this fails."""
    with suppress(Exception):
        return status(transcript).text
    return None


def _remove_old_states() -> None:
    """A conversation that comes back after so long starts afresh. What was cut from it stays."""
    for path in places.plug_in_folder().glob(f"*/{STATE_NAME}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _STATE_KEPT_S:
                path.unlink()


def main() -> None:
    settings = msgspec.json.decode(sys.argv[1], type=Settings)
    os.chdir(settings.folder if os.path.isdir(settings.folder) else sys.prefix)  # noqa: PTH112
    with os.fdopen(os.dup(1), "wb") as outgoing:
        for stream in (1, 2):  # Whatever a strategy prints is neither an answer nor for the client's screen.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        _remove_old_states()
        Server(settings, sys.stdin.buffer, outgoing).serve()


if __name__ == "__main__":
    main()
