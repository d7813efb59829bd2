"""Adding, removing, renaming and merging the classes of a saved classifier."""

import csv
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier
from tests import tiny

pytestmark = [
    pytest.mark.usefixtures("tiny_plan"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
TEXTS = list(dict.fromkeys(tiny.texts(40)))[:30]
LABELS = ["film", "plot", "fun"] * 2
SAVED = {"input": "in.csv", "classifier": "first"}


@pytest.fixture
def first(cli):
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    tiny.write_csv(Path("sheet.csv"), text=TEXTS[:6], label=LABELS)
    return cli("classify", input="in.csv", labels="film,plot,fun", train="sheet.csv", save="first")


def labels_in(folder):
    with Path(folder, "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        found = {row["text"]: row["label"] for row in csv.DictReader(file)}
    return [found.get(text) for text in TEXTS[:6]]


def probabilities(run):
    return np.array([list(each["probabilities"].values()) for each in run.records])


def test_a_new_name_changes_no_answer_and_old_sheets_still_load(cli, first):
    run = cli("classify", **SAVED, rename="film=movie", save="second")
    assert list(run.records[0]["probabilities"]) == ["movie", "plot", "fun"]
    np.testing.assert_allclose(probabilities(run), probabilities(first), atol=1e-6)
    cli("classify", input="in.csv", classifier="second", rename="movie=cinema", save="third")
    refit = cli("classify", input="in.csv", classifier="third", train="sheet.csv", save="fourth")
    assert labels_in("fourth") == ["cinema", "plot", "fun"] * 2, refit.err
    tiny.write_csv(Path("new.csv"), text=TEXTS[:6], label=labels_in("fourth"))
    anew = cli("classify", input="in.csv", labels="cinema,plot,fun", train="new.csv")
    np.testing.assert_allclose(probabilities(refit), probabilities(anew), atol=1e-3)


def test_an_added_class_gives_what_a_new_fit_on_the_same_labels_does(cli, first):
    tiny.write_csv(Path("more.csv"), text=[TEXTS[7]], label=["dull"])
    run = cli("classify", **SAVED, labels="dull,film,plot,fun", train="more.csv")
    assert "classes added: dull" in run.err
    flags = {"input": "in.csv", "labels": "dull,film,plot,fun", "train": ["sheet.csv", "more.csv"]}
    np.testing.assert_allclose(
        probabilities(run), probabilities(cli("classify", **flags)), atol=1e-3
    )


def test_two_classes_merge_with_their_labels(cli, first):
    run = cli("classify", **SAVED, rename="film=story,plot=story", save="second")
    assert list(run.records[0]["probabilities"]) == ["story", "fun"]
    assert labels_in("second") == ["story", "story", "fun"] * 2


def test_the_labels_of_a_removed_class_are_kept_aside_and_come_back(cli, first):
    run = cli("classify", **SAVED, labels="film,fun", save="second")
    assert "labels of removed classes are kept aside: 2" in run.err
    assert "from 6 labels to 4" in run.err
    again = cli("classify", input="sheet.csv", classifier="second", train="sheet.csv", save="third")
    assert "labels of removed classes are left out of the figures" in again.err
    assert labels_in("second") == labels_in("third") == LABELS
    back = cli("classify", input="in.csv", classifier="third", labels="film,plot,fun")
    np.testing.assert_allclose(probabilities(back), probabilities(first), atol=1e-3)


def test_several_classes_a_text(cli):
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    marks = {"film": [1, 0, 1, 0], "plot": [1, 1, 0, 0], "fun": [0, 0, 1, 1]}
    tiny.write_csv(Path("sheet.csv"), text=TEXTS[:4], **marks)
    flags = {"input": "in.csv", "train": "sheet.csv"}
    cli("classify", "--multi_label", **flags, labels="film,plot,fun", other="rest", save="first")
    cli("classify", **SAVED, rename="plot=film", labels="film,dull", save="second")
    assert labels_in("second")[:4] == ["film", "film", "film;fun", "fun"]
    kept = PromptClassifier.load("second")._fitted()
    assert kept.shape.classes == ("film", "dull", "rest")
    assert sorted(label for _, label in kept.labelled) == [(0,), (0,), (0,), (2,)]
    cli("classify", **flags, classifier="first", rename="plot=film", save="third")
    assert labels_in("third")[:4] == ["film", "film", "film;fun", "fun"]


def test_a_correction_survives_a_change_in_place(cli, first):
    file = Path("first/labels.csv")
    file.write_bytes(file.read_bytes().replace(b",plot\r", b",film\r", 1))
    for change in ({"rename": "film=movie"}, {"labels": "plot,fun"}):
        run = cli("classify", "--overwrite", **SAVED, **change, save="first")
        assert run.status == 0, run.err
        assert labels_in("first")[:3] == ["movie", "movie", "fun"]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("flim", "Did you mean 'film'?"),
        ("refund, late", r"new class. To add it, also to a saved classifier"),
        ("refund", "--labels=film,plot,fun,refund"),
    ],
)
def test_an_unknown_label_is_reported_as_a_typo_or_as_a_new_class(cli, label, message):
    tiny.write_csv(Path("sheet.csv"), text=["a"], label=[label])
    run = cli("classify", input="sheet.csv", labels="film,plot,fun")
    assert message in run.err


def test_mistakes(cli, first):
    tiny.write_csv(Path("numbers.csv"), text=["a"], label=[1])
    for flags, message in [
        ({"rename": "flim=movie"}, "Did you mean 'film'?"),
        ({"rename": "film"}, "write old=new"),
        ({"rename": "film=plot,plot=film"}, "older labels would be misread"),
        ({"rename": "film=movie", "labels": "plot,fun"}, "which --labels does not list"),
        ({"rename": "film=fun,plot=fun"}, "At least two classes"),
        ({"labels": "fun,film,plot", "train": "numbers.csv"}, "a number names none"),
        ({"template": "{text} {label}"}, "For other templates, fit a new classifier"),
    ]:
        assert message in cli("classify", **SAVED, **flags).err
    Path("first/labels.csv").unlink()
    assert (
        "would lose the classifier's earlier labels" in cli("classify", **SAVED, labels="a,b").err
    )


def test_a_student_takes_new_names_and_no_other_change(cli, first):
    cli("distill", **SAVED, epochs=1, model=tiny.MODELS / "bert", save="student")
    flags = {"input": "in.csv", "classifier": "student"}
    renamed = cli("classify", **flags, rename="fun=joy")
    np.testing.assert_allclose(probabilities(renamed), probabilities(cli("classify", **flags)))
    assert "joy" in renamed.records[0]["probabilities"]
    assert "other names, and no more" in cli("classify", **flags, rename="fun=film").err


def test_in_python(cli, first):
    classifier = PromptClassifier.load("first", threshold={"fun": 0.2})
    classifier.change_classes(TEXTS, labels=["movie", "fun", "dull"], rename={"film": "movie"})
    assert classifier.classes_.tolist() == ["dull", "fun", "movie"]
    assert classifier.threshold == {"fun": 0.2}
    run = cli("classify", **SAVED, labels="movie,fun,dull", rename="film=movie")
    np.testing.assert_allclose(
        classifier.predict_proba(TEXTS)[:, ::-1], probabilities(run), atol=1e-3
    )
    classifier.refit(TEXTS[:2], ["plot", "film"]).save("second")
    assert labels_in("second")[:3] == ["plot", "movie", "fun"]


def test_a_former_name_cannot_go_to_another_class(cli, first):
    cli("classify", **SAVED, rename="film=movie", labels="movie,plot", save="second")
    second = {"input": "in.csv", "classifier": "second"}
    for rename in ("plot=film", "plot=fun"):
        assert "older labels would be misread" in cli("classify", **second, rename=rename).err
    run = cli("classify", **second, rename="movie=film", labels="film,plot,Fun")
    assert "from 4 labels to 6" in run.err


def test_other_is_unset_when_it_is_merged_into_an_ordinary_class():
    classifier = PromptClassifier(["film", "plot", "fun"], other="rest").fit(TEXTS)
    assert classifier.change_classes(TEXTS, rename={"fun": "rest"}).other == "rest"
    assert not classifier.change_classes(TEXTS, rename={"rest": "film"}).other
