"""The peers of `auto`. `auto_tasks.ask_peer` runs this file in their own environment."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sklearn.metrics import f1_score

Task = dict[str, Any]
Classify = Callable[[list[str]], Sequence[int]]
_MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# SetFit's default is a step for every 16 pairs of labelled texts, which with 77 classes takes days.
_SETFIT_STEPS = 50


def words(task: Task) -> list[str]:
    return [name.replace("_", " ") for name in task["classes"]]


def by_length(classify: Classify) -> Classify:
    """So that little is padded."""

    def sort_and_classify(texts: list[str]) -> Sequence[int]:
        ordered = sorted(set(texts), key=len)
        answers = dict(zip(ordered, classify(ordered), strict=True))
        return [answers[text] for text in texts]

    return sort_and_classify


def embeddings(task: Task) -> Classify:
    """The class whose name has the nearest vector."""
    from sentence_transformers import SentenceTransformer

    english = "sentence-transformers/all-mpnet-base-v2"
    model = SentenceTransformer(english if task["english"] else _MULTILINGUAL_EMBEDDER)
    names = model.encode(words(task))
    return lambda texts: model.similarity(model.encode(texts), names).argmax(1)


def pipeline(task: Task) -> Classify:
    import transformers

    name = "deberta-v3-base-zeroshot-v2.0" if task["english"] else "mDeBERTa-v3-base-mnli-xnli"
    # The files are in float16, which a CPU is very slow in.
    ask = transformers.pipeline("zero-shot-classification", f"MoritzLaurer/{name}", dtype="float32")
    names = words(task)
    return by_length(
        lambda texts: [names.index(each["labels"][0]) for each in ask(texts, names, batch_size=16)]
    )


def setfit(task: Task) -> Classify:
    """With the first draw of labels, and texts of up to 128 tokens."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    english = "sentence-transformers/all-MiniLM-L6-v2"
    model = SetFitModel.from_pretrained(english if task["english"] else _MULTILINGUAL_EMBEDDER)
    model.model_body.max_seq_length = 128
    train = Dataset.from_list([{"text": text, "label": label} for text, label in task["train"]])
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, max_steps=_SETFIT_STEPS, save_strategy="no", report_to="none"
        )
        Trainer(model=model, args=settings, train_dataset=train).train()
    return lambda texts: model.predict(texts, as_numpy=True)


def static(task: Task) -> Classify:
    """As `embeddings`, with model2vec's table of token vectors, distilled from a MiniLM.

    It is the English one for every task, since the multilingual one has eight times the tokens.
    """
    from model2vec import StaticModel
    from model2vec.distill import distill

    name = "sentence-transformers/all-MiniLM-L6-v2"
    if not (folder := Path("build/static", name)).exists():
        distill(name).save_pretrained(folder)
    model = StaticModel.from_pretrained(folder, normalize=True)
    names = model.encode(words(task))
    return lambda texts: (model.encode(texts) @ names.T).argmax(1)


def measure(peer: Callable[[Task], Classify], task: Task) -> dict[str, float]:
    classify = peer(task)
    score = f1_score(task["labels"], classify(task["texts"]), average="macro")
    start = time.process_time()
    classify(task["timed"])
    return {"macro_f1": score, "seconds": time.process_time() - start}


if __name__ == "__main__":
    file, name = sys.argv[1:]
    peers = {peer.__name__: peer for peer in (embeddings, setfit, pipeline, static)}
    print(json.dumps(measure(peers[name], json.loads(Path(file).read_text(encoding="utf-8")))))
