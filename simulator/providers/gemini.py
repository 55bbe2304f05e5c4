from simulator.providers.cache import NoCache


class GeminiCache(NoCache):
    """Not available yet."""
