"""Configurations that differ in one threshold alone, and so share the start of each replay."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from simulator.providers.prices import PriceBook
from simulator.replay.driver import replay
from simulator.replay.environment import Environment
from simulator.replay.probes import Probe
from simulator.replay.sharing import replay_together
from simulator.running.configuration import Configuration
from simulator.transcript.model import Session


@dataclass
class Family:
    """`members` are configurations by their run's number. Most families have one."""

    key: str | None
    prices: PriceBook
    members: dict[int, Configuration] = field(default_factory=dict)

    def replay(self, session: Session, probes: Sequence[Callable[[], Probe]]) -> Iterator[tuple[int, Environment]]:
        """Each member's rows."""
        first = next(iter(self.members.values()))
        session = first.what_if(session) if first.what_if else session

        def fresh() -> Environment:
            return Environment(session, first.settings, self.prices, [make() for make in probes if first.is_probed])

        alone = list(self.members)
        if self.key is not None and len(alone) > 1:
            values = {run: one.strategy.parameters()[self.key] for run, one in self.members.items()}
            leader = max(values, key=lambda run: (values[run] is None, values[run] or 0))
            runs = [run for run in values if run != leader and values[run] is not None]
            followers = [(self.members[run].strategy, values[run]) for run in runs]
            environment = fresh()
            forks = replay_together(environment, self.members[leader].strategy, first.name, self.key, followers)
            for run, done in ((leader, environment), *zip(runs, forks, strict=True)):
                if done is not None:
                    alone.remove(run)
                    yield run, done
        for run in alone:
            replay(environment := fresh(), self.members[run].strategy, first.name)
            yield run, environment


def families_of(configurations: Sequence[Configuration]) -> list[Family]:
    families: list[tuple[object, Family]] = []
    for run, one in enumerate(configurations):
        key = None if one.strategy.sees_future else one.strategy.shared_below()
        rest = one.strategy.parameters() | {key: None} if key else None
        traits = (type(one.strategy), one.name, one.settings, one.what_if, one.is_probed, key, rest)
        family = next((family for known, family in families if key and known == traits), None)
        if family is None:
            families.append((traits, family := Family(key, PriceBook(one.settings.price_date, one.settings.prices))))
        family.members[run] = one
    return [family for _, family in families]
