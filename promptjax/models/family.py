"""An architecture, and how its checkpoints name things."""

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import jax
from flax import nnx

from promptjax.models.config import Config

Kind = Literal["masked", "causal", "encoder-decoder"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """An architecture and its weight table.

    Attributes:
      kind: Which methods it can serve.
      config: Translates `config.json`.
      model: Builds the module from that config and `rngs=`.
      base: The prefix of the body's weights, which a headless checkpoint leaves out.
      modules: The hub's names for each of our modules, in order of preference. `{}` stands for
        a layer's number.
      heads: For each head that a checkpoint may lack, the top-level modules that it needs.
      architectures: transformers' class for an exported model, by what it predicts: `words` or
        `classes`.
      classifier_names: Where that class for `classes` has other names for modules than ours.
      export_settings: What its `config.json` needs for it to classify as ours does.
      only_nli: Whether we have only its entailment classifier, whatever else its files hold.
      transposed: Whether the hub stores a dense kernel as `[outputs, inputs]`.
    """

    kind: Kind
    config: Callable[[Mapping[str, Any]], Config]
    model: Callable[..., nnx.Module]
    base: str
    modules: Mapping[str, Sequence[str]]
    heads: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    architectures: Mapping[str, str] = dataclasses.field(default_factory=dict)
    classifier_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    export_settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    only_nli: bool = False
    transposed: bool = True

    def abstract(self, config: Config) -> Any:
        """The model with shapes in the place of its weights."""
        # No initial weight is used, and drawing a new key for each would take most of the loading.
        rngs = types.SimpleNamespace(params=functools.cache(lambda: jax.random.key(0)))
        return nnx.eval_shape(lambda: self.model(config, rngs=rngs))

    @property
    def head_modules(self) -> set[str]:
        return {module for modules in self.heads.values() for module in modules}
