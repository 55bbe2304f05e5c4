"""Another strategy inside the client, as `simulate plugin` would run it there."""

from simulator import Block, Context, Guest, Stage, Summary, make_guest
from strategies.stages.auto_compact import AutoCompact


class PlugIn(Stage):
    """A subclass gives the strategy its turn wherever its client lets a plug-in rewrite the history."""

    strategy: str | None = None
    """What `simulate plugin` was given as `--strategy`. None means that there is no plug-in."""
    params: tuple[str, ...] = ()
    """That strategy's parameters, as a list of KEY=VALUE."""

    def calls_users_code(self) -> bool:
        return self.strategy is not None and (":" in self.strategy or not self._make().is_built_in)

    def on_start(self, context: Context) -> None:
        self._guest = self._make() if self.strategy else None
        if self._guest:
            self._guest.on_start(context)

    def after_compaction(self, context: Context, summary: Block) -> None:
        """The client has replaced the history, on which a plug-in starts afresh."""
        self.on_start(context)

    def on_turn_end(self, context: Context) -> None:
        if self._guest:
            self._guest.on_turn_end(context)

    def on_background(self, context: Context, summary: Summary) -> None:
        if self._guest:
            self._guest.on_background(context, summary)

    def _make(self) -> Guest:
        return make_guest(self.strategy or "none", dict(one.partition("=")[::2] for one in self.params))


class ClaudePlugIn(PlugIn):
    """A mod can cut when the user's turn ends, and in place of a compaction that the client is about to make."""

    between_turns: bool = True
    """False for `claude -p` and the SDK, in which a mod cannot start a compaction."""

    def on_turn_end(self, context: Context) -> None:
        super().on_turn_end(context)
        if self._guest and self.between_turns and context.agent_id is None:
            self._guest.take_turn(context)

    def before_request(self, context: Context) -> None:
        if self._guest and (own := context.find_stage(AutoCompact)) and own.enabled and own.is_due(context):
            tokens_before = context.tokens
            self._guest.take_turn(context, is_full=True)
            if not (Guest.is_enough(tokens_before, context.tokens) or own.is_due(context)):
                own.compact(context)


class PiPlugIn(PlugIn):
    """An extension can cut after each round of tool results."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._has_results = False

    def on_results(self, context: Context, results: object) -> None:
        self._has_results = True

    def before_request(self, context: Context) -> None:
        if self._guest and self._has_results:
            self._guest.take_turn(context)
        self._has_results = False
