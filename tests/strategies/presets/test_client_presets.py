"""The presets of real clients, their settings, and `client`. Expected sizes are those observed against a mock."""

import json
from types import SimpleNamespace

import pytest
from support import Script, call, play

from simulator import InForce, Kind, RecordedCompaction, Role, SummaryReply, UsageError
from strategies.clients.evidence import Check, threshold_shown
from strategies.presets.claude_code import ClaudeCode
from strategies.presets.codex import Codex
from strategies.presets.gemini_cli import GeminiCli
from strategies.presets.opencode import OpenCode
from strategies.presets.pi import Pi

OPUS = "claude-opus-4-6"


def of_client(script, client):
    session = script.session()
    session.client = client
    return session


def reading(model, window, rounds, tokens, version=None):
    script = Script(10_000, model=model, window=window).user(tokens=1000)
    for number in range(rounds):
        read = call(f"file {number}\n" * 50, tokens - 50, role=Role.READ, path=f"/src/{number}.py")
        script.tools(read, client_version=version)
    return script.reply(client_version=version)


def summaries(played):
    return [row for row in played.requests if row.kind == "summary"]


@pytest.mark.parametrize(
    ("model", "window", "version", "trigger_tokens"),
    [
        ("claude-opus-5-6", 1_000_000, "2.1.358", 367_000),
        ("claude-opus-5-6", 1_000_000, None, 367_000),
        ("claude-opus-5-6", 200_000, "2.1.358", 167_000),
        (OPUS, 200_000, "2.1.358", 167_000),
        (OPUS, 1_000_000, "2.1.358", None),
        ("claude-sonnet-4-5", 200_000, "2.1.358", None),
        ("claude-opus-4-7", 1_000_000, "2.1.136", 967_000),
        ("claude-opus-4-5", 200_000, "2.1.29", 167_000),
        ("claude-opus-4-5", 200_000, "2.0.76", 155_000),
    ],
)
def test_claude_code_has_the_trigger_of_its_model_and_version(model, window, version, trigger_tokens):
    played = play(of_client(reading(model, window, 1, 100, version), "claude-code"), "claude-code")
    assert played.turns[-1].trigger_tokens == trigger_tokens


def test_another_clients_version_is_not_taken_for_claude_codes():
    played = play(of_client(reading(OPUS, 200_000, 1, 100, "0.118.0"), "codex"), "claude-code")
    assert played.turns[-1].trigger_tokens == 167_000


def test_todays_claude_code_keeps_the_newest_round_and_only_names_files():
    played = play(of_client(reading(OPUS, 200_000, 8, 20_000, "2.1.358"), "claude-code"), "claude-code")
    kept = played.prompts[-1]
    assert [block.path for block in kept if block.kind is Kind.TOOL_RESULT] == ["/src/7.py"]
    assert [block.text.split()[0] for block in kept if block.label] == [f"/src/{n}.py" for n in (6, 5, 4, 3)]
    # Six rounds are read. The seventh call is written, and its result and 5,500 bytes of instructions are uncached.
    (summary,) = summaries(played)
    assert (summary.cache_read_tokens, summary.cache_write_tokens, summary.uncached_tokens) == (131_000, 50, 21_783)


def test_todays_claude_code_lists_its_skills_again():
    script = Script().user("One skill.", 3000, kind=Kind.ATTACHMENT, label="skill_listing").user()
    played = play(script.tools(call(tokens=160_000)).tools(call(tokens=9000)).reply(), "claude-code")
    assert [(block.text, block.tokens) for block in played.prompts[-1] if block.label] == [("One skill.", 3000)]


def test_earlier_claude_code_keeps_no_round_and_restores_files():
    played = play(of_client(reading(OPUS, 200_000, 8, 20_000, "2.1.50"), "claude-code"), "claude-code")
    assert [block.label for block in played.prompts[-1]] == ["", *["restored:file"] * 5]


def test_claude_code_without_a_trigger_compacts_when_refused():
    played = play(reading("claude-sonnet-4-5", 200_000, 10, 20_000), "claude-code")
    assert [action.trigger for action in played.compactions if action.summarised] == ["overflow"]


@pytest.mark.parametrize("preset", ["claude-code", "opencode", "pi"])
def test_the_lifetime_is_a_parameter(preset):
    played = play(Script(10_000).user().reply().user(after_s=2400).reply(), preset, {"cache.ttl": "1h"})
    assert [(row.cache_read_tokens, row.cache_write_1h_tokens) for row in played.turns] == [(0, 10_100), (10_100, 200)]


@pytest.mark.parametrize(("client", "trigger_tokens"), [("codex", 244_800), ("pi", 232_560)])
def test_codex_works_from_the_whole_window_where_it_recorded_a_share(client, trigger_tokens):
    played = play(of_client(reading("gpt-5.5", 258_400, 1, 100), client), "codex")
    assert played.turns[0].trigger_tokens == trigger_tokens


@pytest.mark.parametrize(("counts", "calls"), [(True, 1), (False, 0)])
def test_codex_counts_reasoning_that_the_provider_has_dropped(counts, calls):
    script = Script(model="gpt-5.5").user().tools(call(tokens=150_000)).reply(thinking_tokens=30_000).user().reply()
    assert len(summaries(play(script, "codex", {"compact.counts_reasoning": counts}))) == calls


@pytest.mark.parametrize(("model", "is_warm"), [("gpt-5.5", False), ("gpt-6.3-astra", True)])
def test_codexs_local_call_is_warm_where_the_tools_are_history(model, is_warm):
    (summary,) = summaries(play(reading(model, 200_000, 9, 20_000), "codex", {"compact.remote": False}))
    assert (summary.cache_read_tokens > 150_000) == is_warm


def test_opencode_keeps_less_room_below_an_input_limit():
    assert play(reading("gpt-5.3-codex", 272_000, 1, 100), "opencode").turns[0].trigger_tokens == 252_000


def test_pi_keeps_the_end_of_shell_output_and_the_start_of_a_read():
    text = "".join(f"line {number}\n" for number in range(2500))
    played = play(Script().user().tools(call(text), call(text, role=Role.READ)).reply(), "pi")
    shell, read = (block.text.split("\n") for block in played.prompts[-1] if block.kind is Kind.TOOL_RESULT)
    assert (shell[1], shell[-1]) == ("line 500", "line 2499")
    assert (read[0], read[-2]) == ("line 0", "line 1999")


@pytest.mark.parametrize(
    ("prefix_tokens", "in_tool", "pause_s", "refreshes"),
    [
        # A miss costs $3.45 a million more than a hit, and a refresh $0.30: $0.05 is saved from 15,873 tokens.
        (15_000, True, 600, 0),
        (17_000, True, 600, 2),
        (17_000, True, 7200, 13),
        # With 15% of users back, $0.2175 a million is saved: from 229,885 tokens, and for half an hour.
        (220_000, False, 600, 0),
        (240_000, False, 7200, 6),
    ],
)
def test_pi_keeps_the_cache_warm_where_that_pays(prefix_tokens, in_tool, pause_s, refreshes):
    script = Script(prefix_tokens, window=1_000_000).user()
    script = script.tools(call(takes_s=pause_s)) if in_tool else script.reply().user(after_s=pause_s)
    played = play(script.reply(), "pi")
    assert sum(row.kind == "keep_warm" for row in played.requests) == refreshes
    assert bool(played.turns[-1].cache_read_tokens) == (refreshes == 2)


def test_gemini_collapses_old_results_but_spares_recent_reads():
    script = Script(model="gemini-3.1-pro-preview", window=1_000_000).user()
    for arguments in [None] * 3 + [{"command": "cat a.py"}] * 7:
        script.tools(call("x" * 30_000, role=Role.READ, arguments=arguments))
    played = play(script.reply(), "gemini-cli", {"masking.enabled": False})
    before, after = ([len(b.text) > 3000 for b in one if b.kind is Kind.TOOL_RESULT] for one in played.prompts[-2:])
    assert before == [True] * 9  # The newest is still arriving, and eight are under 256 KiB.
    assert after == [False, True, True, False, False, False, True, True, True, True]


@pytest.mark.parametrize(("repeats", "compacted_before"), [(True, [3, 4, 5]), (False, [3])])
def test_gemini_summarises_its_own_summary_while_one_turn_stays_full(repeats, compacted_before):
    script = Script(model="gemini-3.1-pro-preview").user("x" * 30_000, 8000).reply().user()
    for tokens in (60_000, 100, 100, 100):
        script.tools(call("y" * 20_000, tokens))
    lengths = iter(range(9000, 0, -100))
    shorter_each_time = SimpleNamespace(summarise=lambda request: SummaryReply("s" * next(lengths)))
    params = {"compact.threshold": "50k", "compact.repeats": repeats}
    played = play(script.reply(), "gemini-cli", params, summariser=shorter_each_time)
    assert sorted({row.index for row in summaries(played)}) == compacted_before


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ([(90, 80, False)], ("unseen", 167)),
        ([(160, 150, False), (170, 160, True)], ("factory", 167)),
        ([(158, 150, False), (164, 158, True)], ("factory", 167)),
        ([(174, 160, False), (180, 174, True)], ("factory", 167)),
        ([(116, 110, False), (127, 116, True), (113, 100, False), (122, 113, True)], ("changed", 120)),
        ([(195, 190, False)], ("raised", 195)),
        ([(60, 50, True), (150, 140, False)], ("unseen", 167)),
    ],
)
def test_the_threshold_that_a_session_shows(checks, expected):
    checks = [Check(1000 * tokens, 1000 * sure, compacted) for tokens, sure, compacted in checks]
    assert threshold_shown(checks, 167_000, 0.03) == (expected[0], 1000 * expected[1])


def recorded(prompts, client, trigger="auto"):
    """Rounds of 20,000 tokens. A prompt smaller than the last follows a compaction."""
    script = Script(10_000, model=OPUS).user()
    for previous, tokens in zip([0, *prompts], prompts, strict=False):
        if tokens < previous:
            script.event(RecordedCompaction(trigger=trigger))
        script.tools(call(tokens=19_950, role=Role.READ))
    session = of_client(script, client)
    for step, tokens in zip(session.conversations[0].steps, prompts, strict=True):
        step.prompt_tokens = tokens
    return session


EARLY = [10_100, 30_100, 50_100, 70_100, 90_100, 15_000]


def test_client_follows_the_threshold_in_force():
    played = play(recorded(EARLY, "claude-code"), "client")
    assert (played.turns[0].trigger_tokens, [row.index for row in summaries(played)]) == (100_000, [5])


def test_a_manual_compaction_says_nothing_of_the_threshold():
    assert ClaudeCode.client_controls.in_force(recorded(EARLY, "claude-code", "manual")).evidence == "unseen"


def test_client_does_not_compact_where_compaction_was_off():
    session = recorded([*range(10_100, 200_000, 20_000), 199_000], "claude-code")
    assert [row.index for row in summaries(play(session, "claude-code"))] == [8]
    assert [row.index for row in summaries(play(session, "client"))] == [10]  # On the overflow alone.


def test_client_is_recorded_without_a_preset():
    one, other = (
        [row.cost_usd for row in play(recorded(EARLY, None), name).requests] for name in ("client", "recorded")
    )
    assert one == other


def seen(*models, evidence="unseen"):
    return [InForce(evidence, None, None, 0, None, {}, models)]


@pytest.mark.parametrize(
    ("threshold_tokens", "evidence", "window", "percent", "reproduced_tokens"),
    [
        (120_000, "unseen", "153000", None, 120_000),
        (67_000, "factory", "100000", None, 67_000),
        (40_500, "unseen", "100000", "50", 40_000),
        (120_000, "changed", "153000", "100", 120_000),
    ],
)
def test_claude_codes_setting(monkeypatch, threshold_tokens, evidence, window, percent, reproduced_tokens):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "/elsewhere")
    setting = ClaudeCode.client_controls.setting(threshold_tokens, None, seen(evidence=evidence))
    assert setting.values["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] == window
    assert setting.values.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE") == percent
    assert json.loads(setting.files["/elsewhere/settings.json"]) == {"env": setting.values}
    assert setting.parameters == {"setting.threshold": reproduced_tokens}


def test_a_setting_by_model_leaves_out_those_that_compact_sooner_anyway():
    models = seen(("anthropic", "claude-haiku-4-5", 200_000), (None, "claude-opus-5-5", 1_000_000))
    assert Pi.client_controls.setting(300_000, None, models).values == {
        "compaction.modelOverrides.anthropic/claude-opus-5-5.reserveTokens": "700000"
    }
    (lines,) = OpenCode.client_controls.setting(300_000, None, models).files.values()
    limit = {"context": 332_000, "input": 320_000, "output": 64_000}
    assert json.loads(lines) == {"provider": {"anthropic": {"models": {"claude-opus-5-5": {"limit": limit}}}}}
    assert Pi.client_controls.highest_threshold_tokens(models) == 983_616


def test_a_lifetime_that_a_client_cannot_ask_for_is_refused():
    with pytest.raises(UsageError, match="Codex has no setting"):
        Codex.client_controls.setting(None, "1h")


@pytest.mark.parametrize(
    ("preset", "params", "expected"),
    [
        (Codex, {"compact.threshold": "120k"}, "model_auto_compact_token_limit=120000"),
        (GeminiCli, {"compact.threshold": 104_858}, "model.compressionThreshold=0.1"),
        (ClaudeCode, {"cache.ttl": "1h"}, "CLAUDE_CODE_PROMPT_CACHE_TTL=1h"),
        (ClaudeCode, {}, None),
        (Codex, {"compact.threshold": "120k", "clip.limit": 10}, None),
    ],
)
def test_a_sweep_is_told_the_setting(preset, params, expected):
    setting = preset().with_parameters(params).client_setting(200_000)
    assert (setting and " ".join(map("=".join, setting.values.items()))) == expected
