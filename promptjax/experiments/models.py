"""The models of a sweep. Each is loaded when a score is first missing, and tuned likewise."""

import dataclasses
import gc
from collections.abc import Sequence
from typing import Any

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.experiments.jobs import Job
from promptjax.methods.registry import Scorer
from promptjax.models.checkpoint import Checkpoint
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.source import Source
from promptjax.prompts.task import Prompts
from promptjax.runtime.devices import fetch
from promptjax.runtime.journal import Arrays
from promptjax.saved.sweep import SweepFolder, pack, unpack
from promptjax.tuning.settings import WHOLE_MODEL_MODES


class Models:
    """Holds one job's models and one generator at a time, so jobs should come grouped by model.

    Attributes:
      loads: How many it has loaded.
    """

    def __init__(self, store: SweepFolder) -> None:
        self._store, self.loads = store, 0
        self._held: dict[bool, tuple[object, list[LanguageModel]]] = {}

    def base(self, job: Job) -> LanguageModel:
        return self._load(job.checkpoints, generator=False, dtype=job.cell.dtype, job=job)[0]

    def by_name(self, job: Job) -> dict[str, LanguageModel]:
        """All the job's models. One that cannot be downloaded fails here, and is not left out."""
        models = self._load(job.checkpoints, generator=False, dtype=job.cell.dtype, job=job)
        for model in models:
            model.checkpoint.tensors()
        return {each.name: model for each, model in zip(job.checkpoints, models, strict=True)}

    def generator(self, job: Job) -> LanguageModel:
        assert job.generation is not None
        return self._load([job.generation.checkpoint], generator=True, dtype="float32", job=job)[0]

    def scorer(self, job: Job, prompts: Prompts) -> tuple[Scorer, list[str]]:
        """What gives the job's raw scores for these prompts, and notes on it."""
        options = dataclasses.replace(job.options(prompts), method=job.scoring_method)
        if job.tuning is None:
            scorer = Source(options, self.base(job), prompts, job.train).scorer
            return scorer, list(scorer.notes)
        tuned, notes = self._tuned(job)
        return dataclasses.replace(tuned, options=options, prompts=prompts).scorer, notes

    def _tuned(self, job: Job) -> tuple[Source, list[str]]:
        from promptjax.tuning.tuned import TunedSource
        from promptjax.tuning.tuner import Tuner  # Orbax is slow to import.

        assert job.tuning is not None
        settings, prompts, dev = job.tuning
        plain: dict[str, Any] = dict.fromkeys(["select", "calibration", "prior", "windows"])
        options = dataclasses.replace(job.options(prompts), method=job.scoring_method, **plain)
        tuner = Tuner(options, settings, job.train, dev, model=self.base(job))
        folder = self._store.path(f"tuning/{job.tuning_key}")
        if settings.mode in WHOLE_MODEL_MODES:  # Too large to keep for every cell.
            result = tuner.run(folder, overwrite=True, bars=True)
            return result.source, [*tuner.warnings, *result.notes]

        def tune(texts: Sequence[Text], progress: Progress) -> Arrays:
            result = tuner.run(folder, overwrite=True, bars=True)
            assert isinstance(result.source, TunedSource)
            return fetch(result.source.model.named()) | {"notes": pack(result.notes)}

        stored = self._store.scores(lambda: ["tuned", job.tuning_key], tune, [], silent)
        source = dataclasses.replace(tuner.source, model=tuner.source.model.with_weights(stored))
        return source, tuner.warnings + unpack(stored["notes"])

    def _load(
        self, checkpoints: Sequence[Checkpoint], *, generator: bool, dtype: str, job: Job
    ) -> list[LanguageModel]:
        wanted = [[c.content for c in checkpoints], dtype, job.cell.batch_tokens, job.cell.shard]
        if generator not in self._held or self._held[generator][0] != wanted:
            if self._held.pop(generator, None):
                gc.collect()  # Two might not fit, and Flax leaves weights in reference cycles.
            models = [
                LanguageModel(
                    checkpoint.name,
                    revision=checkpoint.revision,
                    dtype=dtype,
                    batch_tokens=job.cell.batch_tokens,
                    shard=job.cell.shard,
                )
                for checkpoint in checkpoints
            ]
            self._held[generator], self.loads = (wanted, models), self.loads + len(models)
        return self._held[generator][1]
