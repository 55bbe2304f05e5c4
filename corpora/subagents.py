"""Joining finished conversations into a session, with each subagent tied to the reply that started it."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from corpora.builder import ConversationBuilder, Request
from corpora.drift import Drift
from simulator import (
    Conversation,
    Kind,
    RecordedCompaction,
    Role,
    Session,
    Spawn,
    Tool,
    client_facts,
    repository_folder,
)

_CLOCK_SLACK_S = 1.0


def join_session(
    session_id: str,
    builders: Sequence[ConversationBuilder],
    *,
    client: str | None = None,
    folder: str | None = None,
    window_tokens: int | None = None,
    window_is_guess: bool | None = None,
    logged_cost_usd: float | None = None,
    drift: Drift | None = None,
    parent_calls: Mapping[str, str] | None = None,
) -> Session:
    """Finish the builders, the main one first.

    Args:
        session_id: The client's own, where it has one.
        builders: One for each conversation.
        client: The name of the client's preset.
        folder: Where the client ran. The repository that it lies in names the project.
        window_tokens: The client's window; by default what the facts about it and the session's sizes show.
        window_is_guess: By default, a window that the reader gives is none.
        logged_cost_usd: The client's own total. Zero is what clients log when they have no price.
        drift: What the reader passed over.
        parent_calls: The call that started each agent, where recorded.
    """
    finished = [(builder, builder.finish()) for builder in builders if builder.requests]
    starts_s = [builder.first_s for builder, _ in finished if builder.first_s is not None]
    started_at_s = min(starts_s, default=None)
    calls = _AgentCalls(parent_calls or {})
    # A parent starts before its child, so linking in that order cannot make a cycle.
    for builder, conversation in sorted(
        finished, key=lambda pair: (pair[0].agent_id is not None, pair[0].first_s or 0)
    ):
        if builder.agent_id is not None:
            conversation.spawn = calls.spawn(builder)
        if conversation.spawn is None and builder.first_s is not None and started_at_s is not None:
            conversation.start_s = builder.first_s - started_at_s
        calls.add(builder)
    conversations: list[Conversation] = [conversation for _, conversation in finished]
    has_usage = any(step.usage for conversation in conversations for step in conversation.steps)
    is_guess = False
    if window_tokens is None and client and conversations:
        window_tokens, is_guess = _client_window(client, conversations[0])
    session = Session(
        id=session_id,
        conversations=conversations,
        client=client,
        project=repository_folder(folder or "").rpartition("/")[2] or None,
        folder=folder or None,
        window_tokens=window_tokens,
        window_is_guess=is_guess if window_is_guess is None else window_is_guess,
        logged_cost_usd=logged_cost_usd or None,
        started_at_s=started_at_s,
        ended_at_s=max((builder.last_s for builder, _ in finished if builder.last_s is not None), default=None),
        estimated=not (has_usage and all(builder.has_times for builder, _ in finished)),
    )
    session.notes = drift.notes(session) if drift else ()
    return session


def _client_window(client: str, conversation: Conversation) -> tuple[int | None, bool]:
    """That of the model with the largest prompt, and whether it is a guess."""
    steps = conversation.steps
    sizes = [step.usage.prompt_tokens if step.usage else 0 for step in steps]
    compacted_at_tokens = [
        tokens
        for tokens, step in zip(sizes, steps[1:], strict=False)
        if any(isinstance(event, RecordedCompaction) and event.trigger != "manual" for event in step.events)
    ]
    step = steps[sizes.index(max(sizes))]
    facts = client_facts(client, step.model, step.client_version, step.service.provider if step.service else None)
    return facts.window_from(max(sizes), compacted_at_tokens)


class _AgentCalls:
    """The calls that could have started a subagent, by id and by the prompt that they passed."""

    def __init__(self, parent_calls: Mapping[str, str]) -> None:
        self._parent_calls = parent_calls
        self._by_id: dict[str, tuple[str | None, Request, Tool]] = {}
        self._ids_by_prompt: dict[str, list[str]] = {}
        self._main: list[Request] = []
        self._main_ends_s: list[float] = []

    def add(self, builder: ConversationBuilder) -> None:
        if builder.agent_id is None:
            self._main = builder.requests
            self._main_ends_s = [request.end_s or 0.0 for request in builder.requests]
        for request in builder.requests:
            for block in request.reply:
                if block.tool and block.tool.role in (Role.AGENT, Role.SKILL):
                    self._by_id.setdefault(block.tool.call_id, (builder.agent_id, request, block.tool))
                    prompt = str(block.tool.arguments.get("prompt", "")).strip()
                    self._ids_by_prompt.setdefault(prompt, []).append(block.tool.call_id)

    def spawn(self, child: ConversationBuilder) -> Spawn | None:
        start_s = child.first_s or 0.0
        prompt = next((block.text.strip() for block in child.blocks if block.kind is Kind.USER), "")
        same_prompt = [key for key in self._ids_by_prompt.get(prompt, ()) if prompt and key in self._by_id]
        # A prompt may be given again later: the call is the last one made before the child began.
        earlier = [key for key in same_prompt if (self._by_id[key][1].start_s or 0.0) <= start_s]
        call_id = self._parent_calls.get(child.agent_id or "") or next(reversed(earlier or same_prompt[:1]), "")
        if call_id not in self._by_id:
            position = bisect_right(self._main_ends_s, start_s) - 1
            return Spawn(None, position, start_s - self._main_ends_s[position]) if position >= 0 else None
        parent_id, request, tool = self._by_id.pop(call_id)
        reply_end_s = request.end_s or 0.0
        delay_s = max(0.0, start_s - reply_end_s)
        result_delay_s = next(
            delay
            for result, delay in zip(request.step.results, request.step.result_delays_s, strict=True)
            if result.tool is tool
        )
        child_s = (child.last_s or 0.0) - start_s
        join_delay_s = result_delay_s - delay_s - child_s
        if (
            tool.arguments.get("run_in_background")
            or reply_end_s + result_delay_s < (child.last_s or 0.0) - _CLOCK_SLACK_S
        ):
            return Spawn(parent_id, request.index, delay_s)
        return Spawn(parent_id, request.index, delay_s, tool.call_id, max(0.0, join_delay_s))
