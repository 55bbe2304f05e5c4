"""Headroom, offline and without telemetry. It needs `pip install "headroom-ai[code]" onnxruntime`.

simulate corpus/ --filter examples/savers/with_headroom.py:newest
simulate corpus/ --strategy examples/savers/with_headroom.py:whole_history
"""

import os

os.environ.update(HEADROOM_OFFLINE="1", HEADROOM_TELEMETRY="off", DO_NOT_TRACK="1", HF_HUB_OFFLINE="1")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Otherwise it keeps the original texts, and what it learns from them, in ~/.headroom.
os.environ.update(HEADROOM_CCR_BACKEND="memory", HEADROOM_TOIN_BACKEND="none")

from headroom import compress

MODEL = "claude-sonnet-4-5-20250929"  # Headroom only counts tokens with it.


def newest(text, call):
    """As its proxy does for coding agents: each new result is compressed once, so the cache stays intact."""
    messages = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": call.name, "input": call.arguments}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": text}]},
    ]
    return compress(messages, model=MODEL, savings_profile="coding").messages[-1]["content"][0]["content"]


def whole_history(messages):
    """As its README shows for a library: the whole history, before each request."""
    return compress(messages, model=MODEL).messages
