"""Keys and checksums for kept data."""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from xxhash import xxh3_128_digest

import simulator
from simulator.transcript.stamps import Stamp, stamp_of
from simulator.user_code import plugins

_SHAPING_LIBRARIES = ("genai_prices", "msgspec", "PIL", "polars", "pypdf", "tiktoken")
_CHECKSUM_BYTES = 16


def key_of(*parts: object) -> bytes:
    """The parts must be plain values, whose `ascii` says all about them."""
    return xxh3_128_digest(ascii(parts).encode())


def sealed(key: bytes, data: bytes) -> bytes:
    """The data with a checksum, which also covers the key that it is kept under."""
    return xxh3_128_digest(key + data) + data


def unsealed(key: bytes, value: object) -> bytes | None:
    """None for a value that is damaged, or that was kept under another key."""
    if isinstance(value, bytes) and xxh3_128_digest(key + (data := value[_CHECKSUM_BYTES:])) == value[:_CHECKSUM_BYTES]:
        return data
    return None


def code_key() -> bytes | None:
    """Changes with any edit of our code, with the libraries that shape results, and with the installed plug-ins.

    None if a file of ours was edited after this process started, since the process may then run the older code.
    """
    own = sorted(one for folder in plugins.OWN_FOLDERS for one in _stamped_files(folder))
    if any(stamp.changed_ns >= simulator.IMPORTED_AT_NS for _, stamp in own):
        return None
    stamps = [(spec := find_spec(name)) and spec.origin and stamp_of(spec.origin) for name in _SHAPING_LIBRARIES]
    # Not the change time: an installer that links one copy into each environment moves it at every install.
    libraries = [stamp and (stamp.size_bytes, stamp.modified_ns, stamp.inode) for stamp in stamps]
    installed = [
        (name, point.value) for what in ("reader", "cache") for name, point in plugins.registered(what).items()
    ]
    return key_of(sys.version, own, libraries, installed)


def _stamped_files(folder: str) -> Iterator[tuple[str, Stamp]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry.path, Stamp.of(entry.stat())
            elif entry.name != "__pycache__":
                yield from _stamped_files(entry.path)
