"""promptjax as a contestant. Its clock includes tokenising and encoding the demonstrations."""

import dataclasses
import functools
import statistics

import jax
import jax.numpy as jnp
import numpy as np

from promptjax.methods.perplexity import Perplexity
from promptjax.methods.registry import METHODS
from promptjax.models import bfloat16, cudnn_trial
from promptjax.models.language_model import LanguageModel
from promptjax.models.layers import PRECISION
from promptjax.prompts.task import Example, Prompts
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer
from race.job import Job
from race.measures import resident_peak, seconds


class Promptjax:
    def __init__(self, job: Job) -> None:
        jax.config.update("jax_enable_compilation_cache", False)  # A cold time is to be cold.
        self.model = LanguageModel(job.model, dtype=job.dtype)
        self.device = str(self.model.devices)

    def score(self, job: Job, _batch: int) -> np.ndarray:
        if job.method.endswith("perplexity"):
            return Perplexity(self.model)(job.texts).log_likelihood
        verbalizer = Verbalizer.of(job.words)
        if job.descriptions:
            verbalizer = dataclasses.replace(verbalizer, descriptions=tuple(job.descriptions))
        prompts = Prompts(verbalizer, tuple(map(Template.parse, job.templates)))
        shown = [Example(*each) for each in job.demonstrations]
        settings = dict(demos=job.demos, demonstrations=shown) if job.causal else {}
        method = METHODS["chat" if job.method == "question" else job.method].on(self.model.kind)
        return np.hstack(method.build(self.model, prompts, **settings)(job.texts).raw)

    def attention(self) -> str:
        return cudnn_trial.describe(self.model.checkpoint, self.model.dtype)

    def peak(self) -> int:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use") or resident_peak()

    def rate(self) -> float:
        """Operations a second in a feed-forward layer's two products, on all devices together."""
        states, kernels = self._operands
        # Queued, and on an accelerator so many that the wait for the last one hardly counts.
        repeats = 3 if self.model.devices.platform == "cpu" else 40

        def work() -> None:
            jax.block_until_ready([_products(states, *kernels) for _ in range(repeats)])

        return repeats * 4 * states.size * 3072 / statistics.median(seconds(work) for _ in range(5))

    @functools.cached_property
    def _operands(self) -> tuple[jax.Array, list[jax.Array]]:
        devices, rng = self.model.devices, np.random.default_rng(0)
        rows = devices.count * self.model.runner().batch_tokens
        shapes, dtype = [(rows, 768), (768, 3072), (3072, 768)], jnp.dtype(self.model.dtype)
        states, *kernels = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
        return devices.split_rows(states), devices.replicate(kernels)


@jax.jit
def _products(states: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    if states.dtype == jnp.bfloat16:
        return bfloat16.product(bfloat16.product(states, first).astype(states.dtype), second)
    return jnp.dot(jnp.dot(states, first, precision=PRECISION), second, precision=PRECISION)
