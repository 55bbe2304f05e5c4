"""Sessions with everything that a page must show, and a browser tab that notes what a page must never do."""

import base64
import io
import json
import re
from contextlib import contextmanager

from PIL import Image

from simulator import Strategy
from support.claude_files import Transcript, use

HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(2)><!--"
LINES = [f"value_{number} = compute(something, {number})" for number in range(3)] + [f"last_value = '{HOSTILE}'"]
HEBREW = "שלום עולם, זהו מבחן (ראשון)."


def picture(width=30):
    Image.new("RGB", (width, 20), "teal").save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def write_session(folder):
    """Six turns and a subagent's one. Turn 0 reads lines that turn 4 quotes, and turn 3 follows a long pause."""
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture()}}
    rounds = [
        (use("c0", "Read", file_path="a.py"), "\n".join(LINES), (0, 0, 5000, 100)),
        (use("c1", HOSTILE, command="true"), [{"type": "text", "text": HEBREW}, image], (0, 5000, 1000, 100)),
        (use("c2", "Agent", description="Count the files", prompt="Go."), "Seven.", (0, 6000, 9000, 100)),
        (use("c3", command="ls"), "a.py", (0, 0, 15_200, 100)),
        (use("c4", "Edit", file_path="a.py", old_string="\n".join(LINES), new_string=""), "ok", (0, 15_200, 0, 100)),
    ]
    main = Transcript("s", cwd="/home/ann/shop").user(f"Tidy up. {HOSTILE}")
    for number, (call, result, usage) in enumerate(rounds):
        main.assistant(f"m{number}", call, usage, stop="tool_use")
        agent = {"toolUseResult": {"agentId": "a1"}, "after_s": 4000} if number == 2 else {}
        main.result(call["id"], result, **agent)
    main.assistant("m5", "Done.", (0, 15_200, 200, 100)).write(folder / "s.jsonl")
    helper = Transcript("s", name="a1", at_s=7, isSidechain=True, agentId="a1").user("Go.")
    helper.assistant("h0", "Seven.", (0, 0, 2000, 100)).write(folder / "s/subagents/agent-a1.jsonl")
    return folder


class Forget(Strategy):
    """Cuts a result before turn 2, summarises before turn 4, and keeps the cache warm."""

    def before_request(self, context):
        if context.agent_id is None:
            context.keep_warm(every_s=280, for_s=600)
            if context.index == 2:
                context.replace(context.tool_results()[0], "[gone]")
            if context.index == 4:
                context.compact(context.blocks[1:], context.summarise(context.blocks).text)


def data_of(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


@contextmanager
def tab(browser, path, width=1280, **options):
    """On leaving, it checks that the page fetched nothing, raised no dialog, and logged no error."""
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options), []
    page.set_default_timeout(20_000)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    try:
        page.goto(path.as_uri())
        yield page
        assert faults == []
    finally:
        page.close()
