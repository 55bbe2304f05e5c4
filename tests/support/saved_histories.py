"""The frameworks' histories and stores, written by hand so that no framework is needed."""

import json
import sqlite3
from contextlib import closing

import msgspec

from support.format_writers import MODEL
from support.request_logs import START_S


def lc(kind, content, **fields):
    return {"type": kind, "content": content, "additional_kwargs": {}, **fields}


def ai(content, number, **fields):
    by_lifetime = {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150}
    details = {"cache_read": 1000, "cache_creation": 0} | by_lifetime
    usage = {"input_tokens": 1203, "output_tokens": 40, "input_token_details": details}
    about = {"id": f"msg_{number}", "model_name": MODEL}
    return lc("ai", content, usage_metadata=usage, response_metadata=about, **fields)


USE = {"type": "tool_use", "id": "c", "name": "read", "input": {"path": "a.py"}}
LANGCHAIN = [
    lc("human", "Fix it"),
    ai([USE], 1, tool_calls=[{"id": "c", "name": "read", "args": {"path": "a.py"}}]),
    lc("tool", "No such file", tool_call_id="c", status="error"),
    ai("Done", 2),
]
WRAPPERS = {
    "model_dump": lambda message: message,
    "messages_to_dict": lambda message: {"type": message["type"], "data": message},
    "dumps": lambda message: {"lc": 1, "type": "constructor", "id": ["langchain", "Message"], "kwargs": message},
}


def pydantic_history(instructions=("Rules", "Rules")):
    def message(kind, second, part, **fields):
        return {"kind": kind, "timestamp": START_S + second, "parts": [part], "conversation_id": "c1", **fields}

    def response(second, part, number):
        usage = {"input_tokens": 1203, "cache_read_tokens": 1000, "cache_write_tokens": 200, "output_tokens": 40}
        fields = {"usage": usage | {"cache_write_1h_tokens": 150}, "provider_response_id": f"msg_{number}"}
        return message("response", second, part, model_name=MODEL, request_timestamp=START_S + second - 2, **fields)

    tool = {"tool_name": "read", "tool_call_id": "c"}
    return [
        message("request", 0, {"part_kind": "user-prompt", "content": ["Fix it"]}, instructions=instructions[0]),
        response(3, {"part_kind": "tool-call", "args": '{"path": "a.py"}'} | tool, 1),
        message(
            "request", 5, {"part_kind": "retry-prompt", "content": "No such file"} | tool, instructions=instructions[1]
        ),
        response(9, {"part_kind": "text", "content": "Done"}, 2),
    ]


def store(path, table, rows):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE {table}")
        connection.executemany(f"INSERT INTO {table.partition('(')[0]} VALUES ({','.join('?' * len(rows[0]))})", rows)
    return path


def checkpoint(messages, second=0):
    def packed(message):
        return msgspec.msgpack.Ext(5, msgspec.msgpack.encode(["no.such.module", "Message", message, "validate"]))

    values = {} if messages is None else {"messages": [packed(message) for message in messages]}
    return msgspec.msgpack.encode(
        {"ts": START_S + second, "channel_values": values, "channel_versions": {"messages": 1}}
    )


def checkpoints(tmp_path, *blobs, encoding="msgpack"):
    table = "checkpoints(thread_id, checkpoint_ns, checkpoint_id, type, checkpoint)"
    return store(tmp_path / "graph.db", table, [("t1", "", f"{n:03}", encoding, blob) for n, blob in enumerate(blobs)])


AGENT_ITEMS = [
    {"role": "user", "content": "Fix it"},
    *[{"type": "function_call", "call_id": key, "name": "read", "arguments": '{"path": "a.py"}'} for key in "xy"],
    *[{"type": "function_call_output", "call_id": key, "output": "x = 1"} for key in "xy"],
    {"role": "assistant", "content": "Done"},
]


def agent_sessions(folder, items, names):
    """A store of openai-agents, in which the named sessions take turns to add the same items."""
    rows = [(name, json.dumps(item), f"2026-03-01 12:00:0{n}") for n, item in enumerate(items) for name in names]
    table = "agent_messages(id, session_id, message_data, created_at)"
    return store(folder / "sessions.db", table, [(n, *row) for n, row in enumerate(rows)])
