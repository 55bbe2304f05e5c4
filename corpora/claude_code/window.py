"""The window that a session had, from what its records show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from corpora.claude_code.records import CLIENT, ModelUsage
from simulator import RecordedCompaction, Step, client_facts

_LARGE = "[1m]"


@dataclass
class WindowEvidence:
    model_ids: set[str] = field(default_factory=set)
    """As the client chose them, with the suffix that a reply's `model` lacks."""
    chose_large: bool = False
    """The user picked a 1M model by hand."""
    compactions: list[tuple[RecordedCompaction, int]] = field(default_factory=list)
    """The automatic ones, each with the size that set it off."""

    def settle(self, steps: Sequence[Step], peak_tokens: int, totals: Mapping[str, ModelUsage]) -> tuple[int, bool]:
        """The largest window of the models of `steps`, and whether it is a guess. Marks compactions forced by it."""
        versions = {step.model: step.client_version for step in steps}
        windows = [self._window(model, version, peak_tokens, totals) for model, version in versions.items()]
        window_tokens, is_guess = max(windows, key=lambda window: (window[0], not window[1]))
        if window_tokens < peak_tokens:  # A prompt that the provider accepted overrules everything else.
            large_tokens = client_facts(CLIENT, _LARGE).window_tokens or 0
            return max(large_tokens, peak_tokens), peak_tokens > large_tokens
        for compaction, size_tokens in self.compactions:
            if size_tokens > window_tokens:
                compaction.trigger = "overflow"
        return window_tokens, is_guess

    def _window(
        self, model: str, version: str | None, peak_tokens: int, totals: Mapping[str, ModelUsage]
    ) -> tuple[int, bool]:
        chosen = self.model_ids | totals.keys()
        model_id = model + _LARGE if self.chose_large or model + _LARGE in chosen else model
        if model_id in totals and (logged_tokens := totals[model_id].context_window):
            return logged_tokens, False
        facts = client_facts(CLIENT, model_id, version)
        sizes = [tokens for compaction, tokens in self.compactions if compaction.trigger != "idle"]
        window_tokens, is_guess = facts.window_from(peak_tokens, sizes)
        # Only the suffix gives the larger window, so an id that is logged without it settles the matter.
        is_settled = model_id in chosen and facts.other_window_tokens > (window_tokens or 0)
        return window_tokens or 0, is_guess and not is_settled
