"""Compaction as an agent on Anthropic's API might write it.

simulate --strategy examples/summarise_old.py:compact corpus/
"""


def compact(messages, summarise, count_tokens, limit=100_000, keep=6):
    if count_tokens(messages) < limit:
        return messages
    cut = max(len(messages) - keep, 1)
    while cut < len(messages) and has_results(messages[cut]):
        cut += 1
    summary = summarise(messages[:cut], cached=True)
    return [{"role": "user", "content": f"Summary of the work so far:\n{summary}"}, *messages[cut:]]


def has_results(message):
    content = message["content"]
    return isinstance(content, list) and any(part["type"] == "tool_result" for part in content)
