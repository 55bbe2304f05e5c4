"""One conversation (a call, its result, and an answer) in each envelope of a request log."""

import json

from simulator import Usage
from support.format_writers import MODEL
from support.request_logs import START_S

TOOL = {"name": "read", "description": "Reads."}
USAGES = [Usage(3, 0, 2000, 40), Usage(3, 2000, 100, 9)]
ARGUMENTS = '{"path": "a.py"}'
ANTHROPIC = [
    {"role": "user", "content": "Fix it"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "read", "input": {"path": "a.py"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "x = 1"}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Done"}]},
]
CHAT = [
    ANTHROPIC[0],
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "read", "arguments": ARGUMENTS}}]},
    {"role": "tool", "tool_call_id": "c", "content": "x = 1"},
    {"role": "assistant", "content": "Done"},
]
RESPONSES = [
    ANTHROPIC[0],
    {"type": "function_call", "call_id": "c", "name": "read", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c", "output": "x = 1"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
]
GENAI = [
    {"role": "user", "parts": [{"type": "text", "content": "Fix it"}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "read", "arguments": {"path": "a.py"}}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "x = 1"}]},
    {"role": "assistant", "parts": [{"type": "text", "content": "Done"}]},
]


def anthropic(n):
    usage = USAGES[n]
    counts = {
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
    }
    request = {"model": MODEL, "system": "Rules", "tools": [TOOL], "messages": ANTHROPIC[: 2 * n + 1]}
    counts |= {"input_tokens": 3, "output_tokens": usage.output_tokens}
    return request, ANTHROPIC[2 * n + 1] | {"id": f"r{n}", "usage": counts}


def details(usage):
    return {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}


def chat(n):
    usage, system = USAGES[n], {"role": "system", "content": "Rules"}
    request = {"model": MODEL, "tools": [{"function": TOOL}], "messages": [system, *CHAT[: 2 * n + 1]]}
    counts = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.output_tokens}
    counts["prompt_tokens_details"] = details(usage)
    return request, {"id": f"r{n}", "choices": [{"message": CHAT[2 * n + 1]}], "usage": counts}


def responses(n, **link):
    usage, items = USAGES[n], RESPONSES[2 * n if link else 0 : 2 * n + 1]
    request = {"model": MODEL, "instructions": "Rules", "tools": [TOOL], "input": items if n else "Fix it", **link}
    counts = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.output_tokens}
    counts["input_tokens_details"] = details(usage)
    return request, {"id": f"r{n}", "object": "response", "output": [RESPONSES[2 * n + 1]], "usage": counts}


def events(*data):
    return "".join(f"event: e\r\ndata: {json.dumps(one)}\r\n\r\n" for one in data) + "data: [DONE]\n"


def anthropic_stream(n):
    request, response = anthropic(n)
    start = {"role": "assistant", "content": [], "usage": response["usage"] | {"output_tokens": 1}}
    block = {"type": "text", "text": ""} if n else response["content"][0] | {"input": {}}
    deltas = [{"text": "Do"}, {"text": "ne"}] if n else [{"partial_json": s} for s in (ARGUMENTS[:5], ARGUMENTS[5:])]
    return request, events(
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *[{"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas],
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": USAGES[n].output_tokens}},
    )


def chat_stream(n):
    request, response = chat(n)
    pieces = [{"id": "c", "function": {"name": "read"}}, {"function": {"arguments": ARGUMENTS}}]
    deltas = [{"content": "Do"}, {"content": "ne"}] if n else [{"tool_calls": [one | {"index": 0}]} for one in pieces]
    chunks = [{"choices": [{"index": 0, "delta": delta}], "usage": None} for delta in deltas]
    return request, events(*chunks, {"choices": [], "usage": response["usage"]})


def responses_stream(n):
    request, response = responses(n)
    return request, events({"response": {"output": []}}, {"type": "response.completed", "response": response})


def paired(request, response, n):
    return {"timestamp": START_S + 10 * n, "request": request, "response": response}


def beside(request, response, n):
    return request | {"timestamp": START_S + 10 * n, "response": response}


def http(request, response, n):
    return {"request": {"timestamp": START_S + 10 * n, "body": request}, "response": {"status": 200, "body": response}}


def quoted(request, response, n):
    return http(json.dumps(request), json.dumps(response), n)


def litellm(n):
    request, response = chat(n)
    parameters = {"tools": request.pop("tools")}
    return request | {"model_parameters": parameters, "response": response, "startTime": START_S + 10 * n}


def otlp(n, operation="chat", has_content=True):
    usage = USAGES[n]
    values = {
        "operation.name": operation,
        "request.model": MODEL,
        "usage.input_tokens": usage.prompt_tokens,
        "usage.output_tokens": usage.output_tokens,
        "usage.cache_read.input_tokens": usage.cache_read_tokens,
        "usage.cache_creation.input_tokens": usage.cache_write_tokens,
    }
    if has_content:
        content = {"input.messages": GENAI[: 2 * n + 1], "output.messages": [GENAI[2 * n + 1]]}
        content |= {"tool.definitions": [TOOL], "system_instructions": [{"type": "text", "content": "Rules"}]}
        values |= {key: json.dumps(value) for key, value in content.items()}
    attributes = [
        {"key": f"gen_ai.{key}", "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in values.items()
    ]
    span = {"traceId": "t", "startTimeUnixNano": f"{START_S + 10 * n}000000000", "attributes": attributes}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def wrapped_sdk_run(n, run_type="llm"):
    request, response = chat(n)
    return {"run_type": run_type, "start_time": START_S + 10 * n, "inputs": request, "outputs": response}


ENVELOPES = {
    "anthropic": lambda n: paired(*anthropic(n), n),
    "beside": lambda n: beside(*anthropic(n), n),
    "http": lambda n: http(*anthropic(n), n),
    "quoted": lambda n: quoted(*anthropic(n), n),
    "anthropic stream": lambda n: http(*anthropic_stream(n), n),
    "chat": lambda n: paired(*chat(n), n),
    "chat stream": lambda n: paired(*chat_stream(n), n),
    "responses": lambda n: beside(*responses(n), n),
    "previous response": lambda n: paired(*responses(n, previous_response_id=f"r{n - 1}" if n else None), n),
    "stored conversation": lambda n: paired(*responses(n, conversation="conv_1"), n),
    "responses stream": lambda n: http(*responses_stream(n), n),
    "litellm": litellm,
    "otlp": otlp,
    "langsmith": wrapped_sdk_run,
}
