from simulator import Context, Count, Pipeline, Positive, Stage
from strategies.stages.clearing import MASKED, all_but_newest, unmasked_results
from strategies.stages.microcompact import CLEARED


class MaskResults(Stage):
    """Blanks all but the newest tool results."""

    keep: Count = 10
    """The newest results that stay."""
    every: Positive = 1
    """Clear once in this many requests. Between two clearings the prompt only grows, so the cache holds."""
    placeholder: str = CLEARED
    """What a cleared result says."""

    def before_request(self, context: Context) -> None:
        if context.index % self.every == 0:
            for result in all_but_newest(unmasked_results(context), self.keep):
                context.replace(result, self.placeholder, label=MASKED)


class Mask(Pipeline):
    """Baseline: blank all but the newest tool results, and never summarise.

    This is the observation masking of "The Complexity Trap" (arXiv 2508.21433), counted in results rather than turns.
    Calls and messages stay for ever, so a long enough session overflows the window.
    """

    mask: MaskResults = MaskResults()
