import pytest
from support import Script, play

from simulator import Usage


def prompts(recorded, strategy):
    """Every turn adds a message and a reply of 100 tokens each."""
    script = Script()
    for tokens in recorded:
        script.user().reply(usage=Usage(tokens, output_tokens=100))
    return [row.prompt_tokens for row in play(script, strategy).turns]


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [
        ([5000, 300, 5400, 5600], [5000, 5200, 5400, 5600]),
        ([5000, 300, 9400, 9600], [5000, 5200, 9400, 9600]),  # 4,000 more than fell is new.
        ([5000, 300, 500, 700], [5000, 5200, 5400, 5600]),  # No rebound.
        ([5000, 300, 5400, 9600], [5000, 5200, 5400, 9600]),  # A fall is made up once.
    ],
)
def test_a_rebound_of_the_recorded_prompt_is_not_counted_twice(recorded, expected):
    assert prompts(recorded, "none") == expected
    assert prompts(recorded, "recorded") == recorded
