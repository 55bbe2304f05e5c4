"""Choosing how long the provider keeps a prompt."""

from typing import Literal

from simulator import Context, Stage

LIFETIMES_S = {"5m": 300.0, "1h": 3600.0}


class Lifetime(Stage):
    """Asks for a cache lifetime, where the provider offers a choice."""

    ttl: Literal["5m", "1h"] | None = None
    """The lifetime. By default the recorded one."""

    def on_start(self, context: Context) -> None:
        if self.ttl is not None:
            context.choose_ttl(LIFETIMES_S[self.ttl])
