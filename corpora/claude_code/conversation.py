"""Reading the records of one Claude Code conversation."""

import re
from collections.abc import Iterator

from corpora.builder import ConversationBuilder, Request, Timed
from corpora.claude_code.attachments import read_attachment
from corpora.claude_code.cache_habits import Cues
from corpora.claude_code.content import parts_of, rendered_text, text_and_media
from corpora.claude_code.records import CLIENT, Attachment, CompactMetadata, Message, Part, Record
from corpora.claude_code.replies import Replies, platform_of
from corpora.claude_code.rewrites import Rewrites, ends_rewrite, is_our_plug_ins, rewritten_count
from corpora.claude_code.tools import AgentState, State, make_tool
from corpora.claude_code.window import WindowEvidence
from corpora.values import parse_time_s
from simulator import (
    Block,
    Kind,
    ManualCompaction,
    PrefixChange,
    RecordedClearing,
    RecordedCompaction,
    Resume,
    SideRequest,
    client_facts,
)

_COMMAND = re.compile(r"<command-name>/?(.*?)</command-name>(?:.*?<command-args>(.*?)</command-args>)?", re.DOTALL)
_FINISHED_TASK = re.compile(r"<task-id>(\w+)</task-id>")
_SKILL_START = "Base directory for this skill:"
_NOT_A_PERSON = (
    "<command-name>",
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<system-reminder>",
    "<task-notification>",
    "<teammate-message",
    "<ide_",
    "[Request interrupted",
    "Caveat: The messages below",
)
_RESUME_NOTICE = "No response requested."
_MODEL_CHOSEN = "<local-command-stdout>Set model to"
_IDLE_NOTICE = re.compile(rb"Compacted (?:while idle|using a summary written while you were away)")
_IDLE_PAUSES_S = (45 * 60, 61 * 60)
"""An idle compaction starts this long after the last reply. Any other follows some input."""


class ConversationReader:
    """Takes one conversation's records in file order."""

    def __init__(self, ids: Iterator[int], agent_id: str | None) -> None:
        self.builder = ConversationBuilder(ids, agent_id)
        self.compactions: list[Timed] = []
        self.cues: list[Cues] = []
        """One for each request."""
        self.window = WindowEvidence()
        self._spans: dict[str, tuple[int, int, int]] = {}
        """For each record: where its blocks start and end, and the number of requests once it had been read."""
        self._replies = Replies()
        self._model = ""
        self._agent_state = AgentState()
        self._version: str | None = None
        self._compaction: RecordedCompaction | None = None
        """A compaction whose summary and restored attachments are still to come."""
        self._manual: Timed | None = None
        self._resumed = self._prefix_changed = self._loaded_tools = False
        self._has_summary = self._presumed_thoughtless = False
        self._thinking: str | None = None
        self._rewrites = Rewrites(self.builder, self._blocks_of)
        self._held: list[Record] = []
        """A boundary and what followed it, until it is clear whether a summary or a mod answered it."""

    def add(self, record: Record) -> None:
        if self._held:
            if not ends_rewrite(record):
                self._held.append(record)
                return
            self.flush(has_summary=bool(record.is_compact_summary))
        if record.subtype == "compact_boundary" and self.builder.requests and record.uuid not in self._spans:
            self._held.append(record)
        else:
            self._read(record)

    def flush(self, *, has_summary: bool = False) -> None:
        """Read the records that were held back. Call it after the last record too."""
        held, self._held = self._held, []
        if held and not has_summary and (count := rewritten_count(held[0], held[1:])) is not None:
            self._rewrite(held[0], held[1 : count + 1])
            held = held[count + 1 :]
        for record in held:
            self._read(record)

    def _rewrite(self, boundary: Record, records: list[Record]) -> None:
        builder, time_s = self.builder, parse_time_s(boundary.timestamp)
        # The client also calls a compaction manual that a mod started.
        is_manual = boundary.compact_metadata and boundary.compact_metadata.trigger == "manual"
        if is_manual and self._manual is None and not is_our_plug_ins(records):
            self._manual = builder.add_event(ManualCompaction(), time_s)
        builder.add_event(self._rewrites.edit(records), time_s)
        for record in (boundary, *records):
            if record.uuid:
                self._spans[record.uuid] = len(builder.blocks), len(builder.blocks), len(builder.requests)

    def _blocks_of(self, uuid: str) -> list[Block]:
        start, end, _ = self._spans.get(uuid, (0, 0, 0))
        return self.builder.blocks[start:end]

    def _read(self, record: Record) -> None:
        if record.uuid in self._spans:
            return
        first_block = len(self.builder.blocks)
        if record.type == "assistant" and record.message:
            self._assistant(record, record.message, parse_time_s(record.timestamp))
        elif record.type == "user" and record.message:
            self._user(record, record.message, parse_time_s(record.timestamp))
        elif record.type == "system":
            self._system(record, parse_time_s(record.timestamp))
        elif record.type == "attachment" and record.attachment:
            self._attachment(record, record.attachment)
        elif record.data and record.data.hook_name == "SessionStart:resume":
            self._resume(parse_time_s(record.timestamp))
        if record.uuid:
            self._spans[record.uuid] = first_block, len(self.builder.blocks), len(self.builder.requests)

    def _assistant(self, record: Record, message: Message, time_s: float | None) -> None:
        builder, parts = self.builder, parts_of(message.content)
        if message.model == "<synthetic>":
            if parts and parts[0].text == _RESUME_NOTICE:
                self._resume(time_s, changes_prefix=True)
            return
        request = self._replies.continued_by(record, message) or self._start_request(record, message)
        self._replies.read_usage(request, message)
        if request is not builder.requests[-1]:
            return
        for part in parts:
            if part.type == "tool_use":
                builder.add_call(make_tool(part.id or "", part.name or "unknown", part.input), time_s)
            elif part.type == "text":
                builder.add_reply(Kind.ASSISTANT, part.text or "", time_s)
            elif part.type in ("thinking", "redacted_thinking"):
                builder.add_reply(Kind.THINKING, part.thinking or "", time_s)

    def _start_request(self, record: Record, message: Message) -> Request:
        if self._version and record.version and record.version != self._version:
            self._resume(None, changes_prefix=True)
        self._version, self._model = record.version or self._version, message.model or "unknown"
        self._compaction = self._manual = None
        self._resumed = self._prefix_changed = False
        requests = self.builder.requests
        request = self.builder.add_request(
            self._model,
            client_version=record.version,
            copied=bool(len(record.forked_from)),
            keeps_thinking=bool(record.version) and client_facts(CLIENT, version=record.version).keeps_thinking,
            ttl_s=requests[-1].step.ttl_s if requests else None,
        )
        self._replies.start(request, record, message)
        effort, is_interactive = str(record.effort or "") or None, record.entrypoint in (None, "cli")
        self.cues.append(
            Cues(
                record.session_id,
                self._thinking,
                self._presumed_thoughtless,
                effort,
                is_interactive,
                platform_of(message),
            )
        )
        return request

    def _user(self, record: Record, message: Message, time_s: float | None) -> None:
        builder, parts = self.builder, parts_of(message.content)
        self._replies.has_input = True
        if record.is_compact_summary:
            self._summary(record, text_and_media(message.content)[0], time_s)
            return
        if not any(part.type == "tool_result" for part in parts):
            parent = self._spans.get(record.parent_uuid or "")
            if parent is not None and parent[2] < len(builder.requests):
                builder.add_rewind(parent[1], parent[2], time_s)
        for part in parts:
            if part.type == "tool_result":
                self._result(part, time_s)
            elif part.type == "text":
                self._text(part.text or "", time_s, is_meta=bool(record.is_meta))
                self._follow_thinking(record, part.text or "")
            elif part.type in ("image", "document"):
                text, media_tokens = text_and_media([part], self._model)
                builder.add_input(Kind.IMAGE, text, time_s, media_tokens=media_tokens, label=part.type)

    def _follow_thinking(self, record: Record, text: str) -> None:
        if record.thinking_metadata is not None:
            self._thinking, self._presumed_thoughtless = record.thinking_metadata.setting, False
        elif text.startswith("<command-message>"):
            self._presumed_thoughtless |= client_facts(CLIENT, version=record.version).commands_skip_thinking
        elif text.startswith(_SKILL_START):
            self._presumed_thoughtless |= client_facts(CLIENT, version=record.version).skills_skip_thinking

    def _result(self, part: Part, time_s: float | None) -> None:
        call_id = part.tool_use_id or ""
        text, media_tokens = text_and_media(part.content, self._model)
        tool = self.builder.open_call(call_id)
        state = self._agent_state.after(tool, text) if tool and not part.is_error else ()
        self.builder.add_result(
            call_id, text, time_s, is_error=bool(part.is_error), media_tokens=media_tokens, state=state
        )
        if tool and tool.name == "ToolSearch" and not self._loaded_tools:
            # Loading the first deferred tool changes the definitions; later ones are appended.
            self._loaded_tools = any(found.type == "tool_reference" for found in parts_of(part.content))
            if self._loaded_tools and client_facts(CLIENT, version=self._version).tool_search_changes_prefix:
                self._change_prefix()

    def _text(self, text: str, time_s: float | None, *, is_meta: bool) -> None:
        if not is_meta and not text.startswith(_NOT_A_PERSON):
            self._compaction = None
            self.builder.add_input(Kind.USER, text, time_s)
            return
        state: State = ()
        if text.startswith(_SKILL_START):
            state = ((f"skill:{text.splitlines()[0].rpartition('/')[2]}", text),)
        elif text.startswith("<task-notification>") and (task := _FINISHED_TASK.search(text)):
            state = ((f"agent:{task[1]}", ""),)
        elif text.startswith(_MODEL_CHOSEN) and "1M context" in text:
            self.window.chose_large = True
        self.builder.add_input(Kind.ATTACHMENT, text, time_s, state=state, label="injected")
        if command := _COMMAND.match(text):
            self._command(command[1], (command[2] or "").strip(), time_s)

    def _command(self, name: str, arguments: str, time_s: float | None) -> None:
        if name == "compact":
            # Newer clients write the command after the boundary, though stamped before it.
            if self._manual is not None and self._compaction is not None:
                self._manual.event, self._manual.time_s = ManualCompaction(arguments), time_s
            else:
                self._manual = self.builder.add_event(ManualCompaction(arguments), time_s)
        elif name in ("exit", "quit"):
            self._resume(time_s, changes_prefix=True)
        elif name == "clear" and self.builder.requests:
            self.builder.add_rewind(0, 0, time_s)

    def _system(self, record: Record, time_s: float | None) -> None:
        match record.subtype:
            case "compact_boundary":
                self._boundary(time_s, record.compact_metadata or CompactMetadata())
            case "microcompact_boundary" if record.microcompact_metadata:
                call_ids = frozenset(record.microcompact_metadata.compacted_tool_ids)
                self.builder.add_event(RecordedClearing(call_ids), None)
            case "informational" if self._compaction and _IDLE_NOTICE.search(bytes(record.content)):
                self._compaction.trigger = "idle"
            case "api_error":
                self.builder.add_retry(time_s)
            case "away_summary":
                caches_reply = client_facts(CLIENT, version=record.version).recap_caches_reply
                self.builder.add_event(SideRequest(caches_reply), time_s)

    def _boundary(self, time_s: float | None, metadata: CompactMetadata) -> None:
        if not self.builder.requests:
            return  # The file starts from an earlier session's summary, which is ordinary content here.
        is_manual, duration_s = metadata.trigger == "manual", (metadata.duration_ms or 0) / 1000
        if is_manual and (self._manual is None or self._compaction is not None):
            asked_s = None if time_s is None else time_s - duration_s
            self._manual = self.builder.add_event(ManualCompaction(), asked_s)
        is_idle = time_s is not None and self._is_idle(time_s - duration_s)
        self._compaction = RecordedCompaction(
            "manual" if is_manual else "idle" if is_idle else "auto",
            kept_ids=self._preserved_ids(metadata),
            duration_s=duration_s,
        )
        self._has_summary = False
        self.compactions.append(self.builder.add_event(self._compaction, time_s))
        if not is_manual:
            usage = self.builder.requests[-1].step.usage
            size_tokens = metadata.pre_tokens or (usage.prompt_tokens if usage else 0)
            self.window.compactions.append((self._compaction, size_tokens))

    def _is_idle(self, start_s: float) -> bool:
        """The client records an idle compaction as `auto`. Its notice may be missing, but its moment gives it away."""
        last = self.builder.requests[-1]
        if self._replies.has_input or last.end_s is None or last.step.ttl_s != 3600:
            return False
        has_it = client_facts(CLIENT, version=self._version).idle_compaction_tokens is not None
        return has_it and _IDLE_PAUSES_S[0] <= start_s - last.end_s <= _IDLE_PAUSES_S[1]

    def _preserved_ids(self, metadata: CompactMetadata) -> frozenset[int]:
        """A boundary lists the records that stay in the context, or names the first and the last."""
        known = self._spans
        if metadata.preserved_messages:
            spans = [known[uuid][:2] for uuid in metadata.preserved_messages.uuids if uuid in known]
        elif (segment := metadata.preserved_segment) and segment.head_uuid in known and segment.tail_uuid in known:
            spans = [(known[segment.head_uuid][0], known[segment.tail_uuid][1])]
        else:
            spans = []
        return frozenset(block.id for start, end in spans for block in self.builder.blocks[start:end])

    def _summary(self, record: Record, text: str, time_s: float | None) -> None:
        if self._compaction is None or self._has_summary:  # Old clients write no boundary.
            self._boundary(time_s, CompactMetadata(None if self._manual is None else "manual"))
        if self._compaction is None:
            self.builder.add_input(Kind.SUMMARY, text, time_s)
        else:
            self._compaction.blocks += (self.builder.block(Kind.SUMMARY, text),)
            self._rewrites.note(record.uuid, self._compaction.blocks[-1])
            self._has_summary = True

    def _attachment(self, record: Record, attachment: Attachment) -> None:
        if attachment.hook_name == "SessionStart:resume":
            self._resume(parse_time_s(record.timestamp))
        if attachment.identity and attachment.identity.model_id:
            self.window.model_ids.add(attachment.identity.model_id)
        rendered = rendered_text(record.rendered) if record.rendered else ""
        content = read_attachment(attachment, rendered, len(self.builder.blocks))
        if content is None:
            return
        text, state = content
        label, time_s = attachment.type, parse_time_s(record.timestamp)
        if label == "queued_command":
            self._text(text, time_s, is_meta=False)
        elif self._compaction is not None:
            self._compaction.blocks += (self.builder.block(Kind.ATTACHMENT, text, label=label),)
            self._rewrites.note(record.uuid, self._compaction.blocks[-1])
        else:
            self.builder.add_input(Kind.ATTACHMENT, text, time_s, label=label, state=state)

    def _resume(self, time_s: float | None, *, changes_prefix: bool = False) -> None:
        """A restart after an exit or an upgrade rebuilds the system prompt; a host that resumes each turn need not."""
        if self.builder.requests and not self._resumed:
            self._resumed = True
            self.builder.add_event(Resume(), time_s)
        if changes_prefix:
            self._change_prefix()

    def _change_prefix(self) -> None:
        if self.builder.requests and not self._prefix_changed:
            self._prefix_changed = True
            self.builder.add_event(PrefixChange(), None)
