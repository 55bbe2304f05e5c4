from simulator import Strategy


class NeverCompact(Strategy):
    """Never compacts: the upper bound on size, and no loss. Prompts past the window count as overflows."""
