"""Figures from result tables. Each function takes `Results` and returns a matplotlib figure.

A `session` is named by its id, the start of its id, or its source; by default it is the costliest. A `run` is named by
its label, its strategy or its `run_id`; by default it is the baseline. `width` is in inches. With `ax`, a plot is drawn
there and that figure is returned; one with several panels shares out the room of `ax`.
"""

from simulator.plots.advised import advice_curves
from simulator.plots.front import pareto
from simulator.plots.grid import heatmap
from simulator.plots.misses import miss_causes
from simulator.plots.rounds import timeline
from simulator.plots.session import cache_tokens, token_curve
from simulator.plots.side_by_side import prefix_stability, strategy_curves
from simulator.plots.sweeps import sweep_curves

__all__ = [
    "advice_curves",
    "cache_tokens",
    "heatmap",
    "miss_causes",
    "pareto",
    "prefix_stability",
    "strategy_curves",
    "sweep_curves",
    "timeline",
    "token_curve",
]
