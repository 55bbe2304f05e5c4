"""One session under one run, as the page's script takes it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from simulator.analysis.spending import Billed, charges
from simulator.explaining.request_log import action_note, request_notes
from simulator.providers.prices import Rates, rates_by_model
from simulator.tables.results import Results
from simulator.viewing.frames import Frame, Shown


class Request(Struct, array_like=True):
    conversation: int
    step: int
    """The index of the turn that it is or comes before. Those after the last turn share one more step."""
    kind: str
    start_s: float
    prompt_tokens: int
    cache_read_tokens: int
    output_tokens: int
    cost_usd: float | None
    is_miss: bool
    notes: list[str]
    added: str | None
    miss_usd: float
    """The part of its cost that went on rewriting the cache."""


class Side(Struct):
    name: str
    is_real: bool
    cost_usd: float
    requests: list[Request]
    actions: list[tuple[int, int, bool, str]]
    """The conversation and step of each, whether it put a summary in, and a sentence."""
    frames: list[list[Frame]]
    """By conversation."""
    blocks: list[Shown]


def side(results: Results, name: str, agent_ids: Sequence[str | None], texts: dict[str | int, int]) -> Side:
    """`texts` numbers each distinct text, for all sides."""
    numbers = {agent_id: number for number, agent_id in enumerate(agent_ids)}
    frames: list[list[Frame]] = [[] for _ in agent_ids]
    blocks: list[Shown] = []
    for frame in map(msgspec.json.Decoder(Frame).decode, results.table("frames")["frame"]):
        blocks += frame.new_blocks
        if frame.agent_id in numbers:
            frames[numbers[frame.agent_id]].append(frame)
        frame.agent_id, frame.new_blocks = None, []
    for block in blocks:
        block.text = texts.setdefault(block.text, len(texts))
    actions = [
        (numbers[action["agent_id"]], action["index"], action["summarised"] and action["ok"], action_note(action))
        for action in results.compactions.to_dicts()
        if action["agent_id"] in numbers
    ]
    cost_usd = results.sessions["priced_cost_usd"][0]
    return Side(
        name, results.runs["label"][0] == "recorded", cost_usd, _requests(results, numbers), actions, frames, blocks
    )


def _requests(results: Results, numbers: dict[str | None, int]) -> list[Request]:
    next_steps: defaultdict[str | None, int] = defaultdict(int)
    waiting: defaultdict[str | None, list[Request]] = defaultdict(list)
    requests, rates = [], rates_by_model(json.loads(results.runs["settings"][0])["rates"])
    for row, told, notes in request_notes(results):
        agent_id, is_miss = row["agent_id"], row["miss_cause"] not in (None, "first")
        place = {"conversation": numbers[agent_id], "step": next_steps[agent_id]}
        fields: dict[str, Any] = row | place | {"is_miss": is_miss, "notes": notes, "added": told["added"]}
        fields["miss_usd"] = _rewriting_usd(row, rates.get(row["model"])) if is_miss else 0.0
        requests.append(Request(*(fields[name] for name in Request.__struct_fields__)))
        waiting[agent_id].append(requests[-1])
        if row["kind"] == "turn":
            for request in waiting.pop(agent_id):
                request.step = row["index"]
            next_steps[agent_id] = row["index"] + 1
    return requests


def _rewriting_usd(row: dict[str, Any], rates: Rates | None) -> float:
    parts = charges(Billed(*(row[name] for name in Billed._fields)), rates)
    return sum(cost_usd for cause, (_, cost_usd) in parts.items() if cause.startswith("rewriting"))
