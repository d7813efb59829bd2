"""The peers of `auto` on the same samples of the field tasks, in macro F1.

python benchmarks/auto_tasks.py > samples.json
.venv-peers/bin/python benchmarks/auto_peers.py samples.json [embeddings] [setfit] [pipeline]
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.metrics import f1_score

Task = dict[str, Any]
_MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# SetFit's default is a step for every 16 pairs of labelled texts, which with 77 classes takes days.
_SETFIT_STEPS = 50


def words(task: Task) -> list[str]:
    return [name.replace("_", " ") for name in task["classes"]]


def embeddings(task: Task) -> Sequence[int]:
    """The class whose name has the nearest vector."""
    from sentence_transformers import SentenceTransformer

    english = "sentence-transformers/all-mpnet-base-v2"
    model = SentenceTransformer(english if task["english"] else _MULTILINGUAL_EMBEDDER)
    return model.similarity(model.encode(task["texts"]), model.encode(words(task))).argmax(1)


def pipeline(task: Task) -> Sequence[int]:
    import transformers

    name = "deberta-v3-base-zeroshot-v2.0" if task["english"] else "mDeBERTa-v3-base-mnli-xnli"
    # The files are in float16, which a CPU is very slow in.
    classify = transformers.pipeline(
        "zero-shot-classification", f"MoritzLaurer/{name}", dtype="float32"
    )
    names, by_length = words(task), sorted(set(task["texts"]), key=len)  # So that little is padded.
    results = dict(zip(by_length, classify(by_length, names, batch_size=16), strict=True))
    return [names.index(results[text]["labels"][0]) for text in task["texts"]]


def setfit(task: Task) -> Sequence[int]:
    """With the first draw of labels, and texts of up to 128 tokens."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    english = "sentence-transformers/all-MiniLM-L6-v2"
    model = SetFitModel.from_pretrained(english if task["english"] else _MULTILINGUAL_EMBEDDER)
    model.model_body.max_seq_length = 128
    train = Dataset.from_list([{"text": text, "label": label} for text, label in task["draws"][0]])
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, max_steps=_SETFIT_STEPS, save_strategy="no", report_to="none"
        )
        Trainer(model=model, args=settings, train_dataset=train).train()
    return model.predict(task["texts"], as_numpy=True)


if __name__ == "__main__":
    tasks = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    for peer in (embeddings, setfit, pipeline):
        if peer.__name__ in (sys.argv[2:] or [peer.__name__]):
            for name, task in tasks.items():
                score = f1_score(task["labels"], peer(task), average="macro")
                print(f"| {peer.__name__} | {name} | {100 * score:.1f} |", flush=True)
