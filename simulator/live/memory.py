"""Saving what a strategy has in its attributes, whoever wrote the strategy.

The attributes are pickled, but blocks are only named, and loading builds nothing except plain values and the classes
of strategies. What cannot be saved, such as a function, is made again by running `on_start`.
"""

import io
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from simulator.core.agent import Agent
from simulator.parameters import Configurable
from simulator.transcript.model import Block
from simulator.user_code.plugins import is_users

_PLAIN_CLASSES = {
    *[("builtins", name) for name in ("list", "dict", "set", "frozenset", "tuple", "int", "float", "str", "slice")],
    *[("collections", name) for name in ("deque", "defaultdict", "OrderedDict", "Counter")],
    *[("datetime", name) for name in ("datetime", "date", "timedelta", "timezone")],
    ("decimal", "Decimal"),
    ("random", "Random"),
}
_OUR_MODULES = ("strategies.", "simulator.messages.", "simulator.transcript.model", "simulator.core.summaries")


class SavedMemory(NamedTuple):
    data: bytes
    blocks: list[Block]
    """The blocks that the strategy holds. `data` names each by its place here."""
    unsaved: list[str]
    """The classes of the objects that could not be saved. If there are any, `data` is of no use."""


class StrategyMemory:
    """The attributes of one conversation's strategy and of its stages."""

    def __init__(self, strategy: Configurable, agent: Agent) -> None:
        self._agent = agent
        self._stages = [strategy]
        for stage in self._stages:
            self._stages += stage.parts().values()
        self._fixtures: list[object] = [*self._stages, *agent.parts()]
        """Objects that are named and not saved, since a strategy that has just started has the same ones."""

    def note_fixtures(self) -> None:
        """Call this right after `on_start`."""
        self._fixtures += self._dump()[1].unsaved

    def save(self) -> SavedMemory:
        data, pickler = self._dump()
        return SavedMemory(data, pickler.blocks, sorted({type(one).__name__ for one in pickler.unsaved}))

    def load(self, data: bytes, blocks: Sequence[Block]) -> None:
        """Raises, and changes nothing, if the data is not that of this strategy."""
        fixtures, attributes, held = _Unpickler(data, blocks, self._fixtures).load()
        if fixtures != len(self._fixtures):
            raise pickle.UnpicklingError("the strategy has changed")
        for stage, values in list(zip(self._stages, attributes, strict=True)):
            vars(stage).update(values)
        self._agent.set_held(held)

    def _dump(self) -> tuple[bytes, "_Pickler"]:
        pickler = _Pickler(file := io.BytesIO(), self._fixtures)
        pickler.dump((len(self._fixtures), [vars(stage) for stage in self._stages], self._agent.held()))
        return file.getvalue(), pickler


def _block(place: int) -> None:
    """In a pickle, this stands for the look-up of a block."""


def _fixture(place: int) -> None:
    """In a pickle, this stands for the look-up of a fixture."""


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, fixtures: list[object]) -> None:
        super().__init__(file, protocol=5)
        self.blocks: list[Block] = []
        self.unsaved: list[object] = []
        self._places = {id(one): place for place, one in enumerate(fixtures)}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Block:
            self.blocks.append(value)
            return _block, (len(self.blocks) - 1,)
        if (place := self._places.get(id(value))) is not None:
            return _fixture, (place,)
        cls: Any = value if isinstance(value, type) else type(value)
        if value is _block or value is _fixture or _is_plain_class(cls) or cls.__name__.startswith("ReadOnly"):
            return NotImplemented
        self.unsaved.append(value)
        return _fixture, (-1,)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, blocks: Sequence[Block], fixtures: list[object]) -> None:
        super().__init__(io.BytesIO(data))
        self._look_ups: dict[str, Callable[[int], object]] = {
            "_block": blocks.__getitem__,
            "_fixture": fixtures.__getitem__,
        }

    def find_class(self, module: str, name: str) -> Any:
        if module == __name__:
            return self._look_ups[name]
        found: Any = _named(module, name)
        if not (isinstance(found, type) and _is_plain_class(found)):
            raise pickle.UnpicklingError(f"{module}.{name} is no class of a strategy")
        return found


def _named(module: str, name: str) -> object:
    """Nothing is imported."""
    found: object = sys.modules.get(module)
    for step in name.split("."):
        found = getattr(found, step, None)
    return found


@cache
def _is_plain_class(cls: Any) -> bool:
    module, name = cls.__module__, cls.__qualname__
    if (module, name) in _PLAIN_CLASSES:
        return True
    is_known = module.startswith(_OUR_MODULES) or is_users(module, getattr(sys.modules.get(module), "__file__", None))
    return is_known and _named(module, name) is cls
