"""A strategy inside a client's plug-in, held to what the client's hooks allow. Replays and plug-ins both run this."""

import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter, is_not
from typing import Any, ClassVar

from simulator.core.built_in import is_built_in
from simulator.core.context import Context
from simulator.core.history import NOT_EDITED
from simulator.core.making import StrategyLike, make_live_strategy
from simulator.core.strategy import HOOKS, Strategy
from simulator.core.summaries import Summary
from simulator.transcript.model import Block, Kind

_ENOUGH_SHARE = 0.8
SUMMARY_PROMPT_TOKENS = 250
_USUAL_PATH = "/home/name/.local/state/compaction-workbench/plug-in/0123456789abcdef/0123456789abcdef.txt"
_NOTE_START = "[A plug-in shortens this conversation."
_NOTE = _NOTE_START + " A shortened result names its file. All else that it removed is in {}]"


class Guest(Strategy):
    """Does nothing until `take_turn`, which its driver calls wherever the client lets the history be rewritten."""

    note_label: ClassVar[str] = "plug_in"
    """The label of the note that opens a history after its first cut."""

    strategy: Strategy
    name: str
    archive_path: str = _USUAL_PATH
    """The file that holds what was removed."""

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.strategy)

    @staticmethod
    def is_note(text: str) -> bool:
        """Whether this is that note, by which a reader knows that one of our plug-ins made a cut."""
        return text.startswith(_NOTE_START)

    @staticmethod
    def is_enough(tokens_before: int, tokens_after: int) -> bool:
        """Whether a cut can take the place of the compaction that the client was about to make."""
        return tokens_after <= _ENOUGH_SHARE * tokens_before

    def on_start(self, context: Context) -> None:
        self._written_ids: set[int] = set()
        self._seen_round = -1
        self._waiting: list[tuple[str, tuple[Summary, ...]]] = []
        self._run(GuestContext(context, self), "on_start")

    def on_turn_end(self, context: Context) -> None:
        self._put_off("on_turn_end")

    def on_resume(self, context: Context) -> None:
        """A live conversation has another model or window."""
        self._put_off("on_resume")

    def on_background(self, context: Context, summary: Summary) -> None:
        self._put_off("on_background", summary)

    def take_turn(self, context: Context, *, is_full: bool = False) -> bool:
        """The strategy hears of all that it has missed, and may act. Returns whether it changed the context.

        With `is_full` the client is about to compact, so the strategy is told that the context has passed its window.
        """
        self._written_ids &= {block.id for block in context.blocks}
        limited, before = GuestContext(context, self, is_full=is_full), context.blocks
        unseen = [result for result in limited.tool_results() if result.round > self._seen_round]
        for self._seen_round, results in groupby(unseen, attrgetter("round")):
            if live := list(filter(None, map(context.current, results))):
                self._run(limited, "on_results", live)
        waiting, self._waiting = self._waiting, []
        for hook, arguments in waiting:
            self._run(limited, hook, *arguments)
        self._run(limited, "before_request")
        has_cut = len(context.blocks) != len(before) or any(map(is_not, context.blocks, before))
        if has_cut and not any(block.label == self.note_label for block in context.blocks):
            limited.insert(_NOTE.format(self.archive_path), label=self.note_label)
        return has_cut

    def _put_off(self, hook: str, *arguments: Summary) -> None:
        if (hook, arguments) not in self._waiting:
            self._waiting.append((hook, arguments))

    def _run(self, context: "GuestContext", hook: str, *arguments: Any) -> None:
        context._notify(hook, *arguments)


def make_guest(given: StrategyLike, params: Mapping[str, Any]) -> Guest:
    """A strategy with these parameters, ready to run in a plug-in."""
    name, strategy = make_live_strategy(given, params)
    return Guest(strategy=strategy, name=name)


class GuestContext(Context):
    """The same conversation, as far as a plug-in can reach it.

    It cannot see or touch images and the client's own attachments. What it writes goes to the start of the history. It
    has no say in the cache, the tools or the system prompt, and it sends nothing but summary calls to the same model.
    """

    def __init__(self, outer: Context, guest: Guest, *, is_full: bool = False) -> None:
        vars(self).update(vars(outer))
        self._outer, self._strategy, self._written_ids = outer, guest.strategy, guest._written_ids
        self._handlers = {hook: guest.strategy._handlers(hook, guest.name) for hook in HOOKS}
        self._window_tokens = min(outer.tokens - 1, outer.window_tokens) if is_full else outer.window_tokens
        self._hidden_ids = self._out_of_reach()
        hidden = filter(None, map(self._history.get, self._hidden_ids))
        self._opening_tokens = sum([block.tokens for block in hidden if block.round < 0])
        self._seen: tuple[Sequence[Block], Sequence[Block]] = ((), ())

    @property
    def blocks(self) -> Sequence[Block]:
        blocks = super().blocks
        if blocks is not self._seen[0]:
            self._seen = blocks, tuple([block for block in blocks if block.id not in self._hidden_ids])
        return self._seen[1]

    @property
    def prefix_tokens(self) -> int:
        """A live plug-in cannot tell the attachments that open a conversation from its prefix."""
        return self._outer.prefix_tokens + self._opening_tokens

    @property
    def window_tokens(self) -> int:
        return self._window_tokens

    @property
    def random(self) -> random.Random:
        return self._outer.random

    def tool_results(self, *, except_newest: int = 0) -> list[Block]:
        results = [result for result in super().tool_results() if result.id not in self._hidden_ids]
        return results[: max(0, len(results) - except_newest)]

    def rounds(self) -> list[list[Block]]:
        return [list(group) for _, group in groupby(self.blocks, attrgetter("round"))]

    def replace(self, block: Block, text: str, *, tokens: int | None = None, label: str | None = None) -> Block:
        if block.id in self._hidden_ids:
            return self._live(block)
        original = self.original(block)
        is_cut = block.kind is Kind.TOOL_RESULT and isinstance(text, str) and original.text not in text
        if is_cut and not self.session.is_live:  # A live one is given the name of its file as it is sent.
            note_tokens = self.estimate(f"\n[The whole output is in {_USUAL_PATH}]")
            tokens = self._sizes.replacement(original, text, tokens) + note_tokens
        return super().replace(block, text, tokens=tokens, label=label)

    def drop(self, blocks: Block | Iterable[Block]) -> None:
        given = [blocks] if isinstance(blocks, Block) else blocks
        super().drop([block for block in given if block.id not in self._hidden_ids])

    def insert(
        self,
        text: str,
        *,
        kind: Kind = Kind.ATTACHMENT,
        before: Block | None = None,
        label: str = "",
        tokens: int | None = None,
    ) -> Block:
        if before is None or before.id not in self._written_ids:
            before = next((block for block in self._history.blocks if block.id not in self._written_ids), None)
        block = super().insert(text, kind=kind, before=before, label=label, tokens=tokens)
        self._written_ids.add(block.id)
        return block

    def summarise(self, blocks: Iterable[Block] | str, **options: Any) -> Summary:
        """Either the last request once more with a question after it, or a text of its own that nothing caches."""
        options |= {"model": None, "write_cache": False, "prompt_tokens": SUMMARY_PROMPT_TOKENS}
        if isinstance(blocks, str):
            return super().summarise(blocks, **options)
        blocks, history = list(blocks), self._history
        is_from_start = bool(blocks and self.blocks) and blocks[0] is self.blocks[0]
        is_cached = options.pop("cached", True) and self.cache_is_warm and history.edited_from == NOT_EDITED
        if not (is_from_start and is_cached and history.unchanged and options.get("rendered") is None):
            return super().summarise(blocks, cached=False, **options)
        options.pop("rendered", None)
        sent = history.blocks[: history.unchanged]
        usual: dict[str, Any] = {"instructions": "", "background": False, "max_tokens": None, "fail": False}
        return self._summaries.call(blocks, read=sent, sent=sent, cached=True, **usual | options)

    def _ignored(self, *arguments: Any, **options: Any) -> None:
        """No client lets a plug-in do this with documented means, or it would send requests that nobody asked for."""

    delete_from_cache = set_prefix = set_breakpoints = reload_instructions = _ignored
    choose_ttl = keep_warm = compact_if_idle = mark_threshold = _ignored

    def _out_of_reach(self) -> set[int]:
        """A live plug-in is shown no attachment, so there any is the strategy's own."""
        blocks = self._history.blocks
        with_media = {block.tool.call_id for block in blocks if block.tool and block.media_tokens}
        kinds = () if self.session.is_live else (Kind.ATTACHMENT, Kind.IMAGE)
        return {
            block.id
            for block in blocks
            if (block.tool.call_id in with_media if block.tool else block.kind in kinds)
            and block.id not in self._written_ids
        }
