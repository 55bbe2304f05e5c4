"""`simulate view`: the page's data here, and the page itself in Chromium."""

import json
import re

import pytest

import simulator
from simulator import Strategy

HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(2)><!--"
LINES = ["first_value = compute(something, 1)", f"second_value = '{HOSTILE}'"]


def write_session(path, filler_rounds=1):
    """A read of two lines, other rounds, and then an edit that quotes the lines."""
    messages = [{"role": "user", "content": f"Tidy up. {HOSTILE}"}]
    rounds = [("Read", {"file_path": "a.py"}, "\n".join(LINES))]
    rounds += [(HOSTILE, {"command": "true"}, "fine")] * filler_rounds
    rounds += [("Edit", {"file_path": "a.py", "old_string": "\n".join(LINES), "new_string": ""}, "ok")]
    for number, (name, given, result) in enumerate(rounds):
        call = {"type": "tool_use", "id": f"c{number}", "name": name, "input": given}
        answer = {"type": "tool_result", "tool_use_id": f"c{number}", "content": result}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    path.write_text(json.dumps({"model": "claude-sonnet-4-6", "messages": messages}))
    return path


class Forget(Strategy):
    def before_request(self, context):
        if context.index == 2:
            context.compact(context.blocks[1:3], "A file was read.")


def test_the_page_knows_what_was_cut_and_what_was_wanted(tmp_path):
    page = simulator.view(write_session(tmp_path / "s.json"), ["none", Forget], out=tmp_path / "s.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    whole, forgetful = data["sides"]
    turn = forgetful["turns"][2]

    def text(number):
        return data["texts"][forgetful["blocks"][number][3]]

    assert [(stage, text(before), after) for stage, before, after in turn["cut"]] == [
        ("Forget", "file_path: a.py", None),
        ("Forget", "\n".join(LINES), None),
    ]
    assert list(map(text, turn["summaries"])) == ["A file was read."]
    (quote,) = [need for need in turn["lost"] if need[0] == "quote"]
    assert (quote[1], quote[2], text(quote[3])) == ("Forget", ["\n".join(LINES)], "\n".join(LINES))
    assert not any(turn["cut"] or turn["lost"] for turn in whole["turns"])
    assert HOSTILE not in page and "holds transcript text" in page


def test_the_command_replaces_only_its_own_page(cli, tmp_path):
    session = write_session(tmp_path / "s.json")
    assert cli("view", session).status == cli("view", session).status == 0
    refused = cli("view", session, "--out", session)
    assert refused.status == 2 and "is left alone" in refused.err
    assert "one strategy or two" in cli("view", session, "--strategy", "all").err
    assert "Unknown session" in cli("view", session, "--session", "other").err


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 1280])
def test_it_works_by_keyboard_shows_text_as_text_and_fetches_nothing(browser, tmp_path, width):
    address = simulator.view(write_session(tmp_path / "s.json"), ["none", Forget], out=tmp_path / "s.html").as_uri()
    page = browser.new_page(viewport={"width": width, "height": 700}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.goto(address)
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#position") == "Request 1"
    page.keyboard.press("n")
    assert page.inner_text("#position") == "Request 2"
    assert "\n".join(LINES) in page.locator(".side-1 .wanted").all_inner_texts()
    assert "dropped by Forget" in page.inner_text("section.side-1 .cut")
    assert page.locator("section.side-0 .cut").count() == 0
    page.locator("section.side-0 .context summary").first.press("Enter")
    assert page.inner_text("section.side-0 .context pre") == f"Tidy up. {HOSTILE}"
    assert (requests, complaints, page.locator("img").count()) == ([address], [], 0)
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.slow
def test_a_long_session_lays_out_only_what_is_looked_at(browser, tmp_path):
    path = simulator.view(write_session(tmp_path / "s.json", 1998), "none", out=tmp_path / "s.html")
    page = browser.new_page(offline=True)
    page.goto(path.as_uri())
    page.locator("#request").press("End")
    assert page.inner_text("#position") == "Request 1999"
    assert "3,999 blocks" in page.inner_text(".context h3")
    assert page.locator("*").count() < 1000 and path.stat().st_size < 2_000_000
    page.locator("#curve").click(position={"x": 48, "y": 50})
    assert page.inner_text("#position") == "Request 0"
