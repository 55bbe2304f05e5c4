"""Finding a cache model by its name, or by the model that it serves."""

from functools import cache

from simulator.errors import UsageError
from simulator.providers.cache import Cache, CacheRequest
from simulator.transcript.model import Block, Kind
from simulator.user_code import plugins

FALLBACK_CACHE = "ideal"


@cache
def cache_class(name: str) -> type[Cache]:
    found = plugins.find("cache", name)
    if not (isinstance(found, type) and issubclass(found, Cache)):
        raise UsageError(f"'{name}' is not a subclass of simulator.Cache.")
    try:
        found()
    except (Exception, SystemExit) as error:
        raise UsageError(f"Could not create the cache '{name}':\n{plugins.user_traceback(error)}") from error
    return found


@cache
def default_cache_name(model: str) -> str:
    """The cache of the model's provider. An installed cache that claims the model comes before a bundled one."""
    names = [name for name in plugins.registered("cache") if cache_class(name).is_default_for(model)]
    return min(names, key=lambda name: is_bundled(cache_class(name)), default=FALLBACK_CACHE)


def is_bundled(cache_type: type[Cache]) -> bool:
    return cache_type.__module__.startswith("simulator.providers.")


def lifetime_s(model: str, prompt_tokens: int, ttl_s: float | None) -> float | None:
    """How long the model's own provider keeps a prompt cached that asks for `ttl_s`; None if it is not stored."""
    cache_type, prompt = cache_class(default_cache_name(model)), [Block(0, 0, Kind.OPAQUE, "", prompt_tokens)]
    marks = [(1, ttl_s if cache_type.takes_ttl else None)]
    outcome = cache_type().serve(CacheRequest(model, prompt, [0, 1], [0, prompt_tokens], marks, 0.0, 0.0))
    return outcome.lifetime_s if outcome.stored_tokens else None
