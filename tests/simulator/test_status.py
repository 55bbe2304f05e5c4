"""`simulate status`. Opus 4.6 costs $5 a million tokens, $0.50 to read, $6.25 or $10 to write, and $25 for output."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import polars as pl
import pytest

import simulator
from simulator.keeping import places

MODEL, START_S = "claude-opus-4-6", 1_790_000_000


def stamp(after_s):
    return datetime.fromtimestamp(START_S + after_s, UTC).isoformat()


def request(number, after_s, read, write, output=1000, *, is_long=False, model=MODEL, **more):
    """A user's line, and a reply of two lines that ends a minute later."""
    usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": write * is_long}
    replies = [
        {"id": f"msg_{number}", "role": "assistant", "model": model, "usage": usage | {"output_tokens": tokens}}
        for tokens in (1, output)
    ]
    return [
        {"type": "user", "timestamp": stamp(after_s), "message": {"role": "user", "content": "Secret."}, **more},
        *[{"type": "assistant", "timestamp": stamp(after_s + 60), "message": reply, **more} for reply in replies],
    ]


def add(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def line(path, after_s):
    return simulator.status(path, now_s=START_S + after_s).text


def in_a_process(given):
    program = "import sys; from simulator.cli import program; program(); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", program, "status"], input=given, capture_output=True, check=True)
    return done.stdout.decode(), done.stderr.decode().split()


def test_a_short_session_warm_and_cold(tmp_path):
    path = add(tmp_path / "s.jsonl", *request(1, 0, 0, 20_000), *request(2, 100, 20_000, 20_000))
    # 0.125 + 0.025, and 0.01 + 0.125 + 0.025. Next: 40k read and 1k written, or 41k written.
    assert line(path, 200) == "$0.31 | 41k tokens | cache 3 min left | next $0.03 warm, $0.26 cold"
    assert "cache under 1 min left" in line(path, 399) and "cache cold" in line(path, 400)


def test_a_long_session_on_the_hour_says_what_would_pay(tmp_path):
    path = add(
        tmp_path / "s.jsonl", *request(1, 0, 0, 20_000, is_long=True), *request(2, 0, 20_000, 179_000, is_long=True)
    )
    # Afterwards 20k + 4,333 + 11.4k = 35,733, which gains $0.0821 a request. The summary costs $0.108, writing that
    # context $0.357, and 2.2 more requests $0.039: 6.1 requests after the first.
    assert line(path, 600).endswith("cache 50 min left | next $0.11 warm, $2.00 cold | /compact pays after 8 requests")
    assert "cache cold" in line(path, 3600) and "/clear saves $1.80 now" in line(path, 3600)
    add(path, {"type": "system", "subtype": "compact_boundary"})
    assert line(path, 3600) == "$2.05 | just compacted"


def test_subagents_and_side_calls_cost_but_are_not_the_context(tmp_path):
    path = add(tmp_path / "s.jsonl", *request(1, 0, 0, 20_000), *request(2, 200, 0, 8000, isSidechain=True))
    add(tmp_path / "s/subagents/agent-a.jsonl", *request(3, 200, 0, 8000), *request(4, 0, 0, 9, model="unheard-of"))
    came = {"usage": {"input_tokens": 10_000, "output_tokens": 2000}}
    calls = [{"uuid": key, "attachment": {key: one}} for key, one in (("sent", {"model": MODEL}), ("came", came))]
    add(tmp_path / "s/subagents/model-calls/calls.jsonl.record", *calls)
    assert line(path, 310) == ">$0.40 | 21k tokens | cache cold | next $0.13, was $0.02 warm"


def test_pi_and_its_refreshes(tmp_path):
    usage = {"input": 0, "output": 1000, "cacheRead": 0, "cacheWrite": 100_000}
    reply = {"role": "assistant", "model": MODEL, "provider": "anthropic", "timestamp": 1000 * START_S, "usage": usage}
    refresh = {"type": "usage", "id": "b", "kind": "cache_warm", "model": MODEL, "timestamp": stamp(270)}
    refresh["usage"] = {"input": 0, "cacheRead": 100_000}
    path = add(tmp_path / "s.jsonl", {"type": "message", "id": "a", "message": reply}, refresh)
    assert line(path, 400) == "$0.70 | 101k tokens | cache 2 min left | next $0.06 warm, $0.63 cold"


def test_only_whole_new_lines_are_read_and_a_replaced_file_afresh(tmp_path):
    path = add(tmp_path / "s.jsonl", *request(1, 0, 0, 20_000), *[{"type": "note"}] * 30)
    assert line(path, 0).startswith("$0.15")
    path.write_text(path.read_text().replace("20000", "99999"))  # It is not read again, so this does not show.
    new = "not json\n" + "".join(json.dumps(record) + "\n" for record in request(2, 0, 20_000, 0))
    for piece, cost in ((new[:-30], "$0.16"), (new[-30:], "$0.18")):
        with path.open("a") as file:
            file.write(piece)
        assert line(path, 0).startswith(cost)
    path.write_text("")
    assert line(add(path, *request(1, 0, 0, 40_000)), 0).startswith("$0.28")
    kept = list(places.status_folder().iterdir())
    assert all(b"Secret" not in one.read_bytes() and not one.stat().st_mode & 0o077 for one in kept)
    for one in kept:
        one.write_text("{")
    assert line(path, 0).startswith("$0.28")
    assert str(places.status_folder()) in [one["path"] for one in simulator.clean()]


def test_the_usual_path_imports_nothing_heavy(tmp_path):
    path = add(tmp_path / "s.jsonl", *request(1, 0, 0, 20_000))
    simulator.status(path)
    add(path, *request(2, 10, 20_000, 0))
    out, modules = in_a_process(json.dumps({"transcript_path": str(path)}).encode())
    assert out.startswith("$0.18 | 21k") and not {"polars", "genai_prices", "cyclopts", "rich"} & set(modules)


@pytest.mark.parametrize(
    "given", [b"", b"[1]", b"\xff{", b'{"transcript_path": 3}', b'{"transcript_path": "/\\u0000"}']
)
def test_the_bar_never_gets_a_traceback(given, monkeypatch, capfd):
    from simulator.cli import main

    (path := Path("given")).write_bytes(given)
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert main(["status"]) == 0
    out, err = capfd.readouterr()
    assert out.count("\n") == 1 and not err


@pytest.mark.slow
@pytest.mark.parametrize("client", ["claude-code", "pi"])
def test_real_sessions_cost_about_what_they_do_in_a_replay(client, real_transcripts):
    folder = real_transcripts / client
    sessions = simulator.run(folder, "recorded", jobs=1).sessions.filter(pl.col("priced_cost_usd") > 0)
    shares = [
        simulator.status(folder / source).cost_usd / cost_usd
        for source, cost_usd in sessions.select("source", "priced_cost_usd").iter_rows()
    ]
    # A replay also estimates the calls that earlier clients did not record.
    assert median(shares) > 0.97 and max(shares) < 1.05


def test_a_named_file_of_another_kind_is_refused(cli):
    done = cli("status", add(Path("other.jsonl"), {"type": "session_meta", "payload": {}}))
    assert done.status == 2 and "no request of Claude Code or pi" in done.err


def test_a_damaged_request_is_unpriced_and_a_last_line_needs_no_newline(tmp_path):
    path = add(tmp_path / "s.jsonl", *request(1, 0, 0, 20_000), *request(2, 0, 0, 20_000, output="x")[2:])
    assert line(path, 0).startswith(">$0.15 ")
    path.write_text(add(path, *request(3, 0, 0, 20_000)).read_text().rstrip())
    assert line(path, 0).startswith(">$0.30 ")


def test_a_large_first_prompt_is_not_taken_for_what_every_conversation_sends(tmp_path):
    path = add(tmp_path / "s.jsonl", *request(1, 0, 0, 299_000))
    assert "/clear saves $1.62 now" in line(path, 600)  # (300k - 40k) x $6.25 is $1.625.


def test_another_model_has_its_own_price_and_no_cache(tmp_path):
    path = add(tmp_path / "s.jsonl", *request(1, 0, 0, 79_000))
    before, after = (simulator.status(path, model=name, now_s=START_S) for name in ("opus", "claude-haiku-4-5"))
    assert (before.cache_left_s, after.cache_left_s) == (300, 0)
    assert (before.next_cold_usd, after.next_cold_usd) == pytest.approx((0.5, 0.1))
