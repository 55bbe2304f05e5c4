"""The unrecorded cache events: each is inferred from earlier requests, and none from the request's own read."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.claude_files import Transcript, use

import simulator
from simulator import PrefixChange, Rewind, SideRequest, ThinkingSwitch

REPLY_TOKENS = 50
READS = {"miss": -10_000, "hit": 0, "reply": REPLY_TOKENS}
"""Against the previous prompt."""


def chat(outcomes, version="2.1.30", *, before=lambda transcript, n: None, model="claude-opus-4-6", **shared):
    """A first turn, and one more for each outcome."""
    transcript = Transcript(version=version, **shared)
    for n, outcome in enumerate([None, *outcomes]):
        fields = before(transcript, n) or {}
        read = 9900 + 100 * n + READS[outcome] if outcome else 0
        transcript.user().assistant(f"m{n}", usage=(0, read, 10_000 + 100 * n - read, 20), **{"model": model} | fields)
    return transcript


def inferred(folder, transcript, kind):
    (session,) = simulator.load(transcript.write(folder / "s.jsonl"))
    steps = session.conversations[0].steps[1:]
    return [next((event for event in step.events if isinstance(event, kind)), None) for step in steps]


def restart(transcript, n):
    if n:
        transcript.user("<command-name>/exit</command-name>")


NOTHING, REFRESH, WRITE = None, SideRequest(), SideRequest(caches_reply=True)


@pytest.mark.parametrize(
    ("version", "shared", "outcomes", "expected"),
    [
        ("2.1.30", {}, "reply reply hit hit hit", [REFRESH, WRITE, WRITE, WRITE, NOTHING]),
        ("2.1.30", {}, "hit reply miss hit", [REFRESH, NOTHING, WRITE, WRITE]),
        ("2.1.120", {}, "hit hit", [REFRESH, REFRESH]),
        ("2.1.200", {}, "reply reply hit", [REFRESH, REFRESH, WRITE]),
        ("2.1.120", {"entrypoint": "sdk-cli"}, "hit", [NOTHING]),
        ("2.0.10", {}, "hit", [NOTHING]),
    ],
)
def test_the_request_after_a_turn(tmp_path, version, shared, outcomes, expected):
    assert inferred(tmp_path, chat(outcomes.split(), version, **shared), SideRequest) == expected


def test_a_restart_stops_changing_the_prefix_once_one_has_kept_it(tmp_path):
    found = inferred(tmp_path, chat(["miss", "hit", "hit", "miss", "miss"], before=restart), PrefixChange)
    assert [event is not None for event in found] == [True, True, False, False, True]


@pytest.mark.parametrize(
    ("model", "outcomes", "expected"),
    [
        ("claude-opus-4-8", ["miss", "miss", "miss"], ["effort low", "", "effort low"]),
        ("claude-opus-4-8", ["hit", "hit", "hit"], ["effort low", None, None]),
        ("claude-opus-5-5", ["miss", "miss", "miss"], [None, None, None]),
    ],
)
def test_a_change_of_effort(tmp_path, model, outcomes, expected):
    transcript = chat(outcomes, "2.1.300", model=model, before=lambda _, n: {"effort": ("high", "low")[n % 2]})
    assert [event and event.setting for event in inferred(tmp_path, transcript, ThinkingSwitch)] == expected


def test_only_the_first_fast_request_loses_the_cache(tmp_path):
    transcript = chat(["miss"] * 3, "2.1.300")
    for record, speed in zip(transcript.records[1::2], ["standard", "fast", "standard", "fast"], strict=True):
        record["message"]["usage"]["speed"] = speed
    assert [event is not None for event in inferred(tmp_path, transcript, ThinkingSwitch)] == [True, False, False]


@pytest.mark.parametrize(("block", "switches"), [("Done.", True), ({"type": "thinking", "thinking": "Hm."}, False)])
def test_a_command_whose_reply_thinks_did_not_turn_thinking_off(tmp_path, block, switches):
    transcript = Transcript(version="2.1.30").user(thinkingMetadata={"maxThinkingTokens": 31_999}).assistant("a")
    transcript.user("<command-message>review</command-message>").assistant("b", block)
    assert (inferred(tmp_path, transcript, ThinkingSwitch) != [None]) is switches


@pytest.mark.parametrize(
    ("version", "found", "changes"), [("2.1.150", True, True), ("2.1.150", False, False), ("2.1.217", True, False)]
)
def test_loading_the_first_deferred_tool(tmp_path, version, found, changes):
    content = [{"type": "tool_reference", "tool_name": "WebFetch"}] if found else "No matching deferred tools found"
    transcript = Transcript(version=version).user().assistant("a", use("c", "ToolSearch")).result("c", content)
    assert (inferred(tmp_path, transcript.assistant("b"), PrefixChange) != [None]) is changes


@pytest.mark.parametrize(("last_tokens", "is_rewind"), [(5100, True), (9100, False)])
def test_a_stale_link_is_no_rewind_if_the_prompt_did_not_shrink(tmp_path, last_tokens, is_rewind):
    transcript = Transcript().user().assistant("a", usage=(0, 0, 5000, 5))
    transcript.user("word " * 2400).assistant("b", usage=(0, 0, 9000, 5))
    transcript.user(parentUuid="s-1").assistant("c", usage=(0, 0, last_tokens, 5))
    assert bool(inferred(tmp_path, transcript, Rewind)[1].block_ids) is is_rewind


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(list(READS)), st.sampled_from(["", "restart", "low"])), min_size=1, max_size=5)
)
def test_no_event_depends_on_the_read_of_its_own_request(tmp_path_factory, turns):
    def before(transcript, n):
        if n and turns[n - 1][1] == "restart":
            restart(transcript, n)
        return {"effort": "low" if n and turns[n - 1][1] == "low" else "high"}

    folder, found = tmp_path_factory.mktemp("blind"), []
    for last in READS:
        transcript = chat([*(outcome for outcome, _ in turns[:-1]), last], before=before)
        found.append([inferred(folder, transcript, kind) for kind in (SideRequest, PrefixChange, ThinkingSwitch)])
    assert found[0] == found[1] == found[2]


def predicted_reads(folder, transcript):
    requests = simulator.run(transcript.write(folder / "s.jsonl"), "recorded", blind=True, jobs=1).requests
    return requests.filter(kind="turn")["cache_read_tokens"].to_list()


@pytest.mark.parametrize(("version", "read"), [("2.1.17", 11_000), ("2.0.10", 10_000)])
def test_the_client_has_an_older_models_thinking_kept(tmp_path, version, read):
    model, thought = {"model": "claude-sonnet-4-5"}, {"type": "thinking", "thinking": "Hm. " * 600}
    transcript = Transcript(version=version).user().assistant("a", thought, (0, 0, 10_000, 900), **model)
    transcript.assistant("a", use("c"), (0, 0, 10_000, 900), **model).result("c")
    transcript.assistant("b", usage=(0, 10_000, 1000, 5), **model).user().assistant(
        "c", usage=(0, 0, 11_020, 5), **model
    )
    assert predicted_reads(tmp_path, transcript)[2] == read


def test_a_compaction_shows_where_the_system_prompt_ends_for_the_next_one(tmp_path):
    transcript = Transcript().user().assistant("a", usage=(0, 8000, 12_000, 5))
    for name in "bc":
        transcript.add("system", subtype="compact_boundary").user(f"Summary {name}.", isCompactSummary=True)
        transcript.assistant(name, usage=(0, 11_000, 10_000, 5))
    assert predicted_reads(tmp_path, transcript) == [8000, 8000, 11_000]


@pytest.mark.parametrize(("is_hourly", "expected"), [(True, [8000, 8000, 0, 8000]), (False, [8000, 0, 0, 8000])])
def test_an_expiry_shows_what_other_sessions_keep_warm_for_the_next_one(tmp_path, is_hourly, expected):
    transcript = Transcript()
    for n, read in enumerate([8000, 0, 8000, 8000]):
        write = 20_000 + 100 * n - read
        transcript.user(after_s=4000).assistant(f"m{n}", usage=(0, read, write, 5, write * is_hourly))
    assert predicted_reads(tmp_path, transcript) == expected


def test_a_reply_that_comes_hours_late_was_asked_for_late(tmp_path):
    transcript = Transcript().user().assistant("a", usage=(0, 0, 9000, 5))
    transcript.user().assistant("b", usage=(0, 0, 9100, 5), after_s=7200).user().assistant("c", usage=(0, 0, 9200, 5))
    assert predicted_reads(tmp_path, transcript) == [0, 0, 9100]
