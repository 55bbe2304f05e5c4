"""The last resort, after a provider has refused a request."""

from simulator import Context, Stage
from strategies.stages.auto_compact import AutoCompact


class Reactive(Stage):
    """Compacts as `auto_compact` would, whatever its breaker says, shedding old rounds until the call fits."""

    def on_start(self, context: Context) -> None:
        self._compactor = context.find_stage(AutoCompact) or AutoCompact(enabled=False)
        if not self._compactor.enabled:
            self._compactor.on_start(context)

    def on_overflow(self, context: Context) -> None:
        self._compactor.compact(context, shed_oldest=True)
