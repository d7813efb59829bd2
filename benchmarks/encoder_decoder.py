"""The accuracy of an encoder-decoder from class names.

    python benchmarks/encoder_decoder.py MODEL TEXTS [TASK ...]

It takes the first TEXTS of each task's test file, which is shuffled. The three columns come from
one pass of the model, with the names as `auto` spells them.
"""

import sys

import auto_tasks
import numpy as np
from auto_accuracy import Trial, table
from scipy import special
from sklearn.metrics import f1_score

TASKS = auto_tasks.DOMAINS[:7]  # Those with short English texts.


def main(model: str, count: str, *tasks: str) -> None:
    def row(task: str) -> list[float]:
        classes, rows = auto_tasks.read(task, "test")
        texts, labels = zip(*rows[: int(count)], strict=True)
        trial = Trial(task, auto_tasks.Texts(classes, rows[: int(count)]), model=model)
        scores = special.log_softmax(trial.pipeline.run(texts).raw[0], axis=1)
        answers = (each.argmax(1) for each in (scores, scores - np.mean(scores, 0)))
        return [*(f1_score(labels, e, average="macro") for e in answers), trial.result.macro_f1]

    table("chat, with batch calibration, auto", tasks or TASKS, row)


if __name__ == "__main__":
    main(*sys.argv[1:])
