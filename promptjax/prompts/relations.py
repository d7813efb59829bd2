"""Label words that name a relation between the two texts of a pair."""

import functools
import importlib.resources
import re
import tomllib

from promptjax.prompts.verbalizer import Verbalizer

# With no words of its own, a template asks how the two texts are related.
BARE_TEMPLATE = "{text} {pair} {label}"
NEITHER = "neither"


def relations_of(verbalizer: Verbalizer) -> list[str] | None:
    """Each class's relation, if all differ. A name that is not known stands for `neither`."""
    found = [_by_name().get(_letters(words[0]), NEITHER) for words in verbalizer.words]
    return found if len(set(found)) == len(found) else None


def names_a_relation(verbalizer: Verbalizer) -> bool:
    return any(_by_name().get(_letters(each[0]), NEITHER) != NEITHER for each in verbalizer.words)


@functools.cache
def _by_name() -> dict[str, str]:
    file = importlib.resources.files("promptjax.prompts") / "relations.toml"
    table = tomllib.loads(file.read_text(encoding="utf-8"))
    denials = table.pop("denials")
    plain = {_letters(name): relation for relation, names in table.items() for name in names}
    return {_letters(prefix) + name: NEITHER for prefix in denials for name in plain} | plain


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
