"""Booking what each stage does."""

from simulator.core.host import Action, Host
from simulator.core.state import State
from simulator.transcript.model import Trigger


class Actions:
    """A stage's first act in a hook opens an action, and the host gets it when it ends."""

    def __init__(self, state: State, host: Host) -> None:
        self._state = state
        self._host = host
        self._compaction_index: int | None = None
        self.trigger: Trigger = "auto"
        self.open: Action | None = None

    def acting(self) -> Action:
        state = self._state
        if self.open is None or self.open.stage != state.stage:
            self.finish()
            now = self._host.conditions
            self.open = Action(now.agent_id, state.index, state.stage, self.trigger, now.now_s, state.tokens)
        return self.open

    def compacted(self) -> None:
        action, index = self.acting(), self._state.index
        action.summarised, action.ok, action.reason = True, True, None
        action.back_to_back = self._compaction_index == index - 1
        self._state.compacted, self._compaction_index = True, index

    def finish(self) -> None:
        if self.open is not None:
            self.open.tokens_after = self._state.tokens
            self.open.duration_s = self._host.conditions.now_s - self.open.start_s
            self._host.record(self.open)
            self.open = None
