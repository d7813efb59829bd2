"""What was released stays valid. `interface_v1.json` records it, and is never regenerated."""

import dataclasses
import json

import pytest

import promptjax
from promptjax.experiments.cell import Cell
from tests import tiny
from tests.released.interface import flags_of, signature_of

RELEASED = json.loads((tiny.FORMATS / "interface_v1.json").read_text())
# The defaults that have changed on purpose. Each has its upgrade step in the changelog.
NEW_DEFAULTS = {"dtype": "auto"}


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_takes_what_it_took_and_no_new_one_is_required(command):
    package = "promptjax.cli." + command.replace("launch ", "launch.").replace(" ", "_")
    flags = flags_of(package)
    for name, old in RELEASED["flags"][command].items():
        new, old = flags.pop(name), old | {"default": NEW_DEFAULTS.get(name, old["default"])}
        assert new["type"] in (old["type"], f"multi {old['type']}"), name
        assert set(new["choices"]) >= set(old["choices"]), name
        assert new["required"] <= old["required"], name
        for fact in ("default", "least", "most"):
            assert new[fact] == old[fact], name
    assert [name for name, new in flags.items() if new["required"]] == []


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_every_call_that_was_valid_still_is(name):
    released, current = RELEASED["signatures"][name], signature_of(name)
    released = [
        [n, k, repr(NEW_DEFAULTS[n]) if n in NEW_DEFAULTS and d != "None" else d]
        for n, k, d in released
    ]
    positional = [each for each in released if each[1] != "KEYWORD_ONLY"]
    assert current[: len(positional)] == positional
    assert [each for each in released if each not in current] == []
    assert [each for each in current if each not in released and each[2] == "required"] == []


def test_every_setting_of_a_sweep_keeps_its_default():
    defaults = {field.name: field.default for field in dataclasses.fields(Cell)}
    assert defaults.items() >= RELEASED["sweep_settings"].items()


def test_the_public_names():
    assert set(promptjax.__all__) >= {"PromptClassifier", "PromptjaxError", "perplexity"}
    assert issubclass(promptjax.PromptjaxError, ValueError)
