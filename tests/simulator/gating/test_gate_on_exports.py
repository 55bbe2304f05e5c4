"""An export's texts are filler, so the gate judges users' code on one only if they vouch for it."""

import pytest
from support.gate_support import sides_here, write_scenario  # noqa: F401

import simulator
from strategies.default import Default
from strategies.stages.auto_compact import AutoCompact

pytestmark = pytest.mark.usefixtures("sides_here")


def unchanged(messages):
    return messages


class Mine(Default):
    pass


class MyStage(AutoCompact):
    pass


@pytest.fixture
def export(tmp_path):
    write_scenario(tmp_path / "a.toml", requests=8)
    simulator.export(tmp_path / "a.toml", tmp_path / "a.xz")
    return tmp_path / "a.xz"


@pytest.mark.parametrize(
    "arguments",
    [
        {"strategy": unchanged, "against": "none"},
        {"strategy": "none", "against": unchanged},
        {"strategy": Mine, "against": "default"},
        {"strategy": Default(auto_compact=MyStage()), "against": "default"},
        {"params": {"hooks.functions": (print,)}, "against": "default"},
    ],
)
def test_users_code_is_refused_unless_they_vouch_for_it(export, arguments):
    with pytest.raises(simulator.UsageError, match="--ignores-text"):
        simulator.gate(export, **arguments, jobs=1)
    assert "rests on --ignores-text" in simulator.check_gate(export, **arguments, ignores_text=True, jobs=1)


def test_built_ins_and_originals_need_no_option(export):
    assert "ignores-text" not in simulator.check_gate(export, "default", against="none", jobs=1)
    assert simulator.gate(export.with_suffix(".toml"), unchanged, against="none", jobs=1).passed


def test_a_built_in_that_was_patched_is_the_users_code(export, monkeypatch):
    monkeypatch.setattr(AutoCompact, "is_due", lambda self, context: False)
    with pytest.raises(simulator.UsageError, match="--ignores-text"):
        simulator.gate(export, against="none", jobs=1)
