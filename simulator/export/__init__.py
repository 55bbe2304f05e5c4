"""A corpus without its text."""

from simulator.export.archive import ExportReader, write_export

__all__ = ["ExportReader", "write_export"]
