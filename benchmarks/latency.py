"""Times one short text at a time through a distilled student, and through its export in PyTorch.

    python benchmarks/latency.py --peer_python=.venv-peers/bin/python

The student learns for a few steps only, which has no bearing on its speed.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROUNDS, TEXTS = 3, 100


def timed(predict: Callable[[str], Sequence[float]], texts: Sequence[str]) -> list[Any]:
    """The median milliseconds, and the probabilities."""
    predict(texts[0])
    seconds, results = [], []
    for text in texts:
        start = time.perf_counter()
        results.append(predict(text))
        seconds.append(time.perf_counter() - start)
    return [1000 * statistics.median(seconds), [list(map(float, each)) for each in results]]


def in_pytorch(folder: str) -> None:
    """Without the pipeline, which only adds time."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)

    @torch.inference_mode()
    def predict(text: str) -> Sequence[float]:
        return model(**tokenizer(text, return_tensors="pt")).logits[0].softmax(-1).tolist()

    print(json.dumps(timed(predict, json.load(sys.stdin))))


def main(peer_python: str) -> None:
    import auto_tasks
    import numpy as np
    from race.rows import MINILM

    from promptjax import PromptClassifier

    data = auto_tasks.read("banking77", "train").draw(TEXTS)
    texts, rounds = [row.text for row in data.rows], []
    classes = sorted(data.classes)  # An export keeps their order, and `predict_proba` sorts them.
    teacher = PromptClassifier(classes, model=MINILM, progress=False).fit(texts)
    student = teacher.distill(texts, epochs=1)
    with tempfile.TemporaryDirectory() as scratch:
        student.export(folder := Path(scratch, "exported"))
        for _ in range(ROUNDS):
            ours, expected = timed(lambda text: student.predict_proba([text])[0], texts)
            command = [peer_python, __file__, f"--exported={folder}"]
            printed = subprocess.check_output(command, input=json.dumps(texts), text=True)
            theirs, found = json.loads(printed)
            np.testing.assert_allclose(found, expected, atol=1e-4)
            rounds.append([ours, theirs, theirs / ours])
    print("| promptjax, ms | PyTorch, ms | ratio |\n|--:|--:|--:|")
    print("| {:.1f} | {:.1f} | {:.2f} |".format(*np.median(rounds, axis=0)))


if __name__ == "__main__":
    flag, _, value = (sys.argv[1:] or [f"--peer_python={sys.executable}"])[0].partition("=")
    {"--peer_python": main, "--exported": in_pytorch}[flag](value)
