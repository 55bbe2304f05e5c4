from collections.abc import Iterable, Sequence

from simulator import Reader, Session, SourceFile


class AtifReader(Reader):
    """Not available yet."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return False

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        return ()
