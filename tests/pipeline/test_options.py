"""An option is declared once. Whatever has to repeat it is held to that declaration here."""

import dataclasses

import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.experiments import jobs
from promptjax.experiments.cell import Cell
from promptjax.methods.registry import METHODS
from promptjax.pipeline.options import OPTIONS, Affects, Options, names_affecting
from promptjax.saved.schema import SavedOptions
from promptjax.tuning.tuner import TRAINED_WITH
from tests.released.interface import flags_of

OF_THE_TASK = (Affects.INPUT, Affects.SHAPE, Affects.POLICY)


def test_every_list_of_options_agrees_with_the_declaration():
    defaults = {name: option.default for name, option in OPTIONS.items()}
    assert PromptClassifier().get_params() == defaults | {"minutes": None, "progress": True}

    flags = flags_of("promptjax.cli.classify")
    flags["descriptions"] = flags["classes"]
    assert {n: flags[option.flag or n]["default"] for n, option in OPTIONS.items()} == defaults

    # A sweep picks its prompts from a task, in settings of its own.
    settings = {field.name: field.default for field in dataclasses.fields(Cell)}
    for name in OPTIONS.keys() - names_affecting(Affects.PROMPTS, *OF_THE_TASK):
        # A sweep's cells are the same on every machine.
        assert settings[name] == (defaults | {"dtype": "float32"})[name]

    results = set(names_affecting(Affects.SCORES, Affects.DECISION))
    assert set(SavedOptions.__struct_fields__) == results | set(names_affecting(*OF_THE_TASK))
    assert {*jobs.SCORING, *jobs.DECIDING, "seed"} >= results
    # Tuning refuses demonstrations and windows, and measures no perplexity.
    unused = {"demos", "windows", "special_tokens"}
    assert {*TRAINED_WITH, *unused} >= set(names_affecting(Affects.SCORES))
    for method in METHODS.values():
        assert method.options <= set(names_affecting(Affects.SCORES))


def test_a_message_names_the_option_and_the_command_line_the_flag(cli):
    with pytest.raises(PromptjaxError, match=r"^`reduction` is for `method=direct"):
        Options(method="cloze", reduction="sum")
    run = cli("classify", input="-", labels="a,b", method="cloze", reduction="sum")
    assert run.err.startswith("promptjax: --reduction is for --method=direct")
