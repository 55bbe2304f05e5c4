import gzip
import json

import pytest

from simulator import InputError, UsageError
from simulator.running.configuration import configure
from strategies.default import Default
from strategies.settings_file import read_settings

DOCUMENTED_DEFAULTS = {
    "toolResultBudget": {"maxResultSizeChars": 50000, "maxMessageAggregateChars": 200000, "previewBytes": 2048},
    "snip": {
        "enabled": True,
        "truncateToolOutputOverChars": 100,
        "keepFirstChars": 100,
        "mergeSimilarAssistantMessages": True,
    },
    "microCompact": {"enabled": True, "timeWindowMinutes": 60, "useCacheEdits": True},
    "contextCollapse": {"enabled": True, "segmentSizeTokens": 8000, "async": True},
    "autoCompact": {
        "enabled": True,
        "contextWindowTokens": 200000,
        "summaryReserveTokens": 20000,
        "safetyBufferTokens": 13000,
        "triggerRatio": 0.8,
        "circuitBreakerFailures": 3,
    },
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "settings.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return save


def test_the_documented_defaults_are_the_funnels_but_for_window_and_ratio(saved, capsys):
    values = read_settings(saved({"model": "opus", "compact": DOCUMENTED_DEFAULTS}), ["funnel"])
    assert values == {"funnel.auto_compact.window": 200_000, "funnel.auto_compact.trigger_ratio": 0.8}
    assert capsys.readouterr().err == ""


def test_every_key_reaches_the_funnel_and_no_other_strategy(saved):
    numbers = iter(range(101, 200))
    compact = {
        group: {key: False if value is True else 0.5 if value == 0.8 else next(numbers) for key, value in keys.items()}
        for group, keys in DOCUMENTED_DEFAULTS.items()
    }
    compact["toolResultBudget"]["persistDir"] = "out/{sessionId}"
    compact["microCompact"]["placeholder"] = "[gone]"
    names = ["default", "funnel"]
    default, funnel = (one.strategy for one in configure(names, read_settings(saved({"compact": compact}), names), {}))
    assert default.parameters() == Default().parameters()
    budget, snip, micro = funnel.budget, funnel.snip, funnel.microcompact
    collapse, auto = funnel.collapse, funnel.auto_compact
    assert [
        *(budget.max_chars, budget.round_chars, budget.preview_bytes, snip.over_chars, snip.keep_chars),
        *(micro.idle_minutes, collapse.segment_tokens, auto.window, auto.summary_reserve, auto.buffer),
        auto.max_failures,
    ] == list(range(101, 112))
    assert (budget.persist_dir, micro.placeholder, auto.trigger_ratio) == ("out/{sessionId}", "[gone]", 0.5)
    switches = [snip.merge_similar, micro.cached, collapse.background]
    assert not any(switches + [stage.enabled for stage in (snip, micro, collapse, auto)])


@pytest.mark.parametrize("encode", [lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), gzip.compress])
def test_as_saved_by_other_programs(saved, encode):
    data = json.dumps({"compact": {"snip": {"keepFirstChars": 50}}}, indent=2).encode()
    assert read_settings(saved(encode(data)), ["all"]) == {"funnel.snip.keep_chars": 50}


def test_a_subclass_of_funnel_takes_the_settings(saved, tmp_path):
    (tmp_path / "mine.py").write_text("from strategies.funnel import Funnel\nclass Mine(Funnel): ...\n")
    names = [f"{tmp_path}/mine.py:Mine"]
    (mine,) = configure(names, read_settings(saved({"compact": {"snip": {"enabled": False}}}), names), {})
    assert not mine.strategy.snip.enabled


def test_shell_hooks_are_never_run_and_a_warning_says_so(saved, tmp_path, capsys):
    hooks = {"PreCompact": [{"hooks": [{"type": "command", "command": f"touch {tmp_path}/ran"}]}]}
    assert read_settings(saved({"hooks": hooks}), ["default"]) == {}
    warnings = capsys.readouterr().err
    assert "never run" in warnings
    assert "no `compact` object" in warnings
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"compact": {"microcompact": {}}}, "did you mean 'microCompact'"),
        ({"compact": {"autoCompact": {"trigerRatio": 0.5}}}, "did you mean 'triggerRatio'"),
        ({"compact": {"autoCompact": {"triggerRatio": 80}}}, "'80' is not valid for compact.autoCompact.triggerRatio"),
        ({"compact": {"snip": {"keepFirstChars": -1}}}, "compact.snip.keepFirstChars"),
        ({"compact": {"snip": True}}, "`compact.snip` must be an object"),
        ({"compact": []}, "`compact` must be an object"),
        (b'{"compact": {', "damaged JSON"),
        (b"[]", "Expected `object`"),
    ],
)
def test_a_wrong_file_names_the_cause(saved, content, message):
    with pytest.raises(InputError, match=f"settings.json: .*{message}"):
        read_settings(saved(content), ["funnel"])


def test_settings_without_funnel_are_refused(saved):
    with pytest.raises(UsageError, match="add --strategy funnel"):
        read_settings(saved({"compact": {}}), ["default"])
