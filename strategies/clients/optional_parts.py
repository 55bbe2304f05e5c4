"""The tools, MCP servers and skills that Claude Code sends with every request, and that a setting can take out.

A part is named `tool:NAME`, `server:NAME` or `skill:NAME`. A server that sent no instructions is known only by the
start of its tools' names, so it counts as the tool `mcp__NAME`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from simulator import Block, Conversation, Input, Role, Session, Step, client_facts, model_facts

_MEASURED_VERSION = (2, 1, 358)
_MEASURED_TOOL_BYTES = {"Workflow": 5805, "ScheduleWakeup": 4741, "ReportFindings": 2624, "ListAgents": 2005}
"""The built-in tools that ordinary work does not need, with the size of their definitions in that release."""
_SKILLS, _INSTRUCTIONS, _DEFERRED_TOOLS = "skill_listing", "mcp_instructions_delta", "deferred_tools_delta"
_SKILL_ENTRY = re.compile(r"^- ([a-z0-9][\w.:-]*?)(?:: |$)", re.MULTILINE)
_HEADING = re.compile(r"^## (.+)$", re.MULTILINE)
_MCP_TOOL = re.compile(r"\b(mcp__[\w-]+?)__[\w-]+\n?")
_CLIENTS_OWN = ("server:ide", "tool:mcp__ide")
"""The link to the user's editor, which the client uses without the agent."""
_MAX_PREFIX_SHARE = 0.9
_NOUNS = {"tool": "tool", "server": "MCP server", "skill": "skill"}


def sent_in(session: Session) -> tuple[str, ...]:
    """The optional parts of this session's requests."""
    if session.is_export:  # It holds no names.
        return ()
    parts = {f"tool:{name}" for name in _tool_bytes(session)} | {f"tool:{name}" for name in _mcp_prefixes(session)}
    for block in _listings(session):
        parts |= {part for part, _ in _sections(block, parts)}
    # No setting hides a plug-in's skill, whose name has a colon. A comma would split the name in `--set`.
    return tuple(sorted(part for part in parts if part and not re.match("skill:.*:|.*,", part)))


def used_in(session: Session) -> tuple[str, ...]:
    """The parts that the agent called."""
    used = set()
    for tool in (block.tool for one in session.conversations for step in one.steps for block in step.reply):
        if tool is None:
            continue
        used.add(f"tool:{_mcp_prefix(tool.name) or tool.name}")
        if tool.role is Role.SKILL:
            used.add(f"skill:{str(tool.arguments.get('skill') or tool.arguments.get('command')).lstrip('/')}")
        elif "McpResource" in tool.name:
            used.add(_tools_of(str(tool.arguments.get("server"))))
    return tuple(sorted(used))


def unused(sent: Collection[str], used: Collection[str]) -> list[str]:
    """The parts that were sent and never used. A server stands for its tools too."""
    servers = {part: _tools_of(part.partition(":")[2]) for part in sent if part.startswith("server:")}
    kept = {*used, *_CLIENTS_OWN, *servers.values(), *(server for server, tools in servers.items() if tools in used)}
    return sorted(set(sent) - kept)


def counted(parts: Sequence[str]) -> str:
    """Such as "4 tools, 1 MCP server and 12 skills"."""
    counts = Counter("server" if part.startswith("tool:mcp__") else part.partition(":")[0] for part in parts)
    *first, last = [f"{counts[kind]} {noun}{'s' * (counts[kind] > 1)}" for kind, noun in _NOUNS.items() if counts[kind]]
    return f"{', '.join(first)} and {last}" if first else last


def rests_on_measured_sizes(session: Session) -> bool:
    """Whether the session has the measured tools, but does not show their definitions."""
    version = client_facts("claude-code", version=session.conversations[0].steps[0].client_version).version
    return not session.tool_bytes and not session.is_export and version >= _MEASURED_VERSION


def without(session: Session, parts: Collection[str]) -> Session:
    """The session as if these parts had never been sent."""
    gone = {*parts, *(_tools_of(part.partition(":")[2]) for part in parts if part.startswith("server:"))}
    known = {f"tool:{name}" for name in _mcp_prefixes(session)}
    main, *others = (
        replace(one, steps=[_with_shorter_listings(step, gone, known) for step in one.steps])
        for one in session.conversations
    )
    gone_bytes = sum(size for name, size in _tool_bytes(session).items() if f"tool:{name}" in gone)
    gone_tokens = round(gone_bytes / model_facts(main.steps[0].model).bytes_per_token)
    return replace(session, conversations=[_with_smaller_prefix(main, gone_tokens), *others])


def _tool_bytes(session: Session) -> dict[str, int]:
    """The size of the main conversation's optional definitions, with those of each MCP server added up."""
    sizes = Counter(_MEASURED_TOOL_BYTES if rests_on_measured_sizes(session) else {})
    for name, size in session.tool_bytes.items():
        if optional := name if name in _MEASURED_TOOL_BYTES else _mcp_prefix(name):
            sizes[optional] += size
    return sizes


def _listings(session: Session) -> Iterator[Block]:
    events = (event for one in session.conversations for step in one.steps for event in step.events)
    blocks = (block for event in events if isinstance(event, Input) for block in event.blocks)
    return filter(_is_listing, blocks)


def _is_listing(block: Block) -> bool:
    return block.label in (_SKILLS, _INSTRUCTIONS, _DEFERRED_TOOLS)


def _mcp_prefix(tool_name: str) -> str | None:
    return match[1] if (match := _MCP_TOOL.match(tool_name)) else None


def _mcp_prefixes(session: Session) -> set[str]:
    names = [*session.tool_bytes, *(block.text for block in _listings(session) if block.label == _DEFERRED_TOOLS)]
    return set(_MCP_TOOL.findall("\n".join(names)))


def _tools_of(server: str) -> str:
    return "tool:mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server)


def _sections(block: Block, known: Collection[str]) -> list[tuple[str, str]]:
    """A listing cut into pieces, each with the part that it describes, or "" for none."""
    text = block.text
    if block.label == _SKILLS:
        starts = [(entry.start(), f"skill:{entry[1]}") for entry in _SKILL_ENTRY.finditer(text)]
    elif block.label == _INSTRUCTIONS:
        # Instructions have headings of their own, so a later heading opens a server only if tools bear its name.
        starts = [
            (heading.start(), f"server:{heading[1]}")
            for number, heading in enumerate(_HEADING.finditer(text))
            if number == 0 or _tools_of(heading[1]) in known
        ]
    else:
        names = _MCP_TOOL.finditer(text)
        starts = [start for name in names for start in ((name.start(), f"tool:{name[1]}"), (name.end(), ""))]
    ends = [*(start for start, _ in starts), len(text)]
    return [(part, text[start:end]) for (start, part), end in zip([(0, ""), *starts], ends, strict=True)]


def _with_shorter_listings(step: Step, gone: Collection[str], known: Collection[str]) -> Step:
    def shortened(block: Block) -> Block:
        if not _is_listing(block) or not block.text:
            return block
        text = "".join(piece for part, piece in _sections(block, known) if part not in gone)
        tokens = round(block.tokens * len(text) / len(block.text))
        return replace(block, text=text, tokens=tokens, state=tuple((name, text) for name, _ in block.state))

    if not step.events:
        return step
    events = [
        replace(one, blocks=tuple(map(shortened, one.blocks))) if isinstance(one, Input) else one for one in step.events
    ]
    return replace(step, events=tuple(events))


def _with_smaller_prefix(conversation: Conversation, gone_tokens: int) -> Conversation:
    """Tools open the prompt, so they come off the first blocks, and off every length that counts from the start."""
    left_tokens = gone_tokens = min(gone_tokens, int(_MAX_PREFIX_SHARE * sum(b.tokens for b in conversation.prefix)))
    if not gone_tokens:
        return conversation
    prefix = []
    for block in conversation.prefix:
        taken_tokens = min(block.tokens, left_tokens)
        prefix.append(replace(block, tokens=block.tokens - taken_tokens))
        left_tokens -= taken_tokens

    def shorter(tokens: int | None) -> int | None:
        return tokens and max(tokens - gone_tokens, 0)

    steps = [
        replace(step, warm_tokens=shorter(step.warm_tokens), system_tokens=shorter(step.system_tokens))
        for step in conversation.steps
    ]
    return replace(conversation, prefix=tuple(prefix), steps=steps, warm_tokens=shorter(conversation.warm_tokens))
