"""On an export, code that decides by what a text says is refused, and other code is judged."""

import json
import re

import pytest
from support import Script, call
from support.gate_support import sides_here, write_scenario  # noqa: F401

import simulator
from simulator.gating.sought_words import sought_words
from simulator.gating.text_dependence import decides_by_text
from simulator.running.configuration import configure

PLACEHOLDER = "[cleared to save room]"
SECRET = re.compile(r"AKIA[0-9A-Z]{16}")
NOISY = ("npm WARN", "Downloading ")


def is_json(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def clearing(condition):
    def trim(messages):
        for result in [one for one in messages if one["role"] == "tool"][:-1]:
            if condition(result["content"]):
                result["content"] = PLACEHOLDER
        return messages

    return trim


def depends(strategy):
    script = Script().user()
    for number in range(6):
        script.tools(call(f"line {number} of some output\n" * (10 + 5 * number), path=f"folder/file{number}"))
    (configuration,) = configure(strategy, None, {})
    return decides_by_text(configuration, [script.reply().session()], sought_words(configuration.strategy))


BY_TEXT = {
    "its start": lambda text: text.startswith("def "),
    "a word in any case": lambda text: "segfault" in text.lower(),
    "a word that spares": lambda text: "KEEP ME" not in text,
    "a compiled pattern": lambda text: SECRET.search(text),
    "a pattern": lambda text: re.search(r"^exit code \d+", text, re.MULTILINE),
    "a line": lambda text: any(line.startswith(NOISY) for line in text.splitlines()),
    "the whole": lambda text: text == "(no output)",
    "digits": lambda text: any(map(str.isdigit, text)),
    "JSON": is_json,
}
BY_SHAPE = {
    "size": lambda text: len(text) > 450,
    "size as JSON": lambda text: len(json.dumps(text)) % 2,
    "lines": lambda text: text.count("\n") > 18,
    "its own placeholder": lambda text: not text.startswith("[cleared") and text != PLACEHOLDER,
}


@pytest.mark.parametrize("name", BY_TEXT)
def test_code_that_reads_the_text_is_found(name):
    assert depends(clearing(BY_TEXT[name]))


@pytest.mark.parametrize("name", BY_SHAPE)
def test_code_that_goes_by_shape_is_not(name):
    assert not depends(clearing(BY_SHAPE[name]))


def test_a_class_that_goes_by_file_type_is_found():
    class ByType(simulator.Strategy):
        ending: str = ".lock"

        def on_results(self, context, results):
            for result in results:
                if result.path.endswith(self.ending):
                    context.replace(result, "")

    assert depends(ByType)


@pytest.mark.parametrize("name", ["default", "ladder", "recorded"])
def test_built_ins_are_not_tried(name):
    assert sought_words(configure(name, None, {})[0].strategy) is None


@pytest.mark.usefixtures("sides_here")
def test_the_gate_refuses_on_the_export_alone_and_says_what_to_use(tmp_path):
    write_scenario(original := tmp_path / "a.toml", requests=8)
    simulator.export(original, tmp_path / "a.xz")
    strategy = clearing(BY_TEXT["its start"])
    assert simulator.gate(original, strategy, max={"overflows": 0}, jobs=1).passed
    with pytest.raises(simulator.UsageError, match="gate it on the original transcripts"):
        simulator.gate(tmp_path / "a.xz", strategy, against="none", jobs=1)
