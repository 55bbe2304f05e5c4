"""How a history differs from the one before: what the agent edited, and what has arrived since."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from simulator.messages import Part, diff

_SAYS_SUMMARY = re.compile(r"summar(y|i[sz])", re.IGNORECASE)
_HEADING_CHARS = 200


@dataclass(frozen=True, slots=True)
class Changes:
    """Of the new parts, those before `arrived` are the edited history, and the others have arrived since."""

    sources: list[Part | None]
    """For each part of the edited history, the old one in whose place it is; None if the agent put it in."""
    dropped: list[Part]
    summary: Part | None
    """The part that the agent wrote in place of those that it dropped."""

    @property
    def arrived(self) -> int:
        return len(self.sources)


def changes(old: Sequence[Part], new: Sequence[Part], *, awaits_reply: bool, summary_text: str = "") -> Changes:
    """`awaits_reply` says that `old` ends with a request whose reply the log lacks."""
    if not (old or awaits_reply):
        return Changes([], [], None)

    def is_summary(part: Part) -> bool:
        if summary_text:
            return summary_text in part.text
        return part.kind == "text" and _SAYS_SUMMARY.search(part.text, 0, _HEADING_CHARS) is not None

    found = diff(old, new, is_summary).sources
    places = _in_order([one[0] if len(one) == 1 else None for one in found], new, len(old))
    last_round = max((at for at, place in enumerate(places) if place is not None and _is_fixed(new[at])), default=-1)
    reply = next((at for at in range(last_round + 1, len(new)) if new[at].role == "assistant"), len(new))
    arrived = 1 + max((at for at in range(reply) if places[at] is not None), default=-1)
    if awaits_reply and reply < len(new):
        arrived = reply
    kept = set(places[:arrived])
    gone = [place for place in range(len(old)) if place not in kept]
    summary = None
    if lost := [place for place in gone if old[place].role == "assistant" and old[place].kind != "thinking"]:
        # Beyond what was kept of the later history, a text that speaks of a summary is the user's own.
        end = next((at for at in range(arrived) if (places[at] or 0) > lost[0]), min(arrived + 1, len(new)))
        end = len(new) if summary_text else end
        if (at := next((at for at in range(end) if places[at] is None and is_summary(new[at])), None)) is not None:
            summary, arrived = new[at], max(arrived, at + 1)
    sources = [old[place] if place is not None and place in kept else None for place in places[:arrived]]
    return Changes(sources, [old[place] for place in gone], summary)


def _is_fixed(part: Part) -> bool:
    """Agents move their own notes and reminders about, but not the rounds."""
    return part.role == "assistant" or part.kind == "result"


def _in_order(places: list[int | None], new: Sequence[Part], old_parts: int) -> list[int | None]:
    """To a cache, a part that moved was dropped and written again."""
    last = -1
    for at, place in enumerate(places):
        if place is not None and _is_fixed(new[at]):
            places[at], last = (place, place) if place > last else (None, last)
    following = old_parts
    for at in reversed(range(len(places))):
        if (place := places[at]) is not None and _is_fixed(new[at]):
            following = place
        elif place is not None and place > following:
            places[at] = None
    last = -1
    for at, place in enumerate(places):
        if place is not None:
            places[at], last = (place, place) if place > last else (None, last)
    return places
