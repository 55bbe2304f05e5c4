"""Reducing a recording to what the simplified cost depends on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import mode
from typing import NamedTuple

from msgspec.structs import replace

from simulator import (
    Block,
    Conversation,
    Input,
    Kind,
    ManualCompaction,
    PrefixChange,
    Rewind,
    Role,
    SideRequest,
    Step,
    model_facts,
)
from strategies.default import Default
from strategies.stages.cuts import flatten, tokens_of
from strategies.stages.microcompact import CLEARABLE_ROLES


class Source(NamedTuple):
    """The block that holds most of a need."""

    id: int
    round: int
    refetch_tokens: int
    """0 for what was only said, which cannot be fetched again."""


@dataclass(frozen=True, slots=True)
class Moment:
    """One request, whatever the schedule."""

    changes: dict[int, int]
    """The tokens that each round gained or lost since the previous request."""
    is_warm: bool
    is_manual: bool
    needs: tuple[Source, ...]
    # The rest describes a compaction just before this request.
    tail_round: int
    tail_tokens: int
    unsent_tokens: int
    """The newest round, where the summary call leaves it out."""
    restored_tokens: int
    restored_ids: frozenset[int]


class Timeline:
    """Follows a conversation as `default` would hold it if it never summarised."""

    def __init__(self, stages: Default, lifetime_s: float, estimate: Callable[[str], int]) -> None:
        self._stages = stages
        self._lifetime_s = lifetime_s
        self._estimate = estimate
        self._rounds: list[list[Block]] = [[]]
        """Round r is at r + 1, since inputs before the first reply are round -1."""
        self._arrived: dict[int, Block] = {}
        self._changes: dict[int, int] = {}
        self._clearable: list[Block] = []
        self._thinking: list[Block] = []
        self._reads: dict[str, Block] = {}
        self._state_tokens: dict[str, int] = {}
        self._now_s = self._replied_s = self._expires_s = 0.0
        self._is_manual = False

    def moments(self, conversation: Conversation) -> Iterator[Moment]:
        model, after_tool_call = None, False
        for step in conversation.steps:
            strips_thinking = model_facts(step.model).strips_thinking(after_tool_call=after_tool_call)
            self._apply_events(step, strips_thinking and not step.keeps_thinking)
            after_tool_call = step.ends_in_call
            self._clear_if_idle()
            if step.model != model:
                self._expires_s, model = 0.0, step.model
            yield self._moment(step)
            self._changes, self._is_manual = {}, False
            self._expires_s = self._now_s + self._lifetime_s
            self._replied_s = self._now_s + step.latency_s
            self._now_s = self._replied_s + max(step.result_delays_s, default=0.0)
            self._rounds.append([])
            self._add((*step.reply, *step.results))
            if step.results and self._stages.budget.enabled:
                for result, preview in self._stages.budget.decide(step.results):
                    self._shrink(result, self._estimate(preview))

    def _apply_events(self, step: Step, strips_thinking: bool) -> None:
        for event in step.events:
            self._now_s += event.delay_s
            match event:
                case Input(blocks=blocks):
                    if strips_thinking and any(one.kind is Kind.USER for one in blocks):
                        self._remove(self._thinking)
                        self._thinking = []
                    self._add(blocks)
                case Rewind(block_ids=ids):
                    self._remove([self._arrived[key] for key in ids if key in self._arrived])
                case ManualCompaction():
                    self._is_manual = True
                case PrefixChange():
                    self._expires_s = 0.0
                case SideRequest() if self._now_s < self._expires_s:
                    self._expires_s = self._now_s + self._lifetime_s
        self._now_s += step.delay_s

    def _clear_if_idle(self) -> None:
        stage = self._stages.microcompact
        if stage.enabled and stage.idle and self._now_s - self._replied_s > stage.idle_minutes * 60:
            cut = max(len(self._clearable) - stage.keep, 0)
            for result in self._clearable[:cut]:
                self._shrink(result, self._estimate(stage.placeholder))
                self._expires_s = 0.0
            del self._clearable[:cut]

    def _moment(self, step: Step) -> Moment:
        cut = self._stages.auto_compact.tail_start(self._rounds)
        tail = self._rounds[cut:]
        restored_tokens, restored_ids = self._restored(tail_round=cut - 1)
        # A need of a whole block has no pieces, and is met by the summary call that reads the block.
        sources = (self._arrived[mode(need.source_ids)] for need in step.needs if any(need.pieces))
        return Moment(
            changes=self._changes,
            is_warm=self._now_s < self._expires_s,
            is_manual=self._is_manual,
            needs=tuple(
                Source(one.id, one.round, one.tokens if one.tool or one.kind is Kind.ATTACHMENT else 0)
                for one in sources
            ),
            tail_round=cut - 1,
            tail_tokens=tokens_of(flatten(tail)),
            unsent_tokens=tokens_of(tail[-1]) if tail else 0,
            restored_tokens=restored_tokens,
            restored_ids=restored_ids,
        )

    def _restored(self, tail_round: int) -> tuple[int, frozenset[int]]:
        """The size of what follows a summary, and the reads that are whole in it."""
        stage = self._stages.restore
        if not stage.enabled:
            return 0, frozenset()
        reads = [read for read in islice(reversed(self._reads.values()), stage.files) if read.round < tail_round]
        files_tokens = sum(min(read.tokens, stage.file_tokens) for read in reads)
        whole = frozenset(read.id for read in reads if read.tokens <= stage.file_tokens)
        return files_tokens + sum(self._state_tokens.values()), whole

    def _add(self, blocks: Sequence[Block]) -> None:
        newest = len(self._rounds) - 2
        self._changes[newest] = self._changes.get(newest, 0) + tokens_of(blocks)
        for block in blocks:
            self._arrived[block.id] = block = block if block.round == newest else replace(block, round=newest)
            self._rounds[-1].append(block)
            if block.kind is Kind.THINKING:
                self._thinking.append(block)
            elif block.kind is Kind.TOOL_RESULT and block.role in CLEARABLE_ROLES:
                self._clearable.append(block)
                if block.role is Role.READ and block.path and not block.is_error:
                    self._reads.pop(block.path, None)
                    self._reads[block.path] = block
            for name, text in block.state:
                tokens = self._estimate(text) if text else 0
                is_skill = name.startswith("skill:")
                self._state_tokens[name] = min(tokens, self._stages.restore.skill_tokens) if is_skill else tokens

    def _remove(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self._shrink(block, 0)
            self._expires_s = 0.0

    def _shrink(self, block: Block, tokens: int) -> None:
        number = self._arrived[block.id].round
        blocks = self._rounds[number + 1]
        for place, held in enumerate(blocks):
            if held.id == block.id and tokens < held.tokens:
                self._changes[number] = self._changes.get(number, 0) + tokens - held.tokens
                blocks[place] = replace(held, tokens=tokens)
