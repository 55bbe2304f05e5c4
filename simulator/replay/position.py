"""Where a replayed conversation stands in its recording."""

from simulator.core.host import Conditions, SessionFacts
from simulator.replay.environment import Environment
from simulator.transcript.model import Conversation, Step


class ReplayPosition(Conditions):
    """The conditions that follow from the recording, and the recording itself."""

    def __init__(self, environment: Environment, conversation: Conversation) -> None:
        settings = environment.settings
        version = next((step.client_version for step in conversation.steps if step.client_version), None)
        super().__init__(
            model=conversation.steps[0].model,
            window_tokens=environment.window_tokens,
            agent_id=conversation.agent_id,
            seed=f"{settings.seed}/{environment.session.id}/{conversation.agent_id}",
            tokenizer=settings.tokenizer,
            session=SessionFacts(environment.session.client, version, environment.session.started_at_s),
        )
        self.environment = environment
        self.conversation = conversation
        self.step: Step = conversation.steps[0]
