"""The peers of `speed.py`, which runs this file in their environment: a job in, a result out.

The PyTorch baselines are what one would write with transformers alone: texts sorted by length,
batches trimmed to their longest, float32, no gradients.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

Job = dict[str, Any]
Work = Callable[[list[str]], list[list[float]]]


def log_probabilities(
    model: Any, sequences: list[list[int]], wanted: list[list[tuple[int, int]]], batch: int
) -> list[list[float]]:
    """For each sequence, the log-probability of each `(position, token)` wanted of it."""
    results: list[list[float]] = [[] for _ in sequences]
    for chosen in batches([len(each) for each in sequences], batch):
        rows = [torch.tensor(sequences[index]) for index in chosen]
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        logits = model(input_ids=pad_sequence(rows, batch_first=True), attention_mask=mask).logits
        for row, index in enumerate(chosen):
            positions, tokens = map(list, zip(*wanted[index], strict=True))
            table = logits[row, positions].log_softmax(-1)
            results[index] = table[range(len(tokens)), tokens].tolist()
    return results


def batches(lengths: list[int], size: int) -> Iterator[list[int]]:
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    return (order[start : start + size] for start in range(0, len(order), size))


def channel(job: Job) -> Work:
    model = transformers.AutoModelForCausalLM.from_pretrained(job["model"], use_cache=False).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    statements = [job["templates"][0].format(text="", label=w).strip() for w in job["words"]]
    history = [piece for text, label in job["demos"] for piece in (statements[label], text)]

    def work(texts: list[str]) -> list[list[float]]:
        sequences, wanted = [], []
        for text in texts:
            answer = [*tokenizer.encode(f" {text}"), tokenizer.eos_token_id]
            for statement in statements:
                context = [
                    tokenizer.bos_token_id,
                    *tokenizer.encode(" ".join([*history, statement])),
                ]
                sequences.append(context + answer)
                wanted.append(list(enumerate(answer, start=len(context) - 1)))
        means = map(statistics.fmean, log_probabilities(model, sequences, wanted, job["batch"]))
        return [[next(means) for _ in statements] for _ in texts]

    return work


def cloze(job: Job) -> Work:
    model = transformers.AutoModelForMaskedLM.from_pretrained(job["model"]).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    words = [tokenizer.encode(f" {word}", add_special_tokens=False)[0] for word in job["words"]]

    def work(texts: list[str]) -> list[list[float]]:
        filled = [
            t.format(text=x, label=tokenizer.mask_token) for x in texts for t in job["templates"]
        ]
        sequences = tokenizer(filled)["input_ids"]
        wanted = [
            [(ids.index(tokenizer.mask_token_id), word) for word in words] for ids in sequences
        ]
        scores = torch.tensor(log_probabilities(model, sequences, wanted, job["batch"]))
        return scores.reshape(len(texts), -1).tolist()

    return work


def pseudo_perplexity(job: Job) -> Work:
    from minicons import scorer

    model = scorer.MaskedLMScorer(job["model"], "cpu")

    def work(texts: list[str]) -> list[list[float]]:
        results = {}
        for chosen in batches([len(text) for text in texts], job["batch"]):
            sums = model.sequence_score(
                [texts[i] for i in chosen], reduction=lambda x: x.sum().item()
            )
            results.update(zip(chosen, sums, strict=True))
        return [[results[index]] for index in range(len(texts))]

    return work


def matrix_rate() -> float:
    """GFLOP/s on a feed-forward layer's product."""
    left, right, seconds = torch.randn(1024, 768), torch.randn(768, 3072), []
    for _ in range(20):
        start = time.perf_counter()
        left @ right
        seconds.append(time.perf_counter() - start)
    return 2 * 1024 * 768 * 3072 / min(seconds) / 1e9


if __name__ == "__main__":
    job = json.load(sys.stdin)
    with torch.inference_mode():
        work = {f.__name__: f for f in (channel, cloze, pseudo_perplexity)}[job["kind"]](job)
        work(job["texts"][:2])
        seconds = []
        for _ in range(job["repeats"]):
            start = time.perf_counter()
            scores = work(job["texts"])
            seconds.append(time.perf_counter() - start)
        print(json.dumps({"seconds": seconds, "scores": scores, "rate": matrix_rate()}))
