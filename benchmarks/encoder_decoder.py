"""The accuracy of an encoder-decoder from class names.

    python benchmarks/encoder_decoder.py MODEL TEXTS [TASK ...]

It takes the first TEXTS of each task's test file, which is shuffled. The two columns come from one
pass of the model, with the names as `auto` spells them.
"""

import sys

import auto_tasks
from auto_accuracy import table
from scipy import special
from sklearn.metrics import f1_score

from promptjax.pipeline.options import Options
from promptjax.prompts.names import spoken
from promptjax.workflows.fitting import fit

TASKS = auto_tasks.DOMAINS[:7]  # Those with short English texts.


def main(model: str, count: str, *tasks: str) -> None:
    def row(task: str) -> list[float]:
        classes, rows = auto_tasks.read(task, "test")
        texts, labels = zip(*rows[: int(count)], strict=True)
        words = {name: [spoken(name).lower()] for name in classes}
        pipeline = fit(Options(labels=words, method="chat", model=model), texts)
        scores = special.log_softmax(pipeline.run(texts).raw[0], axis=1)
        answers = (each.argmax(1) for each in (scores, scores - scores.mean(0)))
        return [f1_score(labels, each, average="macro") for each in answers]

    name = model.rpartition("/")[2]
    table("`chat` on", [name, f"{name}, calibrated"], tasks or TASKS, row)


if __name__ == "__main__":
    main(*sys.argv[1:])
