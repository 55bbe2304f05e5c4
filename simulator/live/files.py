"""The files that hold what was cut from one conversation's tool results."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path


class ResultFiles:
    """They lie in a folder of the conversation's own. Both its name and theirs follow from a random `secret`."""

    def __init__(self, persist_dir: str, secret: str) -> None:
        self._key = secret.encode()[:64]
        self._parent = Path(persist_dir)
        self._folder = self._parent / self._name("")

    def path(self, text: str) -> str:
        return str(self._folder / f"{self._name(text)}.txt")

    def write(self, text: str) -> str:
        """Returns the path. The file appears whole or not at all, and only its owner can read it."""
        if not Path(path := self.path(text)).exists():
            self._parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            handle, scratch = tempfile.mkstemp(dir=self._folder)
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(text.encode(errors="replace"))
                Path(scratch).replace(path)
            finally:
                Path(scratch).unlink(missing_ok=True)
        return path

    def keep_only(self, texts: Iterable[str], named_in: str) -> None:
        """Delete each file that holds none of the texts, unless `named_in` names it."""
        kept = set(map(self.path, texts))
        for path in self._folder.glob("*.txt"):
            if str(path) not in kept and path.name not in named_in:
                path.unlink(missing_ok=True)

    def delete(self) -> None:
        if self._folder.exists():
            shutil.rmtree(self._folder)

    def _name(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="replace"), key=self._key, digest_size=8).hexdigest()
