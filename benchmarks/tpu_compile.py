"""Compiles every program for TPU v5e at large shapes, without a TPU: make tpu-compile

It prints the compiler's memory and FLOPs for one chip, and an estimate of the throughput. No weight
is made and nothing runs. libtpu would ask a cloud's metadata server what it is running on, so this
refuses to start where there is a network.
"""

import dataclasses
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

os.environ |= {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
}

import jax
import numpy as np
from absl import app, flags
from flax import nnx
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from printing import header, show, significant
from race.checkpoints import CONFIGS
from race.rows import DEBERTA, MINILM, MODERNBERT, MPNET, SMOLLM

from promptjax.core.ragged import Ragged
from promptjax.engines import beam_search, decoder, encoder, masked_copies, replies
from promptjax.engines.pooling import pooling_program
from promptjax.methods import cloze, entailment, next_sentence
from promptjax.models.families import FAMILIES
from promptjax.models.families.bert import Bert, BertConfig
from promptjax.models.families.gpt2 import Gpt2, Gpt2Config
from promptjax.models.families.llama import Llama, LlamaConfig
from promptjax.models.families.t5 import T5, T5Config
from promptjax.runtime.budget import default_batch_tokens
from promptjax.runtime.compilation import compiled
from promptjax.runtime.devices import sliced
from promptjax.tuning import modes, step
from promptjax.tuning.batches import Batches
from promptjax.tuning.examples import Examples
from promptjax.tuning.trainer import needs_remat

# A v5e chip, as Google states it. A float32 product takes six passes in bfloat16.
MEMORY, BANDWIDTH, RATES = 16 * 2**30, 819e9, {"bfloat16": 197e12, "float32": 197e12 / 6}
WIDTH, PREFIX = 128, 512
_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24}
_ROBERTA = {"model_type": "roberta", "vocab_size": 50265, "max_position_embeddings": 514}
_T5 = {"vocab_size": 32128, "d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
_LLAMA = {
    "vocab_size": 128256,
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rope_theta": 500000.0,
}
_AS_PUBLISHED = {
    "MiniLM": CONFIGS[MINILM],
    "MPNet": CONFIGS[MPNET],
    "DeBERTa": CONFIGS[DEBERTA],
    "ModernBERT": CONFIGS[MODERNBERT],
    "DistilBERT": {"model_type": "distilbert", "vocab_size": 30522},
    "SmolLM2": CONFIGS[SMOLLM],
}
MODELS = {
    **{
        name: (FAMILIES[hub["model_type"]].model, FAMILIES[hub["model_type"]].config(hub))
        for name, hub in _AS_PUBLISHED.items()
    },
    "Llama 8B": (Llama, LlamaConfig.from_hub(_LLAMA)),
    "RoBERTa-large": (Bert, BertConfig.from_hub(_LARGE | _ROBERTA | {"num_attention_heads": 16})),
    "GPT-2 Large": (Gpt2, Gpt2Config.from_hub({"n_embd": 1280, "n_layer": 36, "n_head": 20})),
    "T5-base": (T5, T5Config.from_hub(_T5)),
}


class Job(NamedTuple):
    """A lowered program, and the tokens that all chips together take in one call of it."""

    lowered: jax.stages.Lowered
    tokens: int


@dataclasses.dataclass
class Pod:
    """Lowers programs for a model of which there are only the shapes."""

    mesh: Mesh
    name: str
    dtype: str

    def __post_init__(self) -> None:
        self.config = MODELS[self.name][1]
        self.graph, weights = nnx.split(nnx.eval_shape(self.scoring_model))
        size = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(weights))
        self.weights = self.on(weights)
        self.sharded = size > MEMORY / 2
        if self.sharded:
            size //= self.mesh.size
            self.weights = jax.tree.map(
                lambda x: x.update(sharding=sliced(self.mesh, x.shape)), self.weights
            )
        free = MEMORY - size
        self.batch_tokens = default_batch_tokens(self.config, platform="tpu", free_bytes=free)
        self.height = self.mesh.size * self.batch_tokens // WIDTH

    def model(self) -> Any:
        model = MODELS[self.name][0](self.config, rngs=nnx.Rngs(0))
        return jax.tree.map(lambda weight: weight.astype(self.dtype), model)

    def scoring_model(self) -> Any:
        if hasattr(model := self.model(), "precompute"):
            model.precompute()
        return model

    def on(self, tree: Any, *axes: str) -> Any:
        sharding = NamedSharding(self.mesh, PartitionSpec(*axes))
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree
        )

    def grid(self, *columns: int) -> Any:
        return self.on(ints(self.height, *columns), "data")

    def jitted(self, program: Callable[..., Any]) -> Any:
        return compiled(program, self.graph, self.sharded and _CPU.value)

    def scoring(self, program: Callable[..., Any], rows: Any, shared: Any) -> Job:
        lowered = self.jitted(program).lower(self.weights, rows, self.on(shared))
        return Job(lowered, self.height * WIDTH)

    def encoding(self, program: Callable[..., Any]) -> Job:
        rows = encoder.Rows(*[self.grid(WIDTH)] * 3, self.grid(WIDTH // encoder.READ_STRIDE))
        return self.scoring(program, rows, (ints(), ints(16)))

    def copies(self) -> Job:
        reads = WIDTH // encoder.READ_STRIDE
        copies = masked_copies.Copies(*[self.grid(reads)] * 5, self.grid(reads, 1))
        shared = (ints(), ints(self.height * WIDTH), ints())
        return self.scoring(masked_copies.score_copies, copies, shared)

    def prefix(self) -> Job:
        function = self.jitted(decoder.encode_prefix)
        return Job(function.lower(self.weights, *self.on([*[ints(PREFIX)] * 3, ints(16)])), PREFIX)

    def trees(self) -> Job:
        shared = (ints(), self.prefix().lowered.out_info[0])
        return self.scoring(decoder.score_trees, decoder.TreeRows(*[self.grid(WIDTH)] * 6), shared)

    def long_rows(self) -> Job:
        """One row for each chip, as wide as its batch."""
        rows = self.on(decoder.TreeRows(*[ints(self.mesh.size, self.batch_tokens)] * 6), "data")
        return self.scoring(decoder.score_trees, rows, (ints(), None))

    def beams(self) -> Job:
        search = beam_search.BeamSettings(beams=10, steps=20, start=0, ends=(1,))
        return self.scoring(beam_search._search, self.grid(WIDTH), search)

    def questions(self) -> Job:
        rows = replies.Rows(*[self.grid(WIDTH)] * 2, *[self.grid(WIDTH // 4)] * 4)
        return self.scoring(replies.score_nodes, rows, (ints(), ints(16)))

    def tuning(self, mode: str, *, judging: bool = False) -> Job:
        """A batch of 32 texts of 128 tokens. A causal model scores all, and a masked one one."""
        ids = Ragged.ranges(np.full(32, WIDTH))
        reads = ids if isinstance(self.config, Gpt2Config) else Ragged.tile([0], 32)
        examples = Examples(
            np.zeros(32, int), Ragged(np.arange(32), np.ones(32, int)), ids, reads, reads
        )
        batches = Batches(
            examples, [np.arange(32)], devices=self.mesh.size, batch_tokens=self.batch_tokens // 4
        )
        family = FAMILIES["gpt2" if isinstance(self.config, Gpt2Config) else "roberta"]
        model = nnx.eval_shape(
            lambda: modes.wrap(
                self.model(), {"mode": mode, "tokens": []}, family=family, classes=2, seed=0
            )
        )
        graph, trained, frozen = modes.split(model)
        remat = needs_remat(self.config, batches, memory=MEMORY)
        program = step.Program(
            graph=graph,
            mesh=self.mesh,
            slots=batches.slots,
            clip=1.0,
            remat=remat,
            sharded=mode == "full",
        )
        state = step.State(trained, jax.eval_shape(program.optimiser().init, trained))
        state = jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            state,
            program.layout(state),
        )
        data = (step.Fixed(self.on(frozen)), self.on(batches[0], "data"))
        if judging:
            return Job(step.score_batch.lower(program, state.trained, *data), 32 * WIDTH)
        scalars = self.on((np.float32(0), jax.random.key(0), ints()))
        return Job(step.train_step.lower(program, state, *data, *scalars), 32 * WIDTH)


def ints(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)


PROGRAMS: dict[str, tuple[str, Callable[[Pod], Job]]] = {
    "cloze": ("RoBERTa-large", lambda pod: pod.encoding(cloze.fill_masks)),
    "auto": ("RoBERTa-large", lambda pod: pod.encoding(cloze.fill_masks_with_states)),
    "nsp": ("RoBERTa-large", lambda pod: pod.encoding(next_sentence.judge_pairs)),
    "pseudo_perplexity": ("RoBERTa-large", Pod.copies),
    "stored_states": ("RoBERTa-large", lambda pod: pod.encoding(stored_states)),
    "minilm_embedding": ("MiniLM", lambda pod: pod.encoding(pooling_program(("mean",)))),
    "mpnet_embedding": ("MPNet", lambda pod: pod.encoding(pooling_program(("mean",)))),
    "nli": ("DeBERTa", lambda pod: pod.encoding(entailment.judge_entailment)),
    "modernbert_cloze": ("ModernBERT", lambda pod: pod.encoding(cloze.fill_masks)),
    "distilbert_cloze": ("DistilBERT", lambda pod: pod.encoding(cloze.fill_masks)),
    "chat": ("SmolLM2", Pod.trees),
    "prefix": ("GPT-2 Large", Pod.prefix),
    "channel": ("GPT-2 Large", Pod.trees),
    "sharded_prefix": ("Llama 8B", Pod.prefix),
    "sharded_channel": ("Llama 8B", Pod.trees),
    "sharded_long_rows": ("Llama 8B", Pod.long_rows),
    "beam_search": ("T5-base", Pod.beams),
    "t5_chat": ("T5-base", Pod.questions),
    "judging": ("GPT-2 Large", lambda pod: pod.tuning("prompt", judging=True)),
    "prompt_tuning": ("GPT-2 Large", lambda pod: pod.tuning("prompt")),
    "full_tuning": ("GPT-2 Large", lambda pod: pod.tuning("full")),
    "full_tuning_masked": ("RoBERTa-large", lambda pod: pod.tuning("full")),
}

_PROGRAMS = flags.DEFINE_list("programs", list(PROGRAMS), "Which to compile.")
_TOPOLOGIES = flags.DEFINE_list(
    "topologies", None, "Of v5e chips. Default: 2x2,4x4, or 2x4 for 8B."
)
_CPU = flags.DEFINE_bool("cpu", False, "Compile for as many CPU devices, which needs no libtpu.")
_DTYPE = flags.DEFINE_enum("dtype", "bfloat16", list(RATES), "But for full tuning's float32.")
_EFFORT = flags.DEFINE_float("effort", -1.0, "The compiler's, up to 1. A real run's 0 takes hours.")


def stored_states(model: Bert, rows: encoder.Rows, _: object) -> jax.Array:
    return step.last_states(modes.Transform(model), rows)


def chips_of(topology: str) -> Sequence[Any]:
    if _CPU.value:
        return jax.devices()[: math.prod(map(int, topology.split("x")))]
    return topologies.get_topology_desc(
        f"v5e:{topology}", "tpu", chips_per_host_bounds=(2, 2, 1), num_slices=1
    ).devices


def main(_: Sequence[str]) -> None:
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("Run this without a network: unshare --map-root-user --net python ...")
    jax.config.update("jax_num_cpu_devices", 16)
    header("program", "GB a chip", "TFLOP a chip", "collectives", "estimated tokens a second")
    for name in _PROGRAMS.value:
        model, lower = PROGRAMS[name]
        dtype = "float32" if name.startswith("full") else _DTYPE.value
        for topology in _TOPOLOGIES.value or (["2x4"] if model == "Llama 8B" else ["2x2", "4x4"]):
            chips = chips_of(topology)
            job = lower(Pod(Mesh(np.array(chips), ("data",)), model, dtype))
            program = job.lowered.compile({"exec_time_optimization_effort": _EFFORT.value})
            memory, cost = program.memory_analysis(), program.cost_analysis()
            size = memory.argument_size_in_bytes + memory.temp_size_in_bytes
            size += memory.output_size_in_bytes - memory.alias_size_in_bytes
            kinds = r"\b(all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)"
            collectives = ", ".join(sorted(set(re.findall(kinds, program.as_text())))) or "none"
            seconds = cost["flops"] / RATES[dtype] + cost["bytes accessed"] / BANDWIDTH
            figures = f"{size / 1e9:.1f}", f"{cost['flops'] / 1e12:.2f}", collectives
            rate = significant(job.tokens / seconds, 2)
            # The compiler counts the body of a loop once, and these are mostly loops.
            if name in ("beam_search", "sharded_long_rows") or _CPU.value:
                rate = ""
            show(f"{name}, {model}, {len(chips)} chips", *figures, rate)
            if size > MEMORY:
                sys.exit(f"{name} does not fit the {MEMORY / 1e9:.1f} GB of a chip.")


if __name__ == "__main__":
    app.run(main)
