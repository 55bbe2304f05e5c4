"""One made-up session, written as each agent would write it, and ways to compare what is read back."""

import io
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from xopen import xopen

import simulator
from simulator import Input, Role, Usage
from simulator.sessions.reading import read_source

MODEL = "claude-sonnet-4-6"
START_S = 1_772_366_400  # 2026-03-01 12:00:00 UTC
QWEN = "qwen3-coder-plus"
WORDS = ("ledger", "naïve", "größe", "请求", "данные", "🙂", 'say "hi"', "back\\slash", "line\u2028break", "{", "]")


@dataclass
class Call:
    id: str
    role: Role
    path: str | None
    quote: str
    result: str
    end_s: int


@dataclass
class Round:
    id: str
    user: str | None
    text: str
    calls: list[Call]
    usage: Usage
    start_s: int
    end_s: int


def generate(seed, size=6):
    """Rounds that read, search, run and edit, some in parallel, with pauses on both sides of the cache's lifetime."""
    chance, rounds, now_s, prompt = random.Random(seed), [], START_S, 0

    def words():
        return " ".join(["the", *chance.choices(WORDS, k=4), "end"])

    for index in range(size):
        user = f"Please fix {words()}" if not rounds or not rounds[-1].calls else None
        start_s = now_s + (chance.choice([30, 400]) if user and rounds else 0)
        end_s, calls = start_s + chance.randint(2, 9), []
        for number in range(0 if index == size - 1 else chance.choice([0, 1, 1, 2, 3]) if index else 2):
            role = chance.choice([Role.READ, Role.SEARCH, Role.SHELL, Role.EDIT]) if index else Role.READ
            path = f"/repo/módulo_{chance.randint(1, 3)}.py" if role in (Role.READ, Role.EDIT) else None
            old = "total = add_up(ledger, größe)"
            result = f"{old}\n{words()}" if role is Role.READ else words()
            quote = old if role is Role.EDIT else ""
            calls.append(Call(f"call_{seed}_{index}_{number}", role, path, quote, result, end_s + number + 1))
        added = chance.randint(200, 400) if rounds else 5000
        usage = Usage(added, prompt, 0, chance.randint(40, 120))
        rounds.append(Round(f"msg_{seed}_{index}", user, f"Next, {words()}", calls, usage, start_s, end_s))
        now_s, prompt = end_s + len(calls), prompt + added
    return rounds


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def _tool(call, names, path_key="path", old_key="old_string"):
    """The name and arguments of a call, for an agent with its own tools to read, search, run and edit."""
    read, search, shell, edit = names.split()
    return {
        Role.READ: (read, {path_key: call.path}),
        Role.SEARCH: (search, {"pattern": "ledger"}),
        Role.SHELL: (shell, {"command": "make test"}),
        Role.EDIT: (edit, dict(sorted({path_key: call.path, old_key: call.quote}.items()))),
    }[call.role]


def _command(call):
    """The same, for an agent that has only a shell."""
    patch = f"*** Begin Patch\n*** Update File: {call.path}\n@@\n-{call.quote}\n+total = 0\n*** End Patch"
    return {
        Role.READ: f"sed -n '1,200p' {call.path}",
        Role.SEARCH: "rg -n ledger | head -20",
        Role.SHELL: "make test",
        Role.EDIT: f"apply_patch <<'EOF'\n{patch}\nEOF",
    }[call.role]


def _editor(call, shell, editor):
    if call.role is Role.READ:
        return editor, {"command": "view", "path": call.path}
    if call.role is Role.EDIT:
        return editor, {"command": "str_replace", "path": call.path, "old_str": call.quote}
    return shell, {"command": _command(call)}


def _text(text, kind="text"):
    return [{"type": kind, "text": text}]


def _chat_reply(one, tool):
    calls = [
        {"id": call.id, "type": "function", "function": {"name": tool(call)[0], "arguments": json.dumps(tool(call)[1])}}
        for call in one.calls
    ]
    return {"role": "assistant", "content": one.text, "tool_calls": calls or None}


def _chat_response(one):
    usage = {
        "prompt_tokens": one.usage.prompt_tokens,
        "completion_tokens": one.usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": one.usage.cache_read_tokens},
    }
    return {"id": one.id, "model": MODEL, "usage": usage}


def _anthropic_messages(rounds):
    for one in rounds:
        if one.user:
            yield one.start_s, {"role": "user", "content": one.user}
        tools = [(call.id, *_tool(call, "Read Grep Bash Edit", "file_path")) for call in one.calls]
        uses = [{"type": "tool_use", "id": key, "name": name, "input": given} for key, name, given in tools]
        usage = {
            "input_tokens": one.usage.uncached_tokens,
            "cache_read_input_tokens": one.usage.cache_read_tokens,
            "output_tokens": one.usage.output_tokens,
        }
        reply = {"role": "assistant", "id": one.id, "model": MODEL, "stop_reason": "end_turn", "usage": usage}
        yield one.end_s, reply | {"content": _text(one.text) + uses}
        for call in one.calls:
            result = {"type": "tool_result", "tool_use_id": call.id, "content": call.result}
            yield call.end_s, {"role": "user", "content": [result]}


def claude_code(rounds, stamp=iso):
    return [
        {
            "parentUuid": f"u{number - 1}" if number else None,
            "sessionId": f"session-{rounds[0].id}",
            "type": message["role"],
            "message": message,
            "uuid": f"u{number}",
            "timestamp": stamp(time_s),
        }
        for number, (time_s, message) in enumerate(_anthropic_messages(rounds))
    ]


def anthropic(rounds, stamp=iso):
    messages = [message | {"timestamp": stamp(time_s)} for time_s, message in _anthropic_messages(rounds)]
    return {"model": MODEL, "messages": messages}


def openai(rounds, stamp=iso):
    messages = []
    for one in rounds:
        messages += [{"role": "user", "content": one.user, "timestamp": stamp(one.start_s)}] if one.user else []
        reply = _chat_reply(one, lambda call: _tool(call, "read_file grep bash edit_file"))
        messages.append(reply | _chat_response(one) | {"timestamp": stamp(one.end_s)})
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": call.result, "timestamp": stamp(call.end_s)}
            for call in one.calls
        ]
    return messages


def codex(rounds, stamp=iso):
    def line(time_s, record_type, **payload):
        return {"timestamp": stamp(time_s), "type": record_type, "payload": payload}

    def item(time_s, **payload):
        return line(time_s, "response_item", **payload)

    records = [
        line(START_S, "session_meta", id=f"session-{rounds[0].id}", cli_version="0.136.0", cwd="/repo"),
        line(START_S, "turn_context", model=MODEL),
    ]
    total = {}
    for one in rounds:
        if one.user:
            records.append(item(one.start_s, type="message", role="user", content=_text(one.user, "input_text")))
        records.append(item(one.end_s, type="message", role="assistant", content=_text(one.text, "output_text")))
        for call in one.calls:
            arguments = json.dumps({"cmd": _command(call)})
            records.append(
                item(one.end_s, type="function_call", name="exec_command", arguments=arguments, call_id=call.id)
            )
        records += [item(c.end_s, type="function_call_output", call_id=c.id, output=c.result) for c in one.calls]
        last = {
            "input_tokens": one.usage.prompt_tokens,
            "cached_input_tokens": one.usage.cache_read_tokens,
            "output_tokens": one.usage.output_tokens,
            "total_tokens": one.usage.prompt_tokens + one.usage.output_tokens,
        }
        total = {key: total.get(key, 0) + tokens for key, tokens in last.items()}
        info = {"total_token_usage": total, "last_token_usage": last}
        records.append(line(one.end_s + len(one.calls), "event_msg", type="token_count", info=info))
    return records


def pi(rounds, stamp=iso):
    session_id = f"session-{rounds[0].id}"
    records = [{"type": "session", "version": 3, "id": session_id, "timestamp": stamp(START_S), "cwd": "/repo"}]

    def add(time_s, **message):
        parent = records[-1]["id"] if len(records) > 1 else None
        entry = {"type": "message", "id": f"e{len(records)}", "parentId": parent, "timestamp": stamp(time_s)}
        records.append(entry | {"message": message})

    for one in rounds:
        if one.user:
            add(one.start_s, role="user", content=_text(one.user))
        tools = [(call.id, *_tool(call, "read grep bash edit", old_key="oldText")) for call in one.calls]
        calls = [{"type": "toolCall", "id": key, "name": name, "arguments": given} for key, name, given in tools]
        usage = one.usage
        add(
            one.end_s,
            role="assistant",
            content=_text(one.text) + calls,
            model=MODEL,
            usage={"input": usage.uncached_tokens, "cacheRead": usage.cache_read_tokens, "output": usage.output_tokens},
            stopReason="toolUse" if calls else "stop",
            timestamp=one.start_s * 1000,
        )
        for call in one.calls:
            add(call.end_s, role="toolResult", toolCallId=call.id, content=_text(call.result))
    return records


def atif(rounds, stamp=iso):
    steps = []
    for one in rounds:
        steps += [{"source": "user", "message": one.user, "timestamp": stamp(one.start_s)}] if one.user else []
        tools = [(call.id, *_tool(call, "Read Grep Bash Edit", "file_path")) for call in one.calls]
        steps.append(
            {
                "source": "agent",
                "message": one.text,
                "timestamp": stamp(one.end_s),
                "tool_calls": [{"tool_call_id": key, "function_name": n, "arguments": a} for key, n, a in tools],
                "observation": {"results": [{"source_call_id": c.id, "content": c.result} for c in one.calls]},
                "metrics": {
                    "prompt_tokens": one.usage.prompt_tokens,
                    "cached_tokens": one.usage.cache_read_tokens,
                    "completion_tokens": one.usage.output_tokens,
                },
            }
        )
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": f"session-{rounds[0].id}",
        "agent": {"name": "demo", "version": "1.0", "model_name": MODEL},
        "steps": [{"step_id": number} | step for number, step in enumerate(steps, 1)],
    }


def gemini_cli(rounds, stamp=iso):
    messages = []
    for one in rounds:
        if one.user:
            user = {"id": f"user-{one.id}", "timestamp": stamp(one.start_s), "type": "user"}
            messages.append(user | {"content": [{"text": one.user}]})
        calls = []
        for call in one.calls:
            name, given = _tool(call, "read_file grep_search run_shell_command replace", "file_path")
            result = [{"functionResponse": {"id": call.id, "name": name, "response": {"output": call.result}}}]
            done = {"result": result, "status": "success", "timestamp": stamp(call.end_s)}
            calls.append({"id": call.id, "name": name, "args": given} | done)
        usage = one.usage
        tokens = {"input": usage.prompt_tokens, "cached": usage.cache_read_tokens, "output": usage.output_tokens}
        reply = {"id": one.id, "timestamp": stamp(one.end_s), "type": "gemini", "content": one.text}
        messages.append(reply | {"model": MODEL, "tokens": tokens, "toolCalls": calls})
    header = {"sessionId": f"session-{rounds[0].id}", "projectHash": "0" * 64, "startTime": stamp(START_S)}
    return header | {"messages": messages}


def gemini_cli_log(rounds, stamp=iso):
    header = gemini_cli(rounds, stamp)
    return [header, *header.pop("messages")]


def opencode(rounds, stamp=lambda seconds: seconds * 1000):
    messages = []
    for one in rounds:
        if one.user:
            info = {"id": f"user-{one.id}", "role": "user", "time": {"created": stamp(one.start_s)}}
            messages.append({"info": info, "parts": _text(one.user)})
        parts = [{"type": "step-start"}, {"type": "text", "text": one.text, "time": {"end": stamp(one.end_s)}}]
        for call in one.calls:
            name, given = _tool(call, "read grep bash edit", "filePath", "oldString")
            time = {"start": stamp(one.end_s), "end": stamp(call.end_s)}
            state = {"status": "completed", "input": given, "output": call.result, "time": time}
            parts.append({"type": "tool", "tool": name, "callID": call.id, "state": state})
        cache = {"read": one.usage.cache_read_tokens, "write": 0}
        tokens = {"input": one.usage.uncached_tokens, "output": one.usage.output_tokens, "cache": cache}
        info = {"id": one.id, "role": "assistant", "modelID": MODEL, "time": {"created": stamp(one.start_s)}}
        messages.append({"info": info, "parts": [*parts, {"type": "step-finish", "tokens": tokens}]})
    return {"info": {"id": f"ses_{rounds[0].id}", "time": {"created": stamp(START_S)}}, "messages": messages}


def opencode_2(rounds, stamp=lambda seconds: seconds * 1000):
    messages = []
    for one in rounds:
        if one.user:
            messages.append(
                {"id": f"u{one.id}", "type": "user", "time": {"created": stamp(one.start_s)}, "text": one.user}
            )
        content = _text(one.text)
        for call in one.calls:
            name, given = _tool(call, "read grep shell edit", "path", "oldString")
            state = {"status": "completed", "input": given, "content": _text(call.result)}
            time = {"created": stamp(one.end_s), "completed": stamp(call.end_s)}
            content.append({"type": "tool", "id": call.id, "name": name, "state": state, "time": time})
        cache = {"read": one.usage.cache_read_tokens, "write": 0}
        tokens = {"input": one.usage.uncached_tokens, "output": one.usage.output_tokens, "cache": cache}
        time = {"created": stamp(one.start_s), "streamed": stamp(one.end_s)}
        reply = {"id": one.id, "type": "assistant", "time": time, "model": {"id": MODEL}}
        messages.append(reply | {"content": content, "tokens": tokens})
    info = {"id": f"ses_{rounds[0].id}", "projectID": "global", "time": {"created": stamp(START_S)}}
    return {"info": info, "messages": messages}


def _inclusive(usage):
    """The counts as Copilot CLI and Cline CLI spell them."""
    counts = usage.prompt_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens
    return dict(zip(("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"), counts, strict=True))


def copilot_cli(rounds, stamp=iso):
    events = []

    def add(time_s, kind, **data):
        events.append({"type": kind, "data": data, "id": f"{rounds[0].id}-{len(events)}", "timestamp": stamp(time_s)})

    add(START_S, "session.start", sessionId=f"session-{rounds[0].id}", producer="copilot-agent")
    for one in rounds:
        if one.user:
            add(one.start_s, "user.message", content=one.user)
        add(one.end_s, "session.usage_record", usage={"model": MODEL, **_inclusive(one.usage)})
        tools = [(call.id, *_tool(call, "view grep bash edit", old_key="old_str")) for call in one.calls]
        asked = [{"toolCallId": key, "name": name, "arguments": given} for key, name, given in tools]
        add(one.end_s, "assistant.message", content=one.text, toolRequests=asked, model=MODEL, apiCallId=one.id)
        for call in one.calls:
            add(
                call.end_s, "tool.execution_complete", toolCallId=call.id, success=True, result={"content": call.result}
            )
    return events


def qwen_code(rounds, stamp=iso):
    records = []

    def add(time_s, kind, **fields):
        chain = {"uuid": f"{rounds[0].id}-{len(records)}", "parentUuid": records[-1]["uuid"] if records else None}
        records.append(chain | {"sessionId": f"s-{rounds[0].id}", "timestamp": stamp(time_s), "type": kind, **fields})

    for one in rounds:
        if one.user:
            add(one.start_s, "user", message={"role": "user", "parts": [{"text": one.user}]})
        prompt, read, output = one.usage.prompt_tokens, one.usage.cache_read_tokens, one.usage.output_tokens
        counts = {"input_token_count": prompt, "cached_content_token_count": read, "output_token_count": output}
        add(one.end_s, "system", subtype="ui_telemetry", systemPayload={"uiEvent": {"model": QWEN, **counts}})
        tools = [
            (call.id, *_tool(call, "read_file grep_search run_shell_command edit", "file_path")) for call in one.calls
        ]
        calls = [{"functionCall": {"id": key, "name": name, "args": given}} for key, name, given in tools]
        usage = {"promptTokenCount": prompt, "cachedContentTokenCount": read, "candidatesTokenCount": output}
        message = {"role": "model", "parts": [{"text": one.text}, *calls]}
        add(one.end_s, "assistant", model=QWEN, message=message, usageMetadata=usage)
        for call in one.calls:
            response = {"functionResponse": {"id": call.id, "response": {"output": call.result}}}
            add(call.end_s, "tool_result", message={"role": "user", "parts": [response]})
    return records


def cline_cli(rounds, stamp=lambda seconds: seconds * 1000):
    usages, messages = {one.id: one.usage for one in rounds}, []
    for number, (time_s, message) in enumerate(_anthropic_messages(rounds)):
        saved = {"id": f"m{number}", "role": message["role"], "content": message["content"], "ts": stamp(time_s)}
        if usage := usages.get(message.get("id")):
            saved |= {"modelInfo": {"id": MODEL}, "metrics": _inclusive(usage)}
        messages.append(saved)
    return {"version": 1, "agent": "lead", "sessionId": f"session-{rounds[0].id}", "messages": messages}


def amp(rounds, stamp=iso):
    messages = []

    def add(role, content, **fields):
        messages.append({"role": role, "messageId": len(messages), "content": content, **fields})

    for one in rounds:
        if one.user:
            add("user", _text(one.user), meta={"sentAt": stamp(one.start_s)})
        tools = [(call.id, *_tool(call, "Read Grep Bash edit_file", old_key="old_str")) for call in one.calls]
        uses = [{"type": "tool_use", "id": key, "name": name, "input": given} for key, name, given in tools]
        usage = {"model": MODEL, "timestamp": stamp(one.end_s), "outputTokens": one.usage.output_tokens}
        usage |= {"inputTokens": one.usage.uncached_tokens, "cacheReadInputTokens": one.usage.cache_read_tokens}
        add("assistant", _text(one.text) + uses, usage=usage)
        for call in one.calls:
            run = {"status": "done", "result": {"output": call.result, "exitCode": 0}}
            add("user", [{"type": "tool_result", "toolUseID": call.id, "run": run}])
    return {"v": 12, "id": f"T-{rounds[0].id}", "messages": messages}


def mini_swe_agent(rounds, stamp=float):
    def extra(time_s, **more):
        return {"extra": {"timestamp": stamp(time_s), **more}}

    messages = []
    for one in rounds:
        messages += [{"role": "user", "content": one.user} | extra(one.start_s)] if one.user else []
        reply = _chat_reply(one, lambda call: ("bash", {"command": _command(call)}))
        messages.append(reply | extra(one.end_s, response=_chat_response(one)))
        messages += [{"role": "tool", "tool_call_id": c.id, "content": c.result} | extra(c.end_s) for c in one.calls]
    return {"info": {"mini_version": "2.3.0"}, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}


def swe_agent(rounds, stamp=None):
    history, trajectory = [], []
    for one in rounds:
        history += [{"role": "user", "content": one.user}] if one.user else []
        action = _command(one.calls[0]) if one.calls else ""
        history.append(_chat_reply(one, lambda call: _editor(call, "bash", "str_replace_editor")) | {"action": action})
        history += [{"role": "tool", "tool_call_ids": [call.id], "content": call.result} for call in one.calls]
        trajectory.append({"response": one.text, "action": action, "observation": "", "execution_time": 0.5})
    return {"trajectory": trajectory, "history": history, "replay_config": {"agent": {"model": {"name": MODEL}}}}


def openhands(rounds, stamp=iso):
    events, total = [], {}

    def add(time_s, source, **fields):
        events.append({"id": len(events), "timestamp": stamp(time_s), "source": source, **fields})

    for one in rounds:
        if one.user:
            add(one.start_s, "user", action="message", args={"content": one.user})
        last = {
            "prompt_tokens": one.usage.prompt_tokens,
            "cache_read_tokens": one.usage.cache_read_tokens,
            "completion_tokens": one.usage.output_tokens,
        }
        total = {key: total.get(key, 0) + tokens for key, tokens in last.items()}
        metrics = {"llm_metrics": {"accumulated_token_usage": total}}
        reply = _chat_reply(one, lambda call: _editor(call, "execute_bash", "str_replace_editor"))
        response = _chat_response(one) | {"choices": [{"message": reply}]}
        for call in one.calls:
            metadata = {"tool_call_metadata": {"tool_call_id": call.id, "model_response": response}}
            add(one.end_s, "agent", action="run", args={}, **metadata, **metrics)
            add(call.end_s, "agent", observation="run", content=call.result, cause=len(events) - 1, **metadata)
        if not one.calls:
            add(one.end_s, "agent", action="message", args={"content": one.text}, **metrics)
    return events


def openhands_sdk(rounds, stamp=iso):
    events, total = [], {}

    def add(time_s, source, kind, **fields):
        events.append({"id": f"e{len(events)}", "timestamp": stamp(time_s), "source": source, "kind": kind, **fields})

    for one in rounds:
        if one.user:
            add(one.start_s, "user", "MessageEvent", llm_message={"role": "user", "content": _text(one.user)})
        last = {
            "prompt_tokens": one.usage.prompt_tokens,
            "cache_read_tokens": one.usage.cache_read_tokens,
            "completion_tokens": one.usage.output_tokens,
        }
        total = {key: total.get(key, 0) + tokens for key, tokens in last.items()}
        stats = {"usage_to_metrics": {"agent": {"model_name": MODEL, "accumulated_token_usage": total}}}
        add(one.end_s, "environment", "ConversationStateUpdateEvent", key="stats", value=stats)
        for call in one.calls:
            name, given = _editor(call, "terminal", "file_editor")
            use = {"tool_name": name, "tool_call_id": call.id, "tool_call": {"arguments": json.dumps(given)}}
            thought = _text(one.text) if call is one.calls[0] else []
            add(one.end_s, "agent", "ActionEvent", thought=thought, llm_response_id=one.id, **use)
        for call in one.calls:
            seen = {"content": _text(call.result)}
            add(call.end_s, "environment", "ObservationEvent", tool_call_id=call.id, observation=seen)
        if not one.calls:
            message = {"role": "assistant", "content": _text(one.text)}
            add(one.end_s, "agent", "MessageEvent", llm_message=message, llm_response_id=one.id)
    return events


@dataclass
class Format:
    reader: str
    build: Callable
    has_lines: bool = False
    """One record on each line, as against one document."""

    def text(self, value, **options):
        """As the agent writes it; `options` are those of `json.dumps`."""
        options = {"ensure_ascii": False} | options
        if self.has_lines:
            return "".join(json.dumps(record, **options) + "\n" for record in value)
        return json.dumps(value, **{"indent": 2} | options) + "\n"

    def write(self, path, rounds):
        return write(path, self.text(self.build(rounds)))


FORMATS = {
    "claude-code": Format("claude-code", claude_code, has_lines=True),
    "codex": Format("codex", codex, has_lines=True),
    "pi": Format("pi", pi, has_lines=True),
    "atif": Format("atif", atif),
    "gemini-cli": Format("gemini-cli", gemini_cli),
    "gemini-cli-log": Format("gemini-cli", gemini_cli_log, has_lines=True),
    "opencode": Format("opencode", opencode),
    "opencode-2": Format("opencode", opencode_2),
    "copilot-cli": Format("copilot-cli", copilot_cli, has_lines=True),
    "qwen-code": Format("qwen-code", qwen_code, has_lines=True),
    "cline-cli": Format("cline-cli", cline_cli),
    "amp": Format("amp", amp),
    "swe-agent": Format("swe-agent", swe_agent),
    "mini-swe-agent": Format("mini-swe-agent", mini_swe_agent),
    "openhands": Format("openhands", openhands),
    "openhands-sdk": Format("openhands", openhands_sdk, has_lines=True),
    "openai": Format("messages", openai, has_lines=True),
    "anthropic": Format("messages", anthropic),
}


def write(path, content):
    """Bytes, text, or a value as one JSON document."""
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def zstd(data):
    packed = io.BytesIO()
    with xopen(packed, "wb", format="zst", threads=0) as stream:
        stream.write(data)
    return packed.getvalue()


def read(paths):
    """The sized sessions, and what was skipped."""
    corpus = simulator.load(paths)
    skips = list(corpus.skips)
    return [session for source in corpus.sources for session in read_source(source, skips)], skips


def only_session(path):
    sessions, skips = read(path)
    assert (len(sessions), skips) == (1, [])
    return sessions[0]


def steps_of(path):
    return only_session(path).conversations[0].steps


def inputs(step):
    """The kind and text of what arrived before a request, without the stand-ins for unrecorded tokens."""
    blocks = [block for event in step.events if isinstance(event, Input) for block in event.blocks]
    return [(block.kind.value, block.text) for block in blocks if block.kind != "opaque"]


def replay(paths, strategy="recorded", **options):
    return simulator.run(paths, strategy, jobs=1, **options)
