"""What a search did, in words."""

import polars as pl

from simulator.wording.units import counted


def search_text(trials: pl.DataFrame, split: pl.DataFrame) -> str:
    def side(*, held_out: bool) -> str:
        own = split.filter(held_out=held_out)
        projects = f" of {counted(own['project'].n_unique(), 'project')}" if is_by_project else ""
        return f"{counted(own.height, 'other session' if held_out else 'session')}{projects}"

    is_by_project = split["split_by"][0] == "project"
    shared = "" if is_by_project else " The projects were too few or too uneven to hold whole ones out."
    return (
        f"Tried {counted(trials.height, 'setting')} on {side(held_out=False)}, and kept the "
        f"{int(trials['pareto'].sum()):,} that no other beat on both cost and loss. "
        f"All the figures are from {side(held_out=True)}, which the search did not see.{shared}"
    )
