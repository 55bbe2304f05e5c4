"""The Agent Trajectory Interchange Format, which Harbor writes for every agent that it runs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct, field, structs

from corpora.builder import DEFAULT_LATENCY_S, ConversationBuilder
from corpora.drift import Drift
from corpora.groups import read_each
from corpora.subagents import join_session
from corpora.values import Time, Usd, parse_time_s
from simulator import Kind, Reader, RecordedCall, RecordedCompaction, Service, Session, SourceFile, Usage
from simulator.messages import (
    CacheCreation,
    Content,
    Tokens,
    describe_tool,
    inclusive_usage,
    media_tokens_of,
    render_arguments,
    text_of,
)

_CLAUDE_SUMMARY = "This session is being continued from a previous conversation"
_TERMINUS_SUMMARY = "Performed context summarization"
_KEYSTROKES = re.compile(r'"keystrokes"\s*:\s*"((?:[^"\\]|\\.)*+)"|<keystrokes[^<>]*>([^<]*)')
_CLIENTS = {"openhands-sdk": "openhands", "cline-cli": "cline"}
"""Where Harbor's name for an agent is not its preset's."""
_PROMPT_WITHOUT_WRITES = ("opencode",)


class _MetricsExtra(Struct, gc=False):
    cache_creation_input_tokens: Tokens = None
    cache_write_input_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    cache_creation: CacheCreation | None = None


class _Metrics(Struct, gc=False):
    prompt_tokens: Tokens = None
    completion_tokens: Tokens = None
    cached_tokens: Tokens = None
    extra: _MetricsExtra | None = None


class _Totals(Struct):
    total_prompt_tokens: int | None = None
    total_cost_usd: Usd = None


class _Call(Struct, gc=False):
    tool_call_id: str = ""
    function_name: str = "unknown"
    arguments: Any = None


class _Reference(Struct, gc=False):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Result(Struct, gc=False):
    source_call_id: str | None = None
    content: Content = None
    subagent_trajectory_ref: list[_Reference] | None = None


class _Observation(Struct, gc=False):
    results: list[_Result] | None = None


class _RawResult(Struct, gc=False):
    content: Content = None


class _ResultMetadata(Struct, gc=False):
    raw_tool_result: _RawResult | None = None


class _Management(Struct, gc=False):
    type: str | None = None
    boundary: str | None = None


class _StepExtra(Struct, gc=False):
    context_management: _Management | None = None
    is_sidechain: bool | None = None
    agent_id: Any = None
    tool_result_is_error: bool | None = None
    tool_result_metadata: _ResultMetadata | None = None


class _Step(Struct, gc=False):
    source: str = ""
    timestamp: Time = None
    model_name: str | None = None
    message: Content = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    llm_call_count: int | None = None
    is_copied_context: bool | None = None
    extra: _StepExtra | None = None

    @property
    def results(self) -> list[_Result]:
        return (self.observation and self.observation.results) or []


class _AgentExtra(Struct):
    cwd: Any = None
    cwds: Any = None


class _Agent(Struct):
    name: str = ""
    version: str | None = None
    model_name: str | None = None
    tool_definitions: list[Any] | None = None
    extra: _AgentExtra | None = None

    @property
    def folder(self) -> str | None:
        match self.extra:
            case _AgentExtra(cwd=str(folder)) | _AgentExtra(cwds=[str(folder), *_]):
                return folder
        return None


class _Trajectory(Struct):
    steps: list[_Step]
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent = field(default_factory=_Agent)
    final_metrics: _Totals | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


class AtifReader(Reader):
    """One session for each trajectory. Those that it embeds or refers to are its subagents or its summary calls."""

    priority = 40

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return file.has_keys("schema_version", "steps", "agent") or b'"ATIF-v' in head[:100]

    def group(self, file: SourceFile, head: bytes) -> str:
        """Harbor names a run's other files `trajectory.NAME.json`."""
        return str(file.path.with_name("trajectory") if file.path.name.startswith("trajectory.") else file.path)

    def companions(self, path: Path) -> Iterable[Path]:
        return sorted(path.parent.glob("trajectory.summarization-*")) if path.name.startswith("trajectory.json") else ()

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        read = [
            (file, one) for file, found in read_each(files, lambda file: file.documents(_Trajectory)) for one in found
        ]
        by_name = {f"{file.stem}.json": trajectory for file, trajectory in read}
        referred = {
            _file_name(reference)
            for _, trajectory in read
            for step in trajectory.steps
            for result in step.results
            for reference in result.subagent_trajectory_ref or ()
        }
        for file, trajectory in [pair for pair in read if f"{pair[0].stem}.json" not in referred] or read:
            run = _Run({name: other for name, other in by_name.items() if other is not trajectory})
            run.add(trajectory, None)
            totals, drift = trajectory.final_metrics or _Totals(), Drift()
            step_tokens = sum([step.metrics.prompt_tokens or 0 for step in trajectory.steps if step.metrics])
            drift.logged_prompt_tokens = max(totals.total_prompt_tokens or 0, step_tokens)
            session = join_session(
                trajectory.session_id or file.stem,
                run.builders,
                client=_CLIENTS.get(trajectory.agent.name, trajectory.agent.name) or None,
                folder=trajectory.agent.folder,
                logged_cost_usd=totals.total_cost_usd,
                drift=drift,
                parent_calls=run.parent_calls,
            )
            session.source, session.digest = file.label, f"{file.digest:08x}"
            session.estimated |= any(None in r.result_times_s for builder in run.builders for r in builder.requests)
            yield session


class _Run:
    """The conversations of one session."""

    def __init__(self, files: dict[str, _Trajectory]) -> None:
        self.builders: list[ConversationBuilder] = []
        self.parent_calls: dict[str, str] = {}
        self._ids = count()
        self._unread = files

    def add(self, trajectory: _Trajectory, agent_id: str | None) -> None:
        embedded = {
            child.trajectory_id or f"{agent_id or 'subagent'}-{number}": child
            for number, child in enumerate(trajectory.subagent_trajectories or ())
        }
        self._unread |= embedded
        chains: dict[str | None, list[_Step]] = {agent_id: []}
        for step in trajectory.steps:
            extra = step.extra or _StepExtra()
            is_apart = extra.is_sidechain and agent_id is None
            chains.setdefault(str(extra.agent_id or "sidechain") if is_apart else agent_id, []).append(step)
        for chain_id, steps in chains.items():
            self.builders.append(builder := ConversationBuilder(self._ids, chain_id))
            _Conversation(self, builder, trajectory.agent, steps)
        for name in embedded:
            if child := self._unread.pop(name, None):
                self.add(child, name)

    def take(self, results: list[_Result]) -> Iterator[tuple[str, _Trajectory]]:
        """The trajectories that the results refer to, each only once."""
        for result in results:
            for reference in result.subagent_trajectory_ref or ():
                for name in (reference.trajectory_id or "", _file_name(reference)):
                    if trajectory := self._unread.pop(name, None):
                        yield name, trajectory


class _Conversation:
    def __init__(self, run: _Run, builder: ConversationBuilder, agent: _Agent, steps: list[_Step]) -> None:
        self._run, self._builder, self._agent = run, builder, agent
        self._has_usage = any(step.metrics and step.metrics.prompt_tokens for step in steps)
        self._is_replying = False
        self._ttl_s: float | None = None
        self._unexplained: RecordedCompaction | None = None
        """A compaction whose summary is the next user step."""
        if agent.tool_definitions:
            builder.add_prefix(msgspec.json.encode(agent.tool_definitions, order="sorted").decode(), label="tools")
        for step in steps:
            time_s = parse_time_s(step.timestamp)
            if step.is_copied_context:
                self._input(step, None)
            elif step.source == "agent":
                self._agent_step(step, time_s)
            elif builder.requests and _is_compaction(step):
                self._compaction(step, time_s)
            else:
                self._input(step, time_s)

    def _input(self, step: _Step, time_s: float | None) -> None:
        builder, text = self._builder, text_of(step.message)
        self._is_replying = False
        if self._unexplained and step.source == "user":
            self._unexplained.blocks, self._unexplained = (builder.block(Kind.SUMMARY, text),), None
            return
        if step.source == "system" and not builder.blocks:
            builder.add_prefix(text)
            return
        kind = {"user": Kind.USER, "agent": Kind.ASSISTANT}.get(step.source, Kind.ATTACHMENT)
        text = "\n".join([text, *(render_arguments({c.function_name: c.arguments}) for c in step.tool_calls or ())])
        if text:
            builder.add_input(Kind.SUMMARY if text.startswith(_CLAUDE_SUMMARY) else kind, text, time_s)
        if media_tokens := media_tokens_of(step.message, self._model(step, self._agent)):
            builder.add_input(Kind.IMAGE, "", time_s, media_tokens=media_tokens, label="image")
        for result in step.results:
            if output := text_of(result.content):
                builder.add_input(Kind.ATTACHMENT, output, time_s, label="observation")

    def _compaction(self, step: _Step, time_s: float | None) -> None:
        builder = self._builder
        texts = [step.message] if step.source == "user" else [result.content for result in step.results]
        summary = "\n".join(filter(None, map(text_of, texts)))
        calls = [
            RecordedCall(
                self._model(one, trajectory.agent), usage, text_of(one.message), cached=bool(usage.cache_read_tokens)
            )
            for _, trajectory in self._run.take(step.results)
            for one in trajectory.steps
            if not one.is_copied_context and (usage := _usage(one, trajectory.agent))
        ]
        # Terminus puts its instructions in the first user step, and keeps that.
        kept = builder.blocks[:1] if self._agent.name.startswith("terminus") else []
        compaction = RecordedCompaction(
            "auto", (builder.block(Kind.SUMMARY, summary),), frozenset(block.id for block in kept), tuple(calls)
        )
        builder.add_event(compaction, time_s)
        self._unexplained, self._is_replying = None if summary else compaction, False

    def _agent_step(self, step: _Step, time_s: float | None) -> None:
        builder, usage, text = self._builder, _usage(step, self._agent), text_of(step.message)
        calls = step.tool_calls or []
        # Harbor's converter gives each call of a reply a step, with its own wording and the time of the result.
        is_converted = len(calls) == 1 and text == f"Executed {calls[0].function_name} {calls[0].tool_call_id}"
        is_rest = step.llm_call_count == 0 or (self._has_usage and not step.llm_call_count and not usage)
        if not (is_rest and self._is_replying):
            if step.llm_call_count == 0:
                self._input(step, time_s)
                return
            self._begin_request(step, usage, None if is_converted else time_s)
        self._is_replying, self._unexplained = True, None
        reply_s = None if is_converted else time_s
        if step.reasoning_content:
            builder.add_reply(Kind.THINKING, step.reasoning_content, reply_s)
        if not is_converted and (text or not calls):
            builder.add_reply(Kind.ASSISTANT, text, reply_s)
        if not calls and step.results:  # Commands written as text.
            commands = "".join(quoted.replace("\\n", "\n") or tagged for quoted, tagged in _KEYSTROKES.findall(text))
            calls = [_Call("text", "terminal", {"command": commands})]
        for call in calls:
            builder.add_call(describe_tool(call.tool_call_id, call.function_name, call.arguments), reply_s)
        if step.results:
            self._results(step, [call.tool_call_id for call in calls], time_s if is_converted else None)

    def _begin_request(self, step: _Step, usage: Usage | None, end_s: float | None) -> None:
        if usage and usage.cache_write_tokens:
            self._ttl_s = 3600.0 if usage.cache_write_1h_tokens else None
        # Where results have no time, a long gap is more likely a slow tool than a slow reply.
        follows_untimed = self._is_replying and None in self._builder.requests[-1].result_times_s
        extra = (step.metrics and step.metrics.extra) or _MetricsExtra()
        self._builder.add_request(
            self._model(step, self._agent),
            start_s=end_s - DEFAULT_LATENCY_S if end_s and follows_untimed else None,
            usage=usage,
            service=Service(tier=extra.service_tier, speed=extra.speed, region=extra.inference_geo),
            ttl_s=self._ttl_s,
            client_version=self._agent.version,
        )

    def _results(self, step: _Step, call_ids: list[str], time_s: float | None) -> None:
        """Results that name no call answer the calls in order, or, if there is only one, the last call."""
        named = {result.source_call_id for result in step.results}
        unnamed = [call_id for call_id in call_ids if call_id not in named] or call_ids[-1:]
        anonymous = [result for result in step.results if result.source_call_id not in call_ids]
        if len(anonymous) != len(unnamed):
            unnamed = unnamed[-1:] * len(anonymous)
        answers: dict[str, list[_Result]] = {call_id: [] for call_id in call_ids}
        owners = iter(unnamed)
        for result in step.results:
            answers[result.source_call_id if result.source_call_id in answers else next(owners)].append(result)
        extra = step.extra or _StepExtra()
        raw = extra.tool_result_metadata and extra.tool_result_metadata.raw_tool_result
        for call_id, results in answers.items():
            # The converter appends metadata that the model never saw.
            contents = [raw.content] if raw and len(answers) == 1 else [result.content for result in results]
            self._builder.add_result(
                call_id,
                "\n".join(map(text_of, contents)),
                time_s,
                is_error=bool(extra.tool_result_is_error),
                media_tokens=sum(media_tokens_of(content, self._model(step, self._agent)) for content in contents),
            )
            for name, trajectory in self._run.take(results):
                self._run.parent_calls[name] = call_id
                self._run.add(trajectory, name)

    def _model(self, step: _Step, agent: _Agent) -> str:
        return step.model_name or agent.model_name or self._agent.model_name or "unknown"


def _is_compaction(step: _Step) -> bool:
    if step.extra and (management := step.extra.context_management):
        return management.type == "compaction" or management.boundary == "replace"
    return text_of(step.message).startswith(_CLAUDE_SUMMARY if step.source == "user" else _TERMINUS_SUMMARY)


def _file_name(reference: _Reference) -> str:
    return PurePosixPath(reference.trajectory_path or "").name


def _usage(step: _Step, agent: _Agent) -> Usage | None:
    """None for a step that adds up several requests, since its prompt size is no request's."""
    metrics = step.metrics
    if metrics is None or (step.llm_call_count or 1) > 1:
        return None
    extra = metrics.extra or _MetricsExtra()
    write = extra.cache_creation_input_tokens or extra.cache_write_input_tokens or extra.cache_write_tokens or 0
    prompt = (metrics.prompt_tokens or 0) + (write if agent.name in _PROMPT_WITHOUT_WRITES else 0)
    usage = inclusive_usage(prompt, metrics.cached_tokens or 0, write, metrics.completion_tokens or 0)
    write_1h = extra.cache_creation and extra.cache_creation.ephemeral_1h_input_tokens
    return usage and structs.replace(usage, cache_write_1h_tokens=min(write, write_1h or 0))
