"""What a search did, in words."""

import polars as pl

from simulator.wording.units import change, counted


def search_text(trials: pl.DataFrame, split: pl.DataFrame) -> str:
    def side(*, held_out: bool) -> str:
        own = split.filter(held_out=held_out)
        projects = f" of {counted(own['project'].n_unique(), 'project')}" if is_by_project else ""
        return f"{counted(own.height, 'other session' if held_out else 'session')}{projects}"

    is_by_project = split["split_by"][0] == "project"
    kept = trials.filter("pareto")
    cautions = {
        "The projects were too few or too uneven to hold whole ones out.": not is_by_project,
        "What suits one project may not suit others; another --seed parts them differently.": (
            is_by_project and split.filter(held_out=False)["project"].n_unique() == 1
        ),
        "Every trial overflowed or gave up more often than the standard, so try other ranges.": kept["flagged"].all(),
    }
    ratios = kept["cost_ratio"].drop_nulls().to_list()
    best = f" There the cheapest changed the cost by {change(min(ratios) - 1)}." if ratios else ""
    summary = (
        f"Tried {counted(trials.height, 'setting')} on {side(held_out=False)}, and kept the {kept.height:,} that no "
        f"other beat on both cost and loss.{best} "
        f"All figures below are from {side(held_out=True)}, which the search did not see."
    )
    return " ".join([summary, *(caution for caution, applies in cautions.items() if applies)])
