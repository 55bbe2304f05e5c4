"""Habits on Opus 4.7, which costs $5 a million tokens in, $0.50 read and $6.25 written, at 2.2 bytes a token."""

import json

import pytest
from support.claude_files import Transcript, use
from support.toy_client import MODEL, write_sessions

import simulator

COPIES = 12
SKILLS = "".join(f"- {name}: {'Helps with a task. ' * 200}\n" for name in ("brew", "deploy", "kit:lint"))


def habits(folder, **options):
    return {habit.name: habit for habit in simulator.advise(folder, jobs=1, **options).habits}


def record(folder, rounds, *, opening=(), version="2.1.200", first_tokens=20_000):
    """Twelve equal sessions. Each round is a call, its result, and perhaps a pause before it."""
    session, cached, prompt = Transcript("COPY", version=version).user(), 0, first_tokens
    for attachment in opening:
        session.add("attachment", attachment=attachment)
    for number, (name, arguments, result, *pause_s) in enumerate([*rounds, ("Bash", {}, "ok")]):
        if pause_s:
            session.user("Now something else.", after_s=pause_s[0])
            cached = 0
        usage = (0, cached, prompt - cached, 50)
        session.assistant(f"COPY-{number}", use(f"c{number}", name, **arguments), usage, model=MODEL, stop="tool_use")
        session.result(f"c{number}", result)
        cached, prompt = prompt, prompt + 50 + max(round(len(result) / 2.2), 20)
    text = session.write(folder / "s0.jsonl").read_text()
    for number in range(COPIES):
        (folder / f"s{number}.jsonl").write_text(text.replace("COPY", f"s{number}"))
    return folder


def test_unused_built_in_tools_are_priced_by_their_measured_size(tmp_path):
    write_sessions(tmp_path, COPIES, 8)
    habit = habits(tmp_path)["unused parts"]
    tokens = (5805 + 4741 + 2624 + 2005) / 2.2
    assert habit.saving_usd == pytest.approx(COPIES * tokens * (6.25 + 7 * 0.5) / 1e6, rel=0.001)
    assert (habit.missed_rate, "measured" in habit.assumption) == (0, True)
    (lines,) = habit.files.values()
    assert json.loads(lines) == {
        "permissions": {"deny": ["ListAgents", "ReportFindings", "ScheduleWakeup", "Workflow"]}
    }


def test_a_few_sessions_do_not_show_that_a_tool_is_never_used(tmp_path):
    write_sessions(tmp_path, 2, 8)
    found = simulator.advise(tmp_path, jobs=1)
    assert (found.habits, "habits, which look cheaper: unused parts" in found.text) == ([], True)


def test_only_the_skills_and_servers_that_were_never_called_are_named(tmp_path):
    opening = [
        {"type": "skill_listing", "content": SKILLS},
        {"type": "deferred_tools_delta", "addedNames": ["mcp__my_stock__count", "mcp__mail__send", "mcp__maps__find"]},
        {
            "type": "mcp_instructions_delta",
            "addedBlocks": ["## my stock\nAsk me.\n## Hints\nOften.", "## mail\nWrite."],
        },
    ]
    rounds = [("Skill", {"skill": "deploy"}, "ok"), ("mcp__mail__send", {}, "ok")] * 5
    habit = habits(record(tmp_path, rounds, opening=opening))["unused parts"]
    assert json.loads(habit.files["~/.claude/settings.json"]) == {
        "deniedMcpServers": [{"serverName": "my stock"}],
        "skillOverrides": {"brew": "user-invocable-only"},
        "permissions": {"deny": ["mcp__maps"]},
    }
    assert habit.saving_usd == pytest.approx(COPIES * len(SKILLS) / 3 / 2.2 * (6.25 + 10 * 0.5) / 1e6, rel=0.05)
    assert habit.assumption == ""


@pytest.mark.slow
def test_a_limit_on_output_is_advised_only_if_it_saves_after_fetching_what_it_cut(tmp_path):
    def line(number):
        return f"limit_of_stage_{number} = compute_the_limit(stage_{number}, margin_{number})"

    log, idle = "\n".join(map(line, range(400))), [("Bash", {}, "ok")] * 10
    found = habits(record(tmp_path / "unread", [("Bash", {"command": "make"}, log), *idle]))
    cut_tokens = (len(log) - 2100) / 2.2
    assert found["shell output"].saving_usd == pytest.approx(COPIES * cut_tokens * (6.25 + 10 * 0.5) / 1e6, rel=0.02)

    edits = [("Edit", {"file_path": "/a.py", "old_string": line(n), "new_string": "pass"}, "ok") for n in (390, 395)]
    needed = record(tmp_path / "needed", [("Bash", {"command": "cat /a.py"}, log), *edits, *idle])
    found = simulator.advise(needed, jobs=1, max_missed=1)
    (tried,) = (one for one in found.advice[0].tried if one.lever == "shell output")
    assert (found.habits, tried.verdict, tried.saving_usd < 0) == ([], "not cheaper", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first_tokens", "pause_s", "is_advised"), [(50_000, 86_400, True), (50_000, 1800, False), (20_000, 86_400, False)]
)
def test_only_a_long_break_at_a_large_context_calls_for_a_fresh_start(tmp_path, first_tokens, pause_s, is_advised):
    reads = [("Grep", {"pattern": str(n)}, f"match {n}\n" * 2000) for n in range(8)]
    rounds = [*reads, ("Bash", {}, "ok"), ("Bash", {}, "ok", pause_s), *[("Bash", {}, "ok")] * 4]
    habit = habits(record(tmp_path, rounds, first_tokens=first_tokens), max_missed=1).get("long break")
    assert (habit is not None) == is_advised
    if habit:
        # The old history is neither written after the break, nor read by the five requests that follow. The last
        # result before the break was never read, so one more request fetches it again, and reads the prefix.
        assert habit.saving_usd == pytest.approx(
            COPIES * (8 * (16_000 / 2.2 + 50) * (6.25 + 5 * 0.5) - 50_000 * 0.5) / 1e6, rel=0.02
        )


@pytest.mark.slow
def test_a_cheaper_subagent_is_priced_at_its_rates_and_all_habits_are_replayed_together(tmp_path, cli):
    write_sessions(folder := tmp_path / "in", COPIES, 8)
    agent = Transcript("s0", name="a", version="2.1.358", isSidechain=True, agentId="a").user()
    agent.assistant("ma", usage=(0, 0, 10_000, 100), model=MODEL).write(folder / "s0/subagents/agent-a.jsonl")
    found = simulator.advise(folder, jobs=1)
    (one,), by_name = found.advice, {habit.name: habit for habit in found.habits}
    assert by_name["subagents"].saving_usd == pytest.approx((10_000 * (6.25 - 1.25) + 100 * (25 - 5)) / 1e6)
    assert "same work" in found.text
    assert found.total_saving_usd == pytest.approx(sum(habit.saving_usd for habit in found.habits))
    merged = json.loads(one.together_files["~/.claude/settings.json"])
    assert (merged["env"], len(merged["permissions"]["deny"])) == (by_name["subagents"].settings, 4)
    for part in (*found.habits, one.together):
        (run,) = json.loads(cli(folder, *part.reproduce, "--json", "--jobs", 1).out)
        assert one.simulated_usd - run["cost_usd"] == pytest.approx(part.saving_usd)


def test_a_habit_does_not_change_the_threshold_that_a_session_is_taken_to_have(tmp_path):
    write_sessions(tmp_path, 1, 16, threshold=100_000)
    runs = (
        simulator.run(tmp_path, "client", params={"setting.without": parts}, jobs=1)
        for parts in ([], ["tool:Workflow"])
    )
    plain_tokens, habit_tokens = (run.requests["trigger_tokens"].max() for run in runs)
    assert habit_tokens == plain_tokens == pytest.approx(100_000, abs=8000)  # One request.
