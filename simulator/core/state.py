"""The changing state of one replayed conversation."""

from collections.abc import Collection, Sequence
from itertools import count, dropwhile

from simulator.core.history import History
from simulator.replay.environment import Environment
from simulator.replay.retention import Retention
from simulator.replay.rows import CompactionRow
from simulator.transcript.model import Block, Conversation, Kind, Step, Trigger
from simulator.transcript.tokens import Estimator, estimator


class State:
    """Shared by the event loop, the strategy's context and the billing of requests."""

    def __init__(self, environment: Environment, conversation: Conversation) -> None:
        self.environment = environment
        self.conversation = conversation
        self.agent_id = conversation.agent_id
        self.history = History()
        self.retention = Retention(self.history)
        self.set_prefix(conversation.prefix)
        self.pending_instructions: Block | None = None
        self.past: list[Block] = []
        self.originals: dict[int, Block] = {}
        self.removed_by: dict[int, str] = {}
        self.persisted_ids: set[int] = set()
        self.protected_ids: set[int] = set()
        self.thinking_ids: list[int] = []
        self.new_ids = count(-1, -1)

        self.now_s = 0.0
        self.index = 0
        self.step: Step = conversation.steps[0]
        self.round = -1
        self.reply_times_s: list[float] = []
        self.user_turns = 0

        self.stage = ""
        self.trigger: Trigger = "auto"
        self.trigger_tokens: int | None = None
        self.action: CompactionRow | None = None
        self.compaction_index: int | None = None
        self.compacted = False
        """A summary entered the context since the last request."""
        self.edit_stage: str | None = None
        """The stage whose edit lies earliest in the prompt since the last request."""

    @property
    def tokens(self) -> int:
        return self.prefix_tokens + self.history.tokens

    @property
    def estimator(self) -> Estimator:
        return estimator(self.environment.settings.tokenizer, self.step.model)

    def set_prefix(self, prefix: tuple[Block, ...]) -> None:
        self.prefix = prefix
        self.prefix_tokens = sum(block.tokens for block in prefix)

    def reload_instructions(self) -> None:
        if self.pending_instructions is not None:
            others = (block for block in self.prefix if block.label != "instructions")
            self.set_prefix((*others, self.pending_instructions))
            self.pending_instructions = None

    def arrive(self, blocks: Sequence[Block]) -> None:
        """Content that the strategy did not make enters the context."""
        self.history.extend(blocks)
        self.past += blocks
        for block in blocks:
            self.originals[block.id] = block

    def abandon(self, ids: Collection[int]) -> None:
        """Content leaves the conversation for good, through no act of the strategy."""
        branch = dropwhile(lambda block: block.id not in ids, self.past)
        gone = {*ids, *(block.id for block in branch if block.id < 0)}  # With what was refetched for it.
        self.past[:] = [block for block in self.past if block.id not in gone]
        if all(block.kind is Kind.OPAQUE for block in self.past):  # A fresh start, which no summary survives.
            gone.update(block.id for block in self.history.blocks)
        self.history.remove(gone)
        self.retention.forget(ids)

    def new_block(self, kind: Kind, text: str, tokens: int | None = None, label: str = "", round_: int = -1) -> Block:
        """A block whose key follows from its content, so that writing the same again keeps the prefix."""
        if tokens is None:
            tokens = self.estimator.framed(text)
        return Block(next(self.new_ids), hash((kind, text, tokens, label)), kind, text, tokens, round_, label=label)

    def acting(self) -> CompactionRow:
        """The row for what the current stage is doing, opened by its first act."""
        if self.action is None or self.action.stage != self.stage:
            self.finish_action()
            self.action = CompactionRow(self.agent_id, self.index, self.stage, self.trigger, self.now_s, self.tokens)
        return self.action

    def finish_action(self) -> None:
        if self.action is not None:
            self.action.tokens_after = self.tokens
            self.action.duration_s = self.now_s - self.action.start_s
            self.environment.compactions.append(self.action)
            self.action = None
