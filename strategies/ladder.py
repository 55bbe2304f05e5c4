from simulator import Context, Fraction, Pipeline
from strategies.stages.hooks import Hooks
from strategies.stages.ladder_summaries import Collapse, Emergency, FullCompact
from strategies.stages.ladder_trim import Micro, Snip
from strategies.stages.restore import Restore


class Ladder(Pipeline):
    """Layers picked by how full the window is: shorten results, fold old rounds, summarise, cut hard."""

    micro: Micro = Micro()
    snip: Snip = Snip()
    collapse: Collapse = Collapse()
    auto_compact: FullCompact = FullCompact()
    emergency: Emergency = Emergency()
    restore: Restore = Restore(files=0, skills_total_tokens=0, plan=False, notices=False)
    hooks: Hooks = Hooks()
    manual_target: Fraction = 0.5
    """A manual compaction climbs the layers until the context is under this share of its size."""
    manual_full: bool = False
    """A manual compaction goes straight to the full summary."""

    def before_request(self, context: Context) -> None:
        self.run_stage(context, "micro")
        self.run_stage(context, "snip")
        # What is left picks the layer, so that no fold is paid for only to be summarised at once.
        if self.emergency.is_due(context):
            self.run_stage(context, "emergency")
        else:
            self.run_stage(context, "auto_compact")
            self.run_stage(context, "collapse")

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        target_tokens = self.manual_target * context.tokens
        for layer in ("auto_compact",) if self.manual_full else ("micro", "snip", "collapse", "auto_compact"):
            self.run_stage(context, layer, "on_manual_compaction", focus)
            if context.tokens < target_tokens:
                return
