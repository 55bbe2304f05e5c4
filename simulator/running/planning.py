"""Working out which replays a run still lacks, and collecting those that it has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from simulator.keeping.database import Database, ReplayKey
from simulator.keeping.keys import key_of
from simulator.keeping.places import OFF
from simulator.keeping.prepared import PreparedFolder
from simulator.keeping.spool import Spool, Spooled
from simulator.running.descriptions import SourceDescription
from simulator.running.jobs import Answer, Job, Order, Parsed, is_ours_alone
from simulator.running.parts import Head, Part
from simulator.running.visit import HeldSessions, SourceChangedError, Visit, held_by_process
from simulator.running.worker import refuse_damage
from simulator.sessions.finding import Source
from simulator.transcript.stamps import are_current
from simulator.user_code import plugins

_DESCRIPTION = msgspec.msgpack.Decoder(SourceDescription)
_HEAD = msgspec.msgpack.Decoder(Head)
_PARSED = msgspec.msgpack.Decoder(Parsed)


@dataclass(slots=True)
class Replay:
    """One session's rows under one configuration, or under several that it serves."""

    head: Head
    data: Spooled
    kept_as: ReplayKey | None


@dataclass(slots=True)
class Progress:
    """What the run has of one source."""

    source: Source
    key: bytes
    is_ours: bool
    """Its reader is ours, so its files alone decide what it holds."""
    description: SourceDescription | None = None
    replays: dict[tuple[int, int], Replay] = field(default_factory=dict)
    """By the session's place in the source, and the run's place in the job."""


class Plan:
    """`orders` gives the work that is missing, and `take` receives it, until there is no order left."""

    def __init__(
        self, job: Job, sources: Sequence[Source], visit: Visit, database: Database, *, is_local: bool
    ) -> None:
        settings = job.runs[0].configuration.settings
        self._job, self.visit, self._database, self._tokenizer = job, visit, database, settings.tokenizer
        self._is_local = is_local
        code = visit.code_key
        self.reuses = code is not None and settings.prepared != OFF
        # Users' code can alter ours once it is loaded, so a run that has any adds nothing for other processes.
        self.keeps = self.reuses and all(is_ours_alone(run.configuration) for run in job.runs)
        self.prepared_folder = PreparedFolder(Path(settings.prepared)) if settings.prepared and self.reuses else None
        self._spool = Spool()
        self._families = list(dict.fromkeys(run.family for run in job.runs if run.family))
        readers = {name for name, point in plugins.registered("reader").items() if plugins.ships_with_us(point)}
        self.sources = [Progress(one, key_of(code, one.format, one.files), one.format in readers) for one in sources]
        held_by_process(renews=True)
        with database.transaction(writes=False):
            for progress in self.sources:
                self._recall(progress)
        self._pinned = set(visit.descriptions)
        self._changed: list[Source] = []

    def orders(self) -> list[tuple[Progress, Order]]:
        orders = []
        for progress in self.sources:
            missing = None if progress.description is None else self._missing(progress, progress.description)
            if missing is None or missing:
                is_restless = self.visit.is_restless(progress.source)
                # Text never goes through a cluster unasked.
                holds = self._is_local and (self.visit.holds_all or self.prepared_folder is not None)
                order = Order(progress.source, missing, None, holds or is_restless, prepares_all=is_restless)
                orders.append((progress, order))
        return orders

    def parsed(self, progress: Progress) -> Parsed | None:
        """The source's sessions in the state that this run is using, if they have been read before."""
        if progress.description is None or not (self._is_local or self.visit.is_restless(progress.source)):
            return None
        found = (one for one in self._parsed_before(progress) if one)
        return next((one for one in found if one.description.stamps == progress.description.stamps), None)

    def take(self, answered: Sequence[tuple[Progress, Answer]]) -> None:
        with self._database.transaction(writes=self.keeps):
            for progress, answer in answered:
                self._take(progress, answer)
            self._database.note_use(self._families if self.keeps else ())

    def refuse_changes(self) -> None:
        """Raise if sources that an earlier round used have changed, so that the command can start again."""
        if self._changed:
            message = f"{self._changed[0].files[0][1]} kept changing during the run; try again, or on a copy."
            raise SourceChangedError(message, frozenset(source.files[0][0] for source in self._changed))

    def refuse_damage_if_strict(self) -> None:
        """Always name the first damage in the order of files, whatever was kept and whichever task ends first."""
        for progress in self.sources if self._job.runs[0].configuration.settings.strict else ():
            if progress.description is None:
                return
            refuse_damage(progress.description.skips)

    def finish(self, recognised: Mapping[bytes, bytes]) -> None:
        """Fix the state that the command has seen, for its later rounds, and keep what the search learnt."""
        self.visit.descriptions |= {one.key: one.description for one in self.sources if one.description}
        if self.reuses:
            with self._database.transaction(writes=True):
                self._database.note_use(self._families)
                for folder, value in recognised.items():
                    self._database.keep_folder(folder, value)

    def keep_totals(self, replays: Sequence[Replay]) -> None:
        if self.keeps and replays:
            with self._database.transaction(writes=True):
                for replay in replays:
                    if replay.kept_as is not None:
                        self._database.replace_head(replay.kept_as, msgspec.msgpack.encode(replay.head))

    def states(self) -> set[bytes]:
        return {one.description.state(one.key) for one in self.sources if one.description}

    def _recall(self, progress: Progress) -> None:
        is_shared = self.reuses and progress.is_ours
        progress.description = self.visit.descriptions.get(progress.key)
        if progress.description is None and is_shared and not self.visit.is_restless(progress.source):
            progress.description = next(
                (one for one in self._described_before(progress) if are_current(one.stamps)), None
            )
        if progress.description is None or not (is_shared and progress.description.is_repeatable):
            return
        heads: dict[tuple[int, bytes], list[tuple[ReplayKey, Head]]] = {}
        for key, value in self._database.heads(progress.description.state(progress.key), self._families):
            heads.setdefault(((head := _HEAD.decode(value)).nth, key.family), []).append((key, head))
        loaded: dict[ReplayKey, Replay] = {}
        for nth, numbers in self._missing(progress, progress.description).items():
            for number in numbers if progress.description.sessions[nth].is_sized else ():
                run = self._job.runs[number]
                for key, head in heads.get((nth, run.family or b""), ()):
                    if run.is_served_by(head):
                        if key not in loaded and (data := self._database.data(key)) is not None:
                            loaded[key] = Replay(head, self._spool.put(data), key)
                        if key in loaded:
                            progress.replays[nth, number] = loaded[key]
                            break

    def _described_before(self, progress: Progress) -> Iterator[SourceDescription]:
        if (value := self._database.source(progress.key)) is not None:
            yield _DESCRIPTION.decode(value)
        if (held := held_by_process().description(progress.key)) is not None:
            yield held
        if (prepared := self._from_folder(progress)) is not None:
            yield prepared.description

    def _parsed_before(self, progress: Progress) -> Iterator[Parsed | None]:
        yield self.visit.held.get(progress.key, self._tokenizer)
        if self.reuses and progress.is_ours:
            # With a folder, only what is in it counts, so that a session that it lacks gets there.
            is_named = self.prepared_folder is not None
            yield self._from_folder(progress) if is_named else held_by_process().get(progress.key, self._tokenizer)

    def _from_folder(self, progress: Progress) -> Parsed | None:
        if self.prepared_folder is None:
            return None
        data = self.prepared_folder.load(progress.source.files[0][0], key_of(progress.key, self._tokenizer))
        return None if data is None else _PARSED.decode(data)

    def _missing(self, progress: Progress, description: SourceDescription) -> dict[int, list[int]]:
        missing = {}
        for nth, session in enumerate(description.sessions):
            if self._job.replays(session.row.session_id, session.row) and (
                numbers := [number for number in range(len(self._job.runs)) if (nth, number) not in progress.replays]
            ):
                missing[nth] = numbers
        return missing

    def _take(self, progress: Progress, answer: Answer) -> None:
        old, new = progress.description, answer.description
        if old is not None and not _is_same_state(old, new):
            if progress.key in self._pinned:
                self._changed.append(progress.source)
            progress.description, progress.replays = None, {}  # The next orders ask for all of it, in one reading.
            return
        if old is not None:
            new.sessions = [a if a.is_sized else b for a, b in zip(old.sessions, new.sessions, strict=True)]
        progress.description = new
        is_shared = self.reuses and progress.is_ours and new.is_repeatable
        if answer.parsed is not None:
            self._hold(progress, Parsed(new, answer.parsed.sessions), is_shared=is_shared)
        state = new.state(progress.key) if is_shared and self.keeps else None
        if state is not None:
            self._database.keep_source(progress.key, state, new.stamps, msgspec.msgpack.encode(new))
        made: dict[int, Replay] = {}
        for (nth, number), part in answer.parts.items():
            if id(part) not in made:
                key = self._keep(part, state, self._job.runs[number].family)
                made[id(part)] = Replay(part.head, self._spool.put(part.data), key)
            progress.replays[nth, number] = made[id(part)]

    def _hold(self, progress: Progress, parsed: Parsed, *, is_shared: bool) -> None:
        if is_shared and self.prepared_folder is not None:
            key, data = key_of(progress.key, self._tokenizer), msgspec.msgpack.encode(parsed)
            self.prepared_folder.store(progress.source.files[0][0], key, parsed.description.stamps, data)
        is_restless = self.visit.is_restless(progress.source)
        is_for_process = is_shared and not is_restless and self.prepared_folder is None
        held: HeldSessions = held_by_process() if is_for_process else self.visit.held
        if is_restless or (self.visit.holds_all and not held.is_full):
            held.put(progress.key, self._tokenizer, parsed)

    def _keep(self, part: Part, state: bytes | None, family: bytes | None) -> ReplayKey | None:
        if state is None or family is None:
            return None
        head = part.head
        key = ReplayKey(state, family, key_of(head.nth, tuple(head.validity.variant), list(head.spans)))
        self._database.keep_replay(key, msgspec.msgpack.encode(head), part.data)
        return key


def _is_same_state(old: SourceDescription, new: SourceDescription) -> bool:
    """The content is compared too, since stamps say nothing of a file that changed while it was being read."""
    digests = [[(one.row.digest, one.claims) for one in description.sessions] for description in (old, new)]
    return old.skips == new.skips and digests[0] == digests[1] and old.stamps == new.stamps
