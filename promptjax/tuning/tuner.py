"""From options and labelled texts to a tuned source."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx

from promptjax.core.progress import bar
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.digests import digest
from promptjax.io.paths import AnyPath
from promptjax.methods.causal import Causal
from promptjax.methods.registry import METHODS
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import AUTO, Options
from promptjax.pipeline.source import Source, open_model
from promptjax.prompts.relations import BARE_TEMPLATE
from promptjax.prompts.task import Example, Prompts, digests_of
from promptjax.runtime import hosts
from promptjax.runtime.budget import memory_errors
from promptjax.tuning.batches import shuffled_groups, upsampled
from promptjax.tuning.checking import checked
from promptjax.tuning.checkpoints import Checkpoints, identity_of_run
from promptjax.tuning.examples import Examples, readable
from promptjax.tuning.loop import RateSearch
from promptjax.tuning.settings import METHODS_OF_MODE, WHOLE_MODEL_MODES, Settings
from promptjax.tuning.trainer import Judge, Trainer
from promptjax.tuning.tuned import PLAIN_CUTTING, TunedModel, TunedSource

# The options that shape the loss, in the order in which a stored run's identity has them.
TRAINED_WITH = ("method", "reduction", "end_token", "max_length", "dtype", "seed")


class DivergedError(PromptjaxError):
    """A loss was not finite. `last_good` is None if the run had no folder or no good state."""

    def __init__(self, message: str, last_good: Pipeline | None = None) -> None:
        super().__init__(message)
        self.last_good = last_good


class Tuner:
    """One tuning job.

    Attributes:
      source: With the model as it is before training.
      warnings: What the user should know about the labelled texts.
    """

    def __init__(
        self,
        options: Options,
        settings: Settings,
        train: Sequence[Example],
        dev: Sequence[Example] | None = None,
        *,
        model: LanguageModel | None = None,
    ) -> None:
        """`model` saves loading the one that `options` name."""
        settings.check(options, dev=dev is not None)
        _require_texts([each for each in train if each.text.strip()], "training")
        self._settings = settings
        self.source = source = _untrained(options, settings, train, model)
        self._train = _require_texts(readable(source, train), "training")
        self._dev = [] if dev is None else _require_texts(readable(source, dev), "development")
        self._examples = Examples.of(source, self._train)
        labels = self._examples.labels
        self._pool = upsampled(labels) if settings.upsample else np.arange(len(labels))
        self.plan = settings.plan(source.options, examples=len(self._pool), dev=dev is not None)
        self.warnings = list(self._data_warnings(given=len(train) + len(dev or ())))

    def trainer(self, *, bars: bool = False) -> Trainer:
        """`bars` show the progress of any slow preparation."""
        plan, seed = self.plan, self.source.options.seed
        groups = shuffled_groups(self._pool, size=plan.batch_size, steps=plan.steps, seed=seed)
        return Trainer(
            self.source.model, self._examples, groups, plan, seed=seed, remat=self._settings.remat
        )

    def run(
        self,
        folder: AnyPath | None = None,
        *,
        overwrite: bool = False,
        bars: bool = False,
        report: Callable[[str], object] = lambda line: None,
    ) -> Pipeline:
        """Trains, with checkpoints in `folder`, and from those that are there already."""
        if folder is not None and self._settings.dropout is None and self.plan.dropout:
            self._follow_earlier_default(folder)
        identity, every = self._identity(), self._settings.checkpoint_every
        hosts.require_same("their texts, model or settings", identity)
        remedy = "Lower `batch_tokens` or `max_length`, or give `remat`"
        if self.source.model.devices.count > 1:
            remedy += " or `shard`"
        with paths.scratch("checkpoints") as scratch, memory_errors("in tuning", f"{remedy}."):
            checkpoints = Checkpoints(folder, scratch, identity=identity, every=every)
            checkpoints.adopt(overwrite=overwrite)
            judge = Judge(self.source, self._dev) if self._dev else None
            search = RateSearch(self.trainer(bars=bars), judge, checkpoints)
            total = len(self.plan.rates) * self.plan.steps
            for failure in search.skipped:
                report(f"warning: {failure}")
            if search.position:
                report(f"resuming after step {search.position} of {total}, from {folder}")
            with bar("tuning", total, unit="steps", show=bars) as progress:
                search.run(progress)
            if search.best is None or not search.log.chosen:
                raise self._divergence(search, checkpoints)
            return self._result(search.best, search.log.chosen, search.log.failures)

    def checked(self, tuned: Pipeline) -> Pipeline:
        """What to hand to a user. A sweep reports the result of `run` as it is."""
        return checked(tuned, self.source, self._dev)

    def _follow_earlier_default(self, folder: AnyPath) -> None:
        """A run that began without dropout, as all frozen bodies of version 1 did, ends so too."""
        usual, self.plan = self.plan, dataclasses.replace(self.plan, dropout=None)
        if identity_of_run(folder) != self._identity():
            self.plan = usual

    def _divergence(self, search: RateSearch, checkpoints: Checkpoints) -> DivergedError:
        if not search.log.failures:
            return DivergedError("The development scores are not finite. Lower `learning_rate`.")
        rate, step = (search.log.failures[-1][key] for key in ("rate", "step"))
        if step == 1:
            return DivergedError(
                "The loss is not finite before any training. Try `dtype=float32`; if that is "
                "what ran, the checkpoint's weights are damaged."
            )
        message = f"The loss at step {step} is not finite. Lower `learning_rate` from {rate:g}."
        if checkpoints.folder is None:
            return DivergedError(message)
        checkpoints.claim()
        trained, steps = search.last_good()
        chosen = {"rate": rate, "step": steps}
        return DivergedError(message, self._result(trained, chosen, search.log.failures))

    def _result(
        self, trained: nnx.State, chosen: dict[str, Any], failures: Sequence[dict[str, Any]]
    ) -> Pipeline:
        model, train, dev = self.source.model, len(self._train), len(self._dev)
        tuned = model.with_weights(
            model.named(trained),
            plan=self.plan.as_record() | {"upsample": bool(self._settings.upsample)},
            rate=chosen["rate"],
            step=chosen["step"],
            labels={"train": train, "dev": dev},
        )
        size = sum(weight.size for weight in jax.tree.leaves(trained))
        notes = [
            f"tuned: {model.mode} ({size:,} weights), {chosen['step']} steps at the rate "
            f"{chosen['rate']:g}, batches of {self.plan.batch_size}"
            + (f", upsampled to {len(self._pool)} texts" if self._settings.upsample else ""),
            f"labels used: {train + dev} ({train} training, {dev} development)",
        ]
        notes.append(f"dropout: {'on' if self.plan.has_dropout(model.mode) else 'off'}")
        if model.sharded:
            notes.append(f"sharded: weights and optimiser state over {model.devices.count} devices")
        if "loss" in chosen:
            notes.append(f"training loss: {chosen['loss']:.4g} (of the last batch)")
        if "merit" in chosen:
            rates = ", ".join(f"{rate:g}" for rate in self.plan.rates)
            notes.append(
                f"development accuracy: {100 * chosen['merit'][0]:.2f} (the best within "
                f"{self.plan.steps} steps at {rates})"
            )
        notes += [
            f"the rate {each['rate']:g} was stopped at step {each['step']}: its loss was not finite"
            for each in failures
        ]
        pipeline = Pipeline.uncalibrated(dataclasses.replace(self.source, model=tuned), notes)
        return dataclasses.replace(pipeline, trained_on=digests_of(self._train))

    def _data_warnings(self, *, given: int) -> Iterator[str]:
        source = self.source
        if empty := given - len(self._train) - len(self._dev):
            yield f"{empty} of the labelled texts are empty and are not used."
        if shortened := self._examples.shortened:
            yield f"{shortened} training texts were shortened to {source.scorer.limit} tokens."
        absent = [name for n, name in enumerate(source.classes) if n not in self._examples.labels]
        if absent:
            outlook = "predicts such a class seldom or never; `method=channel` does better"
            if isinstance(source.scorer, Causal) and source.scorer.channel:
                outlook = "can still predict such a class"
            yield f"No training text has the class {', '.join(absent)}. This model {outlook}."
        trained_on = {each.text.strip() for each in self._train}
        if repeated := sum(each.text.strip() in trained_on for each in self._dev):
            yield f"{repeated} of the development texts are training texts too."

    def _identity(self) -> str:
        source = self.source
        facts = [
            source.model.base.identity(),
            source.model.mode,
            source.prompts.as_table(),
            [getattr(source.options, name) for name in TRAINED_WITH],
            self.plan.as_record(),
            [self._train, self._dev, self._pool.tolist()],
        ]
        return digest(facts)


def _untrained(
    options: Options, settings: Settings, train: Sequence[Example], model: LanguageModel | None
) -> TunedSource:
    """Settles the method, the model and the template, and checks them before the weights load."""
    mode, lent = settings.mode, model is not None
    if options.dtype == AUTO:  # It is tuned under a named method.
        options = dataclasses.replace(options, dtype="float32")
    if len(options.models) > 1:
        raise PromptjaxError(f"`model` names {len(options.models)} models, and tuning takes one.")
    if model is None and options.models:
        model = open_model(options.models[0], options)
    method, methods = options.method, METHODS_OF_MODE[mode]
    if method == AUTO:
        suited = (name for name in methods if model and METHODS[name].kind == model.kind)
        method = next(suited, methods[0])
    options = dataclasses.replace(options, method=method, demos="none")
    if mode == "conventional" and options.pair_column and not options.read_prompts().templates:
        verbalizer = options.read_prompts().verbalizer  # It reads no template, but must have one.
        asked = Prompts.of(verbalizer, BARE_TEMPLATE).as_table()
        options = dataclasses.replace(options, task=None, **asked)
    base = Source.choose(options, [each.text for each in train], model=model)
    base.model.require_one_stack("Tuning")
    purpose = f"`mode={mode}`" if len(methods) == 1 else f"The {method} method"
    base.model.require_kind(base.method.kind, purpose)
    if mode != "conventional" and base.model.kind == "masked":
        base.model.require_head("words", f"`mode={mode}`")
    prompts = base.prompts.first()
    base = dataclasses.replace(base, prompts=prompts)

    tokens: list[int] = []
    if mode != "conventional":
        usable = _require_texts(readable(base, train), "training")
        if mode == "head":
            tokens = np.unique(Examples.of(base, usable).targets.values).tolist()
    record = {"mode": mode, "tokens": tokens, **(PLAIN_CUTTING if mode == "conventional" else {})}
    sharded = mode in WHOLE_MODEL_MODES and _shards_state(base.model, options.shard)
    if sharded and not lent:
        base.model.shard()
    tuned = TunedModel.untrained(
        base.model, record, classes=len(base.classes), seed=options.seed, sharded=sharded
    )
    return TunedSource(base.options, tuned, prompts)


def _shards_state(model: LanguageModel, asked: bool | None) -> bool:
    """Unless `asked`: whether tuning every weight would fill over half of each device."""
    if asked is not None or model.devices.count == 1:
        return bool(asked)
    # The original, what trains, its gradient, and Adam's two moments.
    return 5 * model.runner().weight_bytes > (model.devices.memory or math.inf) / 2


def _require_texts(labelled: list[Example], role: str) -> list[Example]:
    if not labelled:
        raise PromptjaxError(f"No {role} text has both a label and some words; tuning needs some.")
    return labelled
