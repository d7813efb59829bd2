"""DeBERTa-v2 and v3: BERT whose queries and keys also meet a vector for their distance."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from promptjax.errors import PromptjaxError
from promptjax.models import layers, relative
from promptjax.models.config import require_defaults
from promptjax.models.encoder_config import HEAD_ACTIVATIONS, read_choice
from promptjax.models.families import bert
from promptjax.models.family import Family

# Where transformers' defaults are not BERT's.
_DEFAULTS = {
    "hidden_size": 1536,
    "intermediate_size": 6144,
    "num_hidden_layers": 24,
    "num_attention_heads": 24,
    "layer_norm_eps": 1e-7,
    "type_vocab_size": 0,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DebertaConfig(bert.BertConfig):
    """BERT's config, and how distances enter the attention.

    Attributes:
      terms: Whether queries meet the distances' keys (`c2p`), and keys their queries (`p2c`).
      buckets: How many vectors there are for the distances on either side, the far ones sharing;
        0 if each up to `max_distance` has its own.
      shared_projections: Whether distances are projected by the weights that project tokens.
      convolution: The size of the kernel beside the first layer, or 0.
    """

    relative: bool
    terms: frozenset[str]
    buckets: int = dataclasses.field(metadata={"least": 0})
    max_distance: int
    shared_projections: bool
    distance_norm: bool
    convolution: int = dataclasses.field(metadata={"least": 0})
    convolution_activation: str

    @classmethod
    def from_hub(cls, hub: Mapping[str, Any]) -> Self:
        hub = {**_DEFAULTS, **hub}
        features = hub["hidden_size"]
        require_defaults(
            hub,
            embedding_size=features,
            attention_head_size=features // (hub["num_attention_heads"] or 1),
            conv_groups=1,
        )
        terms = _names(hub.get("pos_att_type")) - {"none"}
        if unknown := terms - {"c2p", "p2c"}:
            raise PromptjaxError(
                f"config.json has {min(unknown)!r} in pos_att_type; only c2p and p2c are supported."
            )
        if (convolution := hub.get("conv_kernel_size", 0)) and convolution % 2 == 0:
            raise PromptjaxError(f"config.json sets conv_kernel_size to {convolution}, not odd.")
        max_distance = max(0, hub.get("max_relative_positions", -1))
        return cls.read(
            hub,
            absolute_positions=hub.get("position_biased_input", True),
            head_activation=read_choice(hub, "pooler_hidden_act", "gelu", HEAD_ACTIVATIONS),
            relative=bool(hub.get("relative_attention") and terms),
            terms=terms,
            buckets=max(0, hub.get("position_buckets", -1)),
            max_distance=max_distance or hub.get("max_position_embeddings", 512),
            shared_projections=hub.get("share_att_key", False),
            distance_norm="layer_norm" in _names(hub.get("norm_rel_ebd")),
            convolution=convolution,
            convolution_activation=read_choice(hub, "conv_act", "tanh", HEAD_ACTIVATIONS),
        )

    @property
    def attention_width(self) -> int:
        """Scoring the distances takes twice as long as the rest of attention."""
        return super().attention_width // (1 + self.relative * len(self.terms))

    @property
    def span(self) -> int:
        return self.buckets or self.max_distance

    def vector_numbers(self, width: int) -> Int[np.ndarray, " offsets"]:
        """Which of the distances' vectors serves each of `relative.offsets(width)`."""
        distances = -relative.offsets(width)
        if self.buckets:
            exact, sizes = self.buckets // 2, np.abs(distances)
            # In float32, as in training: the rounding decides where a bucket ends.
            far = np.log(np.maximum(sizes, exact).astype(np.float32) / exact)
            far = np.ceil(far / np.log(np.float32((self.max_distance - 1) / exact)) * (exact - 1))
            distances = np.sign(distances) * np.where(sizes <= exact, sizes, exact + far)
        return np.clip(distances + self.span, 0, 2 * self.span - 1).astype(np.int32)


def _names(setting: str | list[str] | None) -> frozenset[str]:
    names = setting.lower().split("|") if isinstance(setting, str) else setting or ()
    return frozenset(name.strip() for name in names)


class Layer(bert.Layer):
    config: DebertaConfig

    def __init__(self, config: DebertaConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)

        def projection(term: str) -> nnx.Linear | None:
            own = config.relative and term in config.terms and not config.shared_projections
            return layers.linear(config.features, config.features, rngs=rngs) if own else None

        self.distance_key, self.distance_query = projection("c2p"), projection("p2c")
        # What `project` makes of all distances, once the weights no longer change.
        self.projected: dict[str, Any] | None = nnx.data(None)

    @property
    def scale(self) -> float:
        return super().scale * (1 + len(self.config.terms)) ** -0.5

    def project(
        self, distances: Float[Array, "distances features"]
    ) -> dict[str, Float[Array, "heads distances head_features"]]:
        """For each term, the vectors that the tokens meet."""
        by_term = {"c2p": self.distance_key or self.key, "p2c": self.distance_query or self.query}
        return {
            term: layers.split_heads(by_term[term](distances[None]), self.config.heads)[0]
            * self.scale
            for term in sorted(self.config.terms)
        }

    def bias(
        self,
        distances: Float[Array, "reached features"],
        queries: Float[Array, "rows heads reads head_features"],
        keys: Float[Array, "rows heads width head_features"],
        reads: Int[Array, "rows reads"] | None,
    ) -> Float[Array, "rows heads reads width"]:
        width = keys.shape[2]
        numbers, projected = self.config.vector_numbers(width), self.projected
        if projected is None:
            numbers, projected = numbers - numbers.min(), self.project(distances)

        def meet(
            tokens: Float[Array, "rows heads tokens head_features"],
            vectors: Float[Array, "heads offsets head_features"],
        ) -> Float[Array, "heads rows tokens offsets"]:
            return layers.wide_einsum("hrtf,hof->hrto", tokens.swapaxes(0, 1), vectors)

        def read(scores: Array, index: Array, axis: int) -> Float[Array, "heads rows reads width"]:
            return jnp.take_along_axis(scores, index[None], axis=axis, mode="clip")

        total = jnp.zeros((), jnp.float32)
        if "c2p" in projected:
            scores = meet(queries, projected["c2p"][:, numbers])
            if reads is None:
                total += relative.by_column(scores)
            else:
                total += read(scores, width + jnp.arange(width) - reads[..., None], 3)
        if "p2c" in projected:
            # Seen from the key, every offset has the other sign.
            scores = meet(keys, projected["p2c"][:, np.roll(numbers[::-1], 1)])
            scores = relative.by_column(scores).swapaxes(2, 3)
            total += scores if reads is None else read(scores, reads[..., None], 2)
        return total.swapaxes(0, 1)


@jax.jit
def _project_all(
    layer: Layer, vectors: Float[Array, "distances features"], norm: nnx.LayerNorm | None
) -> dict[str, Float[Array, "heads distances head_features"]]:
    return layer.project(vectors if norm is None else norm(vectors))


class Convolution(nnx.Module):
    def __init__(self, config: DebertaConfig, *, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(jnp.zeros((config.convolution, config.features, config.features)))
        self.bias = nnx.Param(jnp.zeros(config.features))
        self.norm = layers.layer_norm(config.features, config.epsilon, rngs=rngs)

    def __call__(
        self, x: Float[Array, "rows width features"], visible: Bool[Array, "rows width width"]
    ) -> Float[Array, "rows width features"]:
        """A neighbour that belongs to another sequence counts as zero."""
        total = self.bias[...]
        for shift, kernel in enumerate(self.kernel[...], start=-(self.kernel.shape[0] // 2)):
            seen = (visible & jnp.eye(x.shape[1], k=shift, dtype=bool)).any(-1, keepdims=True)
            neighbours = jnp.where(seen, jnp.roll(x, -shift, axis=1), 0)
            total += jnp.matmul(neighbours, kernel, precision=layers.PRECISION)
        return total


class Deberta(bert.Encoder):
    layer_type = Layer

    def __init__(self, config: DebertaConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)
        features, normed = config.features, config.relative and config.distance_norm
        self.distance_vectors = (
            layers.embedding(2 * config.span, features, rngs=rngs) if config.relative else None
        )
        self.distance_norm = (
            layers.layer_norm(features, config.epsilon, rngs=rngs) if normed else None
        )
        self.convolution = Convolution(config, rngs=rngs) if config.convolution else None

    def distances(self, width: int) -> Float[Array, "reached features"] | None:
        """The vectors that a row of this width can reach. All rows share them, so none drops."""
        if self.distance_vectors is None:
            return None
        numbers = self.config.vector_numbers(width)
        vectors = self.distance_vectors.embedding[...][numbers.min() : numbers.max() + 1]
        return vectors if self.distance_norm is None else self.distance_norm(vectors)

    def precompute(self) -> None:
        """Projects the distances for every layer, which would be a twentieth of each batch."""
        if self.distance_vectors is not None:
            vectors = self.distance_vectors.embedding[...]
            for layer in self.layers:
                projected = _project_all(layer, vectors, self.distance_norm)
                layer.projected = nnx.data(jax.tree.map(nnx.Variable, projected))

    def after_first_layer(
        self,
        before: Float[Array, "rows width features"],
        after: Float[Array, "rows reads features"],
        *,
        visible: Bool[Array, "rows width width"],
        reads: Int[Array, "rows reads"] | None,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "rows reads features"]:
        if self.convolution is None:
            return after
        update = layers.take_columns(self.convolution(before, visible), reads)
        # The layer took the first three keys.
        update = layers.dropout(update, self.config.residual_dropout, layers.split_key(key, 4)[3])
        update = HEAD_ACTIVATIONS[self.config.convolution_activation](update)
        return self.convolution.norm(after + update)


_ATTENTION = "deberta.encoder.layer.{}.attention.self"
FAMILIES = {
    "deberta-v2": Family(
        kind="masked",
        config=DebertaConfig.from_hub,
        model=Deberta,
        base="deberta",
        heads=bert.HEADS,
        architectures=bert.architectures("DebertaV2"),
        # The `lm_predictions` of Microsoft's files is no word head: it was not trained on these
        # last states, and transformers too leaves it out.
        modules={
            **bert.modules("deberta"),
            "distance_vectors": ["deberta.encoder.rel_embeddings"],
            "distance_norm": ["deberta.encoder.LayerNorm"],
            "convolution": ["deberta.encoder.conv.conv"],
            "convolution.norm": ["deberta.encoder.conv.LayerNorm"],
            "layers.{}.query": [f"{_ATTENTION}.query_proj"],
            "layers.{}.key": [f"{_ATTENTION}.key_proj"],
            "layers.{}.value": [f"{_ATTENTION}.value_proj"],
            "layers.{}.distance_key": [f"{_ATTENTION}.pos_key_proj"],
            "layers.{}.distance_query": [f"{_ATTENTION}.pos_query_proj"],
            "pooler": ["pooler.dense"],
            "class_head.dense": ["pooler.dense"],
        },
    )
}
