"""Prepared sessions as bytes, so that a later run need not read and index them again."""

import io
import pickle
from typing import Any

from simulator.transcript import model
from simulator.transcript.model import Session

_MODEL_CLASSES = [kind for kind in vars(model).values() if isinstance(kind, type) and kind.__module__ == model.__name__]
_STRUCT_MAKER: Any = Session(id="", conversations=[]).__reduce__()[0]
_STORED_CLASSES = {(one.__module__, one.__name__): one for one in (*_MODEL_CLASSES, dict, list, _STRUCT_MAKER)}


class _Unpickler(pickle.Unpickler):
    """Builds the session model and nothing else, so the bytes can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        return _STORED_CLASSES[module, name]


def packed_session(session: Session) -> bytes | None:
    """A pickle, which keeps shared objects shared. None for a session that holds what cannot be pickled."""
    try:
        return pickle.dumps(session, pickle.HIGHEST_PROTOCOL)
    except Exception:  # Someone else's reader can put anything among a call's arguments.
        return None


def unpacked_session(data: bytes) -> Session | None:
    """None for a session that holds a class of someone else's reader."""
    try:
        return _Unpickler(io.BytesIO(data)).load()  # type: ignore[no-any-return]
    except KeyError:
        return None
