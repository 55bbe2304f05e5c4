"""A deep copy of a replay in progress, quick enough to be worth making: containers of immutables are not entered."""

import copy
from collections import Counter, defaultdict
from enum import Enum
from types import FunctionType, MethodType, NoneType
from typing import Any

from msgspec import Struct

from simulator.core.host import Action
from simulator.core.provenance import Origin
from simulator.replay.rows import NeedRow
from simulator.replay.tool_times import ToolRow
from simulator.transcript.model import Block, Conversation, Kind, Session, Step
from simulator.transcript.read_only import ReadOnlyList

# Actions, needs and tools are finished rows by the time of a copy, and nothing changes the recording.
_SHARED = {NoneType, bool, int, float, str, FunctionType, type, Kind}
_SHARED |= {Block, Origin, Action, NeedRow, ToolRow, Step, Conversation, Session}


def clone(value: Any, memo: dict[int, Any]) -> Any:
    """As `copy.deepcopy`, whose `memo` can name a stand-in for any object."""
    kind = type(value)
    if kind in _SHARED:
        return value
    if id(value) in memo:
        return memo[id(value)]
    if kind in (list, set, ReadOnlyList, tuple):
        made = kind(value if _SHARED.issuperset(map(type, value)) else [clone(item, memo) for item in value])
    elif kind in (dict, defaultdict, Counter) and _SHARED.issuperset(map(type, value)):
        made = memo[id(value)] = value.copy()
        if not _SHARED.issuperset(map(type, value.values())):
            dict.update(made, {key: clone(item, memo) for key, item in value.items()})
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        made = value._make([clone(item, memo) for item in value])
    elif kind is MethodType:
        made = MethodType(value.__func__, clone(value.__self__, memo))
    elif kind.__module__.startswith(("simulator.", "strategies.")) and not isinstance(value, Struct | Enum):
        made = memo[id(value)] = object.__new__(kind)
        for name in vars(value) if hasattr(value, "__dict__") else value.__slots__:
            object.__setattr__(made, name, clone(getattr(value, name), memo))
    else:
        made = copy.deepcopy(value, memo)
    memo[id(value)] = made
    return made
