"""What `advise` found for each threshold."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simulator.analysis.advice import Advice, ClientAdvice, Tried
from simulator.errors import UsageError
from simulator.plots import style
from simulator.plots.marks import Marks
from simulator.wording import units


def thresholds_tried(one: ClientAdvice) -> list[Tried]:
    """Those that were tried alone, the lowest first. None if no threshold would affect a session."""
    tried = sorted((tried for tried in one.tried if tried.lever == "threshold"), key=_tokens)
    return tried if any(own.affected_sessions for own in tried) else []


@style.styled
def advice_curves(
    advice: Advice, client: str | None = None, *, width: float = style.WIDTH_IN, ax: Axes | None = None
) -> Figure:
    """What each threshold that `advise` tried would save and lose, with its pick and the limit on loss.

    It takes what `advise` returns. `client` is by default the first for which a threshold was tried.
    """
    if not isinstance(advice, Advice):
        raise UsageError(f"advice_curves takes what advise returns, not a {type(advice).__name__}.")
    one = next((one for one in advice.advice if client in (None, one.client) and thresholds_tried(one)), None)
    if one is None:
        raise UsageError(f"No threshold would affect {f'the sessions of {client}' if client else 'these sessions'}.")
    tried, marks, columns = thresholds_tried(one), Marks(one.best, advice.max_missed), 2 - style.is_narrow(width)
    canvas = style.Canvas(ax, width, 2.5 if columns == 2 else 3.7)
    saving, loss = panels = canvas.panels(2, columns)
    sizes = list(map(_tokens, tried))
    saving.plot(sizes, [own.saving_usd for own in tried], "o-", color=style.BLUE)
    saving.vlines(sizes, *zip(*(own.saving_interval_usd for own in tried), strict=True), color=style.SKY, zorder=1.8)
    saving.axhline(0, color=style.MUTED, linewidth=0.8)
    loss.plot(sizes, [own.missed_rate for own in tried], "o-", color=style.BLUE)
    top = 1.15 * max(0.01, min(advice.max_missed, 0.25), *(own.missed_rate for own in tried))
    loss.set_ylim(-0.04 * top, top)
    legend: dict[str, Artist] = {}
    if one.best and _tokens(one.best):
        marks.ring(saving, _tokens(one.best), one.best.saving_usd)
        legend |= marks.ring(loss, _tokens(one.best), one.best.missed_rate)
    legend |= marks.limit(loss, is_upright=False)
    for axes, title, unit in ((saving, "Saving", "usd"), (loss, "Needs lost, where it acts", "share")):
        axes.set_title(title)
        style.format_axis(axes.yaxis, unit)
    style.format_axis(saving.xaxis, "tokens")
    for axes in panels[-columns:]:
        axes.set_xlabel("compaction threshold, in tokens")
    noun = "invented session" if advice.invented_sessions == advice.sessions else "session"
    subtitle = f"{units.counted(one.sessions, noun)}. Bars: 95% intervals."
    return canvas.finish(f"When {style.shown(one.title)} should compact", subtitle, legend)


def _tokens(tried: Tried) -> int:
    return tried.setting.threshold_tokens or 0
