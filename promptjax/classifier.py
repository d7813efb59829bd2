"""The scikit-learn estimator."""

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Shaped
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from promptjax import storage
from promptjax.arguments import as_labels, as_texts, warn_shortened
from promptjax.decisions.metrics import Evaluation
from promptjax.options import Options
from promptjax.pipeline import Pipeline
from promptjax.progress import bar, part
from promptjax.prompts.task import Example
from promptjax.runtime.compilation import use_persistent_cache

_CHUNK = 2048
_log = logging.getLogger("promptjax")


class PromptClassifier(ClassifierMixin, BaseEstimator):
    """Classifies texts by prompting a pre-trained language model.

    >>> classifier = PromptClassifier(labels=["negative", "positive"]).fit(texts)
    >>> classifier.predict(["A joy from start to finish."])

    Each argument is the flag of the same name of `promptjax classify`; `docs/python.md` has them.

    Attributes:
      classes_: The class names, in the order of `labels` and of `predict_proba`'s columns.
      summary_: What fitting chose and found, as the command line prints it.
    """

    def __init__(
        self,
        labels: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
        *,
        templates: str | Sequence[str] | None = None,
        task: str | Path | None = None,
        model: str | Path | None = None,
        method: str = "auto",
        demos: str | None = None,
        select: str | None = None,
        calibration: str | None = None,
        prior: str | Mapping[str, float] | None = None,
        reduction: str = "mean",
        end_token: bool = True,
        special_tokens: bool = True,
        max_length: int | None = None,
        batch_tokens: int | None = None,
        dtype: str = "float32",
        revision: str | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> None:
        self.labels = labels
        self.templates = templates
        self.task = task
        self.model = model
        self.method = method
        self.demos = demos
        self.select = select
        self.calibration = calibration
        self.prior = prior
        self.reduction = reduction
        self.end_token = end_token
        self.special_tokens = special_tokens
        self.max_length = max_length
        self.batch_tokens = batch_tokens
        self.dtype = dtype
        self.revision = revision
        self.seed = seed
        self.progress = progress

    def fit(self, texts: Iterable[str | None] = (), labels: Iterable[Any] | None = None) -> Self:
        """Chooses what was left open, and learns from the texts what the options ask for.

        Args:
          texts: Texts like those to be classified, or those themselves.
          labels: For each text its class's name or index, or None if that is not known.
        """
        options = Options(**{k: v for k, v in self.get_params().items() if k != "progress"})
        strings = as_texts(texts)
        indices = [-1] * len(strings)
        if labels is not None:
            indices = as_labels(labels, options.read_task().classes, count=len(strings)).tolist()
        pairs = list(zip(strings, indices, strict=True))
        labelled = [Example(text, label) for text, label in pairs if label >= 0]
        if labelled and not options.uses_labels:
            warnings.warn("These options learn nothing from labels.", stacklevel=2)
        use_persistent_cache()
        unlabelled = [text for text, label in pairs if label < 0]
        return self._adopt(Pipeline.fit(options, unlabelled, labelled, bars=self.progress))

    def predict(self, texts: Iterable[str | None]) -> Shaped[np.ndarray, " text"]:
        """The name of each text's class; None for an empty text."""
        probabilities = self.predict_proba(texts)
        predictions = self.classes_[probabilities.argmax(1)]
        predictions[np.isnan(probabilities[:, 0])] = None
        return predictions

    def predict_proba(self, texts: Iterable[str | None]) -> Float[np.ndarray, "text class"]:
        """Probabilities, in the order of `classes_`; NaN for an empty text."""
        return np.concatenate([probabilities for probabilities, _ in self._run(texts)])

    def raw_scores(self, texts: Iterable[str | None]) -> Float[np.ndarray, "template text class"]:
        """The method's scores, before any calibration; NaN for an empty text."""
        return np.concatenate([raw for _, raw in self._run(texts)], axis=1)

    def score(self, texts: Iterable[str | None], labels: Iterable[Any]) -> float:
        """The accuracy on the texts that have a label and are not empty."""
        probabilities = self.predict_proba(texts)
        truth = as_labels(labels, self.classes_.tolist(), count=len(probabilities))
        return Evaluation(len(self.classes_)).add(truth, probabilities).accuracy

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Writes a folder for `load` and for `promptjax classify --classifier`."""
        storage.save(self._fitted(), folder, overwrite=overwrite)

    @classmethod
    def load(
        cls,
        folder: str | Path,
        *,
        model: str | Path | None = None,
        dtype: str | None = None,
        batch_tokens: int | None = None,
        progress: bool = True,
    ) -> Self:
        """A saved classifier. `model` says where a copy of its model is, if that has moved."""
        use_persistent_cache()
        given = {"model": model, "dtype": dtype, "batch_tokens": batch_tokens}
        pipeline = storage.load(folder, **{k: v for k, v in given.items() if v is not None})
        parameters = vars(pipeline.recipe.options) | pipeline.recipe.prompts.as_table()
        return cls(**parameters, progress=progress)._adopt(pipeline)

    def _adopt(self, pipeline: Pipeline) -> Self:
        self._pipeline = pipeline
        self.classes_ = np.array(pipeline.recipe.classes, object)
        self.summary_ = "\n".join(pipeline.describe())
        _log.info(self.summary_)
        return self

    def _fitted(self) -> Pipeline:
        if not hasattr(self, "_pipeline"):
            raise NotFittedError("Call fit first, with the texts to classify or some like them.")
        return self._pipeline

    def _run(self, texts: Iterable[str | None]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The probabilities and the raw scores of each chunk."""
        pipeline, strings = self._fitted(), as_texts(texts)
        results, shortened = [], 0
        with bar("scoring", len(strings), show=self.progress) as progress:
            for start in range(0, len(strings) or 1, _CHUNK):
                chunk = strings[start : start + _CHUNK]
                outcome = pipeline.run(chunk, part(progress, len(chunk) / (len(strings) or 1)))
                results.append((outcome.probabilities, outcome.scores.raw))
                shortened += outcome.scores.shortened.sum()
        warn_shortened(shortened, limit=pipeline.recipe.scorer.limit)
        return results
