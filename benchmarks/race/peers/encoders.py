"""The methods of an encoder, in PyTorch and in ONNX Runtime. Logits are computed only at masks."""

import functools
import os
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import special

from race.job import Job
from race.measures import seconds
from race.peers.base import Peer, in_batches, load


class Reader(torch.nn.Module):
    """From each sequence, and a position in it, to what the job's method needs."""

    def __init__(self, model: Any, method: str) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, at: torch.Tensor) -> torch.Tensor:
        if self.method == "nli":
            return self.model(input_ids=ids, attention_mask=mask).logits.float()
        states = self.model.base_model(input_ids=ids, attention_mask=mask).last_hidden_state
        if self.method == "embedding":
            return torch.nn.functional.normalize((states.float() * mask[..., None]).sum(1))
        states = states.gather(1, at[:, None, None].expand(-1, 1, states.shape[-1]))[:, 0]
        return self._head(states).float().log_softmax(-1)

    def _head(self, states: torch.Tensor) -> torch.Tensor:
        if hasattr(self.model, "decoder"):  # ModernBERT's has two parts.
            return self.model.decoder(self.model.head(states))
        return (self.model.cls if hasattr(self.model, "cls") else self.model.lm_head)(states)


class Encoder(Peer):
    def __init__(self, job: Job, **settings: Any) -> None:
        super().__init__(job)
        self.reader = Reader(load(job, self.device, **settings), job.method).eval()
        self.config = self.reader.model.config

    def read(self, ids: torch.Tensor, mask: torch.Tensor, at: torch.Tensor) -> torch.Tensor:
        return self.reader(ids, mask, at)

    def cloze(self, job: Job, batch: int) -> np.ndarray:
        mask, words = self.tokenizer.mask_token_id, self.word_ids(job)
        sequences = self.tokenizer(job.filled(self.tokenizer.mask_token))["input_ids"]
        return self._read_all([(ids, ids.index(mask), words) for ids in sequences], batch)

    def pseudo_perplexity(self, job: Job, batch: int) -> list[float]:
        sequences = self.tokenizer(list(job.texts))["input_ids"]
        queries = [
            ([*ids[:at], self.tokenizer.mask_token_id, *ids[at + 1 :]], at, [ids[at]])
            for ids in sequences
            for at in range(1, len(ids) - 1)
        ]
        scores = iter(self._read_all(queries, batch).ravel().tolist())
        return [sum(next(scores) for _ in ids[2:]) for ids in sequences]

    def embedding(self, job: Job, batch: int) -> np.ndarray:
        sequences = self.tokenizer([*job.texts, *job.statements])["input_ids"]
        vectors = self._read_all([(ids, 0, None) for ids in sequences], batch)
        return vectors[: len(job.texts)] @ vectors[len(job.texts) :].T

    def nli(self, job: Job, batch: int) -> np.ndarray:
        sequences = self.tokenizer(job.pairs())["input_ids"]  # DeBERTa-v3 has no segments.
        logits = self._read_all([(ids, 0, None) for ids in sequences], batch)
        yes = self.config.label2id["entailment"]
        return logits[:, yes] - special.logsumexp(np.delete(logits, yes, axis=1), axis=1)

    def _read_all(self, queries: Sequence[tuple[list[int], int, Any]], batch: int) -> np.ndarray:
        """For each `(ids, position, columns)`, those columns of what is read, or all of it."""

        def work(queries: list[Any]) -> np.ndarray:
            rows, positions, columns = zip(*queries, strict=True)
            outputs = self.read(*self.padded(rows), torch.tensor(positions, device=self.device))
            if columns[0] is not None:  # On the device, so that a GPU sends back only these.
                outputs = outputs.gather(1, torch.tensor(columns, device=self.device))
            return outputs.cpu().numpy()

        return np.array(in_batches(work, queries, [len(each[0]) for each in queries], batch))


class OnnxRuntime(Encoder):
    """The same model, exported, with all of the runtime's graph optimisations."""

    device = "cpu"

    def __init__(self, job: Job) -> None:
        super().__init__(job, attn_implementation="eager")
        with tempfile.TemporaryDirectory() as folder:
            self.session = _session(self.export(Path(folder)))
        del self.reader

    def export(self, folder: Path) -> Path:
        example = (*self.padded([[5] * 9, [5] * 7]), torch.tensor([1, 2]))
        axes = {"ids": {0: "row", 1: "token"}, "mask": {0: "row", 1: "token"}, "at": {0: "row"}}
        file = folder / "model.onnx"
        torch.onnx.export(
            self.reader, example, file, input_names=list(axes), dynamic_axes=axes, dynamo=False
        )
        return file

    def read(self, ids: torch.Tensor, mask: torch.Tensor, at: torch.Tensor) -> torch.Tensor:
        given = {"ids": ids, "mask": mask, "at": at}
        inputs = {each.name: given[each.name].numpy() for each in self.session.get_inputs()}
        return torch.from_numpy(self.session.run(None, inputs)[0])


class OnnxRuntimeInt8(OnnxRuntime):
    def export(self, folder: Path) -> Path:
        from onnxruntime.quantization import quantize_dynamic

        file = folder / "int8.onnx"
        quantize_dynamic(super().export(folder), file, per_channel=True, reduce_range=True)
        return file

    def rate(self) -> float:
        """Operations a second in the runtime's own product of 8-bit integers."""
        states = {"x": np.random.default_rng(0).integers(256, size=(1024, 768), dtype=np.uint8)}
        times = [seconds(lambda: self._product.run(None, states)) for _ in range(15)]
        return 2 * 1024 * 768 * 3072 / statistics.median(times)

    @functools.cached_property
    def _product(self) -> Any:
        from onnx import TensorProto, helper, numpy_helper

        kernel = np.random.default_rng(0).integers(-64, 64, (768, 3072), np.int8)
        graph = helper.make_graph(
            [helper.make_node("MatMulInteger", ["x", "kernel"], ["y"])],
            "product",
            [helper.make_tensor_value_info("x", TensorProto.UINT8, [1024, 768])],
            [helper.make_tensor_value_info("y", TensorProto.INT32, [1024, 3072])],
            [numpy_helper.from_array(kernel, "kernel")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return _session(model.SerializeToString())


def _session(model: Path | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(model, options)
