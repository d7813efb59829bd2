"""What the rest of the package knows of a model, whatever its family."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from promptjax.models import layers
from promptjax.models.attention import KeyValues


class Output(NamedTuple):
    """The last states and, from a causal model, the first row as a `prefix` for later calls.

    Under `jit`, whichever of the two goes unused is not computed.
    """

    states: Float[Array, "rows reads features"]
    key_values: Sequence[KeyValues] = ()


class Backbone(nnx.Module):
    """An encoder or a decoder. A head that its checkpoint lacks is None.

    A family may have a method `precompute()`, which stores what depends on the weights alone. It
    is called on a copy that only scores.

    Attributes:
      causal: Whether it was trained to see only the tokens before each one.
      tokens: Turns ids into input vectors.
    """

    causal: ClassVar[bool]
    config: Any
    tokens: nnx.Embed
    layers: nnx.List

    def __call__(self, *args: Any, **inputs: Any) -> Output:
        """Runs the layers. The caller says what a token may see, so a row can hold many sequences.

        Every input is a keyword; each family's own signature gives the shapes.

        Args:
          embeddings: `self.tokens(ids)`, or vectors that stand in for them.
          positions: Counted from 0 at the start of each sequence, or of its prefix.
          visible: Whether a token (axis 1) attends to another (axis 2).
          segments: For an encoder: 1 in the second text of a pair, else 0.
          prefix: For a decoder: each layer's keys and values for tokens before every row.
          prefix_visible: For a decoder: whether a token attends to a token of the prefix.
          reads: The columns whose states are wanted; the last layer computes no others.
          key: One for each row, which turns dropout on.
        """
        raise NotImplementedError

    def head(
        self, name: str, states: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch out"]:
        """What one of the family's heads makes of last states.

        `words` gives the vectors that `word_table` is multiplied with. The others take the state
        of a first token: `pooled` gives a classifier's input, and `next_sentence` the logits of
        "is next" and "is not next".
        """
        raise NotImplementedError

    def word_table(
        self,
    ) -> tuple[Float[Array, "vocabulary features"], Float[Array, " vocabulary"] | None]:
        """The output row of each token, and its bias if the family has one."""
        raise NotImplementedError

    def logits(self, states: Float[Array, "*batch features"]) -> Float[Array, "*batch vocabulary"]:
        table, bias = self.word_table()
        logits = layers.project(self.head("words", states), table)
        return logits if bias is None else logits + bias


class EncoderDecoder(Protocol):
    """A model that reads one sequence and writes another."""

    def encode(
        self, *, ids: Int[Array, "rows width"], visible: Bool[Array, "rows #width width"]
    ) -> Float[Array, "rows width features"]:
        """The encoder's last states. A row may hold several inputs, each in one stretch."""

    def memorise(
        self, states: Float[Array, "rows width features"], *, reads: int | None = None
    ) -> Any:
        """Those states as the decoder's layers read them: as keys and values, as a rule.

        If only so many `reads` a row will ever attend to them, a cheaper form may do.
        """

    def empty_cache(self, *, rows: int, slots: int) -> Any:
        """Room for the decoder's own keys and values, if it is to go a step at a time."""

    def decode(self, **inputs: Any) -> tuple[Float[Array, "rows new features"], Any]:
        """The last states of some new tokens, and the cache with those tokens in it.

        The caller says what a token may see, so a row can hold trees of continuations.

        Args:
          ids: The new tokens.
          positions: The position in its own sequence of each slot's token.
          visible: Whether a new token attends to a slot, be it an older one or a new one.
          source: From `memorise`, for each row or one for all rows.
          source_visible: Whether a new token attends to a token of the source.
          cache: From `empty_cache` or the last call. Without one, the new tokens are all the slots.
          first_slot: Where in the cache the new tokens go.
        """

    def logits(self, states: Float[Array, "*batch features"]) -> Float[Array, "*batch tokens"]: ...
