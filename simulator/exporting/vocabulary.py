"""Which names are public: those made only of the words of the price list, and of providers' own terms."""

import re
from collections.abc import Iterator
from functools import cache

from simulator.facts import model_facts
from simulator.providers.prices import PriceBook
from simulator.providers.windows import model_window_tokens

_TERMS = """
    us eu uk au jp ca ap sa me apac asia europe australia gov north south east west central northeast southeast global
    regional amazon bedrock vertex foundry github copilot ai api v k m latest free synthetic unknown
    standard default auto priority flex scale batch fast on off none minimal low medium high xhigh max adaptive enabled
    disabled not available unavailable found changed previous message messages system tools model params
    instructions demonstration image document interrupted advisor declined title tool private other
    unrecorded history litellm proxy
"""
_WORD = re.compile(r"[^\W\d_]+|\d+")
_SPELLING = re.compile(r"[A-Za-z0-9._:/@\[\]<> -]{0,100}")
_VERSION_OR_DATE = re.compile(r"\d{1,4}|20\d\d[01]\d[0-3]\d")


def is_public(name: str) -> bool:
    return _SPELLING.fullmatch(name) is not None and all(map(_is_public_word, _WORD.findall(name)))


@cache
def public_model(model: str, number: int) -> str:
    """The id if it is public. Otherwise as much of it as is, in a spelling that has the same prices and facts."""
    if is_public(model):
        return model
    private = f"private-{number}"
    parts = sorted(_public_parts(model), key=len, reverse=True)
    candidates = [*parts, *(f"{private}{joint}{part}" for part in parts for joint in "/-"), private]
    return next((one for one in candidates if _behaviour(one) == _behaviour(model)), candidates[0])


def _public_parts(model: str) -> Iterator[str]:
    """The runs of public pieces that name a maker's model or a listed one. A random id is one piece."""
    for segment in model[:300].split("/"):
        pieces = re.split(r"([-_.:@ ])", segment)
        runs = "".join(piece if is_public(piece) else "\0" for piece in pieces).split("\0")
        for run in (run.strip("-_.:@ ") for run in runs):
            if run and _behaviour(run) != _behaviour("private-0"):
                yield run


def _behaviour(model: str) -> tuple[object, ...]:
    return PriceBook(None, {}).rates(model), model_facts(model), model_window_tokens(model)


def _is_public_word(word: str) -> bool:
    return word.lower() in _words() or _VERSION_OR_DATE.fullmatch(word) is not None


@cache
def _words() -> frozenset[str]:
    from genai_prices.data import providers  # Slow to load, and every run imports the reader of exports.

    names = [name for provider in providers for name in (provider.id, *(model.id for model in provider.models))]
    return frozenset(_WORD.findall(" ".join([_TERMS, *names]).lower()))
