from simulator.providers.cache import NoCache


class IdealCache(NoCache):
    """Not available yet."""
