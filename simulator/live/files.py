"""The files that hold what was cut from one conversation's tool results."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from simulator.private_files import write_private


class ResultFiles:
    """They lie in a folder of the conversation's own. Both its name and theirs follow from a random `secret`."""

    def __init__(self, persist_dir: str, secret: str) -> None:
        self._key = secret.encode()[:64]
        self.folder = Path(persist_dir) / self._name("")

    def path(self, text: str) -> str:
        return str(self.folder / f"{self._name(text)}.txt")

    def write(self, text: str) -> str:
        """Returns the path."""
        if not Path(path := self.path(text)).exists():
            write_private(Path(path), text.encode(errors="replace"))
        return path

    def keep_only(self, texts: Iterable[str], named_in: str) -> None:
        """Delete each file that holds none of the texts, unless `named_in` names it."""
        kept = set(map(self.path, texts))
        for path in self.folder.glob("*.txt"):
            if str(path) not in kept and path.name not in named_in:
                path.unlink(missing_ok=True)

    def delete(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def _name(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="replace"), key=self._key, digest_size=8).hexdigest()
