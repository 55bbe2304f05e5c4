"""What the conversations of one replayed session share."""

from collections.abc import Sequence

from simulator.core.host import Action
from simulator.core.state import ThresholdUse
from simulator.filtering.stage import Filter
from simulator.providers.cache import Cache
from simulator.providers.checked import CheckedCache
from simulator.providers.lookup import cache_class, default_cache_name, is_bundled
from simulator.providers.prices import PriceBook
from simulator.providers.windows import session_window_tokens
from simulator.replay.clock import Clock
from simulator.replay.probes import Probe
from simulator.replay.rows import NeedRow, RequestRow
from simulator.replay.settings import TTLS_S, Settings
from simulator.transcript.model import Session


class Environment:
    """The clock, the providers and the rows of one session under one configuration."""

    def __init__(self, session: Session, settings: Settings, prices: PriceBook, probes: Sequence[Probe] = ()) -> None:
        self.session = session
        self.settings = settings
        self.prices = prices
        self.probes = probes
        self.clock = Clock()
        self.ttl_s = TTLS_S[settings.ttl] if settings.ttl else None
        self.window_tokens = settings.window or session_window_tokens(session, settings.model)
        self.output_filter: Filter | None = None
        self.finds_unexplained_reads = False
        """Set for the one replay of `recorded` that notes them in the session."""
        self.scores_needs = True
        """False for a replay whose rows nobody reads."""
        self.blind_matters = False
        """Some request would have been billed differently under the other value of `blind`."""
        self.threshold_uses: list[ThresholdUse] = []
        """One for each conversation."""
        self.caches: dict[str, Cache] = {}
        self.requests: list[RequestRow] = []
        self.compactions: list[Action] = []
        self.needs: list[NeedRow] = []

    def cache(self, model: str) -> Cache:
        name = self.settings.cache or default_cache_name(model)
        if name not in self.caches:
            made = cache_class(name)()
            for key, value in self.settings.cache_parameters.items():
                if key in made.parameters():
                    made.set(key, value)
            self.caches[name] = made if is_bundled(type(made)) else CheckedCache(name, made)
        return self.caches[name]
