"""A saved classifier keeps users' texts in `labels.csv`, and nowhere else."""

import copy
import csv
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.saved.classifier import Packed, load
from tests import tiny

MODEL = tiny.MODELS / "mpnet"
SECRETS = ["Ann's card 4711", "=SUM(A1) for Bob", 'Cy wrote:\nhello, "you"', "@Dee"]
LABELS = ["film", "plot", "plot", "film"]
FLAGS = {"input": "in.csv", "labels": "film,plot", "model": MODEL}
FILE = Path("saved/labels.csv")


@pytest.fixture(autouse=True)
def _files(_own_folder):
    tiny.write_csv(Path("in.csv"), text=tiny.texts(12))
    tiny.write_csv(Path("train.csv"), text=SECRETS, label=LABELS)
    tiny.write_csv(Path("more.csv"), text=["new one"], label=["plot"])


@pytest.fixture
def first(cli):
    run = cli("classify", **FLAGS, train="train.csv", save="saved")
    assert run.status == 0, run.err
    return run


def with_names(folder):
    """The files that hold a name from the texts."""
    files = (each for each in Path(folder).rglob("*") if each.is_file())
    return [f.name for f in files if any(n in f.read_bytes() for n in (b"Ann's", b"for Bob"))]


def rows(file=FILE):
    with Path(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def test_the_texts_are_in_one_plain_file_and_saving_says_so(first):
    assert with_names("saved") == ["labels.csv"]
    assert "saved/labels.csv holds your labelled texts (4)" in first.err
    cells = [SECRETS[0], "'" + SECRETS[1], SECRETS[2], "'" + SECRETS[3]]
    assert rows() == [["text", "label"], *map(list, zip(cells, LABELS, strict=True))]
    assert list(load("saved").labelled) == list(zip(SECRETS, [0, 1, 1, 0], strict=True))


@pytest.mark.parametrize(
    ("content", "message"), [(None, "has no labels.csv"), ("text,label\na,flim\n", "line 2")]
)
def test_without_a_sound_file_it_answers_and_a_refit_says_why_not(cli, first, content, message):
    FILE.write_text(content) if content else FILE.unlink()
    flags = {"input": "in.csv", "classifier": "saved"}
    assert cli("classify", **flags, save="copy").records == first.records
    assert "4 of the input's texts are in" in cli("classify", **flags | {"input": "train.csv"}).err
    run = cli("classify", **flags, train="more.csv")
    assert (run.status, message in run.err) == (2, True), run.err
    assert cli("classify", input="in.csv", classifier="copy", train="more.csv").status == 2
    assert "from 4 labels to 5" in cli("classify", **flags, train=["train.csv", "more.csv"]).err


def test_a_correction_is_learnt_by_a_refit_and_never_overwritten(cli, first):
    corrected = FILE.read_bytes().replace(b"4711,film", b"4711,plot")
    FILE.write_bytes(corrected)
    flags = {"input": "in.csv", "classifier": "saved"}
    assert "corrected labels, not learnt yet: 1" in cli("classify", **flags).err
    run = cli("classify", "--overwrite", **FLAGS, train="train.csv", save="saved")
    assert (run.status, "changes of yours" in run.err, FILE.read_bytes()) == (2, True, corrected)

    refitted = cli("classify", "--overwrite", **flags, train=FILE, save="saved")
    tiny.write_csv(Path("right.csv"), text=SECRETS, label=["plot", *LABELS[1:]])
    anew = cli("classify", **FLAGS, train="right.csv")
    got, expected = ([r["probabilities"]["film"] for r in e.records] for e in (refitted, anew))
    np.testing.assert_allclose(got, expected, atol=1e-4)
    assert FILE.read_bytes() == corrected


def test_a_correction_is_still_known_after_saving_and_refitting(cli, first):
    FILE.write_bytes(FILE.read_bytes().replace(b"4711,film", b"4711,plot"))
    flags = {"input": "in.csv", "classifier": "saved", "save": "saved"}
    for _ in range(2):
        assert "not learnt yet: 1" in cli("classify", "--overwrite", **flags).err
    assert cli("classify", "--overwrite", **flags, train="more.csv").status == 0
    assert "not learnt yet" not in cli("classify", "--overwrite", **flags).err
    assert cli("classify", "--overwrite", **FLAGS, train="train.csv", save="saved").status == 2
    run = cli("classify", input="in.csv", classifier="saved", train="train.csv")
    assert "the new labels replace 1 that were corrected" in run.err


def test_a_classifier_without_labels_leaves_none_of_an_earlier_ones(cli, first):
    assert cli("classify", "--overwrite", **FLAGS, save="saved").status == 0
    assert with_names("saved") == []


def test_a_users_own_file_of_that_name_in_an_older_folder_is_kept(cli):
    shutil.copytree(tiny.FORMATS / "rule_v1", "saved")
    shutil.copy("train.csv", FILE)
    assert not load("saved", model=tiny.MODELS / "bert").labelled
    assert cli("classify", "--overwrite", **FLAGS, save="saved").status == 2
    assert rows() == rows("train.csv")


@pytest.mark.parametrize("classes", [["film", "plot"], ["a;b", "none"], ["1", "0"], ["NA", "x, y"]])
@pytest.mark.parametrize("several", [False, True])
def test_every_shape_of_label_and_text_reads_back(classes, several):
    table = {"label": ["fun", "", "a"], "body": ["good", "dull", "b"], "to": ["one", "=2", "c"]}
    labels = [classes, [], classes[1:]] if several else [*classes, classes[0]]
    classifier = PromptClassifier(
        classes, model=MODEL, multi_label=several, other="rest" if several else ""
    )
    classifier.set_params(text_column=["label", "body"], pair_column="to")
    classifier.fit(table, labels).save("saved")
    assert rows()[0] == ["label", "body", "to", "label_2"]
    kept = load("saved").labelled
    assert [each.text.pieces for each in kept] == [
        ("fun", "good", "one"),
        ("dull", "=2"),
        tuple("abc"),
    ]
    assert [each[1] for each in kept] == ([(0, 1), (2,), (1,)] if several else [0, 1, 0])


def test_a_pickle_holds_no_texts_and_a_copy_does():
    classifier = PromptClassifier(["film", "plot"], model=MODEL).fit(SECRETS, LABELS)
    pickled = pickle.dumps(classifier)
    assert b"Ann's" not in pickled
    with pytest.raises(PromptjaxError, match=r"has no labels\.csv"):
        pickle.loads(pickled).refit(["new one"], ["plot"])
    assert "from 4 labels to 5" in copy.deepcopy(classifier).refit(["new one"], ["plot"]).summary_


def test_only_the_demonstrations_that_are_shown_are_kept_to_answer_with(caplog):
    texts, labels = [SECRETS[0], *tiny.texts(30)], ["film", "plot"] * 15 + ["film"]
    classifier = PromptClassifier(["film", "plot"], model=tiny.MODELS / "gpt2", method="channel")
    classifier.fit(texts, labels).save("saved")
    assert "classifier.json holds the texts that are demonstrations" in caplog.text
    assert with_names("saved") == ["labels.csv"]
    FILE.unlink()
    scores = PromptClassifier.load("saved").raw_scores(["fun"])
    np.testing.assert_allclose(scores, classifier.raw_scores(["fun"]), atol=1e-5)


def test_a_student_and_its_export_hold_no_texts(cli, first):
    tiny.write_csv(Path("in.csv"), text=[*tiny.texts(30), *SECRETS])
    flags = {"model": tiny.MODELS / "bert", "epochs": 1, "save": "out/s", "export": "out/e"}
    assert cli("distill", input="in.csv", classifier="saved", **flags).status == 0
    assert with_names("out") == []


def test_a_folder_of_version_2_gives_its_labels_back(monkeypatch, tmp_path):
    monkeypatch.chdir(tiny.MODELS.parent)
    PromptClassifier.load(tiny.FORMATS / "tagger_v2").save(tmp_path / "saved")
    assert rows(tmp_path / FILE)[1:] == [["a fun film", "film;plot"], ["okay", "rest"]]
    assert "a fun film" not in (tmp_path / "saved/classifier.json").read_text()


def test_a_pickle_of_version_2_takes_a_threshold_and_is_pickled_again_without_texts(monkeypatch):
    monkeypatch.chdir(tiny.MODELS.parent)
    files = {file.name: file.read_bytes() for file in (tiny.FORMATS / "tagger_v2").iterdir()}
    state = PromptClassifier(["film", "plot"], other="rest", multi_label=True).get_params()
    old, other = PromptClassifier(), PromptClassifier()
    for each in (old, other):
        each.__setstate__(state | {"_pipeline": Packed(files, {})})
    assert b"a fun film" not in pickle.dumps(other)
    assert old.set_params(threshold=0.001).predict(["fun"]).tolist() == [["film", "plot"]]
    assert old.set_params(threshold=0.999).predict(["fun"]).tolist() == [["rest"]]


def test_a_folder_of_version_3(monkeypatch):
    monkeypatch.chdir(tiny.MODELS.parent)
    old, new = (load(tiny.FORMATS / name) for name in ("tagger_v2", "tagger_v3"))
    assert list(new.labelled) == [("a fun film", (0, 1)), ("okay", (2,))]
    assert new.trained_on.keys() == old.trained_on.keys()
    np.testing.assert_allclose(*(each.run(SECRETS).probabilities for each in (old, new)))
