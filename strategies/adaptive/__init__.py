"""Our own strategy. docs/adaptive.md explains it."""

from simulator import Pipeline
from strategies.adaptive.prune import Prune
from strategies.stages.budget import Budget
from strategies.stages.hooks import Hooks
from strategies.stages.reactive import Reactive
from strategies.stages.restore import Restore

__all__ = ["Adaptive"]


class Adaptive(Pipeline):
    """Removes stale tool output when that pays, keeps what is in use, and seldom needs a summary."""

    budget: Budget = Budget()
    reactive: Reactive = Reactive()
    prune: Prune = Prune()
    restore: Restore = Restore(files=0)
    hooks: Hooks = Hooks()
