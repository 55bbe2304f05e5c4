"""What the readers of the frameworks' SQLite stores share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from corpora.databases import database_files, database_of, has_columns
from simulator import Reader, Session, SourceFile


class StoreReader(Reader):
    """Knows its store by one table, and reads it together with its write-ahead log."""

    table: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]

    @abstractmethod
    def read_store(self, database: Path, file: SourceFile) -> Iterator[Session]:
        """Damaged rows are reported to `file`."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        database = database_of(file)
        return database is not None and has_columns(database, **{self.table: self.columns})

    def group(self, file: SourceFile, head: bytes) -> str:
        return str(database_of(file))

    def companions(self, path: Path) -> Iterable[Path]:
        return database_files(path)

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        return self.read_store(database_of(files[0]) or files[0].path, files[0])
