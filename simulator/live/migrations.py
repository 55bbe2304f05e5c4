"""Opening the states that earlier releases saved. Every migration of the live state is here."""

import json
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from simulator.errors import InputError, SimulatorError
from simulator.facts import model_facts
from simulator.live.acts import Superseded
from simulator.live.conversation import Interrupted, LiveConversation
from simulator.live.journal import Asked, JournalEntry
from simulator.live.saving import take_snapshot
from simulator.live.setup import Setup
from simulator.live.snapshot import FORMAT, VERSION, Saved
from simulator.messages import decode


def read_saved(data: Any, setup: Setup) -> Saved:
    """A state of any released version, in today's form."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError("state must be the dictionary that Compactor.state() returned.")
    try:
        if data.get("version") == 1:
            return _from_version_1(data, setup)
        if data.get("version") == VERSION:
            return msgspec.convert(data, Saved)
    except (msgspec.ValidationError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The saved state is damaged: {error}.") from None
    raise InputError(f"The saved state has version {data.get('version')!r}; this release reads up to {VERSION}.")


class _Silent(Setup):
    def notify(self, notice: str) -> None:
        """What went wrong in the past was said at the time."""


def _from_version_1(data: dict[str, Any], setup: Setup) -> Saved:
    """Version 1 held every call since the first. The strategy takes them in once more, with the summaries they got."""
    entries = msgspec.convert([_with_listed_summaries(entry) for entry in data["journal"]], list[JournalEntry])
    if not entries:
        return Saved(FORMAT, VERSION, setup.secret, None)
    conversation = LiveConversation(_Silent(**vars(setup)), entries[0].at_s)
    conversation.forgets = False  # Entries of version 1 count every message.
    try:
        for entry in entries:
            conversation.apply(entry)
            if isinstance(entry, Asked):
                conversation.sent(entry.sent_s)
    except (SimulatorError, Superseded, Interrupted, IndexError):
        setup.notify("The saved state is not what this strategy and its settings give, so it starts afresh.")
        return Saved(FORMAT, VERSION, setup.secret, None)
    # Thinking may be bound to the prompts as they were then written.
    is_same = _version_1_digest(conversation.lists["returned"].copies) == data["digest"]
    conversation.progress.drops_thinking = not is_same and model_facts(setup.model).checks_thinking_prefix
    return Saved(FORMAT, VERSION, setup.secret, take_snapshot(conversation))


def _with_listed_summaries(entry: dict[str, Any]) -> dict[str, Any]:
    """Version 1 filed the answers under digests of their questions."""
    if "summaries" not in entry:
        return entry
    return entry | {"summaries": [text for texts in entry["summaries"].values() for text in texts]}


def _version_1_digest(messages: list[Any]) -> str:
    return xxh3_64_hexdigest(json.dumps([(part.kind, part.key, part.text) for part in decode(messages)]).encode())
