"""What each session shows of its client's settings and its user's habits, gathered while it is parsed anyway."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import msgspec
from msgspec import Struct

from simulator.analysis.advice import Setting
from simulator.core.client_controls import ClientControls, InForce
from simulator.replay.probes import Probe
from simulator.tables.results import Results
from simulator.transcript.model import Role, Session
from simulator.user_code import plugins
from simulator.wording.advice import LARGE_RESULT_TOKENS

_RECENT_SESSIONS = 3
"""A lifetime counts as chosen once so many of the newest sessions agree on it."""


class ClientSession(Struct, frozen=True):
    """One session of a client that has settings."""

    client: str
    started_at_s: float | None
    in_force: InForce
    lookups: int
    prefix_tokens: dict[str, int]
    """Over all requests, by part."""
    excess_tokens: dict[str, int]
    """By tool: what its results hold beyond the size that counts as large, times the requests after them."""


class EvidenceRow(Struct, gc=False):
    agent_id: str | None
    index: int
    json: str


class Evidence(Probe):
    table = "evidence"
    row_type = EvidenceRow

    def on_session(self, session: Session) -> None:
        if session.client is None or (controls := controls_of(session.client)) is None:
            return
        prefix: Counter[str] = Counter()
        excess: Counter[str] = Counter()
        lookups = 0
        for conversation in session.conversations:
            steps = [step for step in conversation.steps if not (step.copied or step.inherited)]
            for block in conversation.prefix:
                prefix[block.label if block.label in ("tools", "instructions") else "rest"] += block.tokens * len(steps)
            for position, step in enumerate(steps):
                for result in step.results:
                    lookups += result.role in (Role.READ, Role.SEARCH)
                    if result.tool and result.tokens > LARGE_RESULT_TOKENS:
                        excess[result.tool.name] += (result.tokens - LARGE_RESULT_TOKENS) * (len(steps) - position)
        seen = ClientSession(session.client, session.started_at_s, controls.in_force(session), lookups, prefix, excess)
        # A row is kept if its request is billed to this session, as the last one is wherever any is.
        main = session.conversations[0]
        self.rows.append(EvidenceRow(main.agent_id, len(main.steps) - 1, msgspec.json.encode(seen).decode()))


@cache
def controls_of(client: str) -> ClientControls | None:
    """The settings of the preset that has this client's name."""
    preset = plugins.find("strategy", client) if client in plugins.registered("strategy") else None
    return getattr(preset, "client_controls", None)


def seen_in(results: Results) -> dict[str, ClientSession]:
    """By `session_id`, the oldest first."""
    rows = results.table(Evidence.table).select("session_id", "json").iter_rows()
    seen = {session_id: msgspec.json.decode(text, type=ClientSession) for session_id, text in rows}
    return dict(sorted(seen.items(), key=lambda item: (item[1].started_at_s or 0, item[0])))


def newest_setting(in_force: Sequence[InForce]) -> Setting:
    """The user's own threshold, if the newest session that can tell shows one, and the lifetime of the newest few."""
    telling = next((one for one in reversed(in_force) if one.evidence != "unseen"), None)
    lifetimes = set([one.ttl for one in in_force if one.ttl][-_RECENT_SESSIONS:])
    threshold_tokens = telling.threshold_tokens if telling and telling.evidence != "factory" else None
    return Setting(threshold_tokens, lifetimes.pop() if len(lifetimes) == 1 else None)
