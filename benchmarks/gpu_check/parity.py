"""One tiny checkpoint against PyTorch's stored outputs: python -m gpu_check.parity FOLDER

Its sequences are packed into rows as wide as scoring's, so that cuDNN takes them in every form that
the family uses. It prints a line of the table as JSON.
"""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gpu_check.table import FAILED, OK, Line
from promptjax.models import cudnn_trial
from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.weights import load_model

# In float32, of the largest difference. In bfloat16, of the difference's norm over the outputs'.
_EXACT, _NARROW = 1e-4, 0.05
_WIDTH, _PREFIX, _SHARED = 256, 32, 5
_Stored = Mapping[str, np.ndarray]
# A function of the model, and what it should give.
_Case = tuple[Callable[[Any], Array], np.ndarray]


def _run(
    model: Any, sequences: list[np.ndarray], *, width: int, start: int = 0, **more: Any
) -> Any:
    """Side by side in a row. The last layer reads the real tokens, as fewer queries."""
    lengths = list(map(len, sequences))

    def row(values: Any, fill: int = 0) -> Int[np.ndarray, "1 width"]:
        return np.pad(np.concatenate(values), (0, width - sum(lengths)), constant_values=fill)[None]

    owners = row([np.full(n, owner) for owner, n in enumerate(lengths)], fill=-1)
    visible = owners[:, :, None] == owners[:, None]
    if "segments" in more:
        more["segments"] = row(more["segments"])
    return model(
        embeddings=model.tokens(row(sequences)),
        positions=row([start + np.arange(n) for n in lengths]),
        # In a decoder's row, padding sees nothing.
        visible=np.tril(visible) & (owners >= 0)[..., None] if model.causal else visible,
        reads=np.arange(sum(lengths))[None],
        **more,
    )


def _states(stored: _Stored) -> _Case:
    [ids], expected = stored["input_ids"], np.vstack([stored["short_states"], stored["states"]])
    sequences = [ids[: len(stored["short_states"])], ids]
    return lambda model: _run(model, sequences, width=_WIDTH).states[0], expected


def _logits(stored: _Stored, *, causal: bool) -> _Case:
    ids, logits = stored["input_ids"], stored.get("logits", stored.get("prediction_logits"))
    more = {"segments": stored["token_type_ids"]} if "token_type_ids" in stored else {}

    def program(model: Any) -> Float[Array, "tokens vocabulary"]:
        parts = [_run(model, list(ids), width=_WIDTH, **more).states[0]]
        if causal:  # The first sequence again, with its first tokens as a prefix.
            prefix = _run(model, [ids[0, :_SHARED]], width=_PREFIX).key_values
            seen = np.broadcast_to(np.arange(_PREFIX) < _SHARED, (1, _WIDTH, _PREFIX))
            shared = {"start": _SHARED, "prefix": prefix, "prefix_visible": seen}
            parts.append(_run(model, [ids[0, _SHARED:]], width=_WIDTH, **shared).states[0])
        return model.logits(jnp.concatenate(parts))

    return program, np.vstack([*logits, *[logits[0, _SHARED:]] * causal])


def _replies(stored: _Stored) -> _Case:
    """Both inputs in one row of the encoder, and a copy of the targets for each in the decoder."""
    inputs, targets = stored["inputs"][:2], stored["targets"]
    owners, columns = np.nonzero(inputs >= 0)
    padding = (0, _WIDTH - len(owners))
    ids, owners = (
        np.pad(inputs[owners, columns], padding),
        np.pad(owners, padding, constant_values=-1),
    )
    replies_to = np.repeat([0, 1], len(targets))[:, None]

    def program(model: Any) -> Float[Array, "tokens vocabulary"]:
        encoded = model.encode(ids=ids[None], visible=(owners[:, None] == owners)[None])
        states, _ = model.decode(
            ids=np.tile(targets, (1, 2)),
            positions=np.tile(np.arange(len(targets)), (1, 2)),
            visible=np.tril(replies_to == replies_to.T)[None],
            source=model.memorise(encoded),
            source_visible=(replies_to == owners)[None],
        )
        return model.logits(states[0])

    return program, np.vstack(stored["logits"])


def check(folder: Path) -> Line:
    checkpoint, stored = open_checkpoint(folder), dict(np.load(folder / "expected.npz"))
    if (kind := checkpoint.family.kind) == "encoder-decoder":
        program, expected = _replies(stored)
    elif "states" in stored:
        program, expected = _states(stored)
    else:
        program, expected = _logits(stored, causal=kind == "causal")
    exact, narrow = (
        np.float32(jax.jit(program)(load_model(checkpoint, dtype=dtype))) - expected
        for dtype in ("float32", "bfloat16")
    )
    exact, narrow = np.abs(exact).max(), np.linalg.norm(narrow) / np.linalg.norm(expected)
    result = OK if exact <= _EXACT and narrow <= _NARROW else FAILED
    attention = cudnn_trial.describe(checkpoint, "bfloat16")
    return Line(result, f"{exact:.0e}", f"{narrow:.1%}", notes=attention)


def _stand_in_for_cudnn() -> None:
    """A rehearsal takes cuDNN's path as far as the kernel, and XLA computes that."""
    attention = jax.nn.dot_product_attention
    jax.nn.dot_product_attention = lambda *x, scale, implementation: attention(*x, scale=scale)
    cudnn_trial._on_gpu = lambda: True


if __name__ == "__main__":
    if jax.default_backend() == "cpu":
        _stand_in_for_cudnn()
    print(json.dumps(check(Path(sys.argv[1]))))
