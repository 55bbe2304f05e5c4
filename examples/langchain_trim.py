"""LangChain's `trim_messages`, as an agent calls it before each request.

simulate --strategy examples/langchain_trim.py:trim corpus/
"""

from langchain_core.messages import trim_messages


def trim(messages, max_tokens=60_000):
    # Without `start_on`, the cut can fall between a call and its result. With "human" alone, a turn longer than
    # `max_tokens` leaves nothing.
    return trim_messages(
        messages,
        max_tokens=max_tokens,
        token_counter="approximate",
        include_system=True,
        start_on=("human", "ai"),
    )
