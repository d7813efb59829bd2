"""The model and the templates for a user who names none."""

import functools
import importlib.resources
import tomllib
from typing import Any

from promptjax.errors import PromptjaxError
from promptjax.prompts.task import Prompts
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer

_KIND_OF_METHOD = {"auto": "masked", "cloze": "masked", "nsp": "nsp"}


@functools.cache
def defaults() -> dict[str, Any]:
    file = importlib.resources.files("promptjax.prompts") / "defaults.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


def default_model(method: str, language: str) -> str:
    models = defaults()["models"][_KIND_OF_METHOD.get(method, "causal")]
    if name := models.get(language, models.get("other")):
        return name
    raise PromptjaxError(
        f"The texts are neither English nor Chinese, and --method={method} has no default model "
        "for them; give a GPT-2 of their language as --model."
    )


def default_prompts(verbalizer: Verbalizer, language: str) -> Prompts:
    """The user's words in built-in templates."""
    sources = defaults()["templates"]["general"]
    return Prompts(verbalizer, tuple(map(Template.parse, sources.get(language, sources["en"]))))
