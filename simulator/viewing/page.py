"""Replaying one session for the viewer, and writing the page."""

import base64
import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Unpack

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from simulator.errors import UsageError
from simulator.explaining.explanation import of_session, one_session, usual_strategy
from simulator.explaining.request_log import RequestLog, request_log
from simulator.outputs import FileKind, check_replaceable, user_path, write_file
from simulator.running.configuration import Options, StrategyLike, configure
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.results import Results
from simulator.viewing.frames import Frame, Frames
from simulator.wording import units
from simulator.wording.caveats import invented_sessions

_PAGE = FileKind("a session's page", rb'<meta name="generator" content="compaction-workbench view 1">', is_private=True)


def view(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | list[StrategyLike] | None = None,
    *,
    session: str | None = None,
    out: str | os.PathLike[str] = "session.html",
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Path:
    """Write a page for one session under one strategy or two, and return its path. **It holds transcript text.**

    Without a strategy it shows what really happened.
    `session` is the start of the session's id, and can be left out where there is only one. The rest is as for `run`.
    """
    corpus = as_corpus(corpus)
    configurations = configure(strategy or usual_strategy(corpus, params, options), params, options)
    if len(configurations) > 2:
        raise UsageError(f"view shows one strategy or two, not {len(configurations)}.")
    check_replaceable(path := user_path(out), _PAGE)
    probes: list[Any] = [partial(RequestLog, session or ""), partial(Frames, session or "")]
    results = execute(corpus, configurations, probes=probes)
    run_ids = results.runs["run_id"]
    session_id = one_session(results.only(run_ids[:1]), session)
    texts: dict[str | int, int] = {}
    sides = [_side(of_session(results.only([run_id]), session_id), texts) for run_id in run_ids]
    is_invented = bool(invented_sessions(of_session(results, session_id)))
    write_file(path, _render(session_id, {"sides": sides, "texts": list(texts)}, is_invented=is_invented), _PAGE)
    return path


def _side(results: Results, texts: dict[str | int, int]) -> dict[str, Any]:
    frames = [msgspec.json.decode(text, type=Frame) for text in results.table("frames")["frame"]]
    blocks = [block for frame in frames for block in frame.new_blocks]
    for block in blocks:
        block.text = texts.setdefault(block.text, len(texts))
    by_turn = {(frame.agent_id, frame.index): frame for frame in frames}
    notes: defaultdict[tuple[str | None, int], list[str]] = defaultdict(list)
    missed, turns = set(), []
    for request in request_log(results):
        key = request.agent_id, request.index
        # The page shows lost needs with their text.
        notes[key] += [note for note in request.notes if not note.startswith("lost need")]
        if request.miss_cause not in (None, "first"):
            missed.add(key)
        if request.kind == "turn":
            frame = by_turn[key]
            figures = f"{request.prompt_tokens:,} tokens, {request.cache_read_tokens:,} from the cache"
            turns.append(
                {name: getattr(frame, name) for name in ("agent_id", "index", "order", "cut", "summaries", "lost")}
                | {"tokens": request.prompt_tokens, "missed": key in missed, "notes": notes[key][:]}
                | {"figures": f"{figures}, {units.dollars(request.cost_usd)}"}
            )
    total = results.sessions.row(0, named=True)
    counts = f"{units.counted(total['compactions'], 'compaction')}, {units.counted(total['missed_needs'], 'need')} lost"
    totals = f"{units.dollars(total['cost_usd'])}, {units.percent(total['cache_hit_rate'])} cache hits, {counts}"
    return {"label": results.runs["label"][0], "totals": totals, "blocks": blocks, "turns": turns}


def _render(session_id: str, data: dict[str, Any], *, is_invented: bool) -> str:
    script = (files("simulator.viewing") / "templates" / "view.js").read_text(encoding="utf-8")
    environment = Environment(loader=PackageLoader("simulator.viewing"), autoescape=True, undefined=StrictUndefined)
    return environment.get_template("view.html").render(
        session_id=session_id,
        is_invented=is_invented,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no text can end the element that holds it.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
