"""The part of a client's controls, and of its preset, that is the same for every client."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import ClassVar

from simulator import (
    ClientControls,
    ClientFacts,
    ClientSetting,
    Conversation,
    InForce,
    Pipeline,
    Session,
    Step,
    UsageError,
    client_facts,
    model_facts,
    session_window_tokens,
)
from simulator.messages import LIFETIMES_S
from strategies.clients.evidence import Check, checks_before_requests, threshold_shown

_SIZING_SLACK = 0.03
Model = tuple[str | None, str, int]
"""A provider, a model's id and its window."""


def facts_on(client: str, model: str, version: str | None, window_tokens: int) -> ClientFacts:
    """Replies name a model without the `[1m]` that gave it the larger window, so the window stands in for that."""
    facts = client_facts(client, model, version)
    is_extended = window_tokens >= facts.other_window_tokens > (facts.window_tokens or window_tokens)
    return client_facts(client, f"{model}[1m]", version) if is_extended else facts


class Controls(ClientControls):
    """A subclass names its client, and writes the settings."""

    client: str
    lowest_threshold_tokens = 40_000
    threshold_parameter = "compact.threshold"
    lifted: ClassVar[Mapping[str, object]] = {}
    """The parameters that let the preset go past the factory's threshold."""
    slack = _SIZING_SLACK
    """How far the client's own measure of a prompt can be from ours."""

    @abstractmethod
    def write(
        self, threshold_tokens: int | None, ttl: str | None, seen: Sequence[InForce]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """The settings by name, and the lines by file."""

    def checks(self, conversation: Conversation) -> Iterable[Check]:
        return (check for _, check in checks_before_requests(conversation))

    def habits(self, session: Session) -> dict[str, object]:
        """Parameters other than the threshold, where the session shows their value."""
        return {}

    def expressible(self, threshold_tokens: int) -> int:
        """The nearest threshold that the settings can express."""
        return threshold_tokens

    def factory_tokens(self, model: str, window_tokens: int, version: str | None = None) -> int | None:
        return facts_on(self.client, model, version, window_tokens).trigger_tokens(window_tokens)

    def highest_threshold_tokens(self, seen: Sequence[InForce]) -> int:
        sizes = (self.factory_tokens(model, window_tokens) or 0 for _, model, window_tokens in models_of(seen))
        return max(sizes, default=self.lowest_threshold_tokens)

    def in_force(self, session: Session) -> InForce:
        main, window_tokens = session.conversations[0], session_window_tokens(session)
        fullest = max(main.steps, key=lambda step: step.prompt_tokens or 0)
        factory_tokens = self.factory_tokens(fullest.model, window_tokens, main.steps[0].client_version)
        checks = list(self.checks(main))
        evidence, threshold_tokens = threshold_shown(checks, factory_tokens, _SIZING_SLACK)
        parameters = self.habits(session)
        if evidence == "raised":
            threshold_tokens = None
            parameters |= self.lifted
        elif evidence == "changed":
            parameters[self.threshold_parameter] = threshold_tokens
            if factory_tokens and threshold_tokens and threshold_tokens > factory_tokens:
                parameters |= self.lifted
        if evidence == "changed" and threshold_shown(checks, factory_tokens, self.slack)[0] == "factory":
            # The replay follows the client's own measure, but the user has set nothing.
            evidence, threshold_tokens = "factory", factory_tokens
        names = {seconds: name for name, seconds in LIFETIMES_S.items()}
        ttl = next((names[step.ttl_s] for step in reversed(main.steps) if step.ttl_s in names), None)
        models = dict.fromkeys((_provider(step), step.model, window_tokens) for step in main.steps)
        peak_tokens = fullest.prompt_tokens or 0
        return InForce(evidence, threshold_tokens, factory_tokens, peak_tokens, ttl, parameters, tuple(models))

    def setting(self, threshold_tokens: int | None, ttl: str | None, seen: Sequence[InForce] = ()) -> ClientSetting:
        if ttl is not None and ttl not in self.lifetimes:
            raise UsageError(f"{self.title} has no setting for a cache lifetime of {ttl}.")
        # The setting changes nothing else, so the preset keeps the habits that most of the sessions show.
        votes = Counter(item for one in seen for item in one.parameters.items())
        parameters = {
            key: value
            for (key, value), _ in reversed(votes.most_common())
            if key != self.threshold_parameter and key not in self.lifted
        }
        if threshold_tokens is not None:
            parameters[self.threshold_parameter] = threshold_tokens = self.expressible(threshold_tokens)
        if ttl is not None:
            parameters["cache.ttl"] = ttl
        if threshold_tokens is None and ttl is None:
            return ClientSetting({}, {}, parameters)
        return ClientSetting(*self.write(threshold_tokens, ttl, seen), parameters)


class ClientPreset(Pipeline):
    """The preset of a client whose settings we know."""

    client_controls: ClassVar[Controls]

    def client_setting(self, window_tokens: int, ttl: str | None = None) -> str | None:
        controls, own = self.client_controls, self.parameters()
        changed = {key for key, value in type(self)().parameters().items() if own[key] != value}
        ttl = own.get("cache.ttl") or ttl
        if changed - {controls.threshold_parameter, "cache.ttl"} or ttl not in (None, *controls.lifetimes):
            return None
        any_model = InForce("unseen", None, None, 0, None, {}, ((None, "MODEL", window_tokens),))
        setting = controls.setting(own[controls.threshold_parameter], ttl, [any_model])
        return " ".join(f"{name}={value}" for name, value in setting.values.items()) or None


def models_of(seen: Iterable[InForce]) -> list[Model]:
    """Each model once, with the largest window that it had."""
    windows: dict[tuple[str | None, str], int] = {}
    for one in seen:
        for provider, model, window_tokens in one.models:
            windows[provider, model] = max(window_tokens, windows.get((provider, model), 0))
    return [(*key, windows[key]) for key in sorted(windows, key=str)]


def user_file(variable: str, usual_folder: str, name: str) -> str:
    """A settings file, in the folder that the client's variable names if it is set."""
    return str(PurePath(os.environ.get(variable) or usual_folder, name))


def provider_of(model: str) -> str:
    """For a session that names no provider: the model's maker, or a blank to fill in."""
    return model_facts(model).maker or "PROVIDER"


def _provider(step: Step) -> str | None:
    return step.service.provider if step.service else None
