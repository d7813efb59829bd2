"""The floating-point operations that a job needs, counted without our engine.

Only matrix products count. Nothing is padded, a causal model meets each distinct start of a
sequence once, and the last layer's queries, its feed-forward and the head run only where a token
is scored.
"""

import transformers

from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.config import Config
from race.job import Job


def operations(job: Job) -> int:
    checkpoint = open_checkpoint(job.model)
    config = checkpoint.config
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.tokenizer_folder())
    if job.causal:
        pairs = [[tokenizer.encode(side) for side in request] for request in job.requests()]
        return sum(_token(config, sees=depth, scored=scored) for depth, scored in _starts(pairs))
    if job.method == "cloze":
        lengths = [len(tokenizer.encode(each)) for each in job.filled(job.words[0])]
        return sum(_masked_pass(config, length) for length in lengths)
    lengths = [len(tokenizer.encode(text)) for text in job.texts]
    return sum((length - 2) * _masked_pass(config, length) for length in lengths)


def _starts(pairs: list[list[list[int]]]) -> list[tuple[int, bool]]:
    """The length of each distinct start that a token follows, and whether that one is scored."""
    nodes: dict[tuple[int, int], int] = {}
    depths, scored = {}, set()
    for context, continuation in pairs:
        node = -1
        for depth, token in enumerate([*context, *continuation[:-1]], start=1):
            node = nodes.setdefault((node, token), len(nodes))
            depths[node] = depth
            if depth >= len(context):
                scored.add(node)
    return [(depth, node in scored) for node, depth in depths.items()]


def _masked_pass(config: Config, length: int) -> int:
    transform = 2 * config.features**2  # The head's own dense layer.
    context = (length - 1) * _token(config, sees=length, scored=False)
    return context + _token(config, sees=length, scored=True) + transform


def _token(config: Config, *, sees: int, scored: bool) -> int:
    keys_and_values = 2 * config.features
    rest = 2 * config.features + 2 * config.inner_features + 2 * sees
    columns = config.layers * (keys_and_values + rest) + (config.vocabulary if scored else -rest)
    return 2 * config.features * columns
