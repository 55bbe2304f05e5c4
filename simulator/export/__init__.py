"""A corpus without its text."""

from simulator.callable_packages import make_callable
from simulator.export.archive import ExportReader, write_export
from simulator.export.exporting import export

__all__ = ["ExportReader", "export", "write_export"]

make_callable(__name__, export)
