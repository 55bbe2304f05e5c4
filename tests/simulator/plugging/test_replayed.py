"""A plug-in in a replay, and in the advice."""

import json

import pytest
from support import play
from support.toy_client import write_sessions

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
    return next(iter(simulator.load("scenario:everyday-5m")))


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


def test_advise_offers_it_by_the_same_rule_and_its_saving_can_be_replayed(cli, tmp_path):
    write_sessions(tmp_path / "long", 12, 25)
    found = simulator.advise("long", jobs=1, max_missed="100%")
    (one,) = found.advice
    (tried,) = [tried for tried in one.tried if tried.lever.startswith("plug-in")]
    costs_usd = [
        json.loads(cli("long", *options, "--json", "--jobs", 1).out)[0]["cost_usd"]
        for options in (["--strategy", "client"], tried.reproduce)
    ]
    assert tried.saving_usd == pytest.approx(costs_usd[0] - costs_usd[1])
    assert (one.plug_in is not None) == (tried.cost_usd < one.best.cost_usd)
