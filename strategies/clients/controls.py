"""The part of a client's controls, and of its preset, that is the same for every client."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from simulator import (
    ClientControls,
    ClientFacts,
    ClientSetting,
    Conversation,
    HabitChange,
    HabitSigns,
    InForce,
    OwnSettings,
    Pipeline,
    RecordedEdit,
    Session,
    Step,
    UsageError,
    client_facts,
    session_window_tokens,
)
from simulator.messages import LIFETIMES_S
from strategies.clients.evidence import Check, checks_before_requests, events_of, is_cut_by_our_plug_in, threshold_shown
from strategies.clients.settings.base import ClientSettings, Model, Switch
from strategies.clients.settings.files import Values
from strategies.stages.after_break import AfterBreak

_SIZING_SLACK = 0.03
_LONG_BREAK = "long break"


def facts_on(client: str, model: str, version: str | None, window_tokens: int) -> ClientFacts:
    """Replies name a model without the `[1m]` that gave it the larger window, so the window stands in for that."""
    facts = client_facts(client, model, version)
    is_extended = window_tokens >= facts.other_window_tokens > (facts.window_tokens or window_tokens)
    return client_facts(client, f"{model}[1m]", version) if is_extended else facts


class Controls(ClientControls):
    """A subclass names its client and its settings, and says what a session shows of them."""

    client: str
    settings: ClientSettings
    lowest_threshold_tokens = 40_000
    threshold_parameter = "compact.threshold"
    lifted: ClassVar[Mapping[str, object]] = {}
    """The parameters that let the preset go past the factory's threshold."""
    edits_history = True
    """Whether the client itself records edits of its history, so that an edit is no sign of a plug-in."""
    slack = _SIZING_SLACK
    """How far the client's own measure of a prompt can be from ours."""

    def checks(self, conversation: Conversation) -> Iterable[Check]:
        return (check for _, check in checks_before_requests(conversation))

    def habits(self, session: Session) -> dict[str, object]:
        """Parameters other than the threshold, where the session shows their value."""
        return {}

    def lifetime_obstacle(self, seen: Sequence[InForce]) -> str | None:
        """Why the release that wrote these sessions cannot be told a lifetime, if it cannot."""
        return None

    def factory_tokens(self, model: str, window_tokens: int, version: str | None = None) -> int | None:
        return facts_on(self.client, model, version, window_tokens).trigger_tokens(window_tokens)

    def models(self, seen: Iterable[InForce]) -> list[Model]:
        """Each model once, with the largest window that it had."""
        windows: dict[tuple[str | None, str], int] = {}
        for provider, model, window_tokens in {model for one in seen for model in one.models}:
            windows[provider, model] = max(window_tokens, windows.get((provider, model), 0))
        return [
            Model(provider, model, window_tokens, self.factory_tokens(model, window_tokens))
            for (provider, model), window_tokens in sorted(windows.items(), key=str)
        ]

    def highest_threshold_tokens(self, seen: Sequence[InForce]) -> int:
        return max((model.factory_tokens or 0 for model in self.models(seen)), default=self.lowest_threshold_tokens)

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
        sizes = threshold_tokens, factory_tokens, peak_tokens
        edits = [event for event in events_of(session) if isinstance(event, RecordedEdit)] if self.has_plug_ins else []
        if is_ours := is_cut_by_our_plug_in(edits):
            parameters["plugin.strategy"] = "adaptive"  # The files do not say which, and this is the usual one.
        has_cuts = is_ours or bool(edits and not self.edits_history)
        return InForce(evidence, *sizes, ttl, parameters, tuple(models), main.steps[-1].client_version, has_cuts)

    def own_settings(self, folder: str | None) -> OwnSettings:
        return self.settings.read(folder)

    def setting(
        self,
        threshold_tokens: int | None,
        ttl: str | None,
        seen: Sequence[InForce] = (),
        own: Sequence[OwnSettings] = (),
    ) -> ClientSetting:
        if ttl is not None and ttl not in self.lifetimes:
            raise UsageError(f"{self.title} has no setting for a cache lifetime of {ttl}.")
        settings, models = self.settings, self.models(seen)
        values: Values = {}
        parameters: dict[str, object] = {}
        switches: list[Switch] = []
        remark = None
        if threshold_tokens is not None:
            parameters["setting.threshold"] = threshold_tokens = settings.expressible(threshold_tokens)
            values |= settings.threshold_values(threshold_tokens, models)
            is_written = bool(settings.edit(values, parameters, own).values)
            if not own and any(one.evidence == "changed" for one in seen):
                # The settings are unknown, and one of these may be how the user changed the threshold.
                values |= {key: value for key, value in settings.threshold_resets.items() if key not in values}
            switches += settings.threshold_switches
            remark = settings.threshold_remark(threshold_tokens) if is_written else None
        if ttl is not None:
            parameters["cache.ttl"] = ttl
            values |= settings.lifetime_values(ttl, models)
            switches += settings.lifetime_switches
        edit = settings.edit(values, parameters, own, switches)
        if ttl is not None and (obstacle := self.lifetime_obstacle(seen)):
            edit = replace(edit, obstacle=obstacle)
        return replace(edit, remarks=(remark, *edit.remarks)) if remark else edit

    def habit_signs(self, session: Session) -> HabitSigns:
        signs, usual, steps = self.settings.habit_signs(session), AfterBreak(), session.conversations[0].steps
        has_break = any(
            (step.prompt_tokens or 0) >= usual.min_tokens
            and step.delay_s + sum([event.delay_s for event in step.events]) >= usual.minutes * 60
            for step in steps[1:]
        )
        return replace(signs, applicable=(*signs.applicable, _LONG_BREAK)) if has_break else signs

    def habit_changes(self, signs: Sequence[HabitSigns], own: Sequence[OwnSettings] = ()) -> list[HabitChange]:
        changes = self.settings.habit_changes(signs, own)
        if any(_LONG_BREAK in one.applicable for one in signs):
            when = f"After an hour's break at over {AfterBreak().min_tokens // 1000}k tokens"
            changes += [
                HabitChange(
                    _LONG_BREAK, f"{when}, {action}", ClientSetting({}, {}, {"setting.after_break": way}), given
                )
                for way, action, given in (
                    ("compact", f"type {self.settings.compact_command} first", ""),
                    (
                        "clear",
                        f"start afresh with {self.settings.clear_command}",
                        "that your next message stands alone",
                    ),
                )
            ]
        return changes


class ClientPreset(Pipeline):
    """The preset of a client whose settings we know."""

    client_controls: ClassVar[Controls]

    after_break: AfterBreak = AfterBreak()

    def client_setting(self, window_tokens: int, ttl: str | None = None) -> ClientSetting | None:
        controls, own = self.client_controls, self.parameters()
        changed = {key for key, value in type(self)().parameters().items() if own[key] != value}
        ttl = own.get("cache.ttl") or ttl
        if changed - {controls.threshold_parameter, "cache.ttl"} or ttl not in (None, *controls.lifetimes):
            return None
        return controls.setting_on_any_model(own[controls.threshold_parameter], ttl, window_tokens)


def _provider(step: Step) -> str | None:
    return step.service.provider if step.service else None
