"""The real SDKs and frameworks run 200 requests under `Compactor("adaptive")`, against a provider on loopback."""

import asyncio
import json

import pytest
from harness.ledger import GRAIN_TOKENS
from harness.live_provider import REQUESTS_PER_TURN, SUMMARY, SUMMARY_PROMPT, LiveProvider
from harness.provider import running
from support import play
from support.format_writers import only_session
from support.live_support import lines, user

from simulator import Compactor, SummaryReply, summarise_with
from simulator.messages import copied

pytestmark = pytest.mark.slow

CLAUDE, GPT = "claude-opus-4-6", "gpt-5.5"
WINDOW_TOKENS = 40_000
SYSTEM = lines("Be careful", 14_000)
PROMPTS = [f"Go on with batch {number}." for number in range(200 // REQUESTS_PER_TURN)]


def bash(command: str) -> str:
    """Run a command."""
    return lines(command, 1000 + 700 * (int(command.rpartition("_")[2]) % 7))


def adaptive(model, summarise, **options):
    return Compactor("adaptive", model=model, summarise=summarise, window_tokens=WINDOW_TOKENS, **options)


def with_the_anthropic_sdk(provider):
    import anthropic

    client, tools = anthropic.Anthropic(base_url=provider.url, api_key="dummy"), [{"name": "bash", "input_schema": {}}]

    def send(messages):
        system = [{"type": "text", "text": SYSTEM, "cache_control": compactor.cache_control}]
        return client.messages.create(model=CLAUDE, max_tokens=2000, system=system, tools=tools, messages=messages)

    summarise = summarise_with(client.messages.create, system=SYSTEM, tools=tools)
    compactor, history = adaptive(CLAUDE, summarise, mark_cache=True), []
    for prompt in PROMPTS:
        content = prompt
        while content:
            history = compactor.compact([*history, user(content)])
            reply = send(history)
            compactor.observe(reply.usage)
            history.append({"role": "assistant", "content": reply.content})
            calls = [block for block in reply.content if block.type == "tool_use"]
            content = [{"type": "tool_result", "tool_use_id": one.id, "content": bash(**one.input)} for one in calls]
    return compactor


def with_pydantic_ai(provider):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    from simulator.live.pydantic_ai import Compaction

    model = AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=provider.url, api_key="dummy"))
    options = {"instructions": SYSTEM, "tools": [bash], "model_settings": {"max_tokens": 2000}}

    async def summarise(messages, instructions):
        asked = Agent(model, **options).run(
            SUMMARY_PROMPT + instructions, message_history=messages, model_settings={"cache": True}
        )
        return (await asked).output

    compactor = adaptive(CLAUDE, summarise)
    agent = Agent(model, capabilities=[Compaction(compactor)], **options)

    async def talk(history):
        for prompt in PROMPTS:
            result = await agent.run(prompt, message_history=history)
            history = result.all_messages()
        assert len(history) == 400

    asyncio.run(talk([]))
    return compactor


def with_langchain(provider):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic

    from simulator.live.langchain import Compaction

    model, history = ChatAnthropic(model=CLAUDE, base_url=provider.url, api_key="dummy", max_tokens=2000), []

    def summarise(messages, instructions):
        asking = [("system", SYSTEM), *messages, user(SUMMARY_PROMPT + instructions)]
        return model.bind_tools([bash]).invoke(asking, cache_control={"type": "ephemeral"}).text

    compactor = adaptive(CLAUDE, summarise)
    agent = create_agent(model, [bash], system_prompt=SYSTEM, middleware=[Compaction(compactor)])
    for prompt in PROMPTS:
        history = agent.invoke({"messages": [*history, user(prompt)]})["messages"]
    assert len(history) == 400
    return compactor


def with_openai_agents(provider):
    import agents
    import openai

    from simulator.live.openai_agents import compaction

    client = openai.AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="dummy")

    async def summarise(items, instructions, *, model, max_tokens):
        ready = summarise_with(client.responses.create, instructions=SYSTEM, tools=copied(provider.last_body["tools"]))
        return await ready(items, instructions, model=model, max_tokens=max_tokens, system_messages=[])

    compactor, model = adaptive(GPT, summarise), agents.OpenAIResponsesModel(GPT, client)
    agent = agents.Agent("agent", instructions=SYSTEM, tools=[agents.function_tool(bash)], model=model)
    config = agents.RunConfig(call_model_input_filter=compaction(compactor), tracing_disabled=True)

    async def talk(history):
        for prompt in PROMPTS:
            history = (await agents.Runner.run(agent, [*history, user(prompt)], run_config=config)).to_input_list()

    asyncio.run(talk([]))
    return compactor


class SameSummary:
    def summarise(self, request):
        return SummaryReply(f"{request.seed[-3:]} {SUMMARY}"[: request.max_chars])


@pytest.mark.parametrize("agent", [with_the_anthropic_sdk, with_pydantic_ai, with_langchain, with_openai_agents])
def test_a_replay_of_the_uncompacted_history_predicts_the_bill(agent, tmp_path, monkeypatch):
    """The provider refuses a request that is invalid or over the window, and the SDK then raises."""
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    with running(LiveProvider(WINDOW_TOKENS)) as provider:
        assert agent(provider).notices == []
    ledger = provider.ledger
    assert len(ledger.of("turn")) == 200 and ledger.of("summary")

    (path := tmp_path / "history.json").write_text(json.dumps(provider.log))
    options = {"window": WINDOW_TOKENS, "refetch": False, "blind": True, "summariser": SameSummary()}
    played = play(only_session(path), "adaptive", {"cache.interval_tokens": GRAIN_TOKENS}, **options)
    assert played.session.conversations[0].steps[-1].prompt_tokens > 4 * WINDOW_TOKENS
    predicted_usd = sum(row.cost_usd for row in played.requests if row.kind != "keep_warm")  # None fell due.
    print(f"billed ${ledger.cost_usd:.3f}, predicted ${predicted_usd:.3f}, {len(ledger.of('summary'))} summaries")
    assert predicted_usd == pytest.approx(ledger.cost_usd, rel=0.03)


@pytest.mark.parametrize(("given", "sent"), [({"type": "any"}, {"type": "none"}), ({"type": "auto"}, {"type": "auto"})])
def test_a_summary_call_is_never_forced_to_use_a_tool(given, sent):
    def create(*, messages, system=None, **request):
        assert (request["tool_choice"], request["model"]) == (sent, "the newest")
        return {"content": [{"type": "text", "text": "Notes."}], "stop_reason": "end_turn"}

    summarise = summarise_with(create, tool_choice=given)
    assert summarise([user("a")], "", model="the newest", max_tokens=None, system_messages=[]) == "Notes."
