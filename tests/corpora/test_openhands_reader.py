import json

import pytest
from support import play
from support.format_writers import (
    MODEL,
    generate,
    iso,
    only_session,
    openhands,
    openhands_sdk,
    read,
    replay,
    steps_of,
    write,
)

from simulator import Usage

ROUNDS = generate(1, 4)


def texts(prompt):
    return [block.text for block in prompt if block.text and block.kind != "tool_call"]


def test_one_file_for_each_event_with_cached_pages(tmp_path):
    events = openhands(generate(1, 12))
    for event in events:
        write(tmp_path / "abc" / "events" / f"{event['id']}.json", event)
    write(tmp_path / "abc" / "event_cache" / "0-5.json", events[:5])
    session = only_session(tmp_path / "abc")
    assert session.id == "abc"
    exported = only_session(write(tmp_path / "export.json", events))
    for step in (*session.conversations[0].steps, *exported.conversations[0].steps):
        step.request_id = None  # Where none was recorded, it comes from the files' digest.
    assert session.conversations == exported.conversations


def test_a_damaged_event_file_costs_only_itself(tmp_path):
    for event in openhands(ROUNDS):
        write(tmp_path / "events" / f"{event['id']}.json", event)
    cut = tmp_path / "events" / "2.json"
    cut.write_bytes(cut.read_bytes()[:-30])
    (session,), skips = read(tmp_path)
    assert (len(session.conversations[0].steps), [skip.source for skip in skips]) == (4, ["events/2.json"])


def test_evaluation_output_has_a_session_on_each_line(tmp_path):
    runs = [json.dumps({"instance_id": f"task-{seed}", "history": openhands(generate(seed))}) for seed in (1, 2)]
    assert [session.id for session in read(write(tmp_path / "output.jsonl", "\n".join(runs)))[0]] == [
        "task-1",
        "task-2",
    ]


def test_prompt_tokens_include_cache_reads_and_writes(tmp_path):
    events = openhands(ROUNDS)
    usage = {"prompt_tokens": 1000, "completion_tokens": 9, "cache_read_input_tokens": 700}
    events[1]["tool_call_metadata"]["model_response"]["usage"] = usage | {"cache_creation_input_tokens": 200}
    assert steps_of(write(tmp_path / "run.json", events))[0].usage == Usage(100, 700, 200, 9)


@pytest.mark.parametrize(
    "forgotten",
    [{"forgotten_event_ids": [1, 2, 3, 4]}, {"forgotten_events_start_id": 1, "forgotten_events_end_id": 4}],
)
def test_a_condensation_forgets_the_events_that_it_names(forgotten, tmp_path):
    events = openhands(ROUNDS)
    total = events[1]["llm_metrics"]["accumulated_token_usage"]
    paid = total | {"prompt_tokens": total["prompt_tokens"] + 800, "completion_tokens": total["completion_tokens"] + 60}
    condensation = {"id": 99, "timestamp": iso(ROUNDS[1].start_s), "source": "agent", "action": "condensation"}
    condensation |= {"args": forgotten | {"summary": "So far"}, "llm_metrics": {"accumulated_token_usage": paid}}
    played = play(only_session(write(tmp_path / "run.json", [*events[:5], condensation, *events[5:]])), "recorded")
    assert texts(played.prompts[1]) == ["So far", ROUNDS[0].user]
    assert [(row.prompt_tokens, row.output_tokens) for row in played.requests if row.kind == "summary"] == [(800, 60)]


def test_an_sdk_folder_takes_usage_from_its_state_file(tmp_path):
    events = [event for event in openhands_sdk(ROUNDS) if event.get("key") != "stats"]
    condensation = {"id": "c", "timestamp": iso(ROUNDS[1].start_s), "source": "environment", "kind": "Condensation"}
    # Naming one result of the first round forgets its call too.
    events.insert(5, condensation | {"forgotten_event_ids": [events[3]["id"]], "summary": "So far"})
    events[5]["llm_response_id"] = "summary"
    for number, event in enumerate(events):
        write(tmp_path / "abc" / "events" / f"event-{number:05}-{event['id']}.json", event)
    used = [
        {"response_id": one.id, "prompt_tokens": 1000 + number, "cache_read_tokens": 700, "cache_write_tokens": 200}
        for number, one in enumerate(ROUNDS)
    ]
    accounts = {
        "agent": {"model_name": MODEL, "token_usages": used},
        "condenser": {"model_name": "gpt-5", "token_usages": [{"response_id": "summary", "prompt_tokens": 400}]},
    }
    state = {"agent": {"llm": {"model": MODEL}}, "stats": {"usage_to_metrics": accounts}}
    session = only_session(write(tmp_path / "abc" / "base_state.json", state))
    assert [step.usage for step in session.conversations[0].steps] == [Usage(100 + n, 700, 200) for n in range(4)]
    played = play(session, "recorded")
    assert [(row.model, row.prompt_tokens) for row in played.requests if row.kind == "summary"] == [("gpt-5", 400)]
    assert {block.tool.call_id for block in played.prompts[1] if block.tool} == {ROUNDS[0].calls[1].id}


def test_a_malformed_total_is_reported_and_costs_no_request(tmp_path):
    events = openhands_sdk(ROUNDS)
    events[1]["value"] = {"usage_to_metrics": {"agent": {"accumulated_token_usage": {"prompt_tokens": "n/a"}}}}
    (session,), skips = read(write(tmp_path / "run.json", events))
    assert (len(session.conversations[0].steps), [skip.line for skip in skips]) == (len(ROUNDS), [2])


def test_a_request_that_left_no_event_is_billed_beside_the_conversation(tmp_path):
    events = openhands_sdk(ROUNDS)
    title = {"model_name": MODEL, "accumulated_token_usage": {"prompt_tokens": 300, "completion_tokens": 7}}
    events.append(events[1] | {"id": "title", "value": {"usage_to_metrics": {"title": title}}})
    requests = replay(write(tmp_path / "run.json", events)).requests
    assert requests.filter(kind="side")["prompt_tokens"].to_list() == [300]
    assert requests["prompt_tokens"].sum() == 300 + sum(one.usage.prompt_tokens for one in ROUNDS)
