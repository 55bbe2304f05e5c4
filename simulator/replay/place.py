"""Where a replayed conversation stands in its recording."""

from simulator.core.host import Conditions
from simulator.replay.environment import Environment
from simulator.transcript.model import Conversation, Step


class Place(Conditions):
    """The conditions that follow from the recording, and the recording itself."""

    def __init__(self, environment: Environment, conversation: Conversation) -> None:
        settings = environment.settings
        super().__init__(
            model=conversation.steps[0].model,
            window_tokens=environment.window_tokens,
            agent_id=conversation.agent_id,
            seed=f"{settings.seed}/{environment.session.id}/{conversation.agent_id}",
            tokenizer=settings.tokenizer,
        )
        self.environment = environment
        self.conversation = conversation
        self.step: Step = conversation.steps[0]
