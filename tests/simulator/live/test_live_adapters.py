"""What the adapters hand back to their frameworks when a message changes only in part."""

import pytest
from support.live_support import MODEL

from simulator import Compactor, Strategy

pytestmark = pytest.mark.slow


class BlankFirst(Strategy):
    """Blanks a round's first call and result, and drops the user's first message."""

    def on_results(self, context, results):
        context.replace(results[0], "gone")
        context.replace(next(block for block in context.blocks if block.tool), "at: cut")
        context.drop(context.blocks[0])


def test_pydantic_ai_keeps_its_own_parts_and_the_system_prompt():
    import pydantic_ai as ai
    from pydantic_ai.models.function import FunctionModel

    from simulator.live.pydantic_ai import Compaction

    seen = []
    thought, calls = ai.ThinkingPart("Hm.", signature="s"), [ai.ToolCallPart("look", {"at": at}, at) for at in "ab"]

    def answer(messages, info):
        seen.append([part for message in messages for part in message.parts])
        return ai.ModelResponse([thought, *calls] if len(seen) == 1 else [ai.TextPart("Done.")])

    def look(at: str):
        return {"found": at}

    capability = Compaction(lambda ctx: ctx.deps)
    agent = ai.Agent(FunctionModel(answer), system_prompt="Be brief.", tools=[look], capabilities=[capability])
    result = agent.run_sync(["Look.", "Twice."], deps=Compactor(BlankFirst, model=MODEL))
    said = [part.args if part.part_kind == "tool-call" else part.content for part in seen[1]]
    assert said == ["Be brief.", ["Twice."], "Hm.", {"at": "cut"}, {"at": "b"}, "gone", {"found": "b"}]
    assert seen[1][2].signature == "s" and result.all_messages()[2].parts[0].content == {"found": "a"}


def test_langchain_keeps_signed_thinking_in_a_changed_reply():
    from langchain.agents.middleware import ModelRequest, ModelResponse
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    from simulator.live.langchain import Compaction

    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    uses = [{"type": "tool_use", "id": at, "name": "look", "input": {"at": at}} for at in "ab"]
    reply = AIMessage([thought, *uses], tool_calls=[{"id": at, "name": "look", "args": {"at": at}} for at in "ab"])
    history = [HumanMessage("Look."), reply, *(ToolMessage(f"found {at}", tool_call_id=at) for at in "ab")]
    request, seen = ModelRequest(model=FakeListChatModel(responses=[""]), messages=history), []
    Compaction(Compactor(BlankFirst, model=MODEL)).wrap_model_call(
        request, lambda inner: seen.extend(inner.messages) or ModelResponse([AIMessage("Done.")])
    )
    assert [message.content for message in seen] == ["[Earlier messages were removed.]", [thought], "gone", "found b"]
    assert [call["args"] for call in seen[1].tool_calls] == [{"at": "cut"}, {"at": "b"}] and seen[3] is history[3]
