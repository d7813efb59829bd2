"""Times scoring beside plain PyTorch and minicons: same texts, float32, warm, in one run.

    python benchmarks/speed.py --peer_python=.venv-peers/bin/python [--jobs=channel]

Our clock includes tokenising and encoding the demonstrations. The scores must agree.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags
from shared_data import draw, read

from promptjax.prompts.task import Prompts, load_task
from promptjax.scoring.causal import Causal
from promptjax.scoring.cloze import Cloze
from promptjax.scoring.language_model import LanguageModel
from promptjax.scoring.perplexity import Perplexity

_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "Has torch and minicons.")
_JOBS = flags.DEFINE_list("jobs", ["channel", "pseudo_perplexity", "cloze"], "Which to run.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "The median of this many runs is reported.")


def jobs() -> dict[str, dict[str, Any]]:
    sst2 = [text for text, _ in draw("en/sst2/test.csv", 64)]
    return {
        "channel": {
            "title": "channel, 16 concatenated, gpt2, SST-2 | PyTorch",
            "model": "openai-community/gpt2",
            "texts": sst2,
            "templates": ["{text} It was {label} ."],
            "words": ["terrible", "great"],
            "demos": read("en/sst2/kshot/16-13.csv"),
            "batch": 4,
        },
        "pseudo_perplexity": {
            "title": "pseudo-perplexity, bert-base-chinese, Waimai | minicons",
            "model": "google-bert/bert-base-chinese",
            "texts": [text for text, _ in draw("zh/waimai/test.csv", 48)],
            "batch": 4,
        },
        "cloze": {
            "title": "cloze, four templates, roberta-base, SST-2 | PyTorch",
            "model": "FacebookAI/roberta-base",
            "texts": sst2,
            "templates": list(map(str, load_task("sst2").default.templates)),
            "words": ["terrible", "great"],
            "batch": 32,
        },
    }


def ours(model: LanguageModel, job: dict[str, Any]) -> np.ndarray:
    """The job's numbers, one row for each text."""
    if job["kind"] == "pseudo_perplexity":
        return Perplexity(model)(job["texts"]).log_likelihood[:, None]
    prompts = Prompts.of(job["words"], job["templates"])
    if job["kind"] == "cloze":
        return np.hstack(Cloze(model, prompts)(job["texts"]).raw)
    scorer = Causal(model, prompts, method="channel", demos="concat", demonstrations=job["demos"])
    return np.hstack(scorer(job["texts"]).raw)


def seconds_of(work: Any, *args: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work(*args))
    return time.perf_counter() - start


def main(_: list[str]) -> None:
    print("| work | peer | texts | peer, s | promptjax, s | ratio | largest difference |")
    available = jobs()
    for kind in _JOBS.value:
        job = available[kind] | {"kind": kind, "repeats": _REPEATS.value}
        model = LanguageModel(job["model"])
        scores = ours(model, job)
        mine = statistics.median(seconds_of(ours, model, job) for _ in range(job["repeats"]))
        command = [_PEER_PYTHON.value, Path(__file__).with_name("peers.py")]
        output = subprocess.check_output(command, input=json.dumps(job), text=True)
        peer = json.loads(output.splitlines()[-1])
        theirs, gap = statistics.median(peer["seconds"]), np.abs(scores - peer["scores"]).max()
        cells = f"{len(scores)} | {theirs:.2f} | {mine:.2f} | {theirs / mine:.1f} | {gap:.0e}"
        print(f"| {job['title']} | {cells} |", flush=True)
        if gap > 2e-3:
            sys.exit("The scores disagree.")

    left, right = jax.numpy.ones((1024, 768)), jax.numpy.ones((768, 3072))
    fastest = min(seconds_of(jax.numpy.matmul, left, right) for _ in range(20))
    rate = 2 * 1024 * 768 * 3072 / fastest / 1e9
    print(f"\nMatrix products: XLA {rate:.0f} GFLOP/s, PyTorch {peer['rate']:.0f} GFLOP/s.")


if __name__ == "__main__":
    app.run(main)
