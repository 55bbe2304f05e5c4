"""The same history gives the same prompts, whether a Compactor or a replay without refetches holds it.

The Compactor is restored from its saved state every few requests, which must change nothing.
"""

import json
import random
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import play
from support.format_writers import only_session
from support.live_support import MODEL, Clock, check_anthropic, lines, said, tool_round, user

from simulator import Compactor, Context, Kind, SummaryReply
from simulator.core.host import SessionFacts
from simulator.core.stand_ins import without_padding
from simulator.live.host import LiveHost
from simulator.messages import decode
from simulator.user_code.plugins import find, registered

PARAMS = {"adaptive": {"lifetime.refreshes": 2}}
ELIGIBLE = [name for name in registered("strategy") if not find("strategy", name).sees_future]
WINDOW_TOKENS = 40_000
SYSTEM = {"role": "system", "content": lines("system", 6000)}
ADDED_LIVE = ("[Earlier messages were removed.]", "[Carry on from here.]")


class Numbered:
    """Both drivers' summariser. Its answers tell how many came before, and what was asked."""

    calls = 0

    def __call__(self, messages, instructions):
        self.calls += 1
        return f"Summary {self.calls} for {len(instructions)}.\n{lines('summary', 900)}"

    def summarise(self, request):
        return SummaryReply(self([], request.instructions)[: request.max_chars])


def timed_history(seed, requests):
    """Pairs of a time and a message. It fills the window about once in 15 requests."""
    chance, now_s = random.Random(seed), Clock.now_s
    history, tool_share = [(now_s, user("Fix the build."))], chance.choice((0.5, 0.8, 1.0))
    for number in range(requests):
        if chance.random() < tool_share:
            chars = chance.choice((0, 300, 4000, 9000, 9000, 15_000, 32_000))
            reply, answer = tool_round(number, lines(f"out{number}", chars), name=chance.choice(("Bash", "Read")))
            reply["content"][:0] = said(lines(f"plan{number}", 200))["content"] * chance.randrange(2)
            pause_s = chance.choice((1, 1, 30, 400))
        else:
            reply, answer = said(lines(f"say{number}", 6000)), user(lines(f"ask{number}", chance.choice((50, 5000))))
            pause_s = chance.choice((20, 500, 1500, 4000))
        history += [(now_s + 5, reply), (now_s := now_s + 5 + pause_s, answer)]
    return [*history, (now_s + 5, said("Done."))]


def replayed(name, history, folder):
    stamped = [message | {"timestamp": datetime.fromtimestamp(at_s, UTC).isoformat()} for at_s, message in history]
    (path := folder / "chat.json").write_text(json.dumps({"model": MODEL, "messages": [SYSTEM, *stamped]}))
    session, params = only_session(path), dict(PARAMS.get(name, {}))
    for step in session.conversations[0].steps:
        step.ttl_s = 300.0
    for key in find("strategy", name)().parameters():
        params |= {key: str(folder)} if key.endswith("persist_dir") else {}
        params |= {key: False} if key.endswith("microcompact.cached") else {}
    played = play(session, name, params, window=WINDOW_TOKENS, refetch=False, summariser=Numbered())
    prompts = [[text_of(block) for block in prompt if block.text or block.tool] for prompt in played.prompts]
    last_s = played.turns[-1].start_s
    return prompts, [row.start_s for row in played.requests if row.kind == "keep_warm" and row.start_s < last_s]


def text_of(block):
    """A shortened call keeps its arguments' names live, so only its id is compared."""
    return block.tool.call_id if block.kind is Kind.TOOL_CALL else without_padding(block.text)


def lived(name, history, folder, *, passes_whole):
    clock, prompts, refreshes_s, sent = Clock(), [], [], [SYSTEM]
    options = {"window_tokens": WINDOW_TOKENS, "persist_dir": folder, "clock": clock, "params": PARAMS.get(name)}
    compactor = Compactor(name, model=MODEL, summarise=(summarise := Numbered()), **options)
    for place in range(0, len(history), 2):
        (asked_s, _), (replied_s, reply) = history[place : place + 2]
        while (due_s := compactor.keep_warm_at_s) is not None and due_s < asked_s:
            clock.now_s = due_s
            compactor.kept_warm()
            refreshes_s.append(due_s - Clock.now_s)
        clock.now_s, whole = asked_s, [SYSTEM, *(message for _, message in history[: place + 1])]
        sent = compactor.compact(whole if passes_whole or not place else [*sent, *whole[-2:]])
        assert sent[0] is SYSTEM
        check_anthropic(sent[1:])
        prompts.append([text_of(part.as_block()) for part in decode(sent[1:]) if part.text not in ADDED_LIVE])
        if place % 14 == 12:
            state = json.loads(json.dumps(compactor.state()))
            compactor = Compactor(name, model=MODEL, summarise=summarise, state=state, **options)
        clock.now_s = replied_s
        compactor.observe(None, reply=reply)
    return prompts, refreshes_s


def check_same(name, seed, requests, passes_whole):
    history = timed_history(seed, requests)
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # What only a live agent adds has tests of its own, and would shift every size here by a few tokens.
        patch.setattr(Context, "save", lambda self, block, folder="": "saved.txt")
        patch.setattr("simulator.live.host.SessionFacts", lambda is_live, **facts: SessionFacts(**facts))
        patch.setattr(LiveHost, "with_file", lambda self, block: block.text)
        patch.setattr("simulator.live.conversation.apply_safeguards", lambda conversation: None)
        prompts, refreshes_s = lived(name, history, Path(folder), passes_whole=passes_whole)
        expected, expected_refreshes_s = replayed(name, history, Path(folder))
    for number, pair in enumerate(zip(prompts, expected, strict=True)):
        assert pair[0] == pair[1], f"request {number}"
    assert refreshes_s == pytest.approx(expected_refreshes_s)


@pytest.mark.parametrize(("name", "passes_whole"), [("adaptive", True), ("default", False), ("opencode", True)])
def test_live_and_replay_send_the_same_prompts(name, passes_whole):
    check_same(name, 0, 30, passes_whole)


@pytest.mark.slow
@pytest.mark.parametrize("name", ELIGIBLE)
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6), requests=st.integers(25, 60), passes_whole=st.booleans())
def test_they_do_so_for_every_built_in_on_any_history(name, seed, requests, passes_whole):
    check_same(name, seed, requests, passes_whole)
