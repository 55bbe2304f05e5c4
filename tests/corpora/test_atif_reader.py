import pytest
from support.format_support import at, prompts, recorded, session_of, usage_rows, write

from simulator import Role


def trajectory(*steps, name="agent", **fields):
    agent = {"name": name, "version": "1", "model_name": "claude-sonnet-4-6"}
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": agent, "steps": steps, **fields}


def user(text, **fields):
    return {"source": "user", "message": text, **fields}


def agent(text, prompt_tokens=None, calls=(), results=(), metrics=None, **fields):
    return {
        "source": "agent",
        "message": text,
        "metrics": prompt_tokens and {"prompt_tokens": prompt_tokens, "completion_tokens": 9, **(metrics or {})},
        "tool_calls": [{"tool_call_id": name, "function_name": name, "arguments": {}} for name in calls],
        "observation": {"results": results},
        **fields,
    }


@pytest.mark.parametrize("key", ["cache_creation_input_tokens", "cache_write_input_tokens"])
def test_the_prompt_includes_reads_and_writes_and_final_metrics_are_ignored(tmp_path, key):
    step = agent("Done", 3000, metrics={"cached_tokens": 2000, "extra": {key: 900}})
    document = trajectory(
        {"source": "system", "message": "Rules"}, user("Go"), step, final_metrics={"total_prompt_tokens": 9}
    )
    path = write(tmp_path / "trajectory.json", document)
    assert usage_rows(recorded(path)) == [("turn", 3000, 2000, 900, 9)]
    assert prompts(path) == [["Go"]]
    assert session_of(path).estimated


def test_a_converted_reply_is_one_request_without_the_converters_text(tmp_path):
    raw = {"tool_result_metadata": {"raw_tool_result": {"content": "seen"}}}
    steps = [
        user("Go", timestamp=at(0)),
        agent("Looking", 3000, timestamp=at(5)),
        agent("Executed Read Read", None, ["Read"], [{"content": "seen\n\n[metadata] x"}], extra=raw, timestamp=at(7)),
        agent("Executed Bash Bash", None, ["Bash"], [{"content": "ran"}], timestamp=at(405)),
        agent("Done", 3100, timestamp=at(410)),
        user("This session is being continued from a previous conversation.", timestamp=at(500)),
        agent("Again", 2000, timestamp=at(505)),
    ]
    path = write(tmp_path / "trajectory.json", trajectory(*steps, name="claude-code"))
    assert prompts(path) == [["Go"], ["Go", "Looking", "seen", "ran"], [steps[5]["message"]]]
    session = session_of(path)
    assert (session.conversations[0].steps[0].result_delays_s, session.window_tokens) == ((2, 400), 200_000)
    assert not session.estimated


def test_a_long_gap_between_steps_falls_before_the_request_that_ends_it(tmp_path):
    first = agent("Build", 3000, ["bash"], [{"content": "ok"}], timestamp=at(5))
    path = write(
        tmp_path / "t.json", trajectory(user("Go", timestamp=at(0)), first, agent("Done", 3100, timestamp=at(900)))
    )
    assert recorded(path).requests.select("start_s", "miss_cause").rows() == [(0, "first"), (892, "expired")]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([{"source_call_id": "b", "content": "B"}, {"content": "A"}], ["A", "B"]),
        ([{"content": "A"}, {"content": [{"type": "text", "text": "B"}]}], ["A", "B"]),
        ([{"content": "screen"}], ["", "screen"]),
    ],
)
def test_results_find_their_calls(tmp_path, results, expected):
    path = write(tmp_path / "t.json", trajectory(user("Go"), agent("", 3000, ["a", "b"], results)))
    assert [block.text for block in session_of(path).conversations[0].steps[0].results] == expected


def test_commands_in_the_message_are_a_call(tmp_path):
    step = agent('{"commands": [{"keystrokes": "cat a.py\\n"}]}', 3000, results=[{"content": "text"}])
    (result,) = session_of(write(tmp_path / "t.json", trajectory(user("Go"), step))).conversations[0].steps[0].results
    assert (result.role, result.path, result.text) == (Role.READ, "a.py", "text")


def test_a_marked_compaction_carries_its_summary(tmp_path):
    marker = {"context_management": {"type": "compaction", "boundary": "replace"}}
    step = {"source": "system", "message": "", "observation": {"results": [{"content": "Gist"}]}, "extra": marker}
    path = write(tmp_path / "t.json", trajectory(user("Go"), agent("1", 9000), step, user("More"), agent("2", 3000)))
    assert prompts(path)[1] == ["Gist", "More"]


def test_a_summariser_file_is_billed_once_as_the_summary_call(tmp_path):
    name = "trajectory.summarization-1-summary.json"
    results = [{"subagent_trajectory_ref": [{"trajectory_path": name}, {"trajectory_path": "missing.json"}]}]
    step = {"source": "system", "message": "Performed context summarization.", "observation": {"results": results}}
    steps = user("Task"), agent("1", 9000), step, user("Handoff"), agent("2", 3000)
    path = write(tmp_path / "trajectory.json", trajectory(*steps, name="terminus-2"))
    write(tmp_path / name, trajectory(agent("1", 9000, is_copied_context=True), user("Sum up"), agent("Gist", 9100)))
    for given in (path, tmp_path):
        assert [row[:2] for row in usage_rows(recorded(given))] == [("turn", 9000), ("summary", 9100), ("turn", 3000)]
    assert prompts(path)[1] == ["Handoff", "Task"]


def test_a_continuation_pays_only_for_its_own_steps(tmp_path):
    write(tmp_path / "trajectory.json", trajectory(user("Go"), agent("1", 2000)))
    copied = user("Go", is_copied_context=True), agent("1", 2000, is_copied_context=True)
    path = write(tmp_path / "trajectory.cont-1.json", trajectory(*copied, agent("2", 2100)))
    assert sorted(recorded(tmp_path).requests["prompt_tokens"]) == [2000, 2100]
    assert prompts(path) == [["Go", "1"]]


def test_embedded_trajectories_and_sidechains_are_subagents(tmp_path):
    child = trajectory(user("Look"), agent("Found", 1500), trajectory_id="child")
    result = {"source_call_id": "task", "content": "Found", "subagent_trajectory_ref": [{"trajectory_id": "child"}]}
    steps = user("Go"), agent("", 2000, ["task"], [result]), agent("Aside", 1700, extra={"is_sidechain": True})
    path = write(tmp_path / "t.json", trajectory(*steps, agent("Done", 2100), subagent_trajectories=[child]))
    rows = recorded(path).requests.select("agent_id", "prompt_tokens").sort("prompt_tokens").rows()
    assert rows == [("child", 1500), ("sidechain", 1700), (None, 2000), (None, 2100)]


def test_a_step_of_several_requests_or_of_none_gives_no_prompt_size(tmp_path):
    steps = user("Go"), agent("1", 2000), agent("2", 90_000, llm_call_count=30), agent("3", llm_call_count=0)
    requests = recorded(write(tmp_path / "t.json", trajectory(*steps))).requests
    assert requests["recorded_prompt_tokens"].to_list() == [2000, None]


@pytest.mark.parametrize(("name", "prompt_tokens"), [("pi", 3000), ("opencode", 3900)])
def test_only_opencodes_converter_leaves_writes_out_of_the_prompt(tmp_path, name, prompt_tokens):
    step = agent("Done", 3000, metrics={"cached_tokens": 2000, "extra": {"cache_write_tokens": 900}})
    path = write(tmp_path / "trajectory.json", trajectory(user("Go"), step, name=name))
    assert usage_rows(recorded(path)) == [("turn", prompt_tokens, 2000, 900, 9)]
    assert session_of(path).client == name


def test_totals_beyond_the_steps_are_reported(tmp_path):
    totals = {"total_prompt_tokens": 9000, "total_cost_usd": 0.5}
    session = session_of(write(tmp_path / "t.json", trajectory(user("Go"), agent("Done", 3000), final_metrics=totals)))
    assert (session.logged_cost_usd, len(session.notes)) == (0.5, 1)
