"""The prompt as last sent, with an identity and a token offset for each of its prefixes."""

from collections.abc import Sequence
from itertools import accumulate

from simulator.transcript.model import Block


class Prompt:
    """Updated in place from one request to the next."""

    def __init__(self) -> None:
        self.prefix: tuple[Block, ...] = ()
        self.blocks: list[Block] = []
        self.identities = [0]
        self.offsets = [0]
        self.displaced: Block | None = None
        """The first block of the prompt before that this one does not share."""

    def copy(self) -> "Prompt":
        other = Prompt()
        other.prefix = self.prefix
        other.blocks, other.identities, other.offsets = self.blocks[:], self.identities[:], self.offsets[:]
        return other

    def advance(self, prefix: tuple[Block, ...], history: Sequence[Block], unchanged: int) -> int:
        """Become `prefix + history`, whose first `unchanged` history blocks are known to be as before.

        Returns the number of leading blocks shared with the prompt before.
        """
        blocks, identities, offsets = self.blocks, self.identities, self.offsets
        if prefix is self.prefix:
            start, fresh = len(prefix) + unchanged, history[unchanged:]
        else:
            start, fresh = 0, [*prefix, *history]
            self.prefix = prefix
        shared, self.displaced = start, None
        if start < len(blocks):
            for old, new in zip(blocks[start:], fresh, strict=False):
                if old.key != new.key:
                    break
                shared += 1
            self.displaced = blocks[shared] if shared < len(blocks) else None
            del blocks[start:], identities[start + 1 :], offsets[start + 1 :]
        # Each identity is hashed from the one before it, which `zip` reads from the list as that grows.
        chain = identities[-1:]
        chain.extend(map(hash, zip([block.key for block in fresh], chain, strict=False)))
        identities[-1:] = chain
        offsets[-1:] = accumulate([block.tokens for block in fresh], initial=offsets[-1])
        blocks += fresh
        return shared
