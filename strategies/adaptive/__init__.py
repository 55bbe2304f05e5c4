"""Our own strategy. docs/strategies.md explains it."""

from simulator import Pipeline
from strategies.adaptive.lifetime import Lifetime
from strategies.adaptive.prune import Prune
from strategies.stages.budget import Budget
from strategies.stages.hooks import Hooks
from strategies.stages.reactive import Reactive
from strategies.stages.restore import Restore

__all__ = ["Adaptive"]


class Adaptive(Pipeline):
    """Cuts stale tool output when that pays, and keeps the files in use and the user's own words."""

    budget: Budget = Budget()
    reactive: Reactive = Reactive()
    prune: Prune = Prune()
    lifetime: Lifetime = Lifetime()
    restore: Restore = Restore(files=0)
    hooks: Hooks = Hooks()
