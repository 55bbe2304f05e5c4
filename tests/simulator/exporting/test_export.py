import gzip
import json
import lzma
import re
import shutil
from collections import Counter

import pytest
from fuzz.targets import sealed
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, Script, simulate

import simulator
from simulator.exporting.archive import OLD_NEEDS_NOTE
from simulator.exporting.outlines import filler, outlines_of, stand_ins
from simulator.sessions.identity import name_requests

QUOTE = "secret_total = sum(secret.amount for secret in lines)"


class Truncate(simulator.Strategy):
    chars: int = 2000

    def on_results(self, context, results):
        for result in results:
            context.replace(result, result.text[: self.chars])


def transcript(path, session="secret-session", requests=4):
    """Every string that must not survive holds the word `secret`."""
    calls = [
        (
            "Read",
            {"file_path": "/secret/a.py", "offset": 7_654_321},
            "".join(f"secret 秘密 {n}\n" for n in range(300)) + QUOTE,
        ),
        ("mcp__secret__read_file", {"secret_key": ["secret", {"secret": True}]}, "secret rows"),
        ("Edit", {"file_path": "/secret/a.py", "old_string": QUOTE, "new_string": "secret"}, "secret done"),
        ("TodoWrite", {"todos": [{"content": "secret task", "status": "pending"}]}, "secret list"),
    ]
    records = [{"type": "user", "message": {"content": "The secret plan"}}]
    for n, (name, arguments, result) in enumerate(calls[:requests]):
        content = [{"type": "thinking", "thinking": "secret"}]
        content.append({"type": "tool_use", "id": f"secret-call-{n}", "name": name, "input": arguments})
        usage = {"input_tokens": 3, "cache_creation_input_tokens": 20_000 + 2000 * n}
        message = {"id": f"secret-message-{n}", "model": "claude-sonnet-4-6", "content": content, "usage": usage}
        answer = [{"type": "tool_result", "tool_use_id": f"secret-call-{n}", "content": result}]
        records += [{"type": "assistant", "message": message}, {"type": "user", "message": {"content": answer}}]
    records += [
        {"type": "user", "isMeta": True, "message": {"content": "Base directory for this skill: /x/secret\nsecret"}},
        {
            "type": "user",
            "message": {"content": "<command-name>/compact</command-name><command-args>secret</command-args>"},
        },
        {"type": "user", "isCompactSummary": True, "message": {"content": "secret summary"}},
        {"type": "assistant", "isSidechain": True, "agentId": "secret-agent", "message": message | {"id": session}},
    ]
    path.parent.mkdir(exist_ok=True)
    stamps = ({"sessionId": session, "timestamp": f"2026-03-01T10:00:{n:02}Z"} for n in range(60))
    path.write_text("".join(json.dumps(record | stamp) + "\n" for record, stamp in zip(records, stamps, strict=False)))
    return path


@pytest.fixture
def exported(cli, tmp_path):
    transcript(tmp_path / "secret-folder" / "secret.jsonl")
    assert cli("export", "secret-folder", "--out", "out.xz").status == 0
    return tmp_path / "out.xz"


def test_no_text_argument_path_or_id_remains(exported):
    stored = lzma.decompress(exported.read_bytes()).decode()
    assert not re.findall("secret|秘密|7654321", stored)


@pytest.mark.parametrize("strategy", ["default", "recorded", Truncate])
def test_an_export_replays_like_its_original(exported, strategy):
    original, copy = (simulator.run(path, strategy, jobs=1) for path in (exported.with_name("secret-folder"), exported))
    for table, columns in (("requests", ["index", "kind", "start_s", "miss_cause"]), ("needs", ["index", "met"])):
        assert copy.table(table).select(columns).rows() == original.table(table).select(columns).rows()
    assert copy.runs["cost_usd"][0] == pytest.approx(original.runs["cost_usd"][0], rel=0.01)
    assert copy.runs["missed_needs"][0] == (strategy is Truncate)


def test_the_bytes_owe_nothing_to_names_places_or_the_hash_seed(exported, tmp_path):
    transcript(tmp_path / "elsewhere" / "renamed.jsonl")
    assert simulate("export", "elsewhere", "--out", "again.xz", cwd=tmp_path, PYTHONHASHSEED="77").returncode == 0
    assert (tmp_path / "again.xz").read_bytes() == exported.read_bytes()


def test_a_session_keeps_its_id_and_digest_when_others_join_and_a_fork_is_billed_once(cli, exported, tmp_path):
    before = simulator.run(exported, jobs=1).sessions.select("session_id", "digest").row(0)
    transcript(tmp_path / "secret-folder" / "fork.jsonl", "secret-fork", requests=2)
    cli("export", "secret-folder", "--out", "out.xz")
    after = simulator.run(exported, "none", jobs=1)
    assert before in after.sessions.select("session_id", "digest").rows()
    assert after.runs["requests"][0] == 4 + 2  # Four shared requests, and each session's subagent.


def test_an_export_in_its_own_folder_is_replaced_and_no_other_file_is(cli, tmp_path):
    original = transcript(tmp_path / "in" / "a.jsonl")
    for _ in range(2):
        assert json.loads(cli("export", "in", "--out", "in/all.gz", "--json").out)["sessions"] == 1
    assert gzip.decompress((tmp_path / "in" / "all.gz").read_bytes())
    content = original.read_bytes()
    refused = cli("export", "in", "--out", original)
    assert (refused.status, original.read_bytes()) == (2, content)


def forged(pattern, new):
    return lambda data: sealed(re.sub(pattern, new, data, count=1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[: len(data) // 2], "damaged or cut short"),
        (lambda data: data.rsplit(b"\n", 2)[0], "damaged or cut short"),
        (lambda data: data.split(b"\n")[0], "damaged or cut short"),
        (lambda data: data.replace(b"20003", b"10003"), "damaged or cut short"),
        (lambda data: sealed(data.replace(b'"steps":[', b'"steps":["x",')), "damaged or cut short"),
        (lambda data: sealed(data.replace(b'"id":"', b'"id":"../', 1)), "damaged or cut short"),
        (forged(rb'"result_delays_s":\[[^]]+', b'"result_delays_s":['), "damaged or cut short"),
        (forged(rb'"source_ids":\[\d+', b'"source_ids":[999'), "damaged or cut short"),
        (forged(rb'"history_share":[\d.]+', b'"history_share":1e308'), "damaged or cut short"),
        (forged(rb'"tokens":', b'"tokens":9999999999999999999'), "damaged or cut short"),
        (forged(rb'"cache_write_tokens":', b'"cache_write_tokens":9999999999999999999'), "damaged or cut short"),
        (forged(rb'"round":1,"tool":\{', b'"round":0,"tool":{'), "damaged or cut short"),
        (forged(rb'"call_id":"', b'"call_id":"other'), "damaged or cut short"),
        (lambda data: data.replace(b'"version":2', b'"version":3'), "newer than this release"),
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), ""),
    ],
)
def test_damage_is_refused_and_line_ends_are_not_damage(cli, exported, change, message):
    exported.with_name("plain.jsonl").write_bytes(change(lzma.decompress(exported.read_bytes())))
    done = cli("plain.jsonl", "--jobs", 1)
    assert (done.status, message in done.err) == (2 if message else 0, True)


@pytest.mark.parametrize("archive", ["in/all.xz", "in"])
def test_an_export_among_the_inputs_loses_no_session(cli, tmp_path, archive):
    cli("export", transcript(tmp_path / "old.jsonl", "old"), "--out", "in/all.xz")
    before = (tmp_path / "in/all.xz").read_bytes()
    done = cli("export", archive, transcript(tmp_path / "new.jsonl", "new"), "--out", "in/all.xz")
    assert (done.status, "would lose 1 of" in done.err, (tmp_path / "in/all.xz").read_bytes()) == (2, True, before)


def test_exporting_an_export_keeps_its_ids_and_its_label(exported, tmp_path):
    old = ROOT / "tests/simulator/released/b4f46be/sessions.jsonl.xz"
    assert simulator.export([old, exported], tmp_path / "both.xz")["sessions"] == len(list(simulator.load(old))) + 1
    notes = {session.id: session.notes for session in simulator.load(tmp_path / "both.xz")}
    assert notes == {one.id: (OLD_NEEDS_NOTE,) for one in simulator.load(old)} | {
        one.id: () for one in simulator.load(exported)
    }


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_renamed_copy_and_an_export_beside_the_original_are_billed_once(tmp_path, has_ids):
    chat = [{"role": role, "content": f"{role} {n}"} for n in range(5) for role in ("user", "assistant")]
    if has_ids:
        original = transcript(tmp_path / "a.jsonl")
    else:
        (original := tmp_path / "a.json").write_text(json.dumps(chat))
    simulator.export(tmp_path, tmp_path / "0.xz")
    shutil.copy(original, original.with_stem("copy"))
    sessions = simulator.run(tmp_path, "none", jobs=1).sessions
    assert sessions.select("requests", "is_export").rows() == [(5, False)]


def test_sessions_of_one_file_are_no_copies_nor_are_files_whose_short_digests_collide():
    def request_id(text, seen):
        session = Script().user(text).reply().session()
        name_requests(session, seen)
        return session.conversations[0].steps[0].request_id

    one_file = Counter()
    assert request_id("Hello.", Counter()) == request_id("Hello.", one_file) != request_id("Hello.", one_file)
    assert request_id("Hello.", Counter()) != request_id("Good morning.", Counter())


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5-20250929"),
        ("claude-opus-4-6[1m]", "claude-opus-4-6[1m]"),
        ("us.anthropic.claude-sonnet-4-6-v1:0", "us.anthropic.claude-sonnet-4-6-v1:0"),
        ("arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/k3v9x2m7q1zp", "private-0"),
        ("projects/acme-77/locations/global/publishers/anthropic/models/claude-sonnet-4-6", "claude-sonnet-4-6"),
        ("/home/ann/weights/secretmodel.gguf", "private-0"),
        ("ft:gpt-4o-2024-08-06:acme:support:9AbCdEfG", "ft:gpt-4o-2024-08-06"),
    ],
)
def test_only_the_public_part_of_a_models_name_leaves_and_the_cost_stays(tmp_path, model, kept):
    original = transcript(tmp_path / "a.jsonl")
    original.write_text(original.read_text().replace("claude-sonnet-4-6", model))
    simulator.export(original, tmp_path / "a.xz")
    before, after = (simulator.run(path, "none", jobs=1) for path in (original, tmp_path / "a.xz"))
    assert {name.removeprefix("private-0/").removeprefix("private-0-") for name in after.requests["model"]} == {kept}
    assert after.requests["cost_usd"].equals(before.requests["cost_usd"])


@given(st.text(st.characters(codec="utf-8") | st.just("\n"), min_size=1))
def test_filler_has_the_same_characters_and_bytes_on_every_line(text):
    def shape(lines):
        return [(len(line), len(line.encode())) for line in lines.split("\n")]

    assert shape(filler(outlines_of([text], [])[0], 0, 0)) == shape(text)


def test_a_marker_ends_where_its_piece_did_and_overlapping_pieces_both_stay():
    (outline,) = outlines_of(["first line\nopen the file notes.txt\nlast"], ["the file notes.txt", "notes.txt"])
    second = filler(outline, 0, 2).split("\n")[1]
    assert len(second) == len("open the file notes.txt")
    assert second.endswith(("{}{}".format(*stand_ins([outline], 2)), "{1}{0}".format(*stand_ins([outline], 2))))


@pytest.mark.slow
def test_real_sessions_export_small_and_replay_alike(cli, real_transcripts):
    corpus = real_transcripts / "claude-code"
    sizes = json.loads(cli("export", corpus, "--out", "real.xz", "--json").out)
    assert sizes["bytes"] < 0.03 * sizes["original_bytes"]
    original, copy = (simulator.run(path, ["default", Truncate], refetch=False) for path in (corpus, "real.xz"))
    assert copy.runs["requests"].to_list() == original.runs["requests"].to_list()
    for column in ("cost_usd", "cache_hit_rate"):
        assert copy.runs[column].to_list() == pytest.approx(original.runs[column].to_list(), rel=0.01)
