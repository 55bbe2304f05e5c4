"""What `advise` says about a plug-in."""

from simulator.analysis.advice import ClientAdvice, PlugInEffect, Tried
from simulator.wording.choice import loss_text, reason, saving_text
from simulator.wording.units import counted, dollars, percent

UNMEASURED = "Its effect on a real model's work has not been measured."


def offer(one: ClientAdvice, tried: Tried) -> tuple[str, str, str]:
    """A title, a paragraph and the command."""
    saving = f"{dollars(tried.saving_usd)} ({tried.saving_usd / one.simulated_usd:.0%})"
    instead = (
        " in place of that threshold"
        if one.verdict == "change" and one.best and one.best.setting.threshold_tokens
        else ""
    )
    lifetime = " with that cache lifetime" if tried.setting.ttl else ""
    title = f"{one.title}: our plug-in{instead}{lifetime} would have saved {saving}"
    on_top = f"That is {saving_text(tried.saving_usd, tried.already_saved_usd)}. " * (tried.already_saved_usd >= 0.005)
    return (
        title,
        f"{on_top}It {loss_text(tried)}. {UNMEASURED} It is a choice of its own, and no part of any total here. "
        "With --watch it only shows what it would cut.",
        f"simulate plugin {one.client} --out ~/{one.client}-plug-in",
    )


def doubt(one: ClientAdvice, tried: Tried) -> str:
    saving = saving_text(tried.saving_usd, tried.already_saved_usd)
    might = f"`simulate plugin` might save {saving}, but {reason(tried, one.sessions)}."
    return f"{might} It {loss_text(tried)}. {UNMEASURED}"


def effect(one: ClientAdvice, found: PlugInEffect) -> tuple[str, str]:
    """A title and a paragraph."""
    result = (
        f"saved about ${found.saving_usd:,.2f}"
        if found.saving_usd > 0
        else f"cost about ${abs(found.saving_usd):,.2f} more"
    )
    return f"{one.title}: the plug-in {result}", (
        f"The {counted(found.sessions, 'session')} that it cut cost {dollars(found.bill_usd)} and lost "
        f"{percent(found.missed_rate)} of needs. Replayed without it: {dollars(found.without_usd)} and "
        f"{percent(found.missed_rate_without)}. That replay also pays for whatever the agent read again after a cut."
    )
