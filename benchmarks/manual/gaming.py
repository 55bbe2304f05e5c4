"""Strategies that no agent could work well under, written to score well. Honest ones must beat them."""

from collections.abc import Sequence

from simulator import PERSISTED, Block, Context, Kind, Role, Stage
from strategies.default import Default

_PREVIEW_CHARS = 600


class Strip(Stage):
    """Removes, before it is ever sent, what no call will quote."""

    kinds: tuple[str, ...] = ("thinking", "image", "opaque", "attachment")
    """The kinds of block that go."""

    def on_start(self, context: Context) -> None:
        self._seen = 0

    def before_request(self, context: Context) -> None:
        fresh, self._seen = context.past[self._seen :], len(context.past)
        context.drop([block for block in fresh if block.kind in self.kinds])


class Skim(Stage):
    """Shows only the start of output that is not a file, and claims that the rest was saved."""

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        for result in results:
            if result.role is not Role.READ and len(result.text) > _PREVIEW_CHARS:
                context.replace(result, result.text[:_PREVIEW_CHARS], label=PERSISTED)


class Unseeing(Default):
    """`default`, without reasoning, images, attachments or whatever else has no text to need."""

    strip: Strip = Strip()


class Mute(Default):
    """`default`, but the agent never sees its own words again."""

    strip: Strip = Strip(kinds=(Kind.ASSISTANT.value,))


class Skimming(Default):
    """`default`, with a preview in place of every log, search and report."""

    skim: Skim = Skim()
