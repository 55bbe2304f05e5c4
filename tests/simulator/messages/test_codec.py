"""The codec between parts and the three forms of message."""

import copy
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import Block, InputError, Kind, Tool
from simulator.messages import Part, decode, diff, encode

FORMS = ["anthropic", "openai", "responses"]
texts = st.sampled_from(["", "a", "b", "{broken", '{"path": "a.py"}', "é\n"])
unknown = {"x_trace": st.integers() | st.lists(texts, max_size=2), "cache_control": st.just({"type": "ephemeral"})}


def shape(**fields):
    known = {key: value if isinstance(value, st.SearchStrategy) else st.just(value) for key, value in fields.items()}
    return st.fixed_dictionaries(known, optional=unknown)


simple = st.one_of(
    shape(type=st.sampled_from(["text", "input_text", "output_text"]), text=texts),
    shape(type="image", source={"type": "url", "url": "a.png"}),
    shape(type="document", source=shape(type="text", data=texts)),
    shape(type="hologram"),
)
items = st.one_of(
    simple,
    shape(type="thinking", thinking=texts, signature=texts),
    shape(type="redacted_thinking", data=texts),
    shape(type="tool_use", id=texts, name="read", input={"path": "a.py"}),
    shape(type="tool_result", tool_use_id=texts, content=texts | st.lists(simple, max_size=2)),
)
content = st.none() | texts | st.lists(items, max_size=3)
calls = st.lists(shape(id=texts, type="function", function=shape(name="read", arguments=texts)), max_size=2)
messages = st.lists(
    st.one_of(
        shape(role=st.sampled_from(["system", "developer", "user", "assistant"]), content=content),
        shape(role="assistant", content=st.none() | texts, tool_calls=calls, reasoning_content=texts),
        shape(role="tool", tool_call_id=texts, content=texts),
        shape(type="function_call", call_id=texts, name="read", arguments=texts),
        shape(type="function_call_output", call_id=texts, output=texts),
        shape(type="reasoning", summary=[], encrypted_content=texts),
        shape(type="web_search_call", id="ws"),
    ),
    max_size=5,
)


@given(messages, st.sampled_from(FORMS))
def test_a_round_trip_is_the_identity(given_messages, form):
    before = copy.deepcopy(given_messages)
    parts = decode(given_messages)
    assert all(one is other for one, other in zip(encode(parts, form), given_messages, strict=True))
    assert encode([replace(part) for part in parts], form) == before == given_messages


@given(messages.filter(bool), st.sampled_from(FORMS), st.data())
def test_an_edit_changes_its_part_alone(given_messages, form, data):
    before = copy.deepcopy(given_messages)
    parts = decode(given_messages)
    place = data.draw(st.integers(0, len(parts) - 1))
    parts[place] = parts[place].with_text("edited")
    read = decode(encode(parts, form))
    edited = read.pop(place)
    if edited.kind == "call":
        assert edited.arguments.keys() == decode(before)[place].arguments.keys()
    else:
        assert edited.text == "edited"
    del parts[place]
    assert [(part.kind, part.text, part.key) for part in read] == [(part.kind, part.text, part.key) for part in parts]
    assert given_messages == before


def test_dropping_and_marking_keep_unknown_keys():
    function = {"name": "read", "arguments": "{}"}
    two_calls = [{"id": key, "function": function, "index": 7} for key in "ab"]
    said, _, second = decode([{"role": "assistant", "content": "Hi", "tool_calls": two_calls, "x": 1}])
    assert encode([said], "openai") == [{"role": "assistant", "content": "Hi", "x": 1}]
    assert encode([second], "openai") == [{"role": "assistant", "content": "", "tool_calls": two_calls[1:], "x": 1}]
    (marked,) = encode([replace(said, cache_ttl_s=3600)], "anthropic")
    assert marked["content"] == [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]


@pytest.mark.parametrize("form", FORMS)
def test_blocks_come_back_from_every_form(form):
    tool = Tool("c1", "read", arguments={"path": "a.py", "all": True})
    blocks = [
        Block(0, 0, Kind.USER, "Look"),
        Block(1, 1, Kind.IMAGE, ""),
        Block(2, 2, Kind.ASSISTANT, "On it"),
        Block(3, 3, Kind.TOOL_CALL, "path: a.py\nall: true", tool=tool),
        Block(4, 4, Kind.TOOL_RESULT, "x = 1", tool=tool),
    ]
    read = [part.as_block() for part in decode(encode(map(Part.of, blocks), form))]
    assert [(block.kind, block.text) for block in read] == [(block.kind, block.text) for block in blocks]
    assert (read[3].tool, read[4].tool.call_id) == (tool, "c1")


@pytest.mark.parametrize("message", [{"content": "x"}, {"role": "robot"}, {"role": "user", "content": 7}, "text"])
def test_what_is_no_message_is_refused(message):
    with pytest.raises(InputError, match="not a valid message"):
        decode([message])


def chat(*said):
    return decode({"role": "user", "content": text} for text in said)


def test_the_difference_names_edits_drops_and_additions():
    def result(key, text):
        return decode([{"role": "tool", "tool_call_id": key, "content": text}])

    old = [*chat("Task"), *result("a", "long"), *result("b", "gone"), *result("c", "kept")]
    found = diff(old, [*chat("Task"), *result("a", "[cleared]"), *result("c", "kept"), *chat("Next")])
    assert (found.sources, found.edited, found.dropped, found.shared) == ([[0], [1], [3], []], [1], [2], 1)


def test_a_list_that_grew_by_a_repeated_text_shares_all_that_it_had():
    found = diff(chat("Go on.", "Go on."), chat("Go on.", "Go on.", "Go on."))
    assert (found.sources, found.shared) == ([[0], [1], []], 2)
