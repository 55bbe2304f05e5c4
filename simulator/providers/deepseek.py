from simulator.providers.cache import NoCache


class DeepSeekCache(NoCache):
    """Not available yet."""
