"""What a strategy can do to its conversation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from simulator.core.actions import Actions
from simulator.core.caching import IdleCompaction, KeepWarm
from simulator.core.host import Host, Recording
from simulator.core.provenance import Origin
from simulator.core.sizes import Sizes
from simulator.core.state import State
from simulator.core.summaries import SUMMARY_PROMPT_TOKENS, Summaries, Summary
from simulator.core.view import View
from simulator.errors import StrategyError
from simulator.parameters import Configurable
from simulator.providers.cache import FIVE_MINUTES_S, ONE_HOUR_S
from simulator.transcript.model import Block, Breakpoint, Kind, RecordedCall

S = TypeVar("S", bound=Configurable)
Handler = tuple[str, Callable[..., None]]
"""A hook, with the stage name that its actions are booked under."""
MAX_BREAKPOINTS = 4
MIN_KEEP_WARM_EVERY_S, MAX_KEEP_WARM_FOR_S = 10, 86_400
CACHE_DELETED = "cache_deleted"
PERSISTED = "persisted"
"""The label for a replacement whose full text stays in a file: losing it is recoverable."""


@dataclass
class CompactionPlan:
    """A compaction that is about to start. `before_compaction` may change it."""

    focus: str = ""
    instructions: list[str] = field(default_factory=list)
    blocked: bool = False

    @property
    def text(self) -> str:
        """Everything that the summary is asked to keep."""
        return "\n".join(part for part in (self.focus, *self.instructions) if part)


class Context(View):
    """Passed to every hook. Blocks that were just refetched are protected: the verbs leave them alone."""

    def __init__(
        self,
        state: State,
        host: Host,
        actions: Actions,
        recording: Recording | None,
        summaries: Summaries,
        strategy: Configurable,
        handlers: Mapping[str, Sequence[Handler]],
    ) -> None:
        super().__init__(state, host, actions, recording)
        self._sizes = Sizes(host.conditions, state.provenance, is_trusted=bool(recording and recording.is_repeated))
        self._summaries = summaries
        self._strategy = strategy
        self._handlers = handlers
        self._prefix_blocks: dict[int, Block] = {}

    def replace(self, block: Block, text: str, *, tokens: int | None = None, label: str | None = None) -> Block:
        """Change a block's text, keeping its id and place. Any image in it goes.

        The new size is the original's, scaled by the ratio of the two estimates. `tokens` can only raise it.
        """
        live = self._live(block)
        if not isinstance(text, str):
            raise StrategyError(f"replace() takes text, not {type(text).__name__}")
        if live.text == text and (tokens == live.tokens or (tokens is None and (text or not live.tokens))):
            return live
        original = self.original(block)
        if tokens is None and text and text == original.text:
            return self._put(live, original)
        tokens = self._sizes.replacement(original, text, tokens)
        key = hash((live.id, text, tokens))
        label = original.label if label is None else label
        if label == PERSISTED:
            self._state.provenance.note(live, persisted=True)
        return self._put(live, replace(live, key=key, text=text, tokens=tokens, label=label, media_tokens=0))

    def save(self, block: Block, folder: str = "tool-results") -> str | None:
        """Keep a block's original text in a file, and return the path for its placeholder to name.

        A replay writes nothing, and names a file in `folder`. A live agent uses its own folder; without one, None.
        """
        return self._host.save(self.original(block), folder)

    def delete_from_cache(self, blocks: Iterable[Block]) -> None:
        """A cache edit: the blocks stop counting and the model no longer sees them, yet the prefix stays warm.

        No public API offers this, and the results say so. In a live agent it does nothing.
        """
        for block in list(blocks) if self._host.allows_cache_edit() else ():
            live = self._live(block)
            if live.label != CACHE_DELETED:
                self._put(live, replace(live, text="", tokens=0, label=CACHE_DELETED, media_tokens=0))
                self._actions.acting().cache_edit = True

    def drop(self, blocks: Block | Iterable[Block]) -> None:
        """Remove blocks; those already gone are ignored. A call and its result must both be gone by the request."""
        state = self._state
        ids = self._history.live_ids(_several(blocks)) - state.protected_ids
        if ids:
            self._begin_edit(min(map(self._history.position, ids)))
            self._lose(self._history.remove(ids))

    def insert(
        self,
        text: str,
        *,
        kind: Kind = Kind.ATTACHMENT,
        before: Block | None = None,
        label: str = "",
        tokens: int | None = None,
    ) -> Block:
        """Add a block, at the end unless `before` is given. One of kind `summary` counts as a compaction."""
        kind = Kind(kind)
        if not isinstance(text, str):
            raise StrategyError(f"insert() takes text, not {type(text).__name__}")
        if kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.PREFIX):
            raise StrategyError(f"insert() cannot add a block of kind {kind}")
        blocks = self._history.blocks
        position = len(blocks) if before is None else self._history.position(self._live(before).id)
        previous_round = blocks[position - 1].round if position else -1
        if before is not None and self._is_inside_round(position):
            raise StrategyError("insert() would come between a tool call and its result")
        size = self._sizes.insertion(kind, text, tokens)
        block = self._state.new_block(kind, text, size, label, previous_round)
        self._state.provenance.origins[block.id] = Origin(block)
        self._insert(position, [block])
        if kind is Kind.SUMMARY:
            self._actions.compacted()
        return block

    def restore(self, blocks: Block | Iterable[Block], *, before: Block | None = None) -> None:
        """Undo `replace` or `drop`. Dropped blocks return to their old place, or go `before` a block."""
        dropped = []
        for block in {block.id: block for block in _several(blocks)}.values():
            if live := self._history.get(block.id):
                self._put(live, self.original(block))
            elif block.id in self._state.provenance.origins:
                dropped.append(self.original(block))
            else:
                raise StrategyError(f"block {block.id} ({block.kind}) was never in the context")
        if before is not None and dropped:
            self._insert(self._history.position(self._live(before).id), dropped)
        elif dropped:
            rank = {block.id: position for position, block in enumerate(self.past)}
            for block in sorted(dropped, key=lambda block: rank.get(block.id, len(rank))):
                own_rank = rank.get(block.id, len(rank))
                later = (place for place, live in enumerate(self._history.blocks) if rank.get(live.id, -1) > own_rank)
                self._insert(next(later, len(self._history.blocks)), [block])

    def summarise(
        self,
        blocks: Iterable[Block] | str,
        *,
        instructions: str = "",
        background: bool = False,
        cached: bool = True,
        write_cache: bool = True,
        rendered: str | None = None,
        model: str | None = None,
        max_tokens: int | None = None,
        prompt_tokens: int = SUMMARY_PROMPT_TOKENS,
        fail: bool = False,
    ) -> Summary:
        """Make a billed summary call. The context does not change until you use the result.

        Args:
            blocks: What to summarise. Text is sent as a prompt of its own.
            instructions: What the summary must keep.
            background: Go on without waiting; `on_background` gets the result. Reading it earlier delays the next
                request.
            cached: Send the blocks after the conversation's prefix, so that the cache can serve them.
            write_cache: Whether the call carries a breakpoint at its end.
            rendered: Send this text as a prompt of its own, in place of the blocks that it renders. If it is
                shorter than they are, it is all that the summariser reads.
            model: Another model, with its own window and prices.
            max_tokens: A limit on the summary's size.
            prompt_tokens: The size of the fixed text that asks for the summary.
            fail: Bill the call and let it fail, to model an unreliable one.
        """
        state, size = self._state, self._conditions.estimator.framed
        if isinstance(blocks, str):
            rendered, blocks = blocks, [state.new_block(Kind.OPAQUE, blocks, size(blocks))]
        if not isinstance(prompt_tokens, int) or prompt_tokens < 0:
            raise StrategyError(f"prompt_tokens must be a whole number, 0 or more, not {prompt_tokens!r}")
        read = blocks = list(blocks)
        if rendered is None:
            sent = self._sizes.as_sent(blocks, self._history.blocks)
        else:
            sent = [state.new_block(Kind.USER, rendered, size(rendered))]
            if len(rendered) < sum([len(block.text) for block in blocks]):
                read = [replace(sent[0], kind=Kind.OPAQUE)]
        return self._summaries.call(
            blocks,
            read=read,
            sent=sent,
            instructions=instructions,
            background=background,
            cached=cached and rendered is None,
            write_cache=write_cache,
            model=model,
            max_tokens=max_tokens,
            prompt_tokens=prompt_tokens,
            fail=fail,
        )

    def repeat_summary_call(self, call: RecordedCall | None, *, output_tokens: int, duration_s: float) -> None:
        """Bill and wait for the recorded client's own summary call. Needs `sees_future`."""
        self._actions.acting()
        self._granted_recording().repeat_summary_call(call, output_tokens, duration_s)

    def plan_compaction(self, focus: str = "") -> CompactionPlan:
        """Let every stage's `before_compaction` block a compaction, or add instructions."""
        plan = CompactionPlan(focus)
        self._notify("before_compaction", plan)
        return plan

    def compact(self, blocks: Iterable[Block], text: str, *, tokens: int | None = None, label: str = "") -> Block:
        """Put a summary in the place of `blocks`, then call every stage's `after_compaction`."""
        blocks = list(blocks)
        first = next((block for block in blocks if self._history.get(block.id)), None)
        if first is None and self.blocks:
            first = self.blocks[0]
        summary = self.insert(text, kind=Kind.SUMMARY, before=first, label=label, tokens=tokens)
        self._state.provenance.note(summary, source_ids=tuple([block.id for block in blocks]))
        self.drop(blocks)
        self._notify("after_compaction", summary)
        return summary

    def reload_instructions(self) -> None:
        """Read the project instructions afresh. If they were edited, the prefix changes."""
        if self._state.pending_instructions is not None:
            self._actions.acting()
            self._state.reload_instructions()

    def set_prefix(self, parts: Iterable[Block | str]) -> None:
        """Send other tools or another system prompt. A block of `prefix` stays as it is, and text becomes a new one.

        What the transcript does not show cannot be judged, so it cannot be left out: it follows the given parts.
        """
        state, size = self._state, self._conditions.estimator.framed
        self._prefix_blocks |= {id(block): block for block in state.prefix}
        prefix = []
        for part in parts:
            if not isinstance(part, str) and id(part) not in self._prefix_blocks:
                raise StrategyError("set_prefix() takes text, and blocks that have been in `context.prefix`")
            prefix.append(state.new_block(Kind.PREFIX, part, size(part)) if isinstance(part, str) else part)
        given_ids = {block.id for block in prefix}
        prefix += [block for block in state.prefix if block.id >= 0 and not block.text and block.id not in given_ids]
        if [block.key for block in prefix] != [block.key for block in state.prefix]:
            state.is_prefix_rewritten = not prefix or prefix[0].id < 0
            state.prefix_stage = state.stage
            self._actions.acting()
            state.set_prefix(tuple(prefix))

    def set_breakpoints(self, breakpoints: Iterable[Breakpoint] | None) -> None:
        """Put the cache marks of the coming requests here, and nowhere else. None leaves them to the agent."""
        chosen = None if breakpoints is None else tuple(breakpoints)
        if chosen and len(chosen) > MAX_BREAKPOINTS:
            raise StrategyError(f"a request takes at most {MAX_BREAKPOINTS} cache breakpoints, not {len(chosen)}")
        for mark in chosen or ():
            _check_ttl(mark.ttl_s)
        self._state.caching.breakpoints = chosen

    def choose_ttl(self, ttl_s: float | None) -> None:
        """Ask for a cache lifetime from now on: 300, 3600, or None for the agent's own. `--ttl` overrides it."""
        self._state.caching.ttl_s = _check_ttl(ttl_s)

    def keep_warm(self, *, every_s: float, for_s: float, past_end: bool = True) -> None:
        """In every pause from now on, send the last prompt again for one token of output. Each time is billed.

        Args:
            every_s: The time from one request to the next.
            for_s: How long to go on after the last real request. 0 turns it off.
            past_end: An agent cannot know that its session is over, so it goes on then too. False is for a client
                that exits with its last reply.
        """
        if not (every_s >= MIN_KEEP_WARM_EVERY_S and 0 <= for_s <= MAX_KEEP_WARM_FOR_S):
            raise StrategyError(
                f"keep_warm() needs every_s of {MIN_KEEP_WARM_EVERY_S} or more, and for_s up to {MAX_KEEP_WARM_FOR_S}"
            )
        self._state.caching.keep_warm = KeepWarm(every_s, for_s, past_end) if for_s else None

    def compact_if_idle(self, *, at_s: float, past_end: bool = True) -> None:
        """If the user is still away at this time, call `on_manual_compaction` with the trigger `idle`.

        The next request cancels it. A live agent has no timer, so there it does nothing.

        Args:
            at_s: A time on the clock of `now_s` and `cache_expires_s`.
            past_end: As for `keep_warm`.
        """
        self._state.caching.idle_compaction = IdleCompaction(max(at_s, self.now_s), past_end)

    def give_up(self, reason: str) -> None:
        """Report an open breaker or an unreachable threshold. Give a fixed phrase: it goes into the tables."""
        self._actions.finish()
        action = self._actions.acting()
        action.gave_up, action.ok, action.reason = True, False, reason
        self._actions.finish()

    def wait(self, summary: Summary) -> None:
        """Hold the conversation until a background summary is ready."""
        self._summaries.wait(summary)

    def mark_threshold(self, tokens: int | None, *, highest_tokens: int | None = None) -> None:
        """State the size at which the strategy acts, for the `trigger_tokens` column and the plots.

        A built-in gives `highest_tokens` to vouch that its `threshold_parameter`, capped at that size, has no effect
        but through `reaches`. One replay then serves all the values that would have given the same answers.
        """
        self._state.trigger_tokens = tokens
        self._state.threshold_use.marks.add((tokens, highest_tokens))

    def reaches(self, tokens: int, threshold_tokens: int) -> bool:
        """Whether a size has reached the marked threshold."""
        use = self._state.threshold_use
        if tokens >= threshold_tokens:
            use.reached_tokens = min(use.reached_tokens, tokens)
            return True
        if tokens > use.below_tokens:
            use.below_tokens = tokens
        return False

    def find_stage(self, stage_type: type[S]) -> S | None:
        """The first stage of this type in the running strategy."""
        pending: list[Configurable] = [self._strategy]
        for part in pending:
            if isinstance(part, stage_type):
                return part
            pending += part.parts().values()
        return None

    @contextmanager
    def acting_as(self, stage: str) -> Iterator[None]:
        """Book actions under another stage name."""
        outer, self._state.stage = self._state.stage, stage
        try:
            yield
        finally:
            self._state.stage = outer

    def _notify(self, hook: str, *arguments: Any) -> None:
        for stage, handler in self._handlers[hook]:
            with self.acting_as(stage):
                handler(self, *arguments)

    def _live(self, block: Block) -> Block:
        live = self._history.get(block.id)
        if live is None:
            raise StrategyError(f"block {block.id} ({block.kind}) is no longer in the context")
        return live

    def _is_inside_round(self, position: int) -> bool:
        blocks = self._history.blocks
        return blocks[position].kind is Kind.TOOL_RESULT or (
            position > 0 and blocks[position - 1].kind is Kind.TOOL_CALL
        )

    def _begin_edit(self, position: int) -> None:
        self._actions.acting()
        if position < self._history.edited_from:
            self._state.edit_stage = self._state.stage

    def _lose(self, blocks: Sequence[Block]) -> None:
        provenance = self._state.provenance
        for block in blocks:
            if provenance.origin(block).removed_by is None:
                provenance.note(block, removed_by=self._state.stage)
        self._tell(blocks)

    def _tell(self, blocks: Sequence[Block]) -> None:
        for observer in self._state.observers:
            observer.changed(blocks)

    def _put(self, live: Block, new: Block) -> Block:
        if live is new or live.id in self._state.protected_ids:
            return live
        self._begin_edit(self._history.position(live.id))
        self._history.put(new)
        self._lose((live,))
        self._tell((new,))
        return new

    def _insert(self, position: int, blocks: Sequence[Block]) -> None:
        self._begin_edit(position)
        self._history.insert(position, blocks)
        self._tell(blocks)


def _several(blocks: Block | Iterable[Block]) -> list[Block]:
    return [blocks] if isinstance(blocks, Block) else list(blocks)


def _check_ttl(ttl_s: float | None) -> float | None:
    if ttl_s not in (None, FIVE_MINUTES_S, ONE_HOUR_S):
        raise StrategyError(f"a cache lifetime is 300 or 3600 seconds, not {ttl_s!r}")
    return ttl_s
