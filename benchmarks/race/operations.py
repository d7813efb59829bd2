"""The floating-point operations that a job needs, counted without our engine.

Only matrix products count. Nothing is padded, a causal model meets each distinct start of a
sequence once, and the last layer's queries, its feed-forward and the head run only where a token
is read.
"""

import dataclasses
import functools
from collections.abc import Iterable

import transformers

from promptjax.models.checkpoint import open_checkpoint
from race.job import Job


@dataclasses.dataclass(frozen=True, eq=False)
class Costs:
    """Multiplications for a token in one layer: for its key and value, and for the rest.

    Attributes:
      attention: What the rest grows by with each token that it sees.
      reaches: For each layer, the most tokens that one sees.
    """

    keys: int
    rest: int
    attention: int
    reaches: list[float]

    @classmethod
    def of(cls, model: str) -> "Costs":
        config = open_checkpoint(model).config
        features, kind = config.features, type(config).__name__
        keys = 2 * features**2 * getattr(config, "key_value_heads", config.heads) // config.heads
        gated = kind in ("LlamaConfig", "ModernBertConfig") or getattr(config, "gated", False)
        inner = (3 if gated else 2) * config.inner_features
        attention = (2 + len(getattr(config, "terms", ()))) * features
        local = getattr(config, "local", [False] * config.layers)
        reaches = [2 * config.reach + 1 if each else float("inf") for each in local]
        return cls(keys, features * (2 * features + inner), attention, reaches)

    @functools.cache  # noqa: B019
    def token(self, *, sees: int, read: bool) -> float:
        rests = [self.rest + self.attention * min(sees, reach) for reach in self.reaches]
        return len(rests) * self.keys + sum(rests if read else rests[:-1])

    def sequence(self, length: int, *, reads: int) -> float:
        read, unread = (self.token(sees=length, read=each) for each in (True, False))
        return reads * read + (length - reads) * unread


def operations(job: Job) -> float:
    checkpoint, costs = open_checkpoint(job.model), Costs.of(job.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.tokenizer_folder())
    features = checkpoint.config.features
    dense, words = features**2, features * checkpoint.config.vocabulary  # The head's two layers.

    def lengths(texts: Iterable[object]) -> list[int]:
        return list(map(len, tokenizer(list(texts))["input_ids"]))

    if job.causal:
        requests = job.requests()
        pieces = list({piece for request in requests for piece in request})
        ids = dict(
            zip(pieces, tokenizer(pieces, add_special_tokens=False)["input_ids"], strict=True)
        )
        starts = _starts([ids[piece] for piece in request] for request in requests)
        total = sum(costs.token(sees=depth, read=read) + read * words for depth, read in starts)
    elif job.method == "question":
        names = tokenizer(list(job.words))["input_ids"]
        depths = [depth for depth, _ in _starts([[0], [], name] for name in names)]
        total = sum(
            _encoder_decoder(costs, n, depths, checkpoint.config.heads) + len(depths) * words
            for n in lengths(job.questions())
        )
    elif job.method == "embedding":
        total = sum(costs.sequence(n, reads=n) for n in lengths([*job.texts, *job.statements]))
    elif job.method == "nli":
        total = sum(costs.sequence(n, reads=1) + dense for n in lengths(job.pairs()))
    elif job.method == "cloze":
        filled = lengths(job.filled(job.words[0]))
        total = sum(costs.sequence(n, reads=1) + dense + words for n in filled)
    else:
        passes = ((n - 2, costs.sequence(n, reads=1)) for n in lengths(job.texts))
        total = sum(count * (body + dense + words) for count, body in passes)
    return 2 * total


def _encoder_decoder(costs: Costs, length: int, depths: list[int], heads: int) -> float:
    """With as many layers on each side. The decoder has a token at each of these `depths`."""
    decoder = sum(costs.token(sees=depth + length, read=True) for depth in depths)
    # To attend to the encoder takes a query and its output, as costly as a key and a value.
    # Then either the encoder's keys and values are made, or each head reads its whole states.
    made = costs.keys * length
    unmade = len(depths) * (costs.keys + (heads - 1) * costs.attention * length)
    crossing = len(costs.reaches) * (costs.keys * len(depths) + min(made, unmade))
    return costs.sequence(length, reads=length) + decoder + crossing


def _starts(requests: Iterable[list[list[int]]]) -> list[tuple[int, bool]]:
    """The length of each distinct start that a token follows, and whether that one is scored."""
    nodes: dict[tuple[int, int], int] = {}
    depths, scored = {}, set()
    for prefix, stem, ending in requests:
        node = -1
        for depth, token in enumerate([*prefix, *stem, *ending[:-1]], start=1):
            node = nodes.setdefault((node, token), len(nodes))
            depths[node] = depth
            if depth >= len(prefix + stem):
                scored.add(node)
    return [(depth, node in scored) for node, depth in depths.items()]
