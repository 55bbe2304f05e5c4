"""What agents really look up again after a compaction, beside what the replay charges for it."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl
from msgspec.structs import replace

from simulator.analysis.bootstrap import Matrix, divide, estimate, resampled_sums
from simulator.errors import InputError
from simulator.loss.needs import BLOCK_KINDS
from simulator.providers.prices import PriceBook
from simulator.replay.driver import replay
from simulator.replay.environment import Environment
from simulator.running.configuration import Configuration, Options, configure
from simulator.running.own_summariser import calls_announced
from simulator.sessions.corpus import Corpus, Paths, as_corpus, read_source
from simulator.transcript.model import Block, Input, Kind, RecordedClearing, RecordedCompaction, Role, Session, Step

WINDOW_REQUESTS = 20
MIN_PROMPT_TOKENS = 80_000
CUT_TOKENS = 120_000
CONTROLS = 5
_SAME_POINT_REQUESTS = 5
_EDIT_SHARE = 0.9
_LOOKUP_ROLES = (Role.READ, Role.SEARCH, Role.WEB)
_LOOKUP_COMMAND = re.compile(
    r"\s*(?:cd\s+\S+\s*(?:&&|;)\s*)?"
    r"(?:cat\b(?!\s*(?:>|<<))|sed -n|(?:head|tail|grep|rg|find|ls|wc|tree|git (?:diff|show|log|status|blame|grep))\b)"
)
_MEASURES = ("real", "charged", "charged at recorded points")


@dataclass(frozen=True)
class Recovery:
    """Per compaction, over the 20 requests that follow it."""

    table: pl.DataFrame
    """A row for each `measure`: its `compactions`, and `tokens` and `requests` with 95% intervals over sessions."""
    ratio: float | None
    """Charged tokens over real ones."""
    rereads: int
    coverage: float | None
    """The share of real re-reads that are the source of a later need."""
    bias_usd: float | None
    """What the recorded re-reads cost. Every strategy pays it, though only one that compacts at those points should."""

    def __repr__(self) -> str:
        return repr(self.table)


class _Points(NamedTuple):
    """Requests of one session that begin a window."""

    prompt_tokens: Matrix
    """Of the request before."""
    follows_user: Matrix
    lookups: Matrix
    """For each, the window's lookup tokens and its requests that only look up."""


@dataclass
class _Evidence:
    treated: list[_Points] = field(default_factory=list)
    controls: list[_Points] = field(default_factory=list)
    cut: list[list[float]] = field(default_factory=list)
    """For each session: compactions, refetched tokens and refetch requests. So is `same_points`."""
    same_points: list[list[float]] = field(default_factory=list)
    covered: list[bool] = field(default_factory=list)
    carry_usd: float = 0.0
    """What one more token after each recorded compaction would have cost."""


def calibrate_recovery(corpus: Corpus | Paths, **options: Unpack[Options]) -> Recovery:
    """Compare the lookups after recorded compactions with those at like points without one, and with our charge."""
    corpus = as_corpus(corpus)
    (default,) = configure("default", None, options)

    def gather(summariser: Any) -> _Evidence:
        settings = dataclasses.replace(default.settings, summariser=summariser, refetch=True)
        return _gather(corpus, dataclasses.replace(default, settings=settings))

    with calls_announced(default.settings.summariser, gather) as summariser:
        evidence = gather(summariser)
    sums = (_extra_lookups(evidence), evidence.cut, evidence.same_points)
    real, charged, _ = rows = [_row(*pair, default.settings.seed) for pair in zip(_MEASURES, sums, strict=True)]
    if not (real["compactions"] or charged["compactions"]):
        raise InputError(
            f"No session goes on for {WINDOW_REQUESTS} requests after a compaction or after reaching "
            f"{CUT_TOKENS:,} tokens, so there is no recovery to measure."
        )
    real_tokens = max(real["tokens"] or 0.0, 0.0)
    return Recovery(
        pl.DataFrame(rows, schema_overrides=dict.fromkeys(list(real)[2:], pl.Float64)),
        charged["tokens"] / real_tokens if real_tokens and charged["compactions"] else None,
        len(evidence.covered),
        float(np.mean(evidence.covered)) if evidence.covered else None,
        real_tokens * evidence.carry_usd or None,
    )


def _gather(corpus: Corpus, default: Configuration) -> _Evidence:
    settings, evidence = default.settings, _Evidence()
    prices = PriceBook(settings.price_date, settings.prices)
    early = default.changed({"auto_compact.threshold": CUT_TOKENS, "microcompact.idle": False})
    seen_ids: set[str | None] = set()
    for source in corpus.sources:
        for session in read_source(source, [], selection=corpus.selection, tokenizer=settings.tokenizer):
            steps = session.conversations[0].steps
            # A resumed or forked session repeats its original's requests, which must count once.
            is_own = [not (step.inherited or step.request_id in seen_ids) for step in steps]
            seen_ids.update(step.request_id for step in steps if step.request_id)
            edits = [index for index in range(1, len(steps)) if _is_edit(steps[index - 1], steps[index])]
            compactions = [index for index in edits if _is_compaction(steps[index]) and is_own[index]]
            _add_points(evidence, steps, edits, compactions, is_own)
            first = next((n for n, step in enumerate(steps) if (step.prompt_tokens or 0) >= CUT_TOKENS), len(steps))
            if (end := first + WINDOW_REQUESTS) <= min(edits, default=len(steps)) and is_own[first]:
                evidence.cut.append(_charged(session, end, early, prices, range(end)))
            if compactions:
                near = [n + k for n in compactions for k in range(-_SAME_POINT_REQUESTS, _SAME_POINT_REQUESTS + 1)]
                evidence.same_points.append(_charged(session, len(steps), default, prices, near))
                evidence.covered += _covered(steps, compactions)
            for index in compactions:
                if rates := prices.rates(steps[index].model):
                    carried = next((later for later in edits if later > index), len(steps)) - index
                    evidence.carry_usd += (rates.cache_write + carried * rates.cache_read) / 1e6
    return evidence


def _is_compaction(step: Step) -> bool:
    return any(isinstance(event, RecordedCompaction) and event.ok for event in step.events)


def _is_edit(previous: Step, step: Step) -> bool:
    fell = (step.prompt_tokens or 0) < _EDIT_SHARE * (previous.prompt_tokens or 0)
    return fell or _is_compaction(step) or any(isinstance(event, RecordedClearing) for event in step.events)


def _is_lookup(block: Block) -> bool:
    if block.tool and block.role is Role.SHELL:
        return bool(_LOOKUP_COMMAND.match(str(block.tool.arguments.get("command", ""))))
    return block.role in _LOOKUP_ROLES


def _add_points(
    evidence: _Evidence, steps: Sequence[Step], edits: list[int], compactions: list[int], is_own: list[bool]
) -> None:
    starts = [
        index
        for index in range(1, len(steps) - WINDOW_REQUESTS + 1)
        if is_own[index]
        and (steps[index - 1].prompt_tokens or 0) >= MIN_PROMPT_TOKENS
        and not any(index < edit < index + WINDOW_REQUESTS for edit in edits)
    ]
    if not starts:
        return
    lookups = [
        (
            sum([block.tokens for block in (*step.reply, *step.results) if _is_lookup(block)]),
            bool(step.results) and all(map(_is_lookup, step.results)),
        )
        for step in steps
    ]
    running = np.cumsum([(0, 0), *lookups], axis=0, dtype=np.float64)
    quiet = [index for index in starts if not any(index - WINDOW_REQUESTS < edit <= index for edit in edits)]
    for found, indexes in ((evidence.treated, [n for n in starts if n in compactions]), (evidence.controls, quiet)):
        if indexes:
            prompts = np.array([steps[index - 1].prompt_tokens for index in indexes], np.float64)
            follows_user = np.array([_follows_user(steps[index]) for index in indexes], np.float64)
            found.append(_Points(prompts, follows_user, running[np.add(indexes, WINDOW_REQUESTS)] - running[indexes]))


def _follows_user(step: Step) -> bool:
    return any(block.kind is Kind.USER for event in step.events if isinstance(event, Input) for block in event.blocks)


def _extra_lookups(evidence: _Evidence) -> list[list[float]]:
    """For each session with a compaction: how many have controls, and their lookups beyond the controls' mean."""
    sums = []
    for treated in evidence.treated:
        extras = []
        for prompt_tokens, follows_user, lookups in zip(*treated, strict=True):
            nearest = []
            for points in evidence.controls:
                distances = np.abs(np.log(points.prompt_tokens / prompt_tokens))
                distances[points.follows_user != follows_user] = np.inf
                if np.isfinite(distances.min()):
                    nearest.append((distances.min(), *points.lookups[distances.argmin()]))
            if nearest:
                extras.append(lookups - np.mean(sorted(nearest)[:CONTROLS], axis=0)[1:])
        if extras:
            sums.append([len(extras), *np.sum(extras, axis=0)])
    return sums


def _charged(session: Session, end: int, run: Configuration, prices: PriceBook, points: Sequence[int]) -> list[float]:
    """Replay the main conversation up to `end`, and add up what follows the compactions that fall on `points`."""
    main = session.conversations[0]
    cut = replace(session, conversations=[replace(main, steps=main.steps[:end], ending=())])
    played = Environment(cut, run.settings, prices)
    replay(played, run.strategy, run.name)
    windows, after = 0, set[int]()
    for action in played.compactions:
        # A second compaction inside a window is part of the first one's aftermath.
        if action.summarised and action.ok and action.index in points and action.index not in after:
            windows += 1
            after.update(range(action.index, action.index + WINDOW_REQUESTS))
    tokens = sum([row.refetch_tokens for row in played.needs if row.index in after])
    return [windows, tokens, sum([row.kind == "refetch" for row in played.requests if row.index in after])]


def _covered(steps: Sequence[Step], compactions: list[int]) -> Iterator[bool]:
    """For each read, soon after a compaction, of a file met before it: whether a later need has it as its source."""
    source_ids = {
        key for step in steps for need in step.needs if need.kind not in BLOCK_KINDS for key in need.source_ids
    }
    for index in compactions:
        paths = {result.path for step in steps[:index] for result in step.results if result.path}
        for step in steps[index : index + WINDOW_REQUESTS]:
            for result in step.results:
                if result.role is Role.READ and result.path in paths and not result.is_error:
                    yield result.id in source_ids


def _row(measure: str, sums: list[list[float]], seed: int) -> dict[str, Any]:
    sums = sorted([one for one in sums if one[0]])
    row: dict[str, Any] = {"measure": measure, "compactions": int(sum([one[0] for one in sums]))}
    samples = resampled_sums(np.array(sums or [[0, 0, 0]], np.float64), seed)
    for column, name in enumerate(("tokens", "requests"), 1):
        value, low, high = estimate(divide(samples[:, column], samples[:, 0]))
        # One session has no spread to resample.
        row |= {name: value, f"{name}_low": low if sums[1:] else None, f"{name}_high": high if sums[1:] else None}
    return row
