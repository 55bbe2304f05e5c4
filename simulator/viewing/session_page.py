"""The page of one session."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlencode

import polars as pl

from simulator.explaining.bill import Bill
from simulator.explaining.explanation import of_session, one_session
from simulator.explaining.request_log import RequestLog
from simulator.pages.rendering import render
from simulator.running.configuration import Configuration
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus
from simulator.tables.results import Results
from simulator.viewing.findings import findings
from simulator.viewing.frames import Frames
from simulator.viewing.images import images_of
from simulator.viewing.sides import Request, side
from simulator.viewing.tasks import Tasks
from simulator.wording import units
from simulator.wording.caveats import caveats

_SCRIPTS = ("dom.js", "table.js", "steps.js", "chart.js", "panel.js", "session.js")


def session_page(
    corpus: Corpus, configurations: Sequence[Configuration], wanted: str | None, *, is_in_folder: bool = False
) -> str:
    """For the one session whose id starts with `wanted`. The first configuration is the one that is explained."""
    probes: list[Any] = [partial(RequestLog, wanted or ""), partial(Frames, wanted or ""), Tasks, Bill]
    everything = execute(replace(corpus, session=wanted), configurations, probes=probes)
    session_id = one_session(everything.only(everything.runs["run_id"][:1]), wanted)
    runs = [of_session(everything.only([run_id]), session_id) for run_id in everything.runs["run_id"]]
    totals, tasks = runs[0].sessions.row(0, named=True), dict(runs[0].table("tasks")["conversation", "task"].rows())
    billed = {agent_id for run in runs for agent_id in run.requests["agent_id"]}
    agent_ids = [None, *(agent_id for agent_id in tasks if agent_id is not None and agent_id in billed)]
    texts: dict[str | int, int] = {}
    sides = [side(run, side_name(run.runs["label"][0]), agent_ids, texts) for run in runs]
    pictured = {block.media for one in sides for block in one.blocks if block.media}
    sources = (source for source in corpus.sources if any(label == totals["source"] for _, label in source.files))

    def address(request: Request) -> str:
        agent = {"agent": agent_ids[request.conversation]} if request.conversation else {}
        return "#" + urlencode(agent | {"request": request.step})

    models = runs[0].requests.group_by("model").agg(pl.sum("prompt_tokens")).sort("prompt_tokens", descending=True)
    about = [units.day(totals["started_at_s"]), totals["client"], totals["project"], *models["model"][:3]]
    return render(
        "simulator.viewing",
        "session.html",
        scripts=_SCRIPTS,
        data={
            "conversations": [{"id": agent_id, "task": tasks.get(agent_id, "")} for agent_id in agent_ids],
            "sides": sides,
            "texts": list(texts),
            "images": images_of(pictured, sources),
        },
        is_in_folder=is_in_folder,
        session_id=session_id,
        task=tasks.get(None, ""),
        about=list(filter(None, about)),
        sides=[(one.name, _figures(run)) for one, run in zip(sides, runs, strict=True)],
        findings=[(text, request and address(request)) for text, request in findings(runs[0], sides[0])],
        is_priced=bool(sides[0].cost_usd),
        warnings=warnings(runs[0]),
    )


def side_name(label: str) -> str:
    return "What really happened" if label == "recorded" else f"Replayed under {label}"


def warnings(results: Results) -> list[str]:
    """Of the caveats, those that change what a cost on the page means."""
    return [note for note in caveats(results) if note.startswith(("Invented:", "Unpriced:", "Estimated:", "$"))]


def _figures(results: Results) -> list[tuple[str, str]]:
    totals = results.sessions.row(0, named=True)
    counts = (("requests", "request", ""), ("compactions", "compaction", ""), ("missed_needs", "need", " lost"))
    return [
        (units.known_dollars(totals["cost_usd"], totals["priced_cost_usd"]), "in all"),
        (units.percent(totals["cache_hit_rate"]), "cache hits"),
        *((f"{totals[name]:,}", noun + "s" * (totals[name] != 1) + ending) for name, noun, ending in counts),
    ]
