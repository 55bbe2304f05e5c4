import inspect
from importlib import import_module
from importlib.metadata import version

import pytest

import simulator
from simulator.cli.app import build_app


@pytest.mark.parametrize("command", [name for name in build_app() if not name.startswith("-")])
def test_every_command_has_a_function_of_its_name(command):
    assert command in simulator.__all__
    assert inspect.signature(getattr(simulator, command)).parameters
    assert inspect.unwrap(getattr(simulator, command)).__name__ == command


def test_a_package_that_answers_for_a_function_is_still_a_package():
    assert simulator.export.ExportReader is import_module("simulator.export.archive").ExportReader
    assert "baseline" in inspect.signature(simulator.gate).parameters


def test_the_version_is_the_installed_one():
    assert simulator.__version__ == version("compaction-workbench")
