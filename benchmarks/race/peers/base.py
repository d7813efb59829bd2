"""What the peers share: no gradients, and sequences in batches of like length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from race.job import Job, Request

# Freeing a GPU's memory slows the next round, but beyond this the other contestants need the room.
_KEPT_BYTES = 2**32


class Peer:
    """A subclass has a method for each kind of job that it can do. `batch` counts sequences."""

    device = "cuda" if torch.cuda.is_available() else "cpu"

    def __init__(self, job: Job) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)

    @torch.inference_mode()
    def score(self, job: Job, batch: int) -> np.ndarray:
        try:
            if not job.causal:
                return np.array(getattr(self, job.method)(job, batch))
            requests = job.requests()
            scores = np.array(self.endings(requests, batch))
            if job.averages:
                scores /= list(map(len, self.ids([each.ending for each in requests])))
            return scores.reshape(len(job.texts), len(job.words) or 1, -1).sum(-1)
        finally:
            if torch.cuda.memory_reserved() > _KEPT_BYTES:
                torch.cuda.empty_cache()

    def endings(self, requests: Sequence[Request], batch: int) -> list[float]:
        """The summed log-probability of each ending's tokens."""
        raise NotImplementedError

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Without special tokens. Each distinct text is tokenised once."""
        distinct = list(dict.fromkeys(texts))
        encoded = self.tokenizer(distinct, add_special_tokens=False)["input_ids"]
        by_text = dict(zip(distinct, encoded, strict=True))
        return [by_text[text] for text in texts]

    def word_ids(self, job: Job) -> list[int]:
        return [ids[0] for ids in self.ids([f" {word}" for word in job.words])]

    def padded(self, rows: Sequence[Sequence[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """The ids, padded on the right, and their attention mask."""
        tensors = [torch.tensor(row) for row in rows]
        ids = pad_sequence(tensors, True, self.tokenizer.pad_token_id or 0)
        mask = pad_sequence(list(map(torch.ones_like, tensors)), batch_first=True)
        return ids.to(self.device), mask.to(self.device)


def in_batches(
    work: Callable[[list[Any]], Sequence[Any]],
    items: Sequence[Any],
    lengths: Sequence[int],
    batch: int,
) -> list[Any]:
    order, results = np.argsort(lengths), {}
    for start in range(0, len(order), batch):
        chosen = order[start : start + batch]
        results.update(zip(chosen, work([items[index] for index in chosen]), strict=True))
    return [results[index] for index in range(len(items))]


def load(job: Job, device: str, **settings: Any) -> Any:
    """transformers' model for the job."""
    kind = {"embedding": "", "nli": "ForSequenceClassification"}.get(
        job.method, "ForCausalLM" if job.causal else "ForMaskedLM"
    )
    auto = getattr(transformers, f"AutoModel{kind}")
    return auto.from_pretrained(job.model, dtype=job.dtype, **settings).to(device).eval()
