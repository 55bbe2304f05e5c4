"""Compactions that are not the threshold's doing: one that a mod answered, and one during a pause."""

import pytest
from support.format_support import at, prompts, recorded, session_of, write

import simulator
from strategies.presets.claude_code import ClaudeCode

LOG = "the proxy listens on port_number_8443\n" + "check passed\n" * 300


class Log:
    def __init__(self, version="2.1.358"):
        self.lines, self.now_s, self.cached, self.version = [], 0, 0, version

    def add(self, kind, after_s=0, **fields):
        self.now_s += after_s
        about = {"uuid": f"u{len(self.lines)}", "parentUuid": self.lines[-1]["uuid"] if self.lines else None}
        about |= {"sessionId": "s", "version": self.version, "timestamp": at(self.now_s)}
        self.lines.append({"type": kind, **fields, **about})
        return self

    def user(self, content, after_s=1):
        return self.add("user", after_s, message={"role": "user", "content": content})

    def reply(self, tokens, item=None):
        read = self.cached if tokens > self.cached else 0
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": tokens - read, "output_tokens": 20}
        usage["cache_creation"], self.cached = {"ephemeral_1h_input_tokens": tokens - read}, tokens
        message = {"id": f"msg_{len(self.lines):020}", "model": "claude-opus-5-5", "stop_reason": "end_turn"}
        return self.add(
            "assistant", 2, message=message | {"content": [item or {"type": "text", "text": "Done."}], "usage": usage}
        )

    def round(self, key, tokens, text=LOG, command="make"):
        self.reply(tokens, {"type": "tool_use", "id": key, "name": "Bash", "input": {"command": command}})
        return self.user([{"type": "tool_result", "tool_use_id": key, "content": text}])

    def boundary(self, after_s=0, duration_ms=14):
        return self.add(
            "system",
            after_s,
            subtype="compact_boundary",
            compactMetadata={"trigger": "auto", "durationMs": duration_ms},
        )

    def copy(self, line):
        message = line["message"] | ({"usage": {"input_tokens": 0}} if line["type"] == "assistant" else {})
        return self.add(line["type"], message=message, copyOf=line["uuid"])

    def save(self, folder):
        return write(folder / "s.jsonl", self.lines)


def cut_by_a_mod():
    """It shortens the first result, drops the second round, keeps the third, and adds a note."""
    log = Log().user("Check.").round("a", 10_000).round("b", 11_900, "b " * 2000).round("c", 13_800, "kept")
    task, call_a, _, _, _, call_c, result_c = log.lines
    log.boundary().user("A map of the cuts", 0).copy(task).copy(call_a)
    log.user([{"type": "tool_result", "tool_use_id": "a", "content": "[cut]"}], 0).copy(call_c).copy(result_c)
    return log.round("d", 10_200, "ok", "curl port_number_8443")


def test_a_mods_cuts_cost_no_call_and_have_their_loss(tmp_path):
    path = cut_by_a_mod().reply(10_300).save(tmp_path)
    assert [text for text in prompts(path)[3] if "make" not in text] == ["A map of the cuts", "Check.", "[cut]", "kept"]
    results = recorded(path)
    assert results.requests["kind"].to_list() == ["turn"] * 5
    assert results.needs.filter(met=False).select("index", "removed_by", "source_index").unique().rows() == [
        (3, "recorded", 0)
    ]


def test_without_the_mod_the_copies_are_not_new(tmp_path):
    sent = prompts(cut_by_a_mod().reply(10_300).save(tmp_path), "none")[3]
    assert [text for text in sent if "make" not in text] == ["Check.", LOG, "b " * 2000, "kept"]


def test_a_second_cut_works_on_the_copies_of_the_first(tmp_path):
    log = cut_by_a_mod()
    _, task, call_a, short, *_ = log.lines[8:]
    path = log.boundary().copy(task).copy(call_a).copy(short).reply(10_050).save(tmp_path)
    assert [text for text in prompts(path)[4] if "make" not in text] == ["Check.", "[cut]"]


def test_a_mods_own_model_call_is_one_request(tmp_path):
    path = Log().user("Go.").reply(9000).save(tmp_path)
    calls = Log().add(
        "attachment", attachment={"type": "model_call", "source": "fork", "sent": {"model": "claude-opus-5-5"}}
    )
    calls.user("Ping.").reply(0)
    calls.add(
        "attachment", attachment={"type": "model_call", "source": "fork", "came": {"usage": {"input_tokens": 70}}}
    )
    write(tmp_path / "s/subagents/model-calls/calls.jsonl.record", calls.lines)
    assert recorded(path).requests.select("kind", "prompt_tokens").rows() == [("turn", 9000), ("side", 70)]


def left_idle(peak_tokens, *, compacts=True, notice=True, version="2.1.358"):
    log = Log(version).user("Check.")
    for tokens in range(20_000, peak_tokens, 10_000):
        log.round(f"c{tokens}", tokens, "check passed\n" * 1700)
    log.reply(peak_tokens)
    if compacts:
        log.boundary(54 * 60 + 40, 40_000).add("user", isCompactSummary=True, message={"content": "So far. " * 500})
        if notice:
            log.add("system", subtype="informational", content="Compacted while idle, before the prompt cache expired")
    log.cached = 0
    return log.user("Go on.", 7200).reply(22_000 if compacts else peak_tokens + 30)


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ({"peak_tokens": 230_000}, {"idle_compact.enabled": True}),
        ({"peak_tokens": 230_000, "notice": False}, {"idle_compact.enabled": True}),
        ({"peak_tokens": 125_000}, {"idle_compact.enabled": True, "idle_compact.min_tokens": 120_000}),
        ({"peak_tokens": 230_000, "compacts": False}, {"idle_compact.enabled": False}),
        ({"peak_tokens": 230_000, "compacts": False, "version": "2.1.280"}, {}),
    ],
)
def test_an_idle_compaction_is_no_threshold_and_client_repeats_it(tmp_path, options, parameters):
    path = left_idle(**options).save(tmp_path)
    in_force = ClaudeCode.client_controls.in_force(session_of(path))
    assert (in_force.evidence, dict(in_force.parameters)) == ("unseen", parameters)
    runs = simulator.run(path, ["recorded", "client"], jobs=1).runs
    assert runs["compactions"].to_list() == [options.get("compacts", True)] * 2
    assert runs["cost_usd"][1] == pytest.approx(runs["cost_usd"][0], rel=0.15)  # Our stand-in summary is longer.


def test_a_side_question_is_billed_once_and_keeps_the_main_cache_warm(tmp_path):
    log = Log("2.1.80").user("Build it.").round("a", 20_000).reply(24_000)
    history = list(log.lines)
    aside = log.user("By the way, which port?", 50 * 60).reply(24_100).lines[-2:]
    log.lines, log.cached = list(history), 24_000
    aside[-1]["message"]["id"] = f"msg_{'9' * 20}"
    path = write(tmp_path / "s.jsonl", log.user("Go on.", 50 * 60).reply(24_200).lines)
    copies = [one | {"isSidechain": True, "requestId": "other"} for one in (*history, *aside)]
    write(tmp_path / "s" / "subagents" / "agent-aside_question-c5e5.jsonl", copies)
    requests = simulator.run(path, "recorded", jobs=1, blind=True).requests
    assert requests.select("kind", "agent_id", "prompt_tokens", "cache_read_tokens").rows() == [
        ("turn", None, 20_000, 0),
        ("turn", None, 24_000, 20_000),
        ("side", None, 24_100, 24_000),
        ("turn", None, 24_200, 24_000),
    ]
