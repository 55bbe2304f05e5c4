"""Replay coding-agent sessions against compaction strategies. `__init__.pyi` lists the public names."""

import time

import lazy_loader

__version__ = "0.2.0"
IMPORTED_AT_NS = time.time_ns()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
