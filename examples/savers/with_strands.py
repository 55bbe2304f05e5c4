"""The sliding window that a Strands agent has by default. It needs `pip install strands-agents`.

simulate corpus/ --strategy examples/savers/with_strands.py:sliding_window
"""

from types import SimpleNamespace

from strands.agent.conversation_manager import SlidingWindowConversationManager

BLOCKS = {"tool_use": "toolUse", "tool_result": "toolResult"}


def sliding_window(messages, window_tokens, count_tokens, window_size=40):
    """Strands trims when a turn has ended, and when the provider refuses a prompt as too long."""
    is_mid_turn = not messages or "tool_result" in kinds(messages[-1])
    if is_mid_turn and count_tokens(messages) < 0.8 * window_tokens:
        return messages
    # The manager looks only at roles and kinds of block, so it gets an outline of each message.
    outlines = [
        {"role": message["role"], "content": [{BLOCKS.get(kind, "text"): {}} for kind in kinds(message)], "at": at}
        for at, message in enumerate(messages)
    ]
    SlidingWindowConversationManager(window_size).apply_management(SimpleNamespace(messages=outlines))
    return [messages[outline["at"]] for outline in outlines]


def kinds(message):
    content = message["content"]
    return ["text"] if isinstance(content, str) else [part["type"] for part in content]
