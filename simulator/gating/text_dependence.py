"""Finding out whether code looks at what a text says. On an export it sees filler, and its regressions would pass.

Each trial replays a session twice. In one replay the texts hold words that the code may be looking for; in the other
those words are masked, and nothing else differs. Code that goes by sizes, lines, roles and equality sends the same.
"""

import dataclasses
import heapq
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from random import Random

from simulator.core.summariser import SummaryReply, SummaryRequest
from simulator.errors import StrategyError, UsageError
from simulator.exporting.rewriting import Rewriter
from simulator.gating.sought_words import Word, sought_words
from simulator.providers.prices import PriceBook
from simulator.replay.driver import replay
from simulator.replay.environment import Environment
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import RequestRow
from simulator.running.configuration import Configuration
from simulator.sessions.corpus import Corpus, read_source
from simulator.transcript.model import Block, Session, Step
from simulator.transcript.tokens import DEFAULT_TOKENIZER

MAX_TRIALS = 80
MAX_TRIED_REQUESTS = 1000
_MAX_HELD_SESSIONS = 20
_SUMMARY_CHARS = 8000
_LACED_LINES = 4
_MASK = "bfjkqvwxyz"
# Spaces, quotes and backslashes stay, so that counts of words and the length of a text as JSON do too.
_MASKED = re.compile(r"[!#-&(-\[\]-~]")
_MASKED_RUN = re.compile(rf"[{_MASK} ]{{12,}}")
_PADDING = {code: _MASK[code % len(_MASK)] for code in range(128) if _MASKED.match(chr(code))}
_COMMON = (
    *("def main():", "import os", "class Main {", "return None;", "// TODO", "# Title", "```", "<html>", "$ ls -la"),
    *("Error: not found", "Traceback (most recent call last):", "FAILED", "passed", "WARNING", "diff --git", "@@ -1"),
    *("https://example.com/a", "/src/main.py", "README.md", "package.json", "1234", "2026-01-01T00:00:00Z"),
)
_OBJECT = '{"'


def refuse_text_dependence(configuration: Configuration, corpus: Corpus) -> None:
    """Raise if the corpus holds an export, and the user's code decides by text."""
    sources = [source for source in corpus.sources if source.format == "export"]
    words = sought_words(configuration.strategy) if sources else None
    if words is None:
        return
    sessions = (session for source in sources for session in read_source(source, [], selection=corpus.selection))
    if decides_by_text(configuration, heapq.nlargest(_MAX_HELD_SESSIONS, sessions, key=_requests), words):
        raise UsageError(
            f"{configuration.name} decides by what a text says, and an export holds only filler, so a regression "
            "would pass; gate it on the original transcripts, or on a log that your own tests record."
        )


def decides_by_text(configuration: Configuration, sessions: Sequence[Session], words: Sequence[Word]) -> bool:
    settings = dataclasses.replace(
        configuration.settings, summariser=_BlankSummariser(), refetch=False, tokenizer=DEFAULT_TOKENIZER
    )
    configuration = dataclasses.replace(configuration, settings=settings)
    texts, tried = [word.text for word in words if _MASKED.search(word.text)], 0
    for seed, session in enumerate(islice(cycle(sessions), MAX_TRIALS)):
        masked = _laced(session, seed, texts, _mask)
        control, written = _sent(configuration, masked)
        if control is not None:
            laced = _laced(session, seed, texts, _showing(words, written))
            # Code that decides by chance, or by the clock, differs from itself too.
            if _sent(configuration, laced)[0] != control and _sent(configuration, masked)[0] == control:
                return True
        if (tried := tried + _requests(session)) >= MAX_TRIED_REQUESTS:
            break
    return False


def _requests(session: Session) -> int:
    return sum(len(conversation.steps) for conversation in session.conversations)


def _mask(word: str) -> str:
    chance = Random(word)
    return _MASKED.sub(lambda _: chance.choice(_MASK), word)


def _showing(words: Sequence[Word], written: str) -> Callable[[str], str]:
    """Code may look for a placeholder that it wrote itself, which is no dependence on the transcript."""
    own = {one.text for one in words if one.text in written or (one.pattern and one.pattern.search(written))}
    telling = [text for text in own if _MASKED.search(text) and (len(text) > 2 or not text.isalnum())]
    return lambda word: _mask(word) if word in own or any(one in word for one in telling) else word


def _laced(session: Session, seed: int, words: Sequence[str], show: Callable[[str], str]) -> Session:
    """Equal texts stay equal. The words stand at their ends, at the start of lines, alone, or as a key in JSON."""

    def lace(text: str) -> str:
        chance = Random(zlib.crc32(text.encode(), seed))

        def draws() -> Iterator[str]:
            while True:
                yield show(chance.choice(words if words and chance.random() < 0.75 else _COMMON))

        drawn, lines, form = draws(), text.translate(_PADDING).split("\n"), chance.random()
        if form < 0.25 and len(word := next(drawn)) > 1:
            return word
        if form < 0.35:
            body = json.dumps({next(drawn): " ".join(lines)}, ensure_ascii=False)
            return show(_OBJECT) + body.removeprefix(_OBJECT)
        for place in {0, *chance.choices(range(len(lines)), k=_LACED_LINES)}:
            lines[place] = next(drawn) + lines[place]
        return "\n".join(lines) + next(drawn)

    rewriter = Rewriter(lace, str)
    rewriter.rules[Step, "needs"] = lambda _: ()
    rewriter.rules[Session, "conversations"] = lambda conversations: list(map(rewriter.conversation, conversations))
    return rewriter.struct(session)


def _sent(configuration: Configuration, session: Session) -> tuple[list[tuple[str, int, int]] | None, str]:
    """What was sent, or None if the strategy raised; and what it wrote of its own."""
    settings, probe = configuration.settings, _Written()
    environment = Environment(session, settings, PriceBook(settings.price_date, settings.prices), [probe])
    with suppress(StrategyError):
        replay(environment, configuration.strategy, configuration.name)
        sent = [(row.kind, row.prompt_tokens, row.stable_prefix_tokens) for row in environment.requests]
        return sent, "\0".join(probe.texts)
    return None, ""


class _Written(Probe):
    def __init__(self) -> None:
        super().__init__()
        self.texts: set[str] = set()
        self._keys: set[int] = set()

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        for block in prompt[shared_blocks:]:
            if block.key != block.id and block.key not in self._keys:
                self._keys.add(block.key)
                self.texts.add(_MASKED_RUN.sub(" ", block.text))


class _BlankSummariser:
    """Its answer owes nothing to the text, and costs nothing."""

    def summarise(self, request: SummaryRequest) -> SummaryReply:
        return SummaryReply("z" * min(_SUMMARY_CHARS, request.max_chars or _SUMMARY_CHARS))
