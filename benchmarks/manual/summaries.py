"""The fake summariser beside the real summaries in recordings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from simulator import Block, FakeSummariser, Input, Kind, RecordedCompaction, Role, Session, Step, SummaryRequest
from simulator.loss.pieces import is_file_name, lines_of, names_in

KINDS = ("File names", "Identifiers", "Quoted lines", "User lines, verbatim")
_LATER_REQUESTS = 20
_MIN_LINE_CHARS = 20


def kept_shares(sessions: Iterable[Session]) -> dict[str, tuple[float, float]]:
    """Of the pieces that the next 20 requests' calls use, and of the user's lines: the share in (fake, real)."""
    total, in_fake, in_real = Counter[str](), Counter[str](), Counter[str]()
    for held, real, later in (one for session in sessions for one in _compactions(session.conversations[0].steps)):
        fake, before = FakeSummariser().summarise(SummaryRequest(held)).text, "\n".join(block.text for block in held)
        for kind, piece in set(_pieces(held, later)):
            if piece in before:
                total[kind] += 1
                in_fake[kind] += piece in fake
                in_real[kind] += piece in real
    return {kind: (in_fake[kind] / total[kind], in_real[kind] / total[kind]) for kind in KINDS if total[kind]}


def _compactions(steps: Sequence[Step]) -> Iterator[tuple[list[Block], str, Sequence[Step]]]:
    held: list[Block] = []
    for index, step in enumerate(steps):
        for event in step.events:
            if isinstance(event, Input):
                held += event.blocks
            elif isinstance(event, RecordedCompaction) and event.ok:
                if real := "\n".join(block.text for block in event.blocks if block.kind is Kind.SUMMARY):
                    yield held, real, steps[index : index + _LATER_REQUESTS]
                held = [*event.blocks, *(block for block in held if block.id in event.kept_ids)]
        held += [*step.reply, *step.results]


def _pieces(held: Sequence[Block], later: Sequence[Step]) -> Iterator[tuple[str, str]]:
    files, identifiers, quoted, said = KINDS
    for tool in (block.tool for step in later for block in step.reply if block.tool):
        yield from ((quoted, line) for line in lines_of(tool.quote) if len(line) >= _MIN_LINE_CHARS)
        if tool.role not in (Role.TODO, Role.PLAN, Role.AGENT, Role.SKILL):
            texts = [tool.path] if tool.path else [v for k, v in tool.arguments.items() if k != "description"]
            for name in names_in("\n".join(text[:2000] for text in texts if isinstance(text, str))):
                yield files if is_file_name(name) else identifiers, name
    for block in held:
        if block.kind is Kind.USER:
            yield from ((said, line) for line in lines_of(block.text) if len(line) >= _MIN_LINE_CHARS)
