"""How well `discover` finds the classes of tasks whose labels are hidden.

    python benchmarks/discover.py classes --peer=.venv-peers/bin/python
    python benchmarks/discover.py missing
    python benchmarks/discover.py speed

`classes` classifies each task by the table that was found, and gives the adjusted mutual
information with the true classes. BERTopic gets the same vectors, and its outliers are assigned.
`missing` leaves 4% of one class in a file and gives the names of the others. The class counts as
proposed if most examples of one proposal are its texts. Settings were chosen with --training.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import auto_tasks
import numpy as np
from printing import header, show
from sklearn.metrics import adjusted_mutual_info_score

import promptjax
from promptjax.discovery.reading import Reader
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Prompts

TASKS = ("agnews", "dbpedia", "banking77", "stressors", "tnews_zh")
TRAINING = ("travel_other", "topics_de", "yahoo", "clauses", "covid_questions", "patients")
_WITHHELD, _CHARACTERS = 0.04, 600
_BERTOPIC = """
import json, sys, numpy as np
from bertopic import BERTopic
found = {}
for task, (texts, vectors) in json.load(open(sys.argv[1])).items():
    model, vectors = BERTopic(language=None), np.array(vectors, np.float32)
    model.umap_model.random_state = 0
    topics, _ = model.fit_transform(texts, vectors)
    if -1 in topics:
        topics = model.reduce_outliers(texts, topics, strategy="embeddings", embeddings=vectors)
    found[task] = list(map(int, topics))
print(json.dumps(found))
"""


def read(task: str, split: str, count: int) -> tuple[Sequence[str], list[str], list[int]]:
    """Without the texts of `other`, which is no class to find."""
    classes, rows = auto_tasks.read(task, split)
    if task == "travel_other":
        classes, rows = classes[:-1], auto_tasks.field_rows(task, split)
        rows = [(r["text"], classes.index(r["label"])) for r in rows if r["label"] in classes]
    drawn = random.Random(0).sample(rows, min(count, len(rows)))
    return classes, [text.strip()[:_CHARACTERS].strip() for text, _ in drawn], [n for _, n in drawn]


def classes(tasks: Sequence[str], split: str, arguments: argparse.Namespace) -> None:
    for_peer, truths, scores = {}, {}, []
    header("classes of", "found", "promptjax", "names")
    for task in tasks:
        _, texts, truths[task] = read(task, split, arguments.texts)
        found = promptjax.discover(texts, progress=False)
        reader = Reader(Options(labels="a,b"), Prompts.of("a,b"), texts, bars=False)
        for_peer[task] = texts, reader.embedded(texts, title="").states[0].tolist()
        described = {each["name"]: each["description"] for each in found}
        model = reader.embedder.model.checkpoint.name if arguments.quick else None
        classifier = promptjax.PromptClassifier(
            list(described), descriptions=described, model=model, progress=False
        )
        answers = classifier.fit(texts).predict(texts).astype(str)
        scores.append(adjusted_mutual_info_score(truths[task], answers))
        show(task, str(len(found)), scores[-1], "; ".join(described))
    show("mean", "", np.mean(scores), "")
    if arguments.peer:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "tasks.json")).write_text(json.dumps(for_peer))
            output = subprocess.check_output([arguments.peer, "-c", _BERTOPIC, file])
        header("classes of", "BERTopic", "its groups")
        scores = []
        for task, topics in json.loads(output.splitlines()[-1]).items():
            scores.append(adjusted_mutual_info_score(truths[task], topics))
            show(task, scores[-1], str(len(set(topics))))
        show("mean", np.mean(scores), "")


def missing(tasks: Sequence[str], split: str, arguments: argparse.Namespace) -> None:
    for task in tasks:
        names, texts, labels = read(task, split, 5000)
        for seed in range(arguments.tries):
            generator, counts = random.Random(seed), np.bincount(labels)
            # Among very many classes none has 3% of the texts, so a try takes a dozen of them.
            used = generator.sample(range(len(names)), 12 if len(names) > 20 else len(names))
            rest = [n for n, label in enumerate(labels) if label in used][: arguments.texts]
            order = [n for n in sorted(used) if counts[n] >= 0.03 * len(rest)]
            withheld = random.Random(0).sample(order, len(order))[seed % len(order)]
            rest = [n for n in rest if labels[n] != withheld]
            own = [n for n, label in enumerate(labels) if label == withheld]
            own = own[: round(len(rest) * _WITHHELD / (1 - _WITHHELD))]
            known = [names[number] for number in used if number != withheld]
            found = promptjax.discover([texts[n] for n in rest + own], labels=known, progress=False)
            starts = {" ".join(texts[n].split())[:200] for n in own}
            shown = ([line[:200] for line in each["examples"].splitlines()] for each in found)
            hits = [n for n, own in enumerate(shown) if np.mean([e in starts for e in own]) > 0.5]
            result = f"{found[hits[0]]['name']!r}, number {hits[0] + 1}" if hits else "missed"
            share = len(own) / len(rest + own)
            print(f"{task}, {names[withheld]} ({share:.1%}): {result} of {len(found)}", flush=True)


def speed(*_: object) -> None:
    """Whole commands on 10,000 distinct texts, with nothing in the cache of evidence."""
    tasks = ("agnews", "amazon", "yelp_full", "banking77", "tweet_emotion")
    texts = [row.text for task in tasks for row in auto_tasks.read(task, "train").rows][:10_000]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "texts.json")).write_text(json.dumps(texts))
        for more in ([], ["--labels=news,product review,restaurant review,tweet"]):
            start = time.monotonic()
            command = ["promptjax", "discover", f"--input={file}", "--nocache", *more]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"{len(texts)} texts {' '.join(more)}: {time.monotonic() - start:.0f} s")


def main() -> None:
    parts = {each.__name__: each for each in (classes, missing, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--training", action="store_true", help="other tasks' training files")
    parser.add_argument("--quick", action="store_true", help="classify by the embedder alone")
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--texts", type=int, default=1000)
    parser.add_argument("--tries", type=int, default=4)
    parser.add_argument("--peer", help="a Python that has bertopic")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks = arguments.tasks or (TRAINING if arguments.training else TASKS)
    parts[arguments.part](tasks, "train" if arguments.training else "test", arguments)


if __name__ == "__main__":
    main()
