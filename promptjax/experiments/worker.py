"""Turns a job into a finished cell. Whatever needs a model goes through the store of scores."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from promptjax import __version__
from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, bar, part, silent
from promptjax.core.scores import CONTENT_FREE, Scores
from promptjax.experiments.cell import PERPLEXITY
from promptjax.experiments.jobs import Job
from promptjax.experiments.models import Models
from promptjax.methods import demonstrations
from promptjax.methods.generation import TemplateGenerator
from promptjax.methods.perplexity import Perplexity
from promptjax.methods.registry import METHODS
from promptjax.pipeline.options import AUTO, BEAMS
from promptjax.pipeline.rules import calibrate_and_select, choose_templates
from promptjax.pipeline.source import Source
from promptjax.prompts.task import Prompts
from promptjax.prompts.template import Template
from promptjax.runtime.journal import Arrays
from promptjax.saved.sweep import FinishedCell, SweepFolder, pack, unpack
from promptjax.workflows.fitting import fit

# The texts in one stored piece. They do not depend on the devices, so any can go on from another.
_PIECE = {"scores": 4096, "perplexities": 512}


class Need(NamedTuple):
    """Scores or perplexities of some texts, under one template or none."""

    kind: str
    facts: object
    texts: Sequence[Text]

    @property
    def size(self) -> int:
        return _PIECE[self.kind]


def score_need(job: Job, template: Template) -> Need:
    return Need("scores", job.score_facts(template), [*job.texts, CONTENT_FREE])


def perplexity_need(job: Job, template: Template | None) -> Need:
    return Need("perplexities", job.perplexity_facts(template), job.texts)


class Worker:
    def __init__(self, store: SweepFolder) -> None:
        self._journal, self.models = store.scores, Models(store)

    def __call__(self, job: Job) -> FinishedCell:
        prompts = self._generated(job) if job.generation else job.prompts
        notes: list[str] = []
        if job.cell.method == PERPLEXITY:
            arrays = self._plain_perplexity(job)
        elif job.cell.method == AUTO:
            arrays, notes, prompts = self._auto(job, prompts)
            if job.cell.perplexity:
                arrays["perplexities"] = self._perplexities(job, prompts)
        else:
            arrays, notes = self._named(job, prompts)
        record = {
            "promptjax": __version__,
            "templates": list(map(str, prompts.templates)),
            "words": list(prompts.verbalizer.as_mapping().items()),
            "notes": list(dict.fromkeys(notes)),
        }
        return FinishedCell(arrays | {"rows": job.rows, "labels": job.labels}, record)

    def _named(self, job: Job, prompts: Prompts) -> tuple[Arrays, list[str]]:
        stored, cut = self._scores(job, prompts)
        score = METHODS[job.cell.method].corrected(stored)
        arrays = {}
        if job.cell.needs_perplexities:
            arrays["perplexities"] = self._perplexities(job, prompts, cut=cut[cut < len(job.texts)])

        options = job.options(prompts)
        rule, selected, decided = calibrate_and_select(
            options,
            prompts,
            score,
            lambda texts: np.nanmean(arrays["perplexities"][:, stored.columns(texts)], axis=(1, 2)),
            [text for text in job.texts if text and text != CONTENT_FREE],
        )
        chosen = choose_templates(
            options,
            job.texts,
            lambda: arrays["perplexities"],
            templates=len(prompts.templates),
            selected=selected,
        )
        tested = score(job.texts)
        arrays |= {"scores": tested.raw, "shortened": tested.shortened}
        arrays["probabilities"] = rule.probabilities(tested, chosen)
        return arrays if chosen is None else arrays | {"chosen": chosen}, stored.notes + decided

    def _auto(self, job: Job, prompts: Prompts) -> tuple[Arrays, list[str], Prompts]:
        options, models = job.options(prompts), self.models.by_name(job)
        if len(models) == 1:
            options = dataclasses.replace(options, model=job.checkpoint.name)
        pipeline = fit(
            options,
            job.texts,
            job.train,
            bars=True,
            opener=models.__getitem__,
            journal=self._journal,
            language=job.language,
        )
        with bar("scoring", len(job.texts)) as progress:
            results = vars(pipeline.run(job.texts, progress)).copy()
        results["scores"] = results.pop("raw")
        del results["answers"], results["confidence"], results["windowed"]
        arrays = {name: array for name, array in results.items() if array is not None}
        used = Prompts(pipeline.source.prompts.verbalizer, tuple(pipeline.templates))
        return arrays, list(pipeline.notes), used

    def _scores(self, job: Job, prompts: Prompts) -> tuple["_Stored", Int[np.ndarray, " cut"]]:
        """The scores of the texts and of the content-free one, and which were scored twice.

        Each template is stored by itself, so that cells share it. But `classify` cuts a text to
        fit the longest template, so the texts that any template cut are scored again, by all.
        """
        with bar("scoring", len(job.texts)) as progress:
            share = part(progress, 1 / len(prompts.templates))
            parts = [
                self._score(job, Prompts(prompts.verbalizer, (each,)), score_need(job, each), share)
                for each in prompts.templates
            ]
        texts, notes = [*job.texts, CONTENT_FREE], [note for _, own in parts for note in own]
        raw = np.concatenate([scores.raw for scores, _ in parts])
        shortened = np.any([scores.shortened for scores, _ in parts], axis=0)
        divided = [scores.windowed for scores, _ in parts if scores.windowed is not None]
        is_long = np.any([shortened, *divided], axis=0)
        cut = np.flatnonzero((is_long | demonstrations.were_cut(notes)) & job.may_cut_unevenly)
        if len(cut):
            need = Need("scores", job.score_facts(str(prompts.as_table())), [texts[i] for i in cut])
            again, notes = self._score(job, prompts, need, silent)
            raw[:, cut], shortened[cut] = again.raw, again.shortened
        return _Stored(texts, Scores(raw, shortened), notes), cut

    def _score(
        self, job: Job, prompts: Prompts, need: Need, progress: Progress
    ) -> tuple[Scores, list[str]]:
        load = functools.cache(lambda: self.models.scorer(job, prompts))

        def work(texts: Sequence[Text], progress: Progress) -> Arrays:
            scorer, notes = load()
            return scorer(texts, progress).arrays() | {"notes": pack(notes)}

        pieces = self._obtain(need, work, progress)
        notes = [note for piece in pieces for note in unpack(piece.pop("notes"))]
        return Scores.concatenate([Scores(**piece) for piece in pieces]), notes

    def _perplexities(
        self, job: Job, prompts: Prompts, *, cut: Sequence[int] | np.ndarray = ()
    ) -> Float[np.ndarray, "template text class"]:
        """By each template alone, but for the `cut` texts, which all templates measure together."""

        def obtain(templates: Sequence[Template], need: Need, progress: Progress) -> np.ndarray:
            def measure(texts: Sequence[Text], progress: Progress) -> Arrays:
                source = Source(
                    job.options(prompts),
                    self.models.base(job),
                    Prompts(prompts.verbalizer, tuple(templates)),
                )
                return {"perplexities": np.hstack([*source.template_perplexity(texts, progress)])}

            pieces = [piece["perplexities"] for piece in self._obtain(need, measure, progress)]
            return np.stack(np.hsplit(np.concatenate(pieces), len(templates)))

        with bar("perplexity", len(job.texts)) as progress:
            share = part(progress, 1 / len(prompts.templates))
            found = np.concatenate(
                [obtain([t], perplexity_need(job, t), share) for t in prompts.templates]
            )
        if len(cut):
            facts = job.perplexity_facts(str(prompts.as_table()))
            need = Need("perplexities", facts, [job.texts[i] for i in cut])
            found[:, cut] = obtain(prompts.templates, need, silent)
        return found

    def _plain_perplexity(self, job: Job) -> Arrays:
        def measure(texts: Sequence[Text], progress: Progress) -> Arrays:
            cell, model = job.cell, self.models.base(job)
            scorer = Perplexity(
                model, special_tokens=cell.special_tokens, max_length=cell.max_length
            )
            return scorer(list(map(str, texts)), progress).totals()

        with bar("perplexity", len(job.texts)) as progress:
            pieces = self._obtain(perplexity_need(job, None), measure, progress)
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def _generated(self, job: Job) -> Prompts:
        def generate(texts: Sequence[Text], progress: Progress) -> Arrays:
            write = TemplateGenerator(self.models.generator(job), verbalizer, beams=BEAMS)
            return {"templates": pack(list(map(str, write(texts, progress).templates)))}

        assert job.generation is not None
        verbalizer, texts = job.prompts.verbalizer, job.generation.texts
        with bar("generating", len(texts)) as progress:
            stored = self._journal(job.generation_facts, generate, texts, progress)
        return Prompts.of(verbalizer, unpack(stored["templates"]))

    def _obtain(
        self, need: Need, work: Callable[[Sequence[Text], Progress], Arrays], progress: Progress
    ) -> list[Arrays]:
        return list(
            self._journal.in_chunks(lambda: need.facts, work, need.texts, progress, size=need.size)
        )


class _Stored:
    """A scorer that looks its texts up."""

    limit = 0

    def __init__(self, texts: Sequence[Text], scores: Scores, notes: list[str]) -> None:
        self._columns = {text: number for number, text in enumerate(texts)}
        self._scores, self.notes = scores, notes

    def columns(self, texts: Sequence[Text]) -> Int[np.ndarray, " text"]:
        return np.array([self._columns[text] for text in texts], int)

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        return self._scores.take(self.columns(texts))
