"""The manual's recipe, on an exported folder, against the classifier that was exported."""

import json
import re
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import transformers
from scipy import special

from promptjax import PromptClassifier
from tests import tiny
from tests.naive import Naive

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MANUAL = (Path(__file__).parents[2] / "docs/improving.md").read_text("utf-8")
RECIPE = textwrap.dedent(re.search(r"^    import transformers\n(    .*\n|\n)+", MANUAL, re.M)[0])
LONGEST = 21  # Odd, so that a pair cannot share it evenly.
ODD = ["", " \n", "\u200b", "  fun \n", "Good FILM", "a [SEP] b </s> <s> <pad> [PAD] <mask> <unk>"]
FIRST, SECOND, THIRD = (
    [*np.roll(ODD, seed).tolist(), *tiny.texts(40, seed=seed, longest=30), *["fun , " * 99] * 2]
    for seed in range(3)
)
TABLE = {"a": FIRST, "b": SECOND, "c": THIRD}
LABELS = [["A", "B", "rest"][number % 3] for number in range(len(FIRST))]
LISTS = [{"A": ["A"], "B": ["A", "B"], "rest": []}[name] for name in LABELS]
ONE, COLUMNS = {"text_column": ["a"]}, {"text_column": ["a", "b", "c"]}
PAIRS = {"text_column": ["a", "b"], "pair_column": "c"}


class Pipeline:
    """transformers' pipeline without PyTorch: its tokenizer, its config and a forward pass."""

    def __init__(self, task, folder, *, truncation, top_k):
        assert (task, top_k) == ("text-classification", None)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model, self.config = self, transformers.AutoConfig.from_pretrained(folder)
        self.body = Naive(Path(folder).resolve())
        self.weights = safetensors.numpy.load_file(f"{folder}/model.safetensors")
        self.truncation, self.said = truncation, []

    def __call__(self, inputs):
        [texts] = inputs
        tokens = self.tokenizer(**texts, truncation=self.truncation)
        x = np.asarray(self.body.states(tokens["input_ids"], tokens.get("token_type_ids", ()))[0])
        layers = ["bert.pooler.dense", "classifier"]
        if self.config.model_type != "bert":
            layers = ["classifier.dense", "classifier.out_proj"]
        for layer, activation in zip(layers, [np.tanh, np.asarray], strict=True):
            x = activation(self.weights[f"{layer}.weight"] @ x + self.weights[f"{layer}.bias"])
        several = self.config.problem_type == "multi_label_classification"
        self.said.append(scores := special.expit(x) if several else special.softmax(x))
        return [[{"label": self.config.id2label[n], "score": p} for n, p in enumerate(scores)]]


@pytest.fixture
def served(monkeypatch):
    """Checks that the recipe gives a classifier's answers and probabilities, and returns those."""
    monkeypatch.setitem(vars(transformers), "pipeline", Pipeline)

    def check(classifier, text_column, pair_column=None):
        classifier.export("exported")
        exec(RECIPE, names := {})
        rows = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
        answers = [
            names["answer"](*(row[name] for name in text_column), pair=row.get(pair_column))
            for row in rows
        ]
        ours, theirs = classifier.predict_proba(TABLE), np.array(names["classify"].said)
        np.testing.assert_allclose(theirs, ours[~np.isnan(ours[:, 0]), : len(theirs.T)], atol=2e-5)
        assert answers == classifier.predict(TABLE).tolist()
        return answers

    return check


def student(model, columns, labels=LABELS, **options):
    teacher = PromptClassifier(model=tiny.MODELS / "mpnet", **columns, **options)
    texts = {name: [*each, *tiny.texts(30, seed=ord(name))] for name, each in TABLE.items()}
    teacher.fit(texts, [*labels, *[None] * 30])
    settings = {"max_length": LONGEST, "epochs": 1, "learning_rate": 1e-5}
    teacher.distill(texts, model=tiny.MODELS / model, **settings, save="student")
    return PromptClassifier.load("student")


def middles(classifier):
    """Thresholds that about half of the texts reach, and that none is on."""
    return (np.nanmedian(classifier.predict_proba(TABLE), axis=0) + 1e-4).tolist()


def test_a_student_of_pairs_is_served_as_it_was_saved(served):
    served(student("bert", PAIRS), **PAIRS)


def test_the_threshold_of_other_is_applied(served):
    *_, threshold = middles(student("xlm_roberta", COLUMNS, other="rest"))
    answers = served(PromptClassifier.load("student", threshold=threshold), **COLUMNS)
    assert 0.3 < answers.count("rest") / len(answers) < 0.7


def test_several_thresholds_with_one_class_a_text_are_applied(served):
    classifier = student("bert", ONE)
    probabilities, names = classifier.predict_proba(TABLE), classifier.classes_
    present = ~np.isnan(probabilities[:, 0])
    # First `rest` has no threshold. Then all have one, which about a third of the texts reach.
    for count, quantile in [(2, 0.5), (3, 0.65)]:
        cuts = np.nanquantile(probabilities[:, :count], quantile, axis=0) + 1e-4
        reached = (probabilities[present, :count] >= cuts).sum(1)
        assert {0, 1, 2} <= set(reached)
        threshold = dict(zip(names[:count], cuts.tolist(), strict=True))
        answers = np.array(served(PromptClassifier.load("student", threshold=threshold), **ONE))
        likeliest = names[probabilities[present].argmax(1)]
        assert (answers[present] != likeliest).any()
        fallback = np.full(len(likeliest), "rest") if count == 2 else likeliest
        assert (answers[present] == fallback)[reached == 0].all()
        shutil.rmtree("exported")


def test_the_thresholds_of_several_classes_are_applied(served):
    first, second, _ = middles(student("roberta", ONE, LISTS, multi_label=True, other="rest"))
    answers = served(PromptClassifier.load("student", threshold={"A": first, "B": second}), **ONE)
    assert (["A", "B"] in answers, ["rest"] in answers) == (True, True)

    # Byte pairs keep white space, which a server that knows nothing of the recipe may leave in.
    tokenizer = transformers.AutoTokenizer.from_pretrained("exported")
    assert tokenizer(" good film\n") == tokenizer("good film")


def conventional(model, columns):
    classifier = PromptClassifier(["A", "B", "rest"], model=model, max_length=LONGEST, **columns)
    return classifier.tune(TABLE, LABELS, mode="conventional", steps=1, save="tuned")


def test_a_conventional_classifier_is_served_as_it_was_saved(served):
    folder = shutil.copytree(tiny.MODELS / "bert", Path("model"))
    (folder / "tokenizer_config.json").write_text('{"truncation_side": "left"}')
    served(conventional(folder, COLUMNS), **COLUMNS)


def test_a_classifier_saved_with_no_way_of_cutting_cuts_its_longest_column_first():
    conventional(tiny.MODELS / "bert", COLUMNS)
    manifest = json.loads((file := Path("tuned/classifier.json")).read_bytes())
    del manifest["tuning"]["cutting"]
    file.write_text(json.dumps(manifest))
    # Of 21 tokens, two are kept spare between any two columns, and the short ones take two.
    rows = {"a": ["! " * 99, "! " * 15], "b": ["it"] * 2, "c": ["was"] * 2}
    long, cut = PromptClassifier.load("tuned").predict_proba(rows)
    np.testing.assert_allclose(long, cut, atol=1e-6)
