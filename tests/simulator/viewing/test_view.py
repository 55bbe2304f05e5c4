"""What `simulate view` writes. `tests/simulator/pages` uses the pages in a browser."""

import json
from pathlib import Path

import pytest
from support.claude_files import write_corpus
from support.page_support import HOSTILE, LINES, Forget, data_of, picture, write_session
from support.view_support import write_scenario

import simulator
from simulator.sessions.corpus import Source
from simulator.viewing.images import images_of


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = write_session(tmp_path_factory.mktemp("session"))
    return simulator.view(folder, Forget, out=folder / "s.html", jobs=1)


def test_what_really_happened_comes_first_and_its_requests_are_the_bill(page):
    real, replayed = data_of(page)["sides"]
    assert (real["name"], replayed["name"]) == ("What really happened", "Replayed under Forget")
    bill_usd = (41_400 * 0.3 + 32_400 * 3.75 + 700 * 15) / 1e6
    assert sum(request[7] for request in real["requests"]) == pytest.approx(bill_usd)
    assert sum(request[7] for request in replayed["requests"]) == pytest.approx(replayed["cost_usd"])
    assert HOSTILE not in page.read_text(encoding="utf-8")


def test_each_request_belongs_to_the_turn_that_it_comes_before(page):
    requests = data_of(page)["sides"][1]["requests"]
    others = {(step, kind) for conversation, step, kind, *_ in requests if kind != "turn" and not conversation}
    assert others == {(3, "keep_warm"), (4, "summary"), (4, "refetch"), (6, "keep_warm")}


def test_the_frames_know_what_was_cut_and_what_was_wanted(page):
    data = data_of(page)
    real, replayed = data["sides"]
    frames = replayed["frames"][0]

    def text(number):
        return data["texts"][replayed["blocks"][number][3]]

    ((stage, before, after),) = frames[2]["cut"]
    assert (stage, text(before), text(after)) == ("Forget", "\n".join(LINES), "[gone]")
    (quote,) = [need for need in frames[4]["lost"] if "quotes" in need[0]]
    assert (quote[1], quote[2], text(quote[3])) == ("Forget", "\n".join(LINES), "\n".join(LINES))
    assert not any(frame.keys() & {"cut", "lost"} for frame in real["frames"][0])


@pytest.mark.parametrize("strategy", ["default", "mask", "adaptive"])
def test_frames_that_hold_only_changes_add_up_to_each_prompt(tmp_path, strategy):
    corpus = write_scenario(tmp_path / "corpus", requests=50, window=50_000)
    (side,) = data_of(simulator.view(corpus, strategy, out=tmp_path / "s.html", jobs=1))["sides"]
    prompt, sizes = [], []
    for frame in side["frames"][0]:
        prompt[frame["kept"] :] = frame["added"]
        sizes.append(sum(side["blocks"][number][2] for number in prompt))
    assert sizes == [request[4] for request in side["requests"] if request[2] == "turn"]
    assert any(frame.get("cut") for frame in side["frames"][0])


@pytest.mark.parametrize(
    ("record", "is_found"),
    [
        ({"payload": {"call_id": "c", "output": [{"image_url": f"data:image/png;base64,{picture()}"}]}}, True),
        ({"message": {"toolCallId": "c", "content": [{"mimeType": "image/jpeg", "data": picture()}]}}, True),
        ({"calls": [{"id": "c", "result": [{"inlineData": {"mimeType": "image/png", "data": picture()}}]}]}, True),
        ({"calls": [{"id": "c"}, {"id": "d", "url": f"data:image/png;base64,{picture()}"}]}, False),
        ({"id": "c", "url": "data:image/svg+xml;base64,PHN2Zy8+"}, False),
    ],
)
def test_a_results_image_is_found_in_any_format(tmp_path, record, is_found):
    (path := tmp_path / "a.json").write_text(json.dumps(record, indent=1))
    found = images_of({"c"}, [Source("any", ((str(path), "a.json"),), 0, True)])
    assert found == ({"c": [f"data:image/png;base64,{picture()}"]} if is_found else {})


@pytest.mark.slow
def test_a_folder_lists_every_session_and_keeps_only_the_pages_that_it_links(cli):
    write_corpus(Path("corpus"), 3)
    assert cli("view", "corpus", "--jobs", 1).out.startswith("Open session-pages/index.html")
    assert cli("view", "corpus", "--session", "s0", "--out", "session-pages/session-mine.html").status == 0
    assert cli("view", "corpus", "--pages", 1, "--jobs", 1).status == 0
    rows = data_of(Path("session-pages/index.html"))
    assert [(row["session_id"], bool(row["page"])) for row in rows] == [("s2", True), ("s1", False), ("s0", False)]
    assert {(row["task"], row["day"]) for row in rows} == {("Please fix the parser.", "1 Mar 2026")}
    written = {path.name: path.stat().st_mode & 0o777 for path in Path("session-pages").iterdir()}
    assert written == dict.fromkeys(["index.html", "session-mine.html", rows[0]["page"]], 0o600)


def test_the_command_replaces_only_its_own_pages(cli):
    session = write_corpus(Path("corpus"), 2) / "s0.jsonl"
    assert cli("view", session).status == cli("view", session).status == 0
    assert Path("session.html").is_file()
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    for out in (session, "site", "site/index.html"):
        refused = cli("view", session, "--out", out)
        assert (refused.status, "is left alone" in refused.err) == (2, True)
    assert [path.read_text() for path in Path("site").iterdir()] == ["mine"]
    assert "one strategy or two" in cli("view", session, "--strategy", "all").err
    assert "Unknown session" in cli("view", session, "--session", "other").err
    assert "2 sessions match" in cli("view", "corpus", "--out", "one.html").err


def test_explain_names_who_replaced_the_history(cli):
    write_session(Path("corpus"))
    (notes,) = (one.notes for one in simulator.explain("corpus", Forget, jobs=1).request_log if one.kind == "refetch")
    assert any("Forget replaced the history" in note for note in notes)
