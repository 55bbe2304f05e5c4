"""What each session shows of its whereabouts, its client's settings and its user's habits, gathered in a replay."""

import zlib
from collections.abc import Sequence

import msgspec
import polars as pl
from msgspec import Struct

from simulator.advising.carrying import path_inside
from simulator.analysis.advice import Setting
from simulator.analysis.naming import Whereabouts, names
from simulator.core.client_controls import HabitSigns, InForce
from simulator.core.client_controls import controls_of as controls_of
from simulator.replay.probes import Probe
from simulator.tables.results import Results
from simulator.transcript.model import Role, Session

_RECENT_SESSIONS = 3
"""A lifetime counts as chosen once so many of the newest sessions agree on it."""
_SAME_THRESHOLD = 0.1
"""A session shows its threshold only to within the request that crossed it."""
_MAX_FILES = 100


class ClientSession(Struct, frozen=True):
    """One session of a client that has settings."""

    client: str
    started_at_s: float | None
    folder: str | None
    in_force: InForce
    habit_signs: HabitSigns
    lookups: int


class EvidenceRow(Struct, gc=False):
    agent_id: str | None
    index: int
    whereabouts: str
    client_session: str | None
    """Both are JSON."""


class Evidence(Probe):
    table = "evidence"
    row_type = EvidenceRow
    is_kept = True

    def on_session(self, session: Session) -> None:
        results = [result for one in session.conversations for step in one.steps for result in step.results]
        paths = (path_inside(session.folder, path) for path in {result.path for result in results} if path)
        files = sorted(zlib.crc32(path.encode(errors="replace")) for path in paths if path and path.count("/") >= 2)
        whereabouts = Whereabouts(session.client, "", session.folder, session.project, tuple(files[:_MAX_FILES]))
        seen = None
        if session.client and (controls := controls_of(session.client)):
            steps = (step for one in session.conversations for step in one.steps if not (step.copied or step.inherited))
            lookups = sum(result.role in (Role.READ, Role.SEARCH) for step in steps for result in step.results)
            shown = controls.in_force(session), controls.habit_signs(session)
            seen = _json(ClientSession(session.client, session.started_at_s, session.folder, *shown, lookups))
        # A row is kept if its request is billed to this session, as the last one is wherever any is.
        main = session.conversations[0]
        self.rows.append(EvidenceRow(main.agent_id, len(main.steps) - 1, _json(whereabouts), seen))


def _json(value: Struct) -> str:
    return msgspec.json.encode(value).decode()


def seen_in(results: Results) -> dict[str, ClientSession]:
    """The sessions of clients that have settings, by `session_id`, the oldest first."""
    rows = results.table(Evidence.table).select("session_id", "client_session").drop_nulls().iter_rows()
    seen = {session_id: msgspec.json.decode(text, type=ClientSession) for session_id, text in rows}
    return dict(sorted(seen.items(), key=lambda item: (item[1].started_at_s or 0, item[0])))


def names_in(results: Results, *, is_one_person: bool = False) -> pl.DataFrame:
    """The `person` and `project` of each session, from results with an `evidence` table."""
    sources = dict(results.sessions.select("session_id", "source").iter_rows())
    sessions = {
        session_id: msgspec.structs.replace(msgspec.json.decode(text, type=Whereabouts), source=sources[session_id])
        for session_id, text in results.table(Evidence.table)
        .select("session_id", "whereabouts")
        .sort("session_id")
        .iter_rows()
    }
    return names(sessions, is_one_person=is_one_person)


def newest_setting(in_force: Sequence[InForce]) -> Setting:
    """One person's own threshold, if the newest session that can tell shows one, and the lifetime of the newest few."""
    telling = next((one for one in reversed(in_force) if one.evidence != "unseen"), None)
    lifetimes = set([one.ttl for one in in_force if one.ttl][-_RECENT_SESSIONS:])
    threshold_tokens = telling.threshold_tokens if telling and telling.evidence == "changed" else None
    if telling and threshold_tokens and any(_passes(one, threshold_tokens) for one in _after(telling, in_force)):
        threshold_tokens = None
    return Setting(threshold_tokens, lifetimes.pop() if len(lifetimes) == 1 else None)


def _after(session: InForce, in_force: Sequence[InForce]) -> Sequence[InForce]:
    return in_force[max(position for position, one in enumerate(in_force) if one is session) + 1 :]


def _passes(session: InForce, threshold_tokens: int) -> bool:
    return session.peak_tokens > threshold_tokens * (1 + _SAME_THRESHOLD)


def shows_threshold(session: InForce, threshold_tokens: int | None) -> bool | None:
    """Whether a session ran under this threshold, with None for the client's own. None if it is too short to tell."""
    wanted_tokens = threshold_tokens or session.factory_tokens
    if session.evidence == "unseen":
        return False if threshold_tokens and _passes(session, threshold_tokens) else None
    if wanted_tokens and session.threshold_tokens:
        return abs(session.threshold_tokens / wanted_tokens - 1) <= _SAME_THRESHOLD
    return wanted_tokens == session.threshold_tokens
