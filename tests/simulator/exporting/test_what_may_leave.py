"""Every field of the session model that can hold a string is either listed, or withheld on purpose."""

from msgspec import Struct

from simulator import Session
from simulator.exporting.rewriting import fields_of
from simulator.exporting.scrubbing import Scrubber
from simulator.transcript import model

WITHHELD = {
    "Session.folder",
    "Session.tool_bytes",
    "Session.project",
    "Session.notes",
    "Session.source",
    "Session.digest",
    "Conversation.holders",
}


def test_no_field_is_lost_to_an_export_unnoticed():
    rules = Scrubber(Session(id="", conversations=[]), str, str).rules
    kinds = [kind for kind in vars(model).values() if isinstance(kind, type) and issubclass(kind, Struct)]
    unlisted = {
        f"{kind.__name__}.{name}"
        for kind in kinds
        for name, content in fields_of(kind).items()
        if content == "strings" and (kind, name) not in rules
    }
    assert unlisted <= WITHHELD


def test_a_field_without_a_rule_goes_back_to_its_default():
    session = Session(id="secret", conversations=[], is_export=True, project="secret", notes=("secret",), source="x")
    scrubbed = Scrubber(session, str, str).struct(session)
    assert (scrubbed.project, scrubbed.notes, scrubbed.source) == (None, (), "")
