from simulator.providers.cache import NoCache


class OpenAICache(NoCache):
    """Not available yet."""


class OpenAIBreakpointCache(NoCache):
    """Not available yet."""
