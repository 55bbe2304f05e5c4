"""Turning a scenario's steps into a session."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from corpora.claude_code.tools import AgentState
from corpora.synthetic.generator import Agent
from corpora.synthetic.script import Attachment, Call, Scenario, Script, ScriptStep, Subagent
from corpora.synthetic.stable_random import StableRandom
from corpora.synthetic.text import log, prose
from simulator import (
    Block,
    Conversation,
    Event,
    Input,
    InputError,
    InstructionsEdit,
    Kind,
    ManualCompaction,
    PrefixChange,
    Resume,
    Rewind,
    Session,
    SideRequest,
    Spawn,
    Step,
    Tool,
)
from simulator.messages import LIFETIMES_S, describe_tool, render_arguments

_FIRST_TOKEN_S = 2.0


def build_session(scenario: Scenario, name: str, number: int) -> Session:
    """The file's session with this number. The name plays no part in its content."""
    main = _Assembler(count(), f"{scenario.seed}/{number}", None, scenario.model, LIFETIMES_S[scenario.ttl])
    warm_tokens = scenario.warm_tokens
    prefix = main.system_prompt(warm_tokens, scenario.prefix_tokens - warm_tokens)
    if scenario.instructions:
        prefix += (main.instructions(scenario.instructions),)
    conversation = Conversation(
        steps=main.play(scenario),
        prefix=prefix,
        warm_tokens=warm_tokens,
        # Other sessions can keep a part warm only if a breakpoint ends it.
        prefix_breakpoint=1 if warm_tokens else None,
    )
    return Session(id=name, conversations=[conversation, *main.descendants], window_tokens=scenario.window)


class _Assembler:
    """Builds one conversation, and those that it starts."""

    def __init__(self, ids: Iterator[int], seed: str, agent_id: str | None, model: str, ttl_s: float) -> None:
        self.descendants: list[Conversation] = []
        self._ids = ids
        self._seed = seed
        self._agent_id = agent_id
        self._model = model
        self._ttl_s = ttl_s
        self._padding = StableRandom(f"{seed}/{agent_id}/padding")
        self._agent = Agent(StableRandom(f"{seed}/{agent_id}"))
        self._state = AgentState()
        self._steps: list[Step] = []
        self._round = -1
        self._subagent_numbers = count(1)
        self._subagent_prefixes: dict[int, tuple[Block, ...]] = {}
        self._kept: list[list[Block]] = []
        """For each step that no rewind has abandoned, its blocks."""

    def system_prompt(self, *sizes: int) -> tuple[Block, ...]:
        return tuple([self._block(Kind.PREFIX, "", tokens, label="system") for tokens in sizes if tokens])

    def instructions(self, text: str) -> Block:
        return self._block(Kind.PREFIX, text, label="instructions")

    def play(self, script: Script, *, task: str = "") -> list[Step]:
        for written in script.steps:
            for _ in range(written.repeat):
                opened = written if self._steps or written.user or not task else replace(written, user=task)
                for step in self._agent.work(opened, opened.generate) if opened.generate else (opened,):
                    self._add(step)
        return self._steps

    def _add(self, step: ScriptStep) -> None:
        self._model = step.model or self._model
        self._ttl_s = LIFETIMES_S[step.ttl] if step.ttl else self._ttl_s
        events = self._client_events(step)
        if inputs := self._inputs(step):
            events.append(Input(tuple(inputs)))
        if events:
            events[0].delay_s = step.pause_s
        if step.side_request:
            events.insert(0, SideRequest(caches_reply=True))
        self._kept.append(inputs)
        for fact in step.needs:
            if not any(fact in block.text for blocks in self._kept for block in blocks):
                raise InputError(f"a step needs '{fact}', but nothing before it in its conversation holds that text")
        self._round = len(self._steps)
        reply, results = self._reply(step)
        inputs += reply + results
        self._steps.append(
            Step(
                model=self._model,
                events=tuple(events),
                delay_s=0.0 if len(events) > step.side_request else step.pause_s,
                first_token_s=min(_FIRST_TOKEN_S, step.latency_s),
                latency_s=step.latency_s,
                reply=tuple(reply),
                results=tuple(results),
                result_delays_s=tuple([call.takes_s for call in step.call]),
                ttl_s=self._ttl_s,
                facts=tuple(step.needs),
            )
        )

    def _client_events(self, step: ScriptStep) -> list[Event]:
        events: list[Event] = []
        if step.rewind:
            if step.rewind > len(self._kept):
                raise InputError(f"a step rewinds {step.rewind} requests, but only {len(self._kept)} come before it")
            events.append(Rewind(frozenset(block.id for blocks in self._kept[-step.rewind :] for block in blocks)))
            del self._kept[-step.rewind :]
        if step.instructions is not None:
            events.append(InstructionsEdit(self.instructions(step.instructions)))
        if step.resume is not False:
            events.append(Resume(_dotted(step.resume) if isinstance(step.resume, dict) else {}))
        if step.change_prefix:
            events.append(PrefixChange())
        if step.compact is not False:
            events.append(ManualCompaction(step.compact if isinstance(step.compact, str) else ""))
        return events

    def _inputs(self, step: ScriptStep) -> list[Block]:
        inputs = []
        if step.user or step.user_chars:
            inputs.append(self._block(Kind.USER, self._padded(step.user, step.user_chars)))
        if step.image_tokens:
            inputs.append(self._block(Kind.IMAGE, "", step.image_tokens, media_tokens=step.image_tokens))
        return inputs + [self._attachment(attachment) for attachment in step.attachment]

    def _attachment(self, attachment: Attachment) -> Block:
        text = self._padded(attachment.text, attachment.chars)
        state = attachment.state | ({attachment.sets: text} if attachment.sets else {})
        return self._block(Kind.ATTACHMENT, text, attachment.tokens, label=attachment.label, state=(*state.items(),))

    def _reply(self, step: ScriptStep) -> tuple[list[Block], list[Block]]:
        reply, results = [], []
        if step.thinking_tokens:
            reply.append(self._block(Kind.THINKING, "", step.thinking_tokens))
        if step.say or step.say_chars or not step.call:
            reply.append(self._block(Kind.ASSISTANT, self._padded(step.say, step.say_chars) or "Done."))
        tools = [_tool(call, f"call-{self._round}-{number}") for number, call in enumerate(step.call)]
        reply += [self._block(Kind.TOOL_CALL, render_arguments(tool.arguments), tool=tool) for tool in tools]
        for call, tool in zip(step.call, tools, strict=True):
            results.append(self._result(call, tool))
            if call.subagent:
                self._start_subagent(call.subagent, tool)
        return reply, results

    def _result(self, call: Call, tool: Tool) -> Block:
        text = call.result
        if call.chars > len(text):
            text = _extend(text, log(self._padding, call.chars), call.chars)
        state = () if call.error else self._state.after(tool, text)
        return self._block(
            Kind.TOOL_RESULT,
            text,
            call.tokens,
            tool=tool,
            is_error=call.error,
            media_tokens=call.image_tokens,
            state=(*state, *call.state.items()),
        )

    def _start_subagent(self, subagent: Subagent, tool: Tool) -> None:
        agent_id = f"{self._agent_id or 'agent'}-{next(self._subagent_numbers)}"
        child = _Assembler(self._ids, self._seed, agent_id, subagent.model or self._model, self._ttl_s)
        # Subagents of one kind send the same prefix, so one can read what another cached.
        prefix = self._subagent_prefixes.setdefault(subagent.prefix_tokens, child.system_prompt(subagent.prefix_tokens))
        steps = child.play(subagent, task=str(tool.arguments.get("prompt", "")))
        spawn = Spawn(self._agent_id, self._round, call_id=None if subagent.background else tool.call_id)
        self.descendants.append(Conversation(steps=steps, agent_id=agent_id, prefix=prefix, spawn=spawn))
        self.descendants += child.descendants

    def _padded(self, text: str, chars: int) -> str:
        return _extend(text, prose(self._padding, chars), chars) if chars > len(text) else text

    def _block(self, kind: Kind, text: str, tokens: int | None = None, **fields: Any) -> Block:
        block_id = next(self._ids)
        if tokens is not None:
            fields["tokens"] = tokens
        return Block(block_id, block_id, kind, text, round=self._round, **fields)


def _extend(text: str, padding: str, chars: int) -> str:
    return f"{text}\n{padding}"[:chars] if text else padding


def _tool(call: Call, call_id: str) -> Tool:
    named = {name: value for name, value in (("file_path", call.path), ("old_string", call.quote)) if value}
    tool = describe_tool(call_id, call.tool, named | call.arguments)
    return replace(tool, role=call.role or tool.role, path=call.path or tool.path, quote=call.quote or tool.quote)


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `budget.max_chars = 1` as nested tables."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{rest}": inner for rest, inner in _dotted(value).items()}
        else:
            flat[key] = value
    return flat
