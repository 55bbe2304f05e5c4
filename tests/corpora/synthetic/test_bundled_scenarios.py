"""Each bundled scenario shows what its name says."""

from functools import cache

import pytest
from support import play

import simulator
from corpora.scenarios import FOLDER
from simulator import PERSISTED, Kind
from strategies.default import Default


@cache
def sessions(name):
    return list(simulator.load(FOLDER / f"{name}.toml"))


def played(name, strategy="default", **params):
    return play(sessions(name)[0], strategy, {key.replace("__", "."): value for key, value in params.items()})


def summaries(replay):
    return [row for row in replay.compactions if row.summarised and row.ok]


def facts(replay):
    return [row.met for row in replay.needs if row.kind == "fact"]


def main_turns(replay):
    return [row for row in replay.turns if row.agent_id is None]


@pytest.mark.parametrize(("name", "ttl_s"), [("everyday-5m", 300), ("everyday-1h", 3600)])
def test_everyday(name, ttl_s):
    replays = [play(session) for session in sessions(name)]
    turns = [row for replay in replays for row in replay.turns]
    assert {session.conversations[0].steps[0].ttl_s for session in sessions(name)} == {ttl_s}
    assert 0.93 < sum(row.cache_read_tokens for row in turns) / sum(row.prompt_tokens for row in turns) < 0.99
    assert {bool(summaries(replay)) for replay in replays} == {True, False}
    assert not any(row.overflow for row in turns)


def test_huge_logs():
    kept, raw = played("huge-logs"), played("huge-logs", "none")
    assert raw.turns[1].overflow and not any(row.overflow for row in kept.turns)
    assert kept.prompts[1][-1].label == PERSISTED


def test_idle_gaps():
    """Of the pauses of 4, 10, 50 and 90 minutes and a night, four outlast 5 minutes and two an hour."""
    (session,) = sessions("idle-gaps")
    after_pauses = (20, 32, 44, 56, 76)
    for ttl, expired in (("5m", [False, True, True, True, True]), ("1h", [False, False, False, True, True])):
        turns = main_turns(play(session, "none", ttl=ttl))
        assert [turns[index].miss_cause == "expired" for index in after_pauses] == expired
    assert [row.index for row in played("idle-gaps").compactions if row.stage == "microcompact"] == [56, 76]


def test_long_refactor():
    replay = played("long-refactor")
    assert len(summaries(replay)) >= 2
    assert facts(replay) == [True]
    assert not all(row.met for row in replay.needs)


def test_a_focus_keeps_one_finding_and_standing_instructions_the_other():
    replay = played("manual-compaction")
    assert [row.trigger for row in summaries(replay)] == ["manual", "manual"]
    assert facts(replay) == [True, False]
    assert facts(played("manual-compaction", auto_compact__instructions="Keep the bucket's limits.")) == [True, True]


def test_without_its_focus_both_findings_are_lost(tmp_path):
    text = (FOLDER / "manual-compaction.toml").read_text()
    (tmp_path / "plain.toml").write_text(text.replace('"Keep what we learned about the gateway."', "true"))
    assert facts(play(next(iter(simulator.load(tmp_path))))) == [False, False]


def test_million_window():
    replay = played("million-window")
    assert replay.window_tokens == 1_000_000 and not summaries(replay)
    assert max(row.prompt_tokens for row in replay.turns) > 300_000
    assert len(summaries(play(sessions("million-window")[0], window=200_000))) >= 2


def test_parallel_rounds():
    steps = sessions("parallel-rounds")[0].conversations[0].steps
    assert max(len(step.results) for step in steps) >= 15
    # Eight results of 214k characters together, each under its own limit: persisting the largest is enough.
    results = played("parallel-rounds", auto_compact__enabled=False, reactive__enabled=False).prompts[15][-8:]
    assert [result.label == PERSISTED for result in results] == [False, False, True] + [False] * 5


def test_resume():
    frozen, thawed = main_turns(played("resume")), main_turns(played("resume", budget__frozen=False))
    assert (frozen[27].miss_cause, thawed[27].miss_cause) == (None, "edit")
    assert [frozen[index].miss_cause for index in (67, 77)] == ["prefix", "model"]


def test_skills_and_plan():
    replay = played("skills-and-plan")
    labels = {block.label for block in replay.prompts[-1]}
    assert labels >= {f"restored:{what}" for what in ("file", "skill", "plan", "todo", "notice")}
    assert facts(replay) == [True, True]
    assert facts(played("skills-and-plan", restore__enabled=False)) == [False, False]


def test_subagents():
    replay = played("subagents")
    first, second, background = ([row for row in replay.turns if row.agent_id == f"agent-{n}"] for n in (1, 2, 3))
    parent = main_turns(replay)
    assert first[0].start_s == second[0].start_s and first[0].model == "claude-haiku-4-5"
    assert parent[1].start_s > second[-1].start_s and parent[2].start_s < background[-1].start_s
    assert [row.agent_id for row in summaries(replay)] == ["agent-2"]


def test_thrash():
    replay = played("thrash")
    (breaker,) = (row for row in replay.compactions if row.gave_up)
    assert breaker.reason == "the context keeps refilling"
    assert any(row.trigger == "overflow" and row.index >= breaker.index for row in summaries(replay))


def test_pasted_documents():
    replay = played("pasted-documents")
    before = replay.prompts[summaries(replay)[0].index - 1]
    assert sum(block.tokens for block in before if block.kind is Kind.USER) > 0.8 * sum(b.tokens for b in before)


def test_every_stage_of_default_acts_somewhere():
    def session_start(event):
        return "Branch: main"

    params = {"hooks.functions": [session_start]}
    replays = [play(sessions(name)[0], "default", params) for name in ("huge-logs", "idle-gaps", "thrash")]
    noting = played("skills-and-plan", auto_compact__session_memory=True)
    acted = {row.stage for replay in replays for row in replay.compactions}
    acted |= {row.stage for row in noting.requests if row.kind == "summary"}
    assert acted == {name for name, stage in Default().parts().items() if getattr(stage, "enabled", True)}
    assert any(block.label == "session_memory" for block in noting.prompts[-1])
    assert any(row.cache_edit for row in played("idle-gaps", microcompact__cached=True).compactions)
