from simulator import Context, Count, Kind, Pipeline, Positive, Stage
from strategies.stages.clearing import MASKED, all_but_newest, unmasked_results
from strategies.stages.clip import Clip
from strategies.stages.measures import Tally


class LastNObservations(Stage):
    """Replaces all but the newest results with a count of their lines."""

    n: Count = 5
    """The newest results that stay."""
    polling: Positive = 1
    """Move the boundary only once in this many results, so that the cache holds in between."""

    def on_start(self, context: Context) -> None:
        self._results = Tally(lambda block: block.kind is Kind.TOOL_RESULT)

    def before_request(self, context: Context) -> None:
        observations = self._results.total(context) + 1  # The task is the first.
        for result in all_but_newest(unmasked_results(context), self.n + observations % self.polling):
            lines = len(result.text.splitlines())
            context.replace(result, f"Old environment output: ({lines} lines omitted)", label=MASKED)


class SweAgent(Pipeline):
    """SWE-agent 1.1.0 with its classic LastNObservations: blank all but 5 results on every request.

    Today's default configuration does not mask. Each result of a parallel round is one observation, a later message
    from the user is none, and the `keep_output` and `remove_output` tags are not modelled. Nothing is summarised.
    """

    clip: Clip = Clip(limit=100_000)
    observations: LastNObservations = LastNObservations()
