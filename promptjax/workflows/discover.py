"""Proposes the classes of an input, as the rows of a table that a person can edit."""

import contextlib
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from promptjax.core.inputs import Text
from promptjax.core.wording import listed
from promptjax.data.cells import fold
from promptjax.errors import PromptjaxError
from promptjax.io.chat_server import ChatServer
from promptjax.io.paths import AnyPath
from promptjax.pipeline.options import Options, require_count
from promptjax.prompts import naming
from promptjax.prompts.task import Prompts
from promptjax.runtime import hosts
from promptjax.workflows import Report
from promptjax.workflows.model_labelling import Llm

if TYPE_CHECKING:
    from promptjax.discovery.finding import Found

COLUMNS = ("name", "description", "share", "examples")
# The options that say which models read the texts, and how.
FOR_READING = ("model", "revision", "effort", "dtype", "batch_tokens", "cache", "seed")
MOST_CLASSES = 200
_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 200


def discover(
    texts: Sequence[Text],
    given: dict[str, Any],
    known: Options | None,
    *,
    count: int | None,
    llm: Llm | None,
    bars: bool,
    report: Report,
) -> list[dict[str, Any]]:
    """A row for each proposed class. With a `known` classifier, only the classes that it lacks.

    The `texts` are a sample of the input's, and the `given` options are among those `FOR_READING`.
    """
    require_count("count", count, least=1 if known else 2)
    if (count or 0) > MOST_CLASSES:
        raise PromptjaxError(f"`count` is at most {MOST_CLASSES} classes.")
    options = Options(**given, labels=["this", "that"])  # A source must have some classes.
    prompts = Prompts((known or options).read_task().prompts("auto").verbalizer)
    names, covering = (prompts.verbalizer.classes, known.read_shape().proper) if known else ((), [])

    from promptjax.auto.prompts import Meaning
    from promptjax.discovery.finding import find_classes
    from promptjax.discovery.reading import Reader, draw

    if known and not Meaning.of(prompts, "en", known.read_shape()).is_meaningful:
        raise PromptjaxError(
            f"The names {listed(names, most=3)} say nothing of their classes, so what they lack "
            "cannot be told. Describe them in `classes`, or leave them out to find all classes."
        )
    with contextlib.ExitStack() as cleanup:
        if llm:
            server = llm.connect(cleanup, report, trial="a made-up text")
            hosts.from_leader(lambda: server.check(naming.INSTRUCTION, naming.TRIAL, naming.SCHEMA))
        counts = draw(texts, seed=options.seed)
        reader = Reader(options, prompts, list(counts), bars=bars)
        for line in reader.describe(entails=bool(known)):
            report(line)
        found = find_classes(
            reader, counts, count=count, known=names, covering=covering, seed=options.seed
        )
        report(f"texts read: {counts.total()}")
        if llm and found:
            report(f"sending typical texts of {len(found)} classes to {llm.model} at {llm.address}")
            found = _named_by(server, found, names, report)
    cells = ((e.name, e.description, round(e.share, 4), _examples(e.typical)) for e in found)
    return [dict(zip(COLUMNS, each, strict=True)) for each in cells]


def own_models(sources: Sequence[tuple[str | None, AnyPath]]) -> list[str] | None:
    """The first embedder and entailment model among (method, model) pairs, if both are there."""
    first = dict(reversed(sources))
    own = [str(first[method]) for method in ("embedding", "nli") if method in first]
    return own if len(own) == 2 else None


def _named_by(
    server: ChatServer, found: list["Found"], known: Sequence[str], report: Report
) -> list["Found"]:
    """The classes with names from a chat server, where it gives one that no other class has."""
    named: list[Found] = []
    for number, each in enumerate(found):
        earlier = [*known, *(other.name for other in named)]
        question = naming.INSTRUCTION, naming.message(each.typical, each.description, earlier)
        reply = hosts.from_leader(functools.partial(server.ask, *question, naming.SCHEMA))
        name, description = naming.read(reply)
        taken = map(fold, [*earlier, *(other.name for other in found[number + 1 :])])
        if name and fold(name) not in taken:
            each = each._replace(name=name, description=description or each.description)
        else:
            report(f"warning: {server.model} gave no new name for {each.name!r}.")
        named.append(each)
    return named


def _examples(texts: list[str]) -> str:
    """The starts of the first few texts, one on each line."""
    lines = (" ".join(text.split()) for text in texts[:_EXAMPLES])
    size = _EXAMPLE_CHARACTERS
    return "\n".join(line[:size] + "…" * (len(line) > size) for line in lines)
