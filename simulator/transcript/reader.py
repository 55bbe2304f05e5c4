"""The interface between a transcript format and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from simulator.transcript.files import SourceFile
from simulator.transcript.model import Session


class Reader(ABC):
    """Knows one format. Register it in the entry-point group `compaction_workbench.readers`."""

    priority: ClassVar[int] = 50
    """Readers are asked in rising order; one that accepts loosely should come late."""

    @abstractmethod
    def recognises(self, file: SourceFile, head: bytes) -> bool:
        """Whether the file, which starts with `head`, is in this format."""

    @abstractmethod
    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        """The sessions in one group of files. Raises `InputError` if they are unusable."""

    def group(self, file: SourceFile, head: bytes) -> str:
        """Files with equal keys are read together."""
        return str(file.path)

    def companions(self, path: Path) -> Iterable[Path]:
        """Files that may belong to the same group as one that the user named alone."""
        return ()
