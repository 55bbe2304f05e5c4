"""One conversation of a client, under the strategy that its plug-in runs."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

import msgspec
from msgspec import Struct

from simulator.core.context import Context
from simulator.core.guest import Guest, make_guest
from simulator.core.stand_ins import stand_in
from simulator.core.summariser import SummaryRequest
from simulator.errors import SimulatorError
from simulator.facts import model_facts
from simulator.keeping import places
from simulator.live.files import ResultFiles
from simulator.live.journal import Answered
from simulator.live.migrations import read_saved
from simulator.live.saving import take_snapshot
from simulator.live.sdk_summariser import summary_prompt
from simulator.live.setup import Setup
from simulator.live.snapshot import FORMAT, VERSION, Saved
from simulator.live.summarising import problem_with
from simulator.live.timeline import Timeline
from simulator.messages import Part, decode
from simulator.plugging.rows import Cut, History, opening_of
from simulator.plugging.settings import CLIENTS, Settings
from simulator.private_files import append_private, write_private
from simulator.providers.cache import FIVE_MINUTES_S, ONE_HOUR_S
from simulator.transcript.model import Usage

STATE_NAME = "state.json"
_FULL = "full"
_ARCHIVE_NAME = "removed.txt"
_WATCHED_SUMMARY_CHARS = 6000


class Step(Struct):
    """A request that the client made."""

    at_s: float
    input: int
    read: int
    write: int
    write_1h: int
    output: int


class Question(NamedTuple):
    """A summary call for the client to make."""

    prompt: str
    follows_last_request: bool
    """If false, the prompt is sent alone."""


class Outcome(NamedTuple):
    cut: Cut | None
    tokens_before: int
    tokens_after: int
    notices: list[str]


class _Opened(Guest):
    """A live conversation is told of a chance to cut by a `focus`.

    `last_turn` then has the context's size before and after, and whether it changed.
    """

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        context._actions.trigger = "auto"
        tokens_before = context.tokens
        has_acted = self.take_turn(context, is_full=focus == _FULL)
        self.last_turn = tokens_before, context.tokens, has_acted


class _QuietSetup(Setup):
    def notify(self, notice: str) -> None:
        self.notices[:] = [*self.notices[-10:], notice]


class HostedConversation:
    """Its state and what it cuts lie in a folder of its own, which only the owner can read."""

    def __init__(self, settings: Settings, key: str, model: str, window_tokens: int) -> None:
        self.key, self._watch = key, settings.watch
        root, secret = places.plug_in_folder(), hashlib.sha256(f"{key}/{settings.watch}".encode()).hexdigest()
        self.folder = ResultFiles(str(root), secret).folder
        guest = make_guest(settings.strategy, settings.params)
        opened = _Opened(strategy=guest.strategy, name=guest.name, archive_path=str(self.folder / _ARCHIVE_NAME))
        persist_dir = None if settings.watch else str(root)
        self._setup = _QuietSetup(
            opened, guest.name, model, window_tokens, 0, persist_dir, None, False, secret=secret, keeps_files=True
        )
        self._setup.tools = CLIENTS[settings.client].tools()
        self._timeline = Timeline(self._setup)
        with suppress(OSError, ValueError, LookupError, SimulatorError):  # Without its state it starts afresh.
            saved = read_saved(json.loads((self.folder / STATE_NAME).read_bytes()), self._setup)
            self._timeline = Timeline(self._setup, saved.conversation)

    def catch_up(self, history: History, steps: list[Step], model: str, window_tokens: int) -> None:
        """Take in the requests that went out since the last call. The newest replies are theirs."""
        setup = self._setup
        if not (self._watch or history.opens_with(self._opening())):
            # The client has compacted by itself, gone back to before a cut, or could not apply one.
            self._timeline = Timeline(setup)
        if (model, window_tokens) != (setup.model, setup.window_tokens):
            snapshot = take_snapshot(self._timeline.conversation) if self._timeline.has_begun else None
            setup.model, setup.window_tokens = model, window_tokens
            self._timeline = Timeline(setup, snapshot)
        for start, step in reversed(list(zip(reversed(history.reply_starts()), reversed(steps), strict=False))):
            if step.write:
                setup.ttl_s = ONE_HOUR_S if step.write_1h else FIVE_MINUTES_S
            if start:
                self._timeline.request([], history.messages[:start], None, _no_summary, partial(float, step.at_s))
                usage = Usage(step.input, step.read, step.write, step.output, step.write_1h)
                # Once it has cut in thought only, the client's sizes are no longer those of its own context.
                is_measured = not (self._watch and self._opening())
                self._timeline.note(Answered(step.at_s, usage if is_measured else None, []))

    def take_turn(self, history: History, ask: Callable[[Question], str], *, is_full: bool) -> Outcome:
        """Let the strategy act. All that it cuts is in a file before this returns."""

        def summarise(messages: list[Any], request: SummaryRequest) -> str | None:
            if self._watch:
                return stand_in("A summary", min(request.max_chars or _WATCHED_SUMMARY_CHARS, _WATCHED_SUMMARY_CHARS))
            per_token = model_facts(self._setup.model).bytes_per_token
            prompt = summary_prompt(request.instructions, request.max_chars and round(request.max_chars / per_token))
            shown = "" if request.follows_prefix else "".join(map(_as_text, decode(messages)))
            text = ask(Question(shown + prompt, request.follows_prefix))
            if problem := problem_with(text):
                notices.append(f"A summary failed, and replaced nothing: {problem}")
            return None if problem else text

        notices: list[str] = []
        self._setup.notices.clear()
        self._timeline.request([], history.messages, _FULL * is_full, summarise, time.time)
        conversation = self._timeline.conversation
        notices += [notice for notice in self._setup.notices if " gave up: " in notice]
        tokens_before, tokens_after, has_acted = cast(_Opened, conversation.strategy).last_turn
        if self._watch or not has_acted:
            return Outcome(None, tokens_before, tokens_after, notices)
        if cut := history.cut_to(conversation.lists["returned"].parts):
            self._archive(cut)
        return Outcome(cut, tokens_before, tokens_after, notices)

    def save(self) -> None:
        """The state holds the context's text, which one that only watches must not keep."""
        if self._timeline.has_begun and not self._watch:
            saved = Saved(FORMAT, VERSION, self._setup.secret, take_snapshot(self._timeline.conversation))
            write_private(self.folder / STATE_NAME, msgspec.json.encode(saved))

    def _opening(self) -> list[Part]:
        """What the strategy has written. From its first cut on, there is always something."""
        return opening_of(self._timeline.conversation.lists["returned"].parts) if self._timeline.has_begun else []

    def _archive(self, cut: Cut) -> None:
        """A shortened result that names a file of its own needs no second copy."""
        folder = str(self.folder)
        lost = [old for old, new in cut.lost if not (new and new.kind == "result" and folder in new.text)]
        append_private(self.folder / _ARCHIVE_NAME, "".join(map(_as_text, lost)).encode(errors="replace"))


def _no_summary(messages: list[Any], request: SummaryRequest) -> None:
    """Between its turns a strategy does not run."""


def _as_text(part: Part) -> str:
    if part.kind == "thinking" or not part.text:
        return ""
    heading = {"call": f"call of {part.name}", "result": "tool output"}.get(part.kind, part.role)
    return f"--- {heading} ---\n{part.text}\n\n"
