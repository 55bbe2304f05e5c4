"""One session, request by request, with each miss blamed on its cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from simulator.explaining.prompt_changes import PromptChanges
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import RequestRow
from simulator.tables.results import Results
from simulator.transcript.model import Block, Kind
from simulator.wording import units
from simulator.wording.labels import MISS_CAUSES, stage_name

_ON_CONTEXT = ("turn", "refetch")


class LoggedRequest(Struct, frozen=True):
    """A request's figures, what was new in it, and `notes` on what happened just before it."""

    agent_id: str | None
    index: int
    kind: str
    start_s: float
    prompt_tokens: int
    cache_read_tokens: int
    cost_usd: float | None
    miss_cause: str | None
    added: str | None
    notes: list[str]


class RequestLogRow(Struct, gc=False):
    """What the `requests` table cannot say of a request, since it holds no transcript text."""

    agent_id: str | None
    index: int
    pause_s: float
    changed: str | None
    """The first block of the previous prompt that this one lacks."""
    added: str | None
    """The user's message, else the largest new block."""


class RequestLog(Probe):
    """Follows the sessions that `wanted` may name."""

    table = "request_log"
    row_type = RequestLogRow

    def __init__(self, wanted: str) -> None:
        super().__init__()
        self._wanted = wanted
        self._changes: defaultdict[str | None, PromptChanges] = defaultdict(partial(PromptChanges, _ON_CONTEXT))
        self._sent_s: dict[str | None, float] = {}

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        if not may_be_named(observed, self._wanted):
            return
        _, before, after = self._changes[row.agent_id].since_last(row, prompt, shared_blocks)
        differing = (old for old, new in zip(before, after, strict=False) if old.key != new.key)
        changed = next(differing, before[len(after)] if len(before) > len(after) else None)
        known = {block.id for block in before}
        new = [block for block in after if block.id not in known and block.kind not in (Kind.PREFIX, Kind.CORRECTION)]
        added = max(new, key=lambda block: (block.kind is Kind.USER, block.tokens), default=None)
        is_on_context = row.kind in _ON_CONTEXT
        self.rows.append(
            RequestLogRow(
                row.agent_id,
                row.index,
                row.start_s - self._sent_s.get(row.agent_id, row.start_s),
                f"{describe(changed)} of request {max(changed.round, 0)}" if changed else None,
                f"+{units.tokens(added.tokens)} {describe(added)}" if added and is_on_context else None,
            )
        )
        if is_on_context:
            self._sent_s[row.agent_id] = row.start_s


def may_be_named(observed: ObservedConversation, wanted: str) -> bool:
    """Sessions that share an id are told apart only later, by a suffix such as `~2`."""
    return observed.session_id.startswith(wanted.partition("~")[0])


def describe(block: Block) -> str:
    """A block in a few words."""
    if block.tool is None:
        noun = {Kind.USER: "user message", Kind.ASSISTANT: "reply", Kind.OPAQUE: "unrecorded material"}
        return noun.get(block.kind, block.kind.value)
    name = (block.tool.path or "").replace("\\", "/").rpartition("/")[2]
    return f"{block.tool.name} {'call' if block.kind is Kind.TOOL_CALL else 'result'}" + (f" ({name})" if name else "")


def request_log(results: Results) -> list[LoggedRequest]:
    """From one session under one run, replayed with `RequestLog`."""
    before_turn: defaultdict[tuple[str | None, int], list[str]] = defaultdict(list)
    for action in results.compactions.to_dicts():
        before_turn[action["agent_id"], action["index"]].append(action_note(action))
    for need in results.needs.to_dicts():
        if not need["met"]:
            before_turn[need["agent_id"], need["index"]].append(_lost_need(need))
    logged = []
    for request, told, own_notes in request_notes(results):
        notes = before_turn.pop((request["agent_id"], request["index"]), []) if request["kind"] in _ON_CONTEXT else []
        fields: dict[str, Any] = request | {"added": told["added"], "notes": notes + own_notes}
        logged.append(LoggedRequest(*(fields[name] for name in LoggedRequest.__struct_fields__)))
    return logged


def request_notes(results: Results) -> Iterator[tuple[dict[str, Any], dict[str, Any], list[str]]]:
    """Each request's row, its row of the log, and sentences on its cache miss and its overflow."""
    # A summary that also changed the prefix leaves no `miss_stage`.
    summaries = results.compactions.filter("summarised", "ok").select("agent_id", "index", "stage").iter_rows()
    summarisers = {(agent_id, index): stage for agent_id, index, stage in summaries}
    for request, told in zip(results.requests.to_dicts(), results.table("request_log").to_dicts(), strict=True):
        notes = []
        if request["miss_cause"] not in (None, "first"):
            summariser = summarisers.get((request["agent_id"], request["index"]))
            stage = summariser if request["miss_cause"] == "compaction" and summariser else request["miss_stage"]
            blame = _blame(request, told, stage and stage_name(stage))
            notes.append(f"cache miss of {units.tokens(request['missed_tokens'])}: {blame}")
        if request["overflow"]:
            notes.append("overflow: the prompt is over the window, and is priced as if accepted")
        yield request, told, notes


def action_note(action: dict[str, Any]) -> str:
    stage = stage_name(action["stage"]) + ("" if action["trigger"] == "auto" else f" ({action['trigger']})")
    if not action["ok"]:
        return f"{stage} {'gave up' if action['gave_up'] else 'could not summarise'}: {action['reason']}"
    sizes = f"{units.tokens(action['tokens_before'])} → {units.tokens(action['tokens_after'])}"
    waited = f" in {units.duration(action['duration_s'])}" if action["duration_s"] else ""
    if action["summarised"]:
        return f"{stage} summarised {sizes}{waited}"
    change = action["tokens_after"] - action["tokens_before"]
    return f"{stage} {'added' if change > 0 else 'removed'} {units.tokens(abs(change))} tokens: {sizes}{waited}"


def _lost_need(need: dict[str, Any]) -> str:
    source = f"{need['source_tool'] or 'the dialogue'} at request {max(need['source_index'], 0)}"
    refetched = f"; refetched {units.tokens(need['refetch_tokens'])}" if need["refetch_tokens"] else ""
    return f"lost need ({need['kind']}): from {source}, removed by {stage_name(need['removed_by'])}{refetched}"


def _blame(request: dict[str, Any], told: dict[str, Any], stage: str | None) -> str:
    block = told["changed"] or "prompt"
    match request["miss_cause"]:
        case "expired":
            return f"the cache expired in a pause of {units.duration(told['pause_s'])}"
        case "compaction":
            return f"{stage or 'a compaction'} replaced the history, starting at the {block}"
        case "edit" if stage:
            return f"{stage} changed the prompt at the {block}"
        case "edit":
            return f"the {block} left the prompt, by a rewind or the provider's own rule"
        case "model":
            return f"the model changed to {request['model']}"
        case "prefix" if request["miss_position"]:
            return f"{stage or 'the agent'} changed {request['miss_position']}"
        case "prefix" if stage:
            return f"{stage} sent a prompt of its own"
    return MISS_CAUSES[request["miss_cause"]][1]
