"""Frameworks' own hooks as strategies. Each is compared with a plain function that does the same."""

import copy
import pickle
import socket
from dataclasses import replace

import cloudpickle
import pytest
from support import Script, call, play

from simulator import Kind, StrategyError
from simulator.running.configuration import configure

pytestmark = pytest.mark.slow
HAIKU = "claude-haiku-4-5"


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    """Where the SDKs would connect. Nothing may arrive there."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        for name in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{name}_BASE_URL", url)
            monkeypatch.setenv(f"{name}_API_KEY", "dummy")
        monkeypatch.setenv("ANTHROPIC_API_URL", url)
        monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        yield url
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def session():
    script = Script()
    for turn in range(3):
        script.user(f"Task {turn}").tools(call(f"log {turn} " * 50, 1000), thinking_tokens=20)
        script.tools(call(f"shot {turn}", 900, media_tokens=800)).reply(f"Done {turn}")
    return script.session()


def sizes(code, **params):
    return [(row.kind, row.prompt_tokens, row.cache_read_tokens) for row in play(session(), code, params).requests]


def last_turn(messages):
    return messages[max(n for n, message in enumerate(messages) if message["role"] == "user") :]


def assert_summarised(code, model=HAIKU):
    played = play(session(), code)
    assert [row.model for row in played.requests if row.kind == "summary"] == [model]
    assert [block.kind for block in played.prompts[-1]].count(Kind.SUMMARY) == 1


def test_pydantic_ai_processors_and_capabilities():
    from pydantic_ai import ModelMessage, RunContext, UserPromptPart
    from pydantic_ai.capabilities import AbstractCapability, ProcessHistory

    def newest(messages):
        starts = [n for n, message in enumerate(messages) if isinstance(message.parts[0], UserPromptPart)]
        return messages[starts[-1] :]

    def at_turn_start(ctx: RunContext, messages):
        return messages[-1:] if ctx.usage.requests == 0 else messages

    def copies(messages: list[ModelMessage]):
        return copy.deepcopy(messages)

    class ForRequest(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            return replace(request_context, messages=newest(request_context.messages))

    assert sizes(copies) == sizes("none")
    for code in (newest, at_turn_start, ProcessHistory(newest), [[ForRequest()]]):
        assert sizes(code) == sizes(last_turn) != sizes("none")


@pytest.mark.parametrize("is_deferred", [True, False])
def test_a_pydantic_ai_agent_is_the_summariser(is_deferred):
    from pydantic_ai import Agent, ModelRequest, UserPromptPart

    summariser = Agent(f"anthropic:{HAIKU}", instructions="Summarise.", defer_model_check=is_deferred)

    async def summarise_old(messages, above=12):
        if len(messages) <= above:
            return messages
        result = await summariser.run("Go.", message_history=messages[:-1])
        return [ModelRequest([UserPromptPart(result.output)]), messages[-1]]

    assert_summarised(summarise_old)


def test_langchain_decides_whether_a_change_lasts():
    from langchain.agents.middleware import before_model, wrap_model_call
    from langchain_core.messages import RemoveMessage

    def start(messages):
        seen.append(len(messages))
        return max(n for n, message in enumerate(messages) if message.type == "human")

    def forget(state, runtime=None):
        return {"messages": [RemoveMessage(id=old.id) for old in state["messages"][: start(state["messages"])]]}

    def hide(state):
        return {"llm_input_messages": state["messages"][start(state["messages"]) :]}

    @wrap_model_call
    async def hide_async(request, handler):
        return await handler(request.override(messages=request.messages[start(request.messages) :]))

    for code, last_count in ((forget, 5), (before_model(forget), 5), (hide, 17), ([[hide_async]], 17)):
        seen = []
        assert (sizes(code), seen[-1]) == (sizes(last_turn), last_count)


def test_langchains_own_middleware():
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

    summary = SummarizationMiddleware(f"anthropic:{HAIKU}", trigger=("messages", 13), keep=("messages", 1))
    caching = AnthropicPromptCachingMiddleware(ttl="1h")
    assert_summarised([[summary, caching]])
    assert play(session(), caching).turns[0].cache_write_1h_tokens == 2100


def test_openai_agents_filter_and_callback():
    from agents import Agent, Runner
    from agents.run import ModelInputData

    def newest(data):
        items = data.model_data.input
        start = max(n for n, item in enumerate(items) if item.get("role") == "user")
        return ModelInputData(items[start:], data.model_data.instructions)

    async def summarise_old(history, new_input):
        if len(history) < 12:
            return history + new_input
        result = await Runner.run(Agent("summariser", model="gpt-5-mini"), history)
        return [{"role": "user", "content": result.final_output}, *new_input]

    assert sizes(newest) == sizes(lambda history, new_input: new_input) == sizes(last_turn)
    assert_summarised(summarise_old, "gpt-5-mini")


def test_anthropic_middleware_decides_on_every_mark():
    import anthropic

    class Uncached(anthropic.Middleware):
        def handle(self, request, call_next):
            body = {"system": request.json["system"][0]["text"], "cache_control": None}
            return call_next(request.copy(body=request.json | body))

    assert sizes(lambda request, call_next: call_next(request)) == sizes("none")
    assert {read for _, _, read in sizes(Uncached())} == {0}


def test_anthropics_client_is_the_summariser():
    import anthropic

    client = anthropic.Anthropic()

    def summarise_once(request, call_next):
        *old, new = messages = request.json["messages"]
        if len(messages) == 17:
            reply = client.messages.create(model=HAIKU, max_tokens=500, messages=old[:-1])
            messages = [{"role": "user", "content": reply.content[0].text}, old[-1], new]
        return call_next(request.copy(body=request.json | {"messages": messages}))

    assert_summarised(summarise_once)


def test_a_litellm_callback():
    litellm = pytest.importorskip("litellm")  # It is too large for the dev extra.
    from litellm.integrations.custom_logger import CustomLogger

    class Newest(CustomLogger):
        async def async_pre_call_deployment_hook(self, kwargs, call_type):
            system, *messages = kwargs["messages"]
            kept = last_turn(messages)
            if len(messages) == 17:
                reply = await litellm.acompletion(model=HAIKU, messages=messages[:12])
                kept = [{"role": "user", "content": reply.choices[0].message.content}, *kept]
            return kwargs | {"messages": [system, *kept]}

    assert sizes(Newest())[:8] == sizes(last_turn)[:8]
    assert_summarised(Newest())


def test_a_model_that_cannot_be_intercepted_stops_the_run():
    import openai

    def node(state):
        openai.OpenAI().chat.completions.create(model="gpt-5", messages=[])

    with pytest.raises(StrategyError, match="tried to use the network"):
        play(session(), node)


def test_a_worker_loads_a_hook_that_cannot_be_sent(tmp_path):
    lines = ["import threading", "lock = threading.Lock()", "def node(state):", "    with lock: return None"]
    (tmp_path / "locked.py").write_text("\n".join(lines))
    (configuration,) = configure(f"{tmp_path}/locked.py:node", None, {})
    assert sizes(pickle.loads(cloudpickle.dumps(configuration.strategy))) == sizes("none")


def test_langchain_tool_wrappers_runtime_contexts_graph_nodes_and_other_models(tmp_path):
    from langchain.agents.middleware import wrap_model_call, wrap_tool_call
    from langchain_core.language_models import FakeListChatModel
    from langgraph.utils.runnable import RunnableCallable

    @wrap_tool_call
    def clip(request, handler):
        result = handler(request)
        return result.model_copy(update={"content": result.text[: request.runtime.context["chars"]]})

    def node(state):
        starts = [n for n, message in enumerate(state["messages"]) if message.type == "human"]
        return {"summarized_messages": state["messages"][starts[-1] :]}

    @wrap_model_call
    def cheaper(request, handler):
        return handler(request.override(model=FakeListChatModel(responses=[""])))

    (tmp_path / "given.py").write_text("CONTEXT = {'chars': 5}")
    clipped = play(session(), clip, {"runtime_context": f"{tmp_path / 'given.py'}:CONTEXT"}, refetch=False).prompts[-1]
    assert [block.text for block in clipped if block.kind is Kind.TOOL_RESULT][:2] == ["log 0", "shot "]
    assert sizes(RunnableCallable(node)) == sizes(last_turn)
    assert [row.reason for row in play(session(), cheaper).compactions] == [
        "the hook changes the model, which a replay does not follow"
    ]
