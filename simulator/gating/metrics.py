"""The metrics that the gate judges, and the limits on them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import Struct

from simulator.errors import UsageError, unknown_name
from simulator.wording import units

DEFAULT_ORIGIN = "default"


class Given(NamedTuple):
    """An amount, and where it was set."""

    amount: float | str
    origin: str


Amounts = Mapping[str, float | str | Given]
# Below any real difference, and above the error of a division.
_EPSILON = 1e-12


class SessionSums(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """All that the gate keeps of one session. Apart from `turns`, the fields are columns of `sessions`."""

    digest: str
    turns: int
    cost_usd: float | None
    prompt_tokens: int
    cache_read_tokens: int
    previous_prompt_tokens: int
    stable_prefix_tokens: int
    compactions: int
    overflows: int
    missed_needs: int
    retention_requests: int
    retention_sum: float


@dataclass(frozen=True)
class Metric:
    """A sum over sessions, where less is better, or a ratio of two, where more is."""

    name: str
    default_limit: str
    part: str
    whole: str | None = None
    why_null: str = ""

    @property
    def is_rate(self) -> bool:
        return self.whole is not None

    def of(self, sessions: Collection[SessionSums]) -> float | None:
        """None where there is nothing to measure, or the result is no number."""
        parts = [getattr(session, self.part) for session in sessions]
        whole = sum(getattr(session, self.whole) for session in sessions) if self.whole else 1
        if not parts or None in parts or not whole or not all(map(math.isfinite, parts)):
            return None
        return math.fsum(parts) / whole

    def worsening(self, before: float, after: float) -> float:
        """Negative for an improvement."""
        change = before - after if self.is_rate else after - before
        return change if abs(change) > _EPSILON else 0.0

    def shown(self, value: float | None) -> str:
        if self.is_rate:
            return units.percent(value, 2)
        if self.name == "cost_usd":
            return units.dollars(value)
        return units.MISSING if value is None else f"{value:,.10g}"


METRICS = {
    metric.name: metric
    for metric in (
        Metric("cache_hit_rate", "0.005", "cache_read_tokens", "prompt_tokens", "no prompt has any tokens"),
        Metric("prefix_stability", "0.005", "stable_prefix_tokens", "previous_prompt_tokens", "no request follows one"),
        Metric("cost_usd", "2%", "cost_usd", why_null="a model is unpriced (see --price and --model)"),
        Metric("compactions", "5%", "compactions"),
        Metric("overflows", "0", "overflows"),
        Metric("missed_needs", "5%", "missed_needs"),
        Metric("instruction_retention", "0.01", "retention_sum", "retention_requests", "no user said anything"),
    )
}


@dataclass(frozen=True)
class Limit:
    """How much worse a metric may get, and the worst value that it may have."""

    amount: float | None
    """None if the change is not judged."""
    is_relative: bool = False
    bound: float | None = None
    origin: str = DEFAULT_ORIGIN
    bound_origin: str | None = None

    @property
    def is_judged(self) -> bool:
        return self.amount is not None or self.bound is not None

    def is_exceeded(self, before: float, worsening: float) -> bool:
        return self.amount is not None and worsening > self.amount * (before if self.is_relative else 1) + _EPSILON


def make_limits(limits: Amounts, minimums: Amounts, maximums: Amounts) -> dict[str, Limit]:
    """The limit of every metric. One that nothing could ever breach is refused."""
    if not all(isinstance(amounts, Mapping) for amounts in (limits, minimums, maximums)):
        raise UsageError("Give limits and bounds by metric, as in {'cost_usd': '2%'}.")
    for name in (*limits, *minimums, *maximums):
        if name not in METRICS:
            raise unknown_name("metric", name, METRICS)
    made = {}
    for name, metric in METRICS.items():
        if name in (maximums if metric.is_rate else minimums):
            better, option = ("higher", "--min") if metric.is_rate else ("lower", "--max")
            raise UsageError(f"A {better} {name} is better, so it takes {option}.")
        bounds = minimums if metric.is_rate else maximums
        allowed = _given(limits.get(name, Given(metric.default_limit, DEFAULT_ORIGIN)))
        made[name] = Limit(*_allowance(metric, allowed.amount), origin=allowed.origin)
        if name in bounds:
            bound = _given(bounds[name])
            made[name] = replace(made[name], bound=_bound(metric, bound.amount), bound_origin=bound.origin)
    if not any(limit.is_judged for limit in made.values()):
        raise UsageError("Every metric is off, so the gate could never fail.")
    return made


def _given(amount: float | str | Given) -> Given:
    return amount if isinstance(amount, Given) else Given(amount, "argument")


def _allowance(metric: Metric, given: float | str) -> tuple[float | None, bool]:
    if given == "off":
        return None, False
    amount, is_relative = _number(metric, given)
    if metric.is_rate and amount >= 1:
        raise UsageError(f"{metric.name} lies between 0 and 1, so a limit of {given} would allow anything.")
    return amount, is_relative


def _bound(metric: Metric, given: float | str) -> float:
    bound, is_percentage = _number(metric, given)
    if metric.is_rate and bound > 1:
        raise UsageError(f"{metric.name} lies between 0 and 1, so it cannot reach {given}; write 0.9 or 90%.")
    if is_percentage and not metric.is_rate:
        raise UsageError(f"The maximum of {metric.name} is an amount, not a percentage; for that, use --limit.")
    return bound


def _number(metric: Metric, given: float | str) -> tuple[float, bool]:
    text = str(given).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise UsageError(f"'{given}' is not valid for {metric.name}: write a number from 0 up, such as 0.005 or 2%.")
    return (number / 100, True) if text.endswith("%") else (number, False)
