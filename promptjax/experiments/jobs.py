"""A cell with its texts and prompts filled in, and the keys of all that it needs computed.

A key is made of content: texts, tokens' spellings, a model's revision. So a renamed file changes
nothing, and an edited one is never given stale results. No model is loaded here.
"""

import dataclasses
import functools
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from promptjax import auto
from promptjax.auto.plan import planned_models
from promptjax.auto.prompts import Meaning
from promptjax.auto.sources import masked_model
from promptjax.core.inputs import Text, is_pair
from promptjax.data.sampling import sample
from promptjax.errors import PromptjaxError
from promptjax.experiments.cell import ALL, GENERATED, PERPLEXITY, Cell, as_settings
from promptjax.experiments.datasets import Dataset
from promptjax.io.digests import digest
from promptjax.methods.registry import METHODS, section_of, usual_method
from promptjax.models.checkpoint import GENERATION_SETTINGS, Checkpoint
from promptjax.pipeline.options import AUTO, GENERATION_TEXTS, Options
from promptjax.pipeline.source import default_model
from promptjax.prompts.defaults import default_generator
from promptjax.prompts.language import detect_language
from promptjax.prompts.relations import BARE_TEMPLATE
from promptjax.prompts.task import Example, Prompts
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer
from promptjax.tuning.settings import Settings

# The settings whose values are in a key, in the order in which stored keys have them. The others,
# such as `task` or `k`, count through the texts and prompts that they choose.
SCORING = ("dtype", "max_length", "reduction", "end_token", "windows")
DECIDING = (
    "method",
    "demos",
    "select",
    "calibration",
    "prior",
    "special_tokens",
    "perplexity",
    "effort",
)
# With so many tokens besides the prompt, demonstrations leave a text its full default length.
_LEAST_WITH_DEMONSTRATIONS = 640


class Generation(NamedTuple):
    """The T5 that writes a job's templates, and the unlabelled texts that it is shown."""

    checkpoint: Checkpoint
    texts: list[str]


class Tuning(NamedTuple):
    """`prompts` are those of the task that is tuned on, which in a transfer is another."""

    settings: Settings
    prompts: Prompts
    dev: list[Example] | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """`rows` say where in the test split the `texts` and `labels` are from.

    Only `auto` has several `checkpoints`.
    """

    cell: Cell
    checkpoints: Sequence[Checkpoint]
    prompts: Prompts
    rows: Int[np.ndarray, " text"]
    texts: list[Text]
    labels: Int[np.ndarray, " text"]
    origin: str
    language: str
    train: list[Example]
    tuning: Tuning | None
    generation: Generation | None

    @property
    def checkpoint(self) -> Checkpoint:
        return self.checkpoints[0]

    def options(self, prompts: Prompts) -> Options:
        templates = list(map(str, prompts.templates)) or None
        pair_column = "pair" if any(map(is_pair, self.texts)) else None
        table = prompts.as_table() | {"templates": templates}
        return self.cell.options(**table, pair_column=pair_column)

    @functools.cached_property
    def texts_key(self) -> str:
        return digest(self.texts)

    @property
    def labels_used(self) -> int:
        return len(self.train) + len((self.tuning and self.tuning.dev) or ())

    @property
    def scoring_method(self) -> str:
        """The method whose scores are stored, so that it and its corrections share them."""
        return _base_of(self.cell.method)

    @functools.cached_property
    def key(self) -> str:
        facts = [self._model(), self.prompts.as_table(), self._given(*DECIDING, "seed")]
        texts = [self.texts, self.labels.tolist(), self.rows.tolist(), self.train]
        if self.cell.method == AUTO:
            facts.append([self.language, auto.REVISION, [c.content for c in self.checkpoints]])
        elif self.may_cut_unevenly and self._fills_context(max(map(_size, self.texts))):
            facts.append("cut for the longest template")
        facts += self._line_breaks(self.prompts.templates)
        return digest([facts, texts, self.generation and self.generation_facts()])

    def _line_breaks(self, templates: Sequence[Template]) -> list[str]:
        """A sweep of version 1 stored causal scores that had spaces in their place."""
        gaps = [each.inner_gap + each.outer_gap for each in templates]
        is_causal = section_of(self.cell.method) == "causal"
        return ["line breaks"] * (is_causal and "\n" in "".join(gaps))

    @property
    def may_cut_unevenly(self) -> bool:
        """Whether its templates, each scored alone, might leave a text different room."""
        shows_demonstrations = self.cell.demos not in (None, "none")
        most = self.cell.max_length or (
            _LEAST_WITH_DEMONSTRATIONS if shows_demonstrations else None
        )
        alone = len(self.prompts.templates) == 1
        return not alone and (most is None or self._fills_context(most))

    def _fills_context(self, tokens: int) -> bool:
        """Whether so many tokens might not fit beside a prompt. No token is under a byte long."""
        if self.cell.method in METHODS and METHODS[self.cell.method].adds_words:
            return True
        parts = (map(str, self.prompts.templates), self.prompts.verbalizer.flat_words)
        prompt = sum(max(map(_size, each), default=0) for each in parts)
        return tokens + prompt > self.checkpoint.config.context

    def score_facts(self, template: Template | str) -> object:
        words = self.prompts.verbalizer.words
        shown = [] if self.cell.demos in (None, "none") else [self.cell.demos, self.train]
        facts = ["scores", self._model(), self.scoring_method, str(template), words, shown]
        facts += self._line_breaks(
            [template] if isinstance(template, Template) else self.prompts.templates
        )
        descriptions = self.prompts.verbalizer.descriptions
        return [*facts, descriptions] if any(descriptions) else facts

    def perplexity_facts(self, template: Template | str | None) -> object:
        """Of a filled template, or of the texts alone."""
        words = template and [str(template), self.prompts.verbalizer.first_words().words]
        settings = self._given("dtype", "max_length", "special_tokens")
        return ["perplexity", self.checkpoint.content, settings, words]

    def generation_facts(self) -> object:
        assert self.generation is not None
        checkpoint, texts = self.generation
        return ["templates", checkpoint.content, self.prompts.verbalizer.words, texts]

    @functools.cached_property
    def tuning_key(self) -> str | None:
        if self.tuning is None:
            return None
        settings, prompts, dev = self.tuning
        plan = settings.plan(self.options(prompts), examples=len(self.train), dev=dev is not None)
        asked = self._given(*SCORING, "mode", "epochs", "upsample", "seed")
        asked.pop("windows", None)  # They are for the test texts alone.
        schedule = [plan.as_record(), settings.batch_size, self.scoring_method]
        return digest(
            [self.checkpoint.content, asked, schedule, prompts.as_table(), self.train, dev]
        )

    def _model(self) -> object:
        checkpoint = self.checkpoint
        facts = [checkpoint.content, self._given(*SCORING), self.tuning_key]
        if checkpoint.family.kind == "causal" and self.cell.method in ("chat", AUTO):
            # Keys without this are of replies that were written as past turns. The settings
            # tell `auto` whether the model is one for chat.
            settings = checkpoint.revision or checkpoint.settings(GENERATION_SETTINGS)
            facts.append(["generation prompt", settings])
        return facts

    def _given(self, *names: str) -> dict[str, Any]:
        given = self.cell.given()
        return {name: given[name] for name in names if name in given}


def make_job(
    cell: Cell,
    datasets: Callable[[str], Dataset],
    checkpoints: Callable[[str, str | None], Checkpoint],
) -> Job:
    dataset = datasets(cell.task)
    rows, test = dataset.test_rows(cell), dataset.split("test")
    texts = [_prefixed(test.examples[row].text, cell.prefix) for row in rows]
    language = dataset.task.language or detect_language(texts)
    prompts, teacher = _prompts(cell, dataset, language), datasets(cell.source or cell.task)

    with as_settings():
        table: dict[str, Any] = prompts.as_table()
        table["templates"] = table["templates"] or None
        if cell.method != PERPLEXITY:
            Options(**table, pair_column=dataset.entry.get("pair_column")).read_prompts()

    train = teacher.training(cell)
    if not train and (cell.mode or cell.demos in ("concat", "ensemble")):
        raise PromptjaxError("Tuning and demonstrations need labelled texts; set config.k.")
    if cell.demos == "concat":
        # Not with NumPy's generator, which drew these texts by the same seed.
        random.Random(cell.seed).shuffle(train)

    # When a prompt is transferred, the other task's training texts may be among this one's test
    # texts. Those are left out of the accuracy.
    known = {each.text.strip() for each in train}
    is_trained_on = [test.examples[row].text.strip() in known for row in rows]

    tuning = generation = None
    if cell.mode is not None:
        prompts = prompts.first()
        tuning = _tuning(cell, teacher, language)
    if cell.template == GENERATED:
        if dataset.has_pairs:
            raise PromptjaxError("A T5 writes templates for single texts, and these are pairs.")
        pool = [str(each.text) for each in dataset.split("train").examples if each.text.strip()]
        generation = Generation(
            checkpoints(cell.generator or default_generator(language), None),
            sample(pool, size=GENERATION_TEXTS, seed=cell.data_seed),
        )
    return Job(
        cell=cell,
        checkpoints=[
            checkpoints(name, cell.revision)
            for name in _models(cell, prompts, language, pairs=dataset.has_pairs)
        ],
        prompts=prompts,
        rows=rows,
        texts=texts,
        labels=np.where(is_trained_on, -1, test.labels[rows]),
        origin=test.origin,
        language=language,
        train=train,
        tuning=tuning,
        generation=generation,
    )


def _prefixed(text: Text, prefix: str) -> Text:
    if isinstance(text, str):
        return text.strip() and prefix + text
    return text.with_pieces([(prefix + text.pieces[0]).strip(), *text.pieces[1:]])


def _models(cell: Cell, prompts: Prompts, language: str, *, pairs: bool) -> list[str]:
    if cell.model:
        return [cell.model]
    if cell.is_full_auto and not cell.perplexity:  # Perplexities are those of one model.
        shape = Options().shape_of(prompts.verbalizer.classes)
        meaning = Meaning.of(prompts, language, shape, pairs=pairs)
        return list(planned_models(meaning, cell.effort).values())
    method = usual_method("masked").name if cell.method == PERPLEXITY else cell.method
    if method == AUTO:
        return [masked_model(prompts, language)]
    return [default_model(method, language, prompts)]


def _base_of(method: str) -> str:
    return (method in METHODS and METHODS[method].base) or method


def _size(text: Text) -> int:
    return len(str(text).encode(errors="replace"))


def _prompts(cell: Cell, dataset: Dataset, language: str) -> Prompts:
    prompts, template = dataset.task.prompts(section_of(cell.method)), cell.template
    verbalizer = prompts.verbalizer
    if cell.labels is not None:
        words = Verbalizer.of(cell.labels).as_mapping()
        if set(words) != set(verbalizer.classes):
            raise PromptjaxError(
                f"config.labels must give words to the classes of {dataset.name}, as in "
                f"{','.join(f'{name}=word' for name in verbalizer.classes)}."
            )
        verbalizer = verbalizer.with_words(words)
    if template == GENERATED or cell.method == PERPLEXITY:
        return Prompts(verbalizer)
    own: Sequence[Template] = prompts.templates
    pool = template if isinstance(template, tuple) else [template]
    needs_own = template == ALL or any(isinstance(each, int) for each in pool)
    if needs_own and not own and cell.method != AUTO:
        if cell.mode == "conventional" and dataset.has_pairs:  # It reads no template.
            return Prompts.of(verbalizer, BARE_TEMPLATE)
        method = METHODS[cell.method]
        own = method.default_prompts(verbalizer, language, pairs=dataset.has_pairs).templates
    if template == ALL:
        return Prompts(verbalizer, tuple(own))
    if absent := [n for n in pool if isinstance(n, int) and not 0 <= n < len(own)]:
        raise PromptjaxError(
            f"There is no template {absent[0]}: for {cell.method}, {dataset.name} has "
            f"{len(own)}, counted from 0."
        )
    sources = [str(own[each]) if isinstance(each, int) else each for each in pool]
    return Prompts.of(verbalizer, sources)


def _tuning(cell: Cell, teacher: Dataset, language: str) -> Tuning:
    if cell.method == AUTO or cell.template == GENERATED:
        raise PromptjaxError("With config.mode, name the method, and a template that exists.")
    if cell.source not in (None, cell.task) and cell.mode != "prompt":
        raise PromptjaxError(f"Only a tuned prompt transfers to another task, not {cell.mode}.")
    prompts, settings = _prompts(cell, teacher, language), cell.tuning()
    # The task may set the default batch size, and a job's own options no longer name the task.
    named = dataclasses.replace(teacher.options, method=_base_of(cell.method))
    batch_size = settings.plan(named, examples=2**31, dev=cell.dev).batch_size
    return Tuning(
        dataclasses.replace(settings, batch_size=batch_size),
        prompts.first(),
        teacher.labelled("dev") if cell.dev else None,
    )
