"""The models of a sweep. Each is loaded when a score is first missing, and tuned likewise."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from promptjax.experiments.jobs import Job
from promptjax.experiments.store import Store
from promptjax.journal import Arrays
from promptjax.models.checkpoint import Checkpoint
from promptjax.progress import Progress, silent
from promptjax.prompts.task import Prompts
from promptjax.recipe import Recipe
from promptjax.runtime.devices import fetch
from promptjax.scoring.language_model import LanguageModel


class Models:
    """Holds one model and one generator at a time, so jobs should come grouped by model.

    Attributes:
      loads: How many it has loaded.
    """

    def __init__(self, store: Store) -> None:
        self._store, self.loads = store, 0
        self._held: dict[bool, tuple[object, LanguageModel]] = {}

    def base(self, job: Job) -> LanguageModel:
        return self._load(job.checkpoint, generator=False, dtype=job.cell.dtype, job=job)

    def generator(self, job: Job) -> LanguageModel:
        assert job.generation is not None
        return self._load(job.generation.checkpoint, generator=True, dtype="float32", job=job)

    def recipe(self, job: Job, prompts: Prompts) -> Recipe:
        """What gives the job's raw scores for these prompts."""
        options = dataclasses.replace(job.options(prompts), method=job.scoring_method)
        if job.tuning is None:
            return Recipe(options, self.base(job), prompts, job.train)
        return dataclasses.replace(self._tuned(job), options=options, prompts=prompts)

    def _tuned(self, job: Job) -> Recipe:
        from promptjax.tuning.tuner import Tuner  # Orbax is slow to import.

        assert job.tuning is not None
        settings, prompts, dev = job.tuning
        plain: dict[str, Any] = dict.fromkeys(["select", "calibration", "prior"])
        options = dataclasses.replace(job.options(prompts), method=job.scoring_method, **plain)
        tuner = Tuner(options, settings, job.train, dev, model=self.base(job))
        folder = self._store.path(f"tuning/{job.tuning_key}")

        def weights(texts: Sequence[str], progress: Progress) -> Arrays:
            return fetch(tuner.run(folder, overwrite=True, bars=True).recipe.model.named())

        if settings.mode != "prompt":
            return tuner.run(folder, overwrite=True, bars=True).recipe
        # A prompt is small, and other tasks may want it.
        stored = self._store.scores(lambda: ["prompt", job.tuning_key], weights, [], silent)
        return dataclasses.replace(tuner.recipe, model=tuner.recipe.model.with_weights(stored))

    def _load(
        self, checkpoint: Checkpoint, *, generator: bool, dtype: str, job: Job
    ) -> LanguageModel:
        wanted = [checkpoint.content, dtype, job.cell.batch_tokens]
        if generator not in self._held or self._held[generator][0] != wanted:
            self._held.pop(generator, None)  # Two might not fit.
            model = LanguageModel(
                checkpoint.name,
                generator=generator,
                revision=checkpoint.revision,
                dtype=dtype,
                batch_tokens=job.cell.batch_tokens,
            )
            self._held[generator], self.loads = (wanted, model), self.loads + 1
        return self._held[generator][1]
