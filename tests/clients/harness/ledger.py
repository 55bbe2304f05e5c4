"""The mock provider's books: prompts sized from their text, a prompt cache, and list prices."""

from dataclasses import dataclass, field
from hashlib import sha256
from itertools import accumulate

# US dollars per million tokens: input, cache read, output. Anthropic's writes cost 1.25 or 2 times the input.
PRICES = {
    "claude-haiku-4-5": (1, 0.1, 5),
    "claude-opus-4-6": (5, 0.5, 25),
    "claude-opus-4-8": (5, 0.5, 25),
    "claude-opus-5-5": (4, 0.2, 20),
    "gpt-5.5": (5, 0.5, 30),
    "gemini-3.1-pro-preview": (2, 0.2, 12),
}
LOOKBACK_BLOCKS = 20
GRAIN_TOKENS = 128


def tokens_in(text, model):
    bytes_per_token = 2.2 if "opus-4-8" in model or "opus-5" in model else 3.0 if "claude" in model else 3.7
    return round(len(text.encode()) / bytes_per_token)


@dataclass
class Entry:
    kind: str
    model: str
    prompt: int
    read: int = 0
    write: int = 0
    write_1h: int = 0
    output: int = 0

    @property
    def uncached(self):
        return self.prompt - self.read - self.write

    @property
    def cost_usd(self):
        plain, read, output = next(prices for name, prices in PRICES.items() if self.model.startswith(name))
        weighted = self.uncached + 1.25 * (self.write - self.write_1h) + 2 * self.write_1h
        return (weighted * plain + self.read * read + self.output * output) / 1e6


@dataclass
class Ledger:
    """Nothing expires: a run takes seconds."""

    entries: list[Entry] = field(default_factory=list)
    _stored: set[bytes] = field(default_factory=set)

    def serve(self, kind, model, pieces, marks=None):
        """`marks` gives the lifetime at each breakpoint's position; None is a provider that caches every prefix."""
        keys = list(
            accumulate(pieces, lambda key, piece: sha256(key + piece.encode()).digest(), initial=model.encode())
        )
        sizes = list(accumulate((tokens_in(piece, model) for piece in pieces), initial=0))
        entry = Entry(kind, model, sizes[-1])
        if marks is None:
            hit = max((size for key, size in zip(keys, sizes, strict=True) if key in self._stored), default=0)
            entry.read = hit // GRAIN_TOKENS * GRAIN_TOKENS
            self._stored.update(keys)
        elif marks:
            reach = (end for mark in marks for end in range(max(mark - LOOKBACK_BLOCKS, 0), mark + 1))
            entry.read = max((sizes[end] for end in reach if keys[end] in self._stored), default=0)
            entry.write = sizes[max(marks)] - entry.read
            entry.write_1h = max([0, *(sizes[mark] - entry.read for mark, ttl in marks.items() if ttl == "1h")])
            self._stored.update(keys[mark] for mark in marks)
        self.entries.append(entry)
        return entry

    def of(self, kind):
        return [entry for entry in self.entries if entry.kind == kind]

    @property
    def cost_usd(self):
        return sum(entry.cost_usd for entry in self.entries)

    @property
    def compacted_before(self):
        """The number of each turn request that follows a summary call."""
        turns = accumulate(entry.kind == "turn" for entry in self.entries)
        return sorted({count for count, entry in zip(turns, self.entries, strict=True) if entry.kind == "summary"})
