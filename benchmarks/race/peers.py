"""The peers as contestants: float32, no gradients, and sequences in batches of like length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from race.job import END, Job
from race.measures import resident_peak


class Peer:
    """A subclass has a method for each kind of job that it can do. `batch` counts sequences."""

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer: Any

    @torch.inference_mode()
    def score(self, job: Job, batch: int) -> np.ndarray:
        try:
            if not job.causal:
                return np.array(getattr(self, job.method)(job, batch))
            means = np.array(self.continuations(job.requests(), batch))
            return means.reshape(len(job.texts), len(job.words), -1).sum(-1)
        finally:
            torch.cuda.empty_cache()  # The next contestant needs the room.

    def continuations(self, requests: Sequence[tuple[str, str]], batch: int) -> list[float]:
        """The mean log-probability of each continuation's tokens."""
        raise NotImplementedError

    def peak(self) -> int:
        return torch.cuda.max_memory_allocated() if self.device == "cuda" else resident_peak()

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self.tokenizer(list(texts))["input_ids"]]

    def word_ids(self, job: Job) -> list[int]:
        return [self.tokenizer.encode(f" {w}", add_special_tokens=False)[0] for w in job.words]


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


class PyTorch(Peer):
    """What one would write with transformers alone."""

    def __init__(self, job: Job) -> None:
        auto = (
            transformers.AutoModelForCausalLM if job.causal else transformers.AutoModelForMaskedLM
        )
        self.model = auto.from_pretrained(job.model, use_cache=False).to(self.device).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)

    def continuations(self, requests: Sequence[tuple[str, str]], batch: int) -> list[float]:
        sides = (self.tokenizer(list(side))["input_ids"] for side in zip(*requests, strict=True))
        pairs = zip(*sides, strict=True)
        queries = [(a + b[:-1], range(len(a) - 1, len(a + b) - 1), b) for a, b in pairs]
        return [each.mean() for each in self._log_probabilities(queries, batch)]

    def cloze(self, job: Job, batch: int) -> list[np.ndarray]:
        mask, words = self.tokenizer.mask_token_id, self.word_ids(job)
        sequences = self.tokenizer(job.filled(self.tokenizer.mask_token))["input_ids"]
        queries = [(ids, [ids.index(mask)] * len(words), words) for ids in sequences]
        return self._log_probabilities(queries, batch)

    def pseudo_perplexity(self, job: Job, batch: int) -> list[float]:
        sequences = self.tokenizer(list(job.texts))["input_ids"]
        queries = [
            ([*ids[:at], self.tokenizer.mask_token_id, *ids[at + 1 :]], [at], [ids[at]])
            for ids in sequences
            for at in range(1, len(ids) - 1)
        ]
        scores = iter(self._log_probabilities(queries, batch))
        return [sum(next(scores)[0] for _ in ids[2:]) for ids in sequences]

    def _log_probabilities(
        self, queries: Sequence[tuple[list[int], Sequence[int], list[int]]], batch: int
    ) -> list[np.ndarray]:
        """For each `(ids, positions, tokens)`, each token's log-probability at its position."""

        def work(queries: list[Any]) -> list[np.ndarray]:
            rows = [torch.tensor(ids) for ids, _, _ in queries]
            ids = pad_sequence(rows, batch_first=True).to(self.device)
            mask = pad_sequence(list(map(torch.ones_like, rows)), batch_first=True).to(self.device)
            logits = self.model(input_ids=ids, attention_mask=mask).logits
            counts = [len(tokens) for _, _, tokens in queries]
            positions, tokens = (np.concatenate([q[part] for q in queries]) for part in (1, 2))
            table = logits[np.repeat(range(len(rows)), counts), positions].log_softmax(-1)
            scores = table[np.arange(len(tokens)), tokens].cpu().numpy()
            return np.split(scores, np.cumsum(counts)[:-1])

        return in_batches(work, queries, [len(ids) for ids, _, _ in queries], batch)


class Minicons(Peer):
    def __init__(self, job: Job) -> None:
        from minicons import scorer

        kind = scorer.IncrementalLMScorer if job.causal else scorer.MaskedLMScorer
        self.scorer = kind(job.model, self.device, use_cache=False)
        self.tokenizer = self.scorer.tokenizer

    def continuations(self, requests: Sequence[tuple[str, str]], batch: int) -> list[float]:
        def work(requests: list[tuple[str, str]]) -> list[float]:
            contexts = [context.removeprefix(END) for context, _ in requests]
            rest = [continuation for _, continuation in requests]
            return self.scorer.conditional_score(contexts, rest, separator="", bos_token=True)

        return in_batches(work, requests, self.lengths([a + b for a, b in requests]), batch)

    def cloze(self, job: Job, batch: int) -> list[list[float]]:
        words, slot = (
            self.word_ids(job),
            "w20001",
        )  # It finds the slot by a word, which no text may hold.

        def work(sentences: list[str]) -> list[list[float]]:
            return self.scorer.cloze_distribution([(s, slot) for s in sentences])[:, words].tolist()

        return in_batches(work, job.filled(slot), self.lengths(job.filled(slot)), batch)

    def pseudo_perplexity(self, job: Job, batch: int) -> list[float]:
        def work(texts: list[str]) -> list[float]:
            return self.scorer.sequence_score(texts, reduction=lambda x: x.sum().item())

        # It takes whole texts, and makes about sixteen sequences of each.
        return in_batches(work, job.texts, self.lengths(job.texts), max(1, batch // 16))


class Harness(Peer):
    """The log-likelihood scorer of lm-evaluation-harness, which sorts and batches by itself."""

    def __init__(self, job: Job) -> None:
        from lm_eval.models.huggingface import HFLM

        self.model = HFLM(job.model, device=self.device, dtype="float32", use_cache=False)
        self.tokenizer = self.model.tokenizer

    def continuations(self, requests: Sequence[tuple[str, str]], batch: int) -> list[float]:
        from lm_eval.api.instance import Instance

        self.model.batch_size_per_gpu = batch
        instances = [Instance("loglikelihood", {}, request, 0) for request in requests]
        sums = [total for total, _ in self.model.loglikelihood(instances, disable_tqdm=True)]
        return list(np.divide(sums, self.lengths([rest for _, rest in requests])))
