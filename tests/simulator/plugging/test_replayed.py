"""A plug-in in a replay, and in the advice."""

import json
from pathlib import Path

import pytest
from support import ROOT, play
from support.claude_files import Transcript, use
from support.live_support import lines

import simulator
from simulator import Kind, Strategy


class Greedy(Strategy):
    """Wants all that no plug-in may have, and cuts at every chance."""

    def before_request(self, context):
        context.choose_ttl(3600)
        context.keep_warm(every_s=60, for_s=3000)
        context.set_prefix(["Another system prompt."])
        for result in context.tool_results():
            context.replace(result, "cut")
        context.insert(f"Note {context.index}")


GREEDY = f"{__file__}:Greedy"


@pytest.fixture(scope="module")
def session():
    return next(iter(simulator.load(ROOT / "corpus/website")))


@pytest.mark.parametrize("client", ["claude-code", "pi"])
def test_it_cuts_only_where_the_client_lets_it_and_has_no_say_in_the_cache(client, session):
    steps = session.conversations[0].steps
    played = play(
        session, client, {"plugin.strategy": GREEDY, **({"keep_warm.enabled": False} if client == "pi" else {})}
    )
    acted = {row.index for row in played.compactions if row.stage.endswith("Greedy") and row.agent_id is None}
    after_results = {index for index, step in enumerate(steps, 1) if step.results}
    assert acted and (acted <= after_results if client == "pi" else acted.isdisjoint(after_results))
    assert {row.kind for row in played.requests} <= {"turn", "refetch", "summary", "side"}
    assert not any(row.cache_write_1h_tokens for row in played.requests)
    last = [block for block in played.prompts[-1] if block.kind is not Kind.PREFIX]
    written = [block.text.startswith(("Note ", "[A plug-in")) for block in last]
    assert written == sorted(written, reverse=True) and written[0]
    assert all(block.tokens > 30 for block in last if block.text == "cut")  # Each will name its file.


NOTE = "[A plug-in shortens this conversation. Its files are in a folder.]"


def write_session(folder, day, *, turns=6, cut_after=None):
    """Each turn prints two logs of 10k tokens, on Opus 4.7. A cut shortens all but the newest."""
    transcript, prompt, cached, kept = Transcript(f"s{day}", at_s=day * 86_400, version="2.1.358"), 20_000, 0, []
    for turn in range(turns):
        transcript.user(f"Build part {turn}.", after_s=0.5)
        for number in range(3):
            key = f"{day}-{turn}-{number}"
            said = use(f"c{key}", command=f"make {key}") if number < 2 else {"type": "text", "text": "Done."}
            stop = "tool_use" if number < 2 else "end_turn"
            transcript.assistant(f"m{key}", said, (0, cached, prompt - cached, 50), model="claude-opus-4-7", stop=stop)
            cached, prompt = prompt, prompt + (10_000 if number < 2 else 60)
            if number < 2:
                transcript.result(f"c{key}", lines(f"log{key}", 22_000))
                kept.append(key)
        if turn == cut_after:
            earlier = [record for record in transcript.records if record["type"] in ("user", "assistant")]
            transcript.add("system", subtype="compact_boundary", compactMetadata={"trigger": "manual"}, after_s=0)
            transcript.user(NOTE, after_s=0)
            for record in earlier:
                content = record["message"]["content"]
                if isinstance(content, list) and content[0].get("tool_use_id", "") in [f"c{key}" for key in kept[:-1]]:
                    transcript.result(content[0]["tool_use_id"], "cut", after_s=0)
                else:
                    message = {key: value for key, value in record["message"].items() if key != "usage"}
                    transcript.add(record["type"], message=message, copyOf=record["uuid"], after_s=0)
            prompt, cached = prompt - 9950 * (len(kept) - 1), 0
    transcript.write(folder / f"s{day}.jsonl")


def cost_usd(cli, *options):
    return json.loads(cli("sessions", *options, "--json", "--jobs", 1).out)[0]["cost_usd"]


@pytest.mark.slow
@pytest.mark.parametrize(("turns", "is_cheapest"), [(12, True), (9, False)])
def test_advise_offers_it_only_if_it_beats_every_threshold(cli, monkeypatch, turns, is_cheapest):
    if is_cheapest:
        monkeypatch.setattr("simulator.advising.client_advice.THRESHOLDS_TOKENS", (80_000,))
    for day in range(12):
        write_session(Path("sessions"), day, turns=turns)
    found = simulator.advise("sessions", jobs=1)
    (one,) = found.advice
    (tried,) = [tried for tried in one.tried if tried.lever == "plug-in"]
    assert tried.saving_usd == pytest.approx(cost_usd(cli, "--strategy", "client") - cost_usd(cli, *tried.reproduce))
    assert all(tried.cost_usd < other.cost_usd for other in one.tried if other.lever == "threshold") == is_cheapest
    assert (one.plug_in == tried) == ("simulate plugin claude-code" in found.text) == is_cheapest
    assert ("has not been measured" in " ".join(found.text.split())) == is_cheapest


def test_afterwards_advise_says_what_it_saved_and_offers_it_no_more(cli, tmp_path):
    write_session(tmp_path / "sessions", 0, cut_after=2)
    found = simulator.advise("sessions", jobs=1)
    (one,) = found.advice
    # The cut took 5 x 9,950 tokens out of 9 requests. The first of them wrote its 30,430 tokens afresh, where it would
    # have read all but 60 of 80,180.
    saving_usd = (8 * 49_750 * 0.5 + (80_120 * 0.5 + 60 * 6.25) - 30_430 * 6.25) / 1e6
    assert one.plug_in_effect.saving_usd == pytest.approx(saving_usd, abs=0.004)
    assert one.plug_in_effect.without_usd == pytest.approx(cost_usd(cli, *one.plug_in_effect.reproduce))
    assert "the plug-in saved about $0.05" in found.text and not any("plug-in" in tried.lever for tried in one.tried)
    (session,) = simulator.load("sessions")
    assert sum(block.kind is Kind.USER for block in play(session, "none").prompts[-1]) == 6


@pytest.mark.slow
def test_the_history_that_a_fork_inherits_is_no_saving(tmp_path):
    write_session(tmp_path / "alone", 0, cut_after=2)
    write_session(tmp_path / "both", 0, turns=2)
    (tmp_path / "both/fork.jsonl").write_text((tmp_path / "alone/s0.jsonl").read_text().replace('"s0"', '"fork"'))
    alone, forked = (simulator.advise(tmp_path / name, jobs=1).advice[0].plug_in_effect for name in ("alone", "both"))
    assert forked.bill_usd < alone.bill_usd and forked.saving_usd == pytest.approx(alone.saving_usd, abs=0.002)
