"""A corpus without its text."""

from simulator.exporting.archive import ExportReader, write_export
from simulator.exporting.exporting import export

__all__ = ["ExportReader", "export", "write_export"]
