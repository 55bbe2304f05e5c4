"""What is known of a source once it has been read, apart from its text."""

from msgspec import Struct

from simulator.keeping.keys import key_of
from simulator.running.parts import pack_rows
from simulator.sessions.identity import request_key
from simulator.tables.columns import SessionRow
from simulator.transcript.files import Skip
from simulator.transcript.model import RecordedCompaction, Session, SideCall, Step
from simulator.transcript.stamps import Stamps


class ClaimRow(Struct, gc=False):
    """One session's claim to have made a request."""

    agent_id: str | None
    index: int
    request: int
    copied: bool
    inherited: bool
    detail: int
    """How much its file records of it: its usage, and the compactions and other calls before it."""


class SessionDescription(Struct, array_like=True):
    row: SessionRow
    claims: bytes
    """Packed rows of `ClaimRow`."""
    is_sized: bool
    """False for a session that no run has replayed yet. Sizing can still change its row."""


class SourceDescription(Struct, array_like=True):
    stamps: Stamps
    sessions: list[SessionDescription]
    skips: list[Skip]
    is_repeatable: bool
    """Reading the files again gives the same, as long as they have these stamps."""

    def state(self, source_key: bytes) -> bytes:
        return key_of(source_key, sorted(self.stamps.items()))


def _detail(step: Step) -> int:
    compactions = [1 + len(event.calls) for event in step.events if isinstance(event, RecordedCompaction)]
    return (step.usage is not None) + sum(compactions) + sum([isinstance(event, SideCall) for event in step.events])


def describe(session: Session, *, is_sized: bool) -> SessionDescription:
    claims = [
        ClaimRow(
            conversation.agent_id,
            index,
            request_key(session, step.request_id or ""),
            step.copied,
            step.inherited,
            _detail(step),
        )
        for conversation in session.conversations
        for index, step in enumerate(conversation.steps)
    ]
    row = SessionRow(
        session_id=session.id,
        source=session.source,
        format=session.format,
        digest=session.digest,
        started_at_s=session.started_at_s,
        ended_at_s=session.ended_at_s,
        estimated=session.estimated,
        steps=len(claims),
        client=session.client,
        project=session.project,
        window_is_guess=session.window_is_guess,
        logged_cost_usd=session.logged_cost_usd,
        notes="\n".join(session.notes) or None,
        is_export=session.is_export,
    )
    return SessionDescription(row, pack_rows(claims), is_sized)
