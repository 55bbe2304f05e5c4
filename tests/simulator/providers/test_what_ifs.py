"""Other models, caches and prices for the same session, and what a run says about them."""

import json
import os

import pytest
from support import ROOT, Script, play, simulate
from support.manual import saved

import simulator
from simulator import Usage
from simulator.wording.caveats import caveats


def chat(folder, model="claude-sonnet-4-6", prompts=(37_000, 74_000), *, day="2026-07-01", gap_min=1, reads=None):
    """A session whose every reply is 370 tokens."""
    messages = []
    for number, prompt in enumerate(prompts):
        stamp = f"{day}T10:{number * gap_min:02}:00Z"
        usage = {"prompt_tokens": prompt, "completion_tokens": 370}
        usage["prompt_tokens_details"] = {"cached_tokens": reads[number] if reads else 0}
        messages.append({"role": "user", "content": "Go", "timestamp": stamp})
        messages.append({"role": "assistant", "content": "Ok", "model": model, "usage": usage, "timestamp": stamp})
    folder.mkdir(exist_ok=True)
    (path := folder / "chat.json").write_text(json.dumps(messages))
    return path


def run(path, **options):
    return simulator.run(path, "recorded", jobs=1, blind=True, **options)


def split(results):
    return results.requests.select("cache_read_tokens", "cache_write_tokens", "uncached_tokens").rows()


@pytest.mark.parametrize(
    ("model", "rows", "cost_usd"),
    [
        # 2.2 bytes a token become 3.7: 22,000 and 44,000 tokens, and replies of 220.
        ("gpt-5.4", [(0, 0, 22_000), (21_888, 0, 22_112)], (44_112 * 2.5 + 21_888 * 0.25 + 440 * 15) / 1e6),
        ("gpt-5.6", [(0, 22_000, 0), (22_000, 22_000, 0)], (44_000 * 6.25 + 22_000 * 0.5 + 440 * 30) / 1e6),
        ("gemini-2.5-flash", [(0, 0, 22_000), (22_000, 0, 22_000)], (44_000 * 0.3 + 22_000 * 0.03 + 440 * 2.5) / 1e6),
    ],
)
def test_another_model_brings_its_sizes_cache_and_prices(tmp_path, model, rows, cost_usd):
    results = run(chat(tmp_path, "claude-opus-4-8"), model=model)
    assert split(results) == rows
    assert results.runs["cost_usd"].item() == pytest.approx(cost_usd)


def test_a_long_prompt_is_billed_at_the_higher_rates_in_full(tmp_path):
    costs = run(chat(tmp_path, "gpt-5.4", (272_000, 272_001)), cache="none").requests["cost_usd"]
    assert costs.to_list() == pytest.approx([(272_000 * 2.5 + 370 * 15) / 1e6, (272_001 * 5 + 370 * 22.5) / 1e6])


@pytest.mark.parametrize(
    ("model", "ttl", "write_rate"),
    [("claude-opus-9", None, 12.5), ("claude-opus-9", "1h", 20), ("gpt-9", None, 12.5), ("other", None, 10)],
)
def test_a_given_price_implies_the_providers_write_premium(tmp_path, model, ttl, write_rate):
    path = chat(tmp_path, model, (10_000, 11_000), reads=(0, 10_000))
    assert run(path).runs["cost_usd"].item() is None
    cost_usd = run(path, prices={model: "10,0"}, ttl=ttl).requests["cost_usd"][0]
    assert cost_usd == pytest.approx(write_rate / 100)


@pytest.mark.parametrize(
    ("client_window", "model", "window"),
    [
        (200_000, "gpt-5.4", 200_000),
        (258_400, "claude-haiku-4-5", 200_000),
        (200_000, "claude-sonnet-4-5[1m]", 1_000_000),
        (None, "gpt-4o", 128_000),
        (None, "gemini-2.5-pro", 1_048_576),
        (300_000, "other", 300_000),
    ],
)
def test_the_window_under_another_model(client_window, model, window):
    assert play(Script(window=client_window).user().reply(), model=model).window_tokens == window


@pytest.mark.parametrize(("model", "window"), [("claude-sonnet-4-5", 1_000_000), ("gpt-4o", 256_000)])
def test_an_accepted_prompt_overrules_the_listed_window(model, window):
    assert play(Script(model=model, window=None).user().reply(usage=Usage(210_000))).window_tokens == window


@pytest.mark.parametrize(
    ("model", "day", "options", "cause"),
    [
        ("gpt-5.4", "2026-05-28", {}, "expired"),
        ("gpt-5.4", "2026-05-29", {}, None),
        ("gpt-5.5", "2026-05-28", {}, None),
        ("gpt-5.4", "2026-05-28", {"model": "gpt-5.4"}, None),
    ],
)
def test_openai_kept_prompts_for_less_time_before_it_changed_the_default(tmp_path, model, day, options, cause):
    assert run(chat(tmp_path, model, day=day, gap_min=20), **options).requests["miss_cause"][1] == cause


def test_a_fall_within_the_last_growth_is_an_overstated_prompt_and_no_edit(tmp_path):
    path = chat(tmp_path, "gemini-3-flash-preview", (10_000, 20_000, 30_000, 22_000))
    assert run(path).requests["miss_cause"][3] is None


@pytest.mark.parametrize(
    ("model", "options", "note"),
    [
        ("gemini-2.5-flash", {}, "upper bound"),
        ("other", {"prices": {"other": "1,1"}}, "No cache model is known for other"),
        ("gpt-5.4", {"cache": "anthropic"}, "--cache keeps each model's own prices"),
        ("gpt-5.4", {"ttl": "1h"}, "--ttl has no effect"),
        ("gpt-5.4", {"params": {"cache.lookback": 5}}, "cache.lookback has no effect"),
        ("gpt-5.4", {"model": "gpt-5.6"}, "not calibrated"),
        ("gpt-5.4", {"cache": "openai"}, None),
    ],
)
def test_a_run_states_what_it_assumed(tmp_path, model, options, note):
    notes = caveats(run(chat(tmp_path, model), **options))
    assert [note in one for one in notes] == [True] * bool(note)


def test_settings_are_applied_and_recorded(tmp_path):
    results = run(chat(tmp_path, "gpt-5.4"), params={"cache.interval_tokens": "10k"})
    assert split(results)[1][0] == 29_952  # 30,000 rounded down to a multiple of 128.
    stored = json.loads(results.runs["settings"].item())["caches"]["openai"]
    assert (stored["interval_tokens"], stored["hidden_tokens"]) == (10_000, 0)


@pytest.mark.parametrize("options", [(), ("--ttl", "1h"), ("--cache", "none")])
def test_a_poor_calibration_is_stated_whichever_cache_is_tried(cli, tmp_path, options):
    assert "calibrate badly" in cli(chat(tmp_path / "missed", "gpt-5.4"), *options).out
    assert "calibrate badly" not in cli(chat(tmp_path / "hit", "gpt-5.4", reads=(0, 36_992)), *options).out


@pytest.mark.parametrize(
    ("read", "cause"),
    [(0, "at a user's turn"), (37_248, "its reply"), (36_864, "cache points"), (30_000, "older")],
)
def test_calibration_names_a_likely_cause(tmp_path, read, cause):
    found = simulator.calibrate(chat(tmp_path, "gpt-5.4", reads=(0, read)), jobs=1)
    assert cause in found.causes["likely_cause"].item()


def test_an_installed_cache_is_the_default_for_the_models_that_it_claims(tmp_path):
    (tmp_path / "one_slot.py").write_text(saved("one_slot.py").replace("local/", "claude-"))
    (info := tmp_path / "one_slot-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: one-slot\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[compaction_workbench.caches]\none-slot = one_slot:OneSlot\n")
    search_path = os.pathsep.join([str(tmp_path), str(ROOT)])
    done = simulate(chat(tmp_path / "corpus"), "--json", "--jobs", 1, cwd=tmp_path / "corpus", PYTHONPATH=search_path)
    (row,) = json.loads(done.stdout)
    assert json.loads(row["settings"])["caches"] == {"one-slot": {"lifetime_s": 600}}
    assert (row["cache_read_tokens"], row["cache_write_tokens"]) == (37_000, 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def serve(self, request): return 1 / 0", "ZeroDivisionError"),
        ("def serve(self, request): return None", "must return a CacheOutcome"),
        ("def serve(self, request): return CacheOutcome(10**9)", "must fit in the prompt"),
        ("def serve(self, request): return CacheOutcome(0.5)", "must be whole"),
        ("pass", "Could not create"),
    ],
)
def test_a_faulty_cache_is_named(cli, tmp_path, body, message):
    (file := tmp_path / "faulty.py").write_text(f"from simulator import *\nclass Faulty(Cache):\n    {body}\n")
    done = cli(chat(tmp_path / "corpus"), "--cache", f"{file}:Faulty", "--jobs", 1)
    assert (done.status, message in " ".join(done.err.split()), "Faulty" in done.err) == (2, True, True)
