"""Bytes that a process sets aside: in memory at first, then in a file without a name, which goes with the process."""

import os
import tempfile
import threading
import weakref
from typing import Any, NamedTuple

from simulator.errors import SimulatorError

_IN_MEMORY_BYTES = 16 << 20


class Spool:
    """It lives as long as anything that was put in it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size_bytes = 0
        weakref.finalize(self, self._file.close)

    def put(self, data: bytes) -> "Spooled":
        with self._lock:
            try:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise SimulatorError(
                    f"Could not write temporary data in {tempfile.gettempdir()}: {error.strerror}. "
                    "Free some space, or set TMPDIR."
                ) from error
            self.size_bytes = start + len(data)
        return Spooled(self, start, len(data))

    def get(self, start: int, size_bytes: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size_bytes)


class Spooled(NamedTuple):
    spool: Spool
    start: int
    size_bytes: int

    def read(self) -> bytes:
        return self.spool.get(self.start, self.size_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the bytes themselves."""
        return _spooled_alone, (self.read(),)


def _spooled_alone(data: bytes) -> Spooled:
    return Spool().put(data)
