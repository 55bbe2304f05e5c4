"""What a user can do on coming back to a long conversation whose cache has expired."""

from typing import Literal

from simulator import Amount, Context, Count, Kind, Pipeline, Stage

_INPUT_KINDS = (Kind.USER, Kind.IMAGE, Kind.ATTACHMENT, Kind.OPAQUE)


class AfterBreak(Stage):
    """Compacts or starts afresh before the first message after a long break, as the user could by a command."""

    action: Literal["compact", "clear"] | None = None
    """`compact` asks the client for a summary, and `clear` starts a new conversation. By default nothing is done."""
    minutes: Amount = 60
    """A shorter pause is no break."""
    min_tokens: Count = 100_000
    """A smaller prompt is left alone."""

    def on_start(self, context: Context) -> None:
        self._user_turns = 0

    def before_request(self, context: Context) -> None:
        if self.action is None or context.agent_id is not None or context.user_turns == self._user_turns:
            return
        self._user_turns = context.user_turns
        if context.idle_s < self.minutes * 60 or context.cache_is_warm or context.tokens < self.min_tokens:
            return
        if self.action == "clear":
            self._clear(context)
        elif pipeline := context.find_stage(Pipeline):
            for name in pipeline.parts():
                pipeline.run_stage(context, name, "on_manual_compaction", "")

    def _clear(self, context: Context) -> None:
        """The new message stays, and so do the attachments that every conversation opens with."""
        blocks = context.blocks
        end = max((position for position, block in enumerate(blocks, 1) if block.kind not in _INPUT_KINDS), default=0)
        context.drop([block for block in blocks[:end] if block.round >= 0 or block.kind is not Kind.ATTACHMENT])
