"""Who takes part, and in what."""

from collections.abc import Collection
from typing import NamedTuple

from race.job import CAUSAL, Job

OURS, OURS_NARROW = "promptjax", "promptjax bfloat16"
REFERENCE, REFERENCE_NARROW = "PyTorch", "PyTorch bfloat16"
_MASKED = ("cloze", "pseudo_perplexity")
_ENCODERS = (*_MASKED, "embedding", "nli")
_ALL = (*_ENCODERS, *CAUSAL, "question")


class Contestant(NamedTuple):
    """`kind` names its class within this package.

    Attributes:
      dtype: The type of its matrix products. Only float32 is expected to be exact.
      gauges: Whether its `rate` sets the matrix rate of that type.
    """

    name: str
    kind: str
    methods: Collection[str]
    dtype: str = "float32"
    gauges: bool = False
    batches: bool = True


CONTESTANTS = [
    Contestant(OURS, "ours.Promptjax", _ALL, gauges=True),
    Contestant(OURS_NARROW, "ours.Promptjax", _ALL, "bfloat16", gauges=True),
    Contestant(REFERENCE, "peers.encoders.Encoder", _ENCODERS),
    Contestant(REFERENCE, "peers.decoders.Decoder", CAUSAL),
    Contestant(REFERENCE, "peers.encoder_decoders.EncoderDecoder", ["question"]),
    Contestant(REFERENCE_NARROW, "peers.encoders.Encoder", _ENCODERS, "bfloat16"),
    Contestant(REFERENCE_NARROW, "peers.decoders.Decoder", CAUSAL, "bfloat16"),
    Contestant(REFERENCE_NARROW, "peers.encoder_decoders.EncoderDecoder", ["question"], "bfloat16"),
    Contestant("sentence-transformers", "peers.libraries.SentenceTransformers", ["embedding"]),
    Contestant("minicons", "peers.libraries.Minicons", (*_MASKED, "direct", "channel")),
    Contestant("lm-eval", "peers.libraries.Harness", CAUSAL),
    Contestant("ONNX Runtime", "peers.encoders.OnnxRuntime", _ENCODERS),
    Contestant("ONNX Runtime int8", "peers.encoders.OnnxRuntimeInt8", _ENCODERS, "int8", True),
    Contestant("llama.cpp", "peers.llama.LlamaCpp", CAUSAL, batches=False),
    Contestant("llama.cpp int8", "peers.llama.LlamaCppInt8", CAUSAL, "int8", batches=False),
]
PEERS = list(dict.fromkeys(each.name for each in CONTESTANTS if OURS not in each.name))


def contestants(job: Job, names: Collection[str]) -> list[Contestant]:
    return [each for each in CONTESTANTS if each.name in names and job.method in each.methods]
