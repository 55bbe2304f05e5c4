"""What was public in a release still is. `support/surface.py`, run under that release, wrote the pinned file."""

import json
from pathlib import Path

import pytest
from support.surface import parameters, surface

RELEASED = json.loads((Path(__file__).parent / "surface-0.1.0.json").read_text())
# The engine makes these and hands them over, so their constructors are not for users.
HANDED_OVER = {"simulator:Context"}


@pytest.fixture(scope="module")
def today():
    return surface()


def accepts_every_call(old, new):
    """Whether each call that fitted the old parameters fits the new ones."""
    old, new = ([(*one.rstrip("?").split(":"), one.endswith("?")) for one in side] for side in (old, new))
    by_name = {name: is_optional for name, kind, is_optional in new if kind.endswith(("OR_KEYWORD", "KEYWORD_ONLY"))}
    by_place = [one for one in new if one[1].startswith("POSITIONAL")]
    kinds = {kind for _, kind, _ in new}
    supplied = set()
    for place, (name, kind, is_optional) in enumerate(old):
        if kind.startswith("VAR"):
            fits = kind in kinds
        elif kind == "KEYWORD_ONLY":
            fits = name in by_name or "VAR_KEYWORD" in kinds
        else:
            fits = place < len(by_place) and (kind == "POSITIONAL_ONLY" or by_place[place][:2] == (name, kind))
            name = by_place[place][0] if fits else name
        if not fits:
            return False
        if not is_optional:
            supplied.add(name)
    return all(is_optional or name in supplied for name, _, is_optional in new)


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a=0, b=1, c=2, d=3: 0, True),
        (lambda a, b=1, **more: 0, True),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_the_rule_for_signatures(new, is_compatible):
    assert accepts_every_call(parameters(lambda a, b=1, *, c=2: 0), parameters(new)) == is_compatible


def test_names_and_members_remain(today):
    assert RELEASED["callables"].keys() - today["callables"].keys() == set()


def test_calls_still_fit(today):
    broken = {
        name: (old, new)
        for name, old in RELEASED["callables"].items()
        if old is not None and name not in HANDED_OVER
        if (new := today["callables"].get(name)) is None or not accepts_every_call(old, new)
    }
    assert broken == {}


@pytest.mark.parametrize("section", ["options", "flags", "columns", "strategies", "caches", "summariser"])
def test_names_are_only_added(today, section):
    assert RELEASED[section].keys() - today[section].keys() == set()
    lost = {owner: set(names) - set(today[section][owner]) for owner, names in RELEASED[section].items()}
    assert {owner: names for owner, names in lost.items() if names} == {}
