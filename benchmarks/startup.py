"""Times whole processes: help, a mistake, and ten texts beside PyTorch transformers.

    python benchmarks/startup.py --peer_python=.venv-peers/bin/python

Each command runs once first, which caches the model, the compilations and Python's bytecode. The
timed runs are offline, so that the hub's delays do not count.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags
from printing import header, show, significant

_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "Has torch and transformers.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "The median of this many runs is reported.")

MODEL = "FacebookAI/roberta-base"
REVIEWS = Path(__file__).parents[1] / "examples" / "reviews.csv"
IMPORTS = """
import json, sys
for name in "accelerate jax matplotlib pandas peft PIL pyarrow scipy sklearn".split():
    sys.modules[name] = None  # transformers would spend seconds on those that it finds.
import torch, transformers
"""
CLOZE = f"""{IMPORTS}
tokenizer = transformers.AutoTokenizer.from_pretrained("{MODEL}")
model = transformers.AutoModelForMaskedLM.from_pretrained("{MODEL}").eval()
texts = [line.strip() + " It was <mask>." for line in sys.stdin]
batch = tokenizer(texts, padding=True, return_tensors="pt")
with torch.inference_mode():
    logits = model(**batch).logits[batch.input_ids == tokenizer.mask_token_id]
for choice in logits[:, tokenizer.encode(" terrible great")[1:-1]].argmax(-1):
    print(json.dumps(dict(prediction=["terrible", "great"][choice])))
"""
PIPELINE = f"""{IMPORTS}
pipeline = transformers.pipeline("zero-shot-classification", "facebook/bart-large-mnli")
print(pipeline(sys.stdin.read().splitlines(), ["terrible", "great"], batch_size=20))
"""


def run(command: Sequence[str], *, status: int, offline: bool) -> tuple[float, str]:
    """The seconds that a command takes on the first ten reviews, and what it prints."""
    with REVIEWS.open(encoding="utf-8", newline="") as file:
        texts = "\n".join([row["text"] for row in csv.DictReader(file)][:10])
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"HF_HUB_OFFLINE": "1"} if offline else {}
    start = time.perf_counter()
    done = subprocess.run(command, input=texts, env=environment, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def main(_: Sequence[str]) -> None:
    classify = [sys.executable, "-m", "promptjax", "classify", "--input=-"]
    cloze = ["--method=cloze", "--labels=terrible,great", "--template={text} It was {label}."]
    auto = [*classify, "--labels=terrible,great", "--nocache"]
    commands = {
        "`--help`": ([*classify, "--help"], 0),
        "a flag mistake": ([*classify, "--lables=a,b"], 2),
        "ten texts, `cloze`": ([*classify, *cloze, f"--model={MODEL}"], 0),
        "the same in PyTorch transformers": ([_PEER_PYTHON.value, "-c", CLOZE], 0),
        "ten texts, `auto`": (auto, 0),
        "the same with `--effort=low`": ([*auto, "--effort=low"], 0),
        "transformers' zero-shot pipeline": ([_PEER_PYTHON.value, "-c", PIPELINE], 0),
    }
    outputs = [
        run(command, status=status, offline=False)[1] for command, status in commands.values()
    ]
    ours, theirs = ([json.loads(x)["prediction"] for x in o.splitlines()] for o in outputs[2:4])
    if ours != theirs or len(ours) != 10:
        sys.exit(f"The predictions differ: {ours} and {theirs}.")
    rounds = [
        [run(command, status=status, offline=True)[0] for command, status in commands.values()]
        for _ in range(_ROUNDS.value)
    ]
    header("whole command", "seconds")
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        show(name, significant(statistics.median(times), 2))


if __name__ == "__main__":
    app.run(main)
