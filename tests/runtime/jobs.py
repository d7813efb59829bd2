"""Every scorer and tuning mode as a command, and a program that runs them all in one process.

    python jobs.py OUTPUTS [--inspect]    # in a folder that `write_inputs` has filled

With --inspect it also lowers each compiled function for a TPU and a GPU, and writes what it found.
"""

import json
import re
import sys
from pathlib import Path

import jax

from promptjax.cli.main import main
from promptjax.runtime import runner
from promptjax.tuning import trainer
from tests import tiny

TASK = ["--labels=bad,very good", "--template={text} It was {label}."]
BERT, GPT2, QWEN = (f"--model={tiny.MODELS / name}" for name in ("bert", "gpt2", "qwen3"))
NLI = [f"--model={tiny.MODELS / 'deberta'}", "--method=nli"]
CLASSIFY = ["classify", *TASK, "--scores"]
SCORING = {
    "cloze": [*CLASSIFY, BERT, "--method=cloze", "--select=ppl", "--template={label} ! {text}"],
    "auto": [*CLASSIFY, BERT, "--nocache"],
    "pairs": ["classify", "--labels=same,different", "--scores", "--pair_column=pair", *NLI],
    "nsp": [*CLASSIFY, BERT, "--method=nsp"],
    "embedding": [*CLASSIFY, f"--model={tiny.MODELS / 'mpnet'}", "--method=embedding"],
    "nli": [*CLASSIFY, *NLI],
    "modernbert": [*CLASSIFY, f"--model={tiny.MODELS / 'modernbert'}", "--method=nli"],
    "bart": [*CLASSIFY, f"--model={tiny.MODELS / 'bart'}", "--method=nli"],
    "direct": [*CLASSIFY, GPT2, "--method=direct++"],
    "channel": [*CLASSIFY, GPT2, "--method=channel", "--train=two.csv", "--demos=ensemble"],
    "t5_chat": [*CLASSIFY, f"--model={tiny.MODELS / tiny.T5}", "--method=chat"],
    "t5_channel": [*CLASSIFY, f"--model={tiny.MODELS / tiny.T5}", "--method=channel"],
    "pseudo_perplexity": ["perplexity", BERT],
    "perplexity": ["perplexity", GPT2],
    "sharded": [*CLASSIFY, QWEN, "--method=channel", "--train=two.csv", "--shard"],
}
# 37 rows divide among neither two hosts nor four devices, and one row leaves most of them idle.
INPUTS = ("many.csv", "one.csv")
# The batches of 5 end on one of 2. The tiny models have dropout, which is on in the last two.
TUNE = ["tune", *TASK, "--train=train.csv", "--steps=4", "--batch_size=5"]
TUNING = {
    "prompt": [*TUNE, GPT2, "--mode=prompt", "--method=channel", "--shard"],
    "head": [*TUNE, BERT, "--mode=head", "--dev=two.csv", "--learning_rate=0.01"],
    "transform": [*TUNE, GPT2, "--mode=transform"],
    "full": [*TUNE, GPT2, "--mode=full", "--learning_rate=0.001", "--shard"],
    "conventional": [*TUNE, BERT, "--mode=conventional", "--learning_rate=0.001"],
}
GENERATE = ["templates", "generate", "--labels=terrible,great", "--input=two.csv", "--beams=3"]
GENERATE += [f"--generator={tiny.MODELS.parent / 't5'}"]

_COLLECTIVES = (
    r"\b(all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
)


def write_inputs(folder):
    tiny.write_csv(folder / "many.csv", text=tiny.texts(37), pair=tiny.texts(37, seed=1))
    tiny.write_csv(folder / "one.csv", text=["a good one"], pair=["a bad one"])
    tiny.write_csv(folder / "two.csv", text=["the food", "this film"], label=[0, 1])
    tiny.write_csv(folder / "train.csv", text=tiny.texts(12, longest=70), label=[0, 1, 1] * 4)


def commands(outputs):
    for name, command in SCORING.items():
        for source in INPUTS:
            yield [*command, f"--input={source}", f"--output={outputs}/{name}-{source}.jsonl"]
    for name, command in TUNING.items():
        yield [*command, f"--save={outputs}/{name}"]
    reloaded = ["classify", f"--classifier={outputs}/full", "--shard", "--scores"]
    yield [*reloaded, "--input=one.csv", f"--output={outputs}/reloaded.jsonl"]
    yield [*GENERATE, f"--output={outputs}/task.toml"]


def _inspected(function, findings, *, static=0):
    def call(*args):
        sliced = not static and not all(x.is_fully_replicated for x in jax.tree.leaves(args[0]))
        name = "sharded " * sliced + function.__name__
        finding = findings.setdefault(name, {"collectives": [], "rounded": []})
        shapes = name + str(jax.tree.map(jax.numpy.shape, args[static:]))
        if shapes not in _seen:
            _seen.add(shapes)
            traced = function.trace(*args)
            finding["platforms"] = [
                platform
                for platform in ("tpu", "cuda")
                if "func.func public @main"
                in traced.lower(lowering_platforms=(platform,)).as_text()
            ]
            products = re.findall(r"stablehlo.dot_general.*", traced.lower().as_text())
            finding["rounded"] += [each for each in products if "HIGHEST, HIGHEST" not in each]
            finding["collectives"] += re.findall(_COLLECTIVES, traced.lower().compile().as_text())
        return function(*args)

    return call


_seen = set()

if __name__ == "__main__":
    outputs, findings = Path(sys.argv[1]), {}
    if "--inspect" in sys.argv:
        compiled = runner.compiled
        runner.compiled = lambda *args: _inspected(compiled(*args), findings)
        trainer.train_step = _inspected(trainer.train_step, findings, static=1)
        trainer.score_batch = _inspected(trainer.score_batch, findings, static=1)
    for command in commands(outputs):
        assert main(command) == 0, command
    if findings:
        (outputs / "findings.json").write_text(json.dumps(findings))
