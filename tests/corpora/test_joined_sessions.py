"""A file that joins several sessions, as `cat` leaves them, gives what the separate files do."""

import re

import pytest
from support.format_writers import FORMATS, generate, iso, read

# Joined arrays are no JSON, and are refused. The others have tests of their own.
JOINABLE = sorted(FORMATS.keys() - {"openhands", "openhands-sdk", "openai", "anthropic", "claude-code"})


def outline(sessions):
    return sorted(
        [(step.reply[0].text, step.usage and step.usage.prompt_tokens) for step in conversation.steps]
        for session in sessions
        for conversation in session.conversations
    )


@pytest.mark.parametrize("name", JOINABLE)
def test_joined_sessions_stay_apart(name, tmp_path):
    first = FORMATS[name].write(tmp_path / "apart" / "a.json", generate(1, 3))
    second = FORMATS[name].write(tmp_path / "apart" / "b.json", generate(2, 4))
    second.write_text(later(second.read_text()))
    joined = tmp_path / "all.json"
    joined.write_text(first.read_text().rstrip() + "\n" + second.read_text())
    sessions, skips = read(joined)
    assert skips == []
    assert len({session.id for session in sessions}) == 2
    assert outline(sessions) == outline(read(first)[0] + read(second)[0])


def test_a_system_prompt_opens_another_openhands_conversation(tmp_path):
    sdk = FORMATS["openhands-sdk"]
    opening = {"id": "s", "kind": "SystemPromptEvent", "source": "agent", "timestamp": iso(0), "system_prompt": "Work."}
    first, second = (sdk.text([opening, *sdk.build(generate(size, size))]) for size in (3, 4))
    (path := tmp_path / "all.jsonl").write_text(first + later(second))
    assert [len(session.conversations[0].steps) for session in read(path)[0]] == [3, 4]


def later(text):
    """The same session under other ids, a day later."""
    text = text.replace(iso(0)[:10], iso(86_400)[:10])
    return re.sub(r'("(?:id|parentId|sessionId|session_id|instance_id)": ?")(?!call|tool)([^"]*)"', r'\1\2-b"', text)
