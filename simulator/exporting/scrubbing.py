"""The list of what may leave. Numbers and fixed words do; a string leaves only by a rule here."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import fields, replace

from simulator.exporting.outlines import Outline, outlines_of
from simulator.exporting.rewriting import Rewriter, S, fields_of
from simulator.exporting.vocabulary import is_public, public_model
from simulator.parameters import expand_size
from simulator.sessions.identity import hidden_request_id, hidden_session_id
from simulator.transcript.model import (
    Block,
    Conversation,
    Kind,
    RecordedCall,
    RecordedClearing,
    Resume,
    Role,
    Service,
    Session,
    SideCall,
    Spawn,
    Step,
    ThinkingSwitch,
    Tool,
)
from simulator.user_code import plugins

_PLAIN_TOOL = re.compile(r"(?!mcp)[A-Za-z]+(?:_[A-Za-z]+){0,4}")
_ATTACHMENT_TYPE = re.compile(r"[a-z_]{1,40}")
_VERSION = re.compile(r"\d{1,4}(?:\.\d{1,4}){0,3}")
_PARAMETER = re.compile(r"[a-z_.]{1,80}")
_STATES = ("todo", "plan", "plan_mode")
_STATE_GROUPS = ("skill", "notice", "agent")
_TIME_DECIMALS = 3


class _Numbering(dict[Any, str]):
    """Names things by the order in which they are first seen, which says nothing of what they are."""

    def __init__(self, stem: str = "") -> None:
        super().__init__()
        self._stem = stem

    def __missing__(self, key: Any) -> str:
        self[key] = name = f"{self._stem}{len(self)}"
        return name


def scrub(session: Session) -> tuple[Session, list[Outline], int]:
    """The session with each text replaced by the number of its outline, those outlines, and the count of pieces."""
    texts, pieces = _Numbering(), _Numbering()
    scrubbed = Scrubber(session, texts.__getitem__, pieces.__getitem__).struct(session)
    return replace(scrubbed, prepared=True, is_export=True), outlines_of(list(texts), list(pieces)), len(pieces)


class Scrubber(Rewriter):
    """For one session. A field without a rule goes back to its default."""

    def __init__(self, session: Session, text: Callable[[str], str], piece: Callable[[str], str]) -> None:
        super().__init__(text, piece)
        self._tool_names, self._state_names, self._terms = _Numbering("tool-"), _Numbering(), _Numbering("other-")
        self._keys: dict[int, int] = {}
        calls, agents, models = _Numbering("call-"), _Numbering("agent-"), _Numbering()

        def model(name: str) -> str:
            return public_model(name, int(models[name]))

        self.rules |= {
            (Session, "id"): lambda _: hidden_session_id(session),
            (Session, "conversations"): lambda conversations: list(map(self.conversation, conversations)),
            (Session, "format"): self._installed_name,
            (Session, "client"): self._installed_name,
            (Conversation, "agent_id"): agents.__getitem__,
            (Spawn, "parent_id"): agents.__getitem__,
            (Spawn, "call_id"): calls.__getitem__,
            (Step, "model"): model,
            (Step, "request_id"): lambda name: hidden_request_id(session, name),
            (Step, "client_version"): lambda version: found[0] if (found := _VERSION.match(version)) else None,
            (Step, "recorded_miss_reason"): self._term,
            (Step, "result_delays_s"): lambda delays_s: tuple(round(one, _TIME_DECIMALS) for one in delays_s),
            (RecordedCall, "model"): model,
            (RecordedClearing, "call_ids"): lambda names: frozenset(calls[name] for name in sorted(names)),
            (Resume, "parameters"): _numeric_parameters,
            (ThinkingSwitch, "setting"): self._term,
            (SideCall, "label"): self._term,
            (Block, "state"): lambda state: tuple((self._state_name(name), self.text(one)) for name, one in state),
            (Tool, "call_id"): calls.__getitem__,
            (Service, "provider"): self._term,
            (Service, "tier"): self._term,
            (Service, "speed"): self._term,
            (Service, "region"): self._term,
        }
        # These two depend on a neighbouring field, and are settled in `struct`.
        self.rules |= dict.fromkeys([(Block, "label"), (Tool, "name")], lambda _: "")

    def struct(self, value: S) -> S:
        scrubbed = super().struct(value)
        changes: dict[str, Any]
        if isinstance(value, Block):
            is_type = value.kind is Kind.ATTACHMENT and _ATTACHMENT_TYPE.fullmatch(value.label)
            label = value.label if is_type else self._term(value.label)
            # A key may be a digest of the text, and only its equality matters.
            changes = {"label": label, "key": self._keys.setdefault(value.key, value.id)}
        elif isinstance(value, Tool):
            # The name of a tool without a known role may be that of a private service.
            is_plain = value.role is not Role.OTHER and _PLAIN_TOOL.fullmatch(value.name)
            changes = {"name": value.name if is_plain else self._tool_names[value.name]}
        else:
            times = {"delay_s", "first_token_s", "latency_s"} & fields_of(type(value)).keys()
            changes = {name: round(getattr(value, name), _TIME_DECIMALS) for name in times}
        return replace(scrubbed, **changes)

    def unlisted(self, value: Struct, name: str) -> Any:
        field = next(field for field in fields(value) if field.name == name)
        return field.default_factory() if callable(field.default_factory) else field.default

    def _term(self, term: str) -> str:
        return term if not term or is_public(term) else self._terms[term]

    def _installed_name(self, name: str) -> str:
        return name if name in plugins.registered("strategy") or name in plugins.registered("reader") else "other"

    def _state_name(self, name: str) -> str:
        group = name.partition(":")[0]
        return name if name in _STATES else f"{group if group in _STATE_GROUPS else 'other'}:{self._state_names[name]}"


def _numeric_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    def is_numeric(value: Any) -> bool:
        return isinstance(value, int | float) or (isinstance(value, str) and expand_size(value).isdecimal())

    return {key: value for key, value in parameters.items() if _PARAMETER.fullmatch(key) and is_numeric(value)}
