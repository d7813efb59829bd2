"""The compiled half of training: the score of a batch's examples, and one update."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int, PRNGKeyArray

from promptjax.engines.decoder import encode_prefix
from promptjax.engines.encoder import Rows
from promptjax.models import layers
from promptjax.models.attention import KeyValues
from promptjax.runtime.devices import sliced
from promptjax.tuning.batches import Batch
from promptjax.tuning.modes import Student, Tuned

_NO_WORD = -1e30  # Finite, so that an unused slot has a gradient of zero and not NaN.
_PROMPT_ROW = 2**31 - 1  # Dropout goes by the number of a row, and no batch has this one.


class State(NamedTuple):
    trained: nnx.State
    optimiser: optax.OptState


class Fixed(NamedTuple):
    """The frozen weights, and the tables that a batch may point into.

    Attributes:
      states: What its ids stand for, if the body ran already.
      lessons: What its targets stand for, if they are a teacher's probabilities.
    """

    weights: nnx.State
    states: Float[Array, "stored features"] | None = None
    lessons: Float[Array, "example class"] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Program:
    """Everything but shapes that a compiled step depends on. The rate is data.

    Attributes:
      slots: The most examples in a batch, and the most label words of one.
      dropout: Whether the body trains with the dropout that its checkpoint names.
      remat: Whether a layer's activations are computed again for the gradient, instead of kept.
      sharded: Whether each device keeps only a slice of the state.
    """

    graph: nnx.GraphDef
    mesh: Mesh
    slots: tuple[int, int]
    clip: float | None = None
    weight_decay: float = 0.0
    dropout: bool = False
    remat: bool = False
    sharded: bool = False

    def optimiser(self, rate: Float[Array, ""] | float = 0.0) -> optax.GradientTransformation:
        clip = optax.identity() if self.clip is None else optax.clip_by_global_norm(self.clip)
        return optax.chain(clip, optax.adamw(rate, weight_decay=self.weight_decay))

    def model(self, trained: nnx.State, fixed: Fixed) -> Tuned:
        # Slices are gathered, or the compiler might move activations about in their place.
        trained = jax.lax.with_sharding_constraint(trained, self._everywhere)
        model = nnx.merge(self.graph, trained, fixed.weights)
        if self.remat:
            model.body.layers = nnx.List(map(_Recomputed, model.body.layers))
        return model

    def layout(self, tree: Any) -> Any:
        """Where each array of the state, or of a gradient, is kept."""
        return jax.tree.map(
            lambda x: sliced(self.mesh, x.shape) if self.sharded else self._everywhere, tree
        )

    @property
    def _everywhere(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def train_step(
    program: Program,
    state: State,
    fixed: Fixed,
    batch: Batch,
    rate: Float[Array, ""],
    key: PRNGKeyArray,
    step: Int[Array, ""],
) -> tuple[State, Float[Array, ""]]:
    """The state after one update, and the loss before it.

    The parts of a batch add to the gradient of what they share: the trained weights, and a soft
    prompt's keys and values. The prompt is therefore encoded, and differentiated, only once, and
    one draw of its dropout serves all examples. That leaves the expected gradient as it is.
    """
    key = jax.random.fold_in(key, step)
    prompt_key = jax.random.fold_in(key, _PROMPT_ROW) if program.dropout else None
    shared, pull_back = jax.vjp(
        lambda trained: (trained, _prefix(program.model(trained, fixed), prompt_key)), state.trained
    )

    @jax.value_and_grad
    def loss_of_part(shared: Any, part: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
        trained, prefix = shared
        model = program.model(trained, fixed)
        dropout = key if program.dropout else None
        scores = _example_scores(model, part, fixed, prefix, slots=program.slots, key=dropout)
        return -scores.sum() / (batch.slots.max() // program.slots[1] + 1)

    def add_part(total: Any, part_and_key: tuple[Batch, PRNGKeyArray]) -> tuple[Any, None]:
        return optax.tree.add(total, loss_of_part(shared, *part_and_key)), None

    rows, parts, _ = batch.slots.shape
    numbers = jnp.arange(rows * parts)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
    keys = keys.reshape(rows, parts).T
    if parts == 1:  # A running total would be one more copy of all that trains.
        loss, gradients = loss_of_part(shared, jax.tree.map(lambda x: x[:, 0], batch), keys[0])
    else:
        zeros = optax.tree.zeros_like((jnp.zeros(()), shared))
        (loss, gradients), _ = jax.lax.scan(add_part, zeros, (_by_part(batch), keys))
    [gradients] = pull_back(gradients)
    gradients = jax.lax.with_sharding_constraint(gradients, program.layout(gradients))
    updates, optimiser = program.optimiser(rate).update(gradients, state.optimiser, state.trained)
    state = State(optax.apply_updates(state.trained, updates), optimiser)
    return jax.lax.with_sharding_constraint(state, program.layout(state)), loss


@functools.partial(jax.jit, static_argnums=0)
def score_batch(
    program: Program, trained: nnx.State, fixed: Fixed, batch: Batch
) -> Float[Array, " example"]:
    """Each example's score for its class, without dropout."""
    model = program.model(trained, fixed)
    prefix = _prefix(model)
    return jax.lax.map(
        lambda part: _example_scores(model, part, fixed, prefix, slots=program.slots),
        _by_part(batch),
    ).sum(0)


def last_states(
    model: Tuned,
    rows: Rows,
    _: object = None,
    *,
    prefix: Sequence[KeyValues] | None = None,
    key: PRNGKeyArray | None = None,
) -> Float[Array, "rows reads features"]:
    inputs = {"embeddings": model.tokens(rows.ids), "reads": rows.reads, "key": key}
    visible = rows.owners[:, :, None] == rows.owners[:, None, :]
    if not model.body.causal:
        inputs["segments"] = rows.segments
        return model(**inputs, positions=rows.positions, visible=visible).states
    length = len(model.soft_prompt)
    states, _ = model(
        **inputs,
        positions=rows.positions + length,
        visible=jnp.tril(visible),
        prefix=prefix,
        prefix_visible=jnp.ones((*rows.ids.shape, length), bool) if length else None,
    )
    return states


def _example_scores(
    model: Tuned,
    part: Batch,
    fixed: Fixed,
    prefix: Sequence[KeyValues] | None,
    *,
    slots: tuple[int, int],
    key: PRNGKeyArray | None = None,
) -> Float[Array, " example"]:
    """The log of the mean probability of each example's words; 0 for one in another part."""
    if fixed.states is None:
        states = last_states(model, part.rows, prefix=prefix, key=key)
    else:
        states = layers.take_columns(fixed.states[part.rows.ids], part.rows.reads)
    if isinstance(model, Student) and fixed.lessons is not None:
        by_read = model.agreement(states, fixed.lessons[part.targets])
    else:
        by_read = model.log_probabilities(states, part.targets) / part.divisors
    belongs = part.slots[..., None] == jnp.arange(slots[0] * slots[1])
    by_word = jnp.where(belongs, by_read[..., None], 0).sum((0, 1)).reshape(slots)
    used = belongs.any((0, 1)).reshape(slots)
    pooled = jax.nn.logsumexp(jnp.where(used, by_word, _NO_WORD), axis=1)
    return jnp.where(used.any(1), pooled - jnp.log(jnp.maximum(used.sum(1), 1)), 0)


def _prefix(model: Any, key: PRNGKeyArray | None = None) -> Sequence[KeyValues] | None:
    """A causal model's soft prompt, encoded. In a masked model it depends on the text."""
    if not (model.soft_prompt and model.body.causal):
        return None
    ids = jnp.array(model.soft_prompt)
    ends = jnp.full_like(ids, len(ids))
    prefix, _ = encode_prefix(model, ids, jnp.arange(len(ids)), ends, key=key)
    return prefix.key_values


def _by_part(batch: Batch) -> Batch:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), batch)


class _Recomputed(nnx.Module):
    def __init__(self, layer: nnx.Module) -> None:
        self.layer = layer

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return jax.checkpoint(layers.apply)(self.layer, *args, **kwargs)
