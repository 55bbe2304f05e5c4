"""Choosing how long the provider keeps a prompt."""

from typing import Literal

from simulator import Context, Stage
from simulator.messages import LIFETIMES_S


class Lifetime(Stage):
    """Asks for a cache lifetime, where the provider offers a choice."""

    ttl: Literal["5m", "1h"] | None = None
    """The lifetime. By default the recorded one."""

    def on_start(self, context: Context) -> None:
        if self.ttl is not None:
            context.choose_ttl(LIFETIMES_S[self.ttl])
