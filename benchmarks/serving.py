"""Checks and times an exported student under PyTorch and ONNX Runtime.

promptjax classify --classifier=student --input=TEXTS --output=ours.jsonl
.venv-peers/bin/python benchmarks/serving.py EXPORTED_FOLDER ours.jsonl
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from printing import header, show, significant
from scipy import special

Predict = Callable[[Sequence[str]], np.ndarray]
BATCH, SINGLES = 32, 200


def with_pytorch(folder: str, names: Sequence[str]) -> Predict:
    classify = transformers.pipeline("text-classification", folder, top_k=None, truncation=True)

    def predict(texts: Sequence[str]) -> np.ndarray:
        results = classify(list(texts), batch_size=BATCH)
        by_name = [{each["label"]: each["score"] for each in row} for row in results]
        return np.array([[row[name] for name in names] for row in by_name])

    return predict


def convert(folder: str, into: Path) -> tuple[Path, Path]:
    """The ONNX files in float32 and in int8."""
    exact, small = into / "model.onnx", into / "int8.onnx"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    example = tokenizer(["a text", "a longer text"], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]
    axes = {name: {0: "text", 1: "token"} for name in names}
    inputs = tuple(example[name] for name in names)
    torch.onnx.export(model, inputs, exact, input_names=names, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(exact, small, per_channel=True, reduce_range=True)
    return exact, small


def with_onnx(folder: str, file: Path) -> Predict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(file, options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    several = "multi_label" in str(transformers.AutoConfig.from_pretrained(folder).problem_type)

    def batch(texts: Sequence[str]) -> np.ndarray:
        tokens = tokenizer(list(texts), padding=True, truncation=True, return_tensors="np")
        return session.run(None, {each.name: tokens[each.name] for each in session.get_inputs()})[0]

    def predict(texts: Sequence[str]) -> np.ndarray:
        logits = np.concatenate([batch(texts[n : n + BATCH]) for n in range(0, len(texts), BATCH)])
        return special.expit(logits) if several else special.softmax(logits, axis=1)

    return predict


def measure(name: str, predict: Predict, texts: Sequence[str], ours: np.ndarray) -> None:
    predict(texts[:BATCH])
    start = time.perf_counter()
    theirs = predict(texts)
    rate, start = len(texts) / (time.perf_counter() - start), time.perf_counter()
    singles = [predict([text]) for text in texts[:: max(len(texts) // SINGLES, 1)]]
    each = 1000 * (time.perf_counter() - start) / len(singles)
    same, gap = np.mean(theirs.argmax(1) == ours.argmax(1)), np.abs(theirs - ours).max()
    show(name, f"{rate:.0f}", f"{each:.1f}", significant(gap, 1), same)


def main(folder: str, results: str) -> None:
    records = map(json.loads, Path(results).read_text(encoding="utf-8").splitlines())
    rows = sorted(records, key=lambda row: len(row["text"]))  # So that little is padded.
    names = list(transformers.AutoConfig.from_pretrained(folder).id2label.values())
    texts = [row["text"].strip() for row in rows]
    ours = np.array([[row["probabilities"][name] for name in names] for row in rows])
    header("runtime", "texts a second", "ms for one text", "largest gap", "same answer, %")
    measure("the PyTorch pipeline", with_pytorch(folder, names), texts, ours)
    with tempfile.TemporaryDirectory() as scratch:
        exact, small = convert(folder, Path(scratch))
        measure("ONNX Runtime", with_onnx(folder, exact), texts, ours)
        measure("ONNX Runtime in int8", with_onnx(folder, small), texts, ours)


if __name__ == "__main__":
    main(*sys.argv[1:])
