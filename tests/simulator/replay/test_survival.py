"""A blind replay expects an entry to outlive its lifetime only where earlier ones did."""

import pytest
from support.format_support import at, write

import simulator


def blind_hits(tmp_path, pauses, **options):
    """`pauses` are pairs: the minutes before a request, and whether it really read its history."""
    messages, now_s, cached = [], 0, 0
    for number, (minutes, was_hit) in enumerate([(0, False), (0, True), *pauses]):
        now_s, read = now_s + minutes * 60 + 2, cached * was_hit
        cached += 10_000
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": cached - read, "output_tokens": 5}
        messages += [
            {"role": "user", "content": f"part {number} " * 4000, "timestamp": at(now_s)},
            {"role": "assistant", "content": "Read.", "timestamp": at(now_s + 1), "usage": usage},
        ]
    path = write(tmp_path / "chat.json", {"model": "claude-opus-4-6", "messages": messages})
    requests = simulator.run(path, "recorded", jobs=1, blind=True, **options).requests
    return [tokens > 10_000 for tokens in requests["cache_read_tokens"][2:]]


@pytest.mark.parametrize(
    ("pauses", "expected"),
    [
        ([(10, True), (20, True), (90, True)], [False, True, False]),
        ([(10, False), (10, True)], [False, False]),
        ([(5.2, True), (10, True)], [False, False]),  # So close to five minutes, it may be the clock.
        ([(10, True), (40, False), (15, True), (30, True)], [False, True, True, False]),  # The bounds are 20 and 24.5.
        ([(20, True), (10, False), (10, True)], [False, True, False]),
    ],
)
def test_only_earlier_pauses_count(tmp_path, pauses, expected):
    assert blind_hits(tmp_path, pauses) == expected


def test_it_says_nothing_of_another_provider(tmp_path):
    assert blind_hits(tmp_path, [(10, True), (20, True)], model="claude-sonnet-4-6") == [False, False]
