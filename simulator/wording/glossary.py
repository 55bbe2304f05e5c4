"""The terms that the pages use, each with its meaning."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from simulator.wording.plain import DESCRIPTIONS, TITLES


class Term(NamedTuple):
    name: str
    pattern: str
    """Finds a use of it at the start of a word, in any case."""
    meaning: str


TERMS = (
    Term("Session", "session", "One conversation with a coding agent, from its first message to its last."),
    Term("Request", "request", "One call to the model. An agent makes one for each step of its work."),
    Term("Token", "token", "The unit that providers bill: a short word, or part of one. 200k is 200,000."),
    Term(
        "Context",
        "context|prompt",
        "All that the agent has read and said so far. Every request sends it again, as its prompt.",
    ),
    Term(
        "Cache",
        "cache",
        "The provider keeps what was sent lately, and charges far less for it the next time. That is a hit, and "
        "paying in full is a miss.",
    ),
    Term(
        "Compaction",
        r"compact(?!ion-workbench)",
        "Replacing a long context with a summary. Later requests cost less, but details are lost.",
    ),
    Term("Threshold", "threshold", "The size of context at which the agent compacts."),
    Term("Window", "window", "The largest context that the model accepts."),
    Term(
        "Need",
        r"needs? lost|lost needs?|of needs|reuse earlier",
        "Something from earlier in the conversation that the agent goes on to use. It is lost if it has left the "
        "context by then, and the agent must look it up again or do without. The costs include looking it up.",
    ),
    Term("Refetch", "refetch", "A request that looks up a lost need again."),
    Term("95% interval", "95% interval", "The range in which the figure would likely lie on other, similar work."),
    Term("Client", "client", "The program that runs the agent, such as Claude Code or Codex."),
    Term("Habit", "habit", "A way to spend less other than changing when to compact or how long to cache."),
    Term("Subagent", "subagent", "A helper that the agent starts for part of its task, in a conversation of its own."),
    Term("MCP server", r"MCP\b", "An add-on that gives the agent more tools."),
    Term(
        "Skill",
        "skill",
        "A set of instructions that the agent can load. Its description is sent even if it is never used.",
    ),
    Term(
        "Replay",
        "replay|simulat(?:ed|ion)",
        "Going through the recorded work again under other settings, without calling a model.",
    ),
    Term("Prefix", "of prefix|prefix changed", "What every prompt starts with: the agent's instructions and tools."),
    Term(
        "Lookback",
        "lookback",
        "The cache looks only so far back for what it holds, so much new content at once misses.",
    ),
    Term("Uncacheable", "uncacheable", "Too short to be cached, or sent without asking for that."),
    Term("Baseline", "baseline", "The setting that the others are compared with."),
    *(Term(TITLES[name], f"(?-i:{TITLES[name]})", DESCRIPTIONS[name]) for name in ("default", "client", "hindsight")),
    Term(
        "Stable prefix",
        "stable prefix",
        "The share of each prompt that the next one starts with. No cache can serve more.",
    ),
    Term("Overflow", r"over\xad?flow", "A request too large for the model, where real work would have stopped."),
    Term("User's lines kept", "user's lines kept", "The share of what the user wrote that is still in the context."),
    Term("Regret", "regret", "How much more a setting costs than the best in hindsight."),
    Term("Front", "on the front", "The settings that no other beats on both cost and loss."),
)


class Glossary:
    """Explains each term once."""

    def __init__(self) -> None:
        self._waiting = list(TERMS)

    def new_in(self, text: str) -> list[Term]:
        """The unexplained terms in this text, and in their own meanings."""
        return sorted(self._taken(text), key=TERMS.index)

    def _taken(self, text: str) -> Iterator[Term]:
        found = [term for term in self._waiting if re.search(rf"\b(?:{term.pattern})", text, re.IGNORECASE)]
        self._waiting = [term for term in self._waiting if term not in found]
        for term in found:
            yield from (term, *self._taken(term.meaning))
