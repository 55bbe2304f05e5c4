"""The settings that each person has now, which may not be those that their older sessions ran under."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import polars as pl

from simulator.advising.evidence import ClientSession, newest_setting, shows_threshold
from simulator.advising.replays import NO_CHANGE, Candidate, Replays
from simulator.analysis.advice import Setting
from simulator.analysis.matrix import SUMS, SessionMatrix, metric
from simulator.core.client_controls import ClientControls, OwnSettings
from simulator.tables.results import Results

THRESHOLD, LIFETIME = "setting.threshold", "cache.ttl"
"""The parameters of `client`."""


def as_candidate(setting: Setting) -> Candidate:
    candidate = NO_CHANGE
    if setting.threshold_tokens is not None:
        candidate = Candidate("threshold", ((THRESHOLD, setting.threshold_tokens),))
    return candidate.plus(Candidate("lifetime", ((LIFETIME, setting.ttl),))) if setting.ttl else candidate


def setting_of(candidate: Candidate) -> Setting:
    values = dict(candidate.values)
    return Setting(values.get(THRESHOLD), values.get(LIFETIME))


class PresentSettings:
    """For one client. The settings files decide where they can be read, and otherwise each person's newest sessions."""

    def __init__(
        self, controls: ClientControls, seen: Mapping[str, ClientSession], people: Mapping[str, str], *, is_local: bool
    ) -> None:
        self._seen = seen
        self.sessions_of: defaultdict[str, list[str]] = defaultdict(list)
        """Each person's sessions, the oldest first."""
        for session_id in seen:
            self.sessions_of[people[session_id]].append(session_id)
        self.shown = {
            person: newest_setting([seen[session_id].in_force for session_id in own])
            for person, own in self.sessions_of.items()
        }
        """What each person's newest sessions show."""
        folders = dict.fromkeys(one.folder for one in seen.values()) if is_local else {}
        self._own_by_folder = {folder: controls.own_settings(folder) for folder in folders}
        self._by_session: dict[str, Setting] = {}
        for session_id, one in seen.items():
            own, shown = self._own_by_folder.get(one.folder, OwnSettings()), self.shown[people[session_id]]
            ttl = (own.ttl or shown.ttl) if one.in_force.ttl and controls.lifetimes else None
            self._by_session[session_id] = Setting(own.threshold_tokens or shown.threshold_tokens, ttl)

    @property
    def own(self) -> list[OwnSettings]:
        """This machine's settings in each working folder; none if the sessions may be from elsewhere."""
        return list(self._own_by_folder.values())

    @property
    def common(self) -> Setting:
        """What holds for every session."""
        thresholds = {one.threshold_tokens for one in self._by_session.values()}
        lifetimes = {one.ttl for one in self._by_session.values() if one.ttl}
        return Setting(
            thresholds.pop() if len(thresholds) == 1 else None, lifetimes.pop() if len(lifetimes) == 1 else None
        )

    @property
    def is_unseen(self) -> bool:
        """Whether the files hold a setting that the sessions contradict, and that none of them shows yet."""
        common, in_force = self.common, [one.in_force for one in self._seen.values()]
        shows = (
            {shows_threshold(one, common.threshold_tokens) for one in in_force} if common.threshold_tokens else set()
        )
        return shows - {None} == {False} or (common.ttl is not None and all(one.ttl != common.ttl for one in in_force))

    def outdated(self) -> dict[Setting, list[str]]:
        """The sessions that ran under other settings than today's, by today's."""
        groups: defaultdict[Setting, list[str]] = defaultdict(list)
        contradicting = {
            session_id
            for session_id, present in self._by_session.items()
            if (tokens := present.threshold_tokens)
            and shows_threshold(self._seen[session_id].in_force, tokens) is False
        }
        for session_id, present in self._by_session.items():
            in_force, own = self._seen[session_id].in_force, self._own_by_folder.get(self._seen[session_id].folder)
            # A file gives the size exactly, so it also holds for the sessions that ran under nearly that size.
            is_old_threshold = session_id in contradicting or (contradicting and own and own.threshold_tokens)
            is_old_ttl = present.ttl and in_force.ttl != present.ttl
            if is_old_threshold or is_old_ttl:
                change = Setting(
                    present.threshold_tokens if is_old_threshold else None, present.ttl if is_old_ttl else None
                )
                groups[change].append(session_id)
        return groups


class PresentReplays:
    """The sessions as they would run today, so that a saving which the user has made already is not promised again."""

    def __init__(
        self, present: PresentSettings, replays: Replays, replays_of: Callable[[Collection[str]], Replays]
    ) -> None:
        self._replays = replays
        outdated = present.outdated()
        # With one group, the search has mostly made the same replays of all sessions already.
        self._groups = [
            (as_candidate(setting), ids, replays if len(outdated) == 1 else replays_of(ids))
            for setting, ids in outdated.items()
        ]

    @property
    def has_new_threshold(self) -> bool:
        """Such a threshold takes much of what any other change would save. A new lifetime does not."""
        return any(setting_of(present).threshold_tokens for present, _, _ in self._groups)

    def already_saved_usd(self, candidate: Candidate, saving_usd: float) -> float:
        """How much less the candidate saves today than it would have then."""
        if (today := self.without_and_with(candidate)) is None:
            return 0.0
        without_usd, with_usd = metric(today.values.sum(axis=0), "cost_usd")
        return round(max(saving_usd - float(without_usd - with_usd), 0.0), 9)

    def without_and_with(self, candidate: Candidate) -> SessionMatrix | None:
        """None if every session ran under today's settings."""
        if not self._groups:
            return None
        pair = self._replays.results([NO_CHANGE, candidate])
        columns = []
        for run_id, change in zip(pair.runs["run_id"], (NO_CHANGE, candidate), strict=True):
            sessions = pair.sessions.filter(run_id=run_id)
            for present, ids, replays in self._groups:
                replays.results([present, present.plus(candidate)])  # Both in one pass over the sessions.
                today = replays.results([present.plus(change)]).sessions.filter(pl.col("session_id").is_in(ids))
                sessions = sessions.update(today.select("session_id", "digest", *SUMS), on=["session_id", "digest"])
            columns.append(sessions)
        return SessionMatrix(
            Results({"runs": pair.runs.lazy(), "sessions": pl.concat(columns).lazy()}), pair.runs["run_id"][0]
        )
