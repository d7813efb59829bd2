"""Release 0.1 kept `classes_` in the order of `labels`, and read an integer as a place in it.

What it stored answers as it did, class by class. A program whose integers could now mean other
classes is stopped, and each upgrade step gives it the classifier that it had.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny

TEXTS = list(dict.fromkeys(tiny.texts(12)))
FOLDERS = ["rule_v1", "linear_v1", "committee_v2", "gated_v2", "tagger_v2"]


def load(folder):
    model = tiny.MODELS / "bert" if str(folder).endswith("v1") else None
    return PromptClassifier.load(folder, model=model), {"model": model} if model else {}


@pytest.mark.parametrize("name", FOLDERS)
def test_a_released_folder_has_the_probabilities_of_the_command_line(name, cli, monkeypatch):
    file = tiny.write_csv(Path("in.csv").resolve(), text=TEXTS)
    monkeypatch.chdir(tiny.MODELS.parent)
    loaded, flags = load(folder := tiny.FORMATS / name)
    records = cli("classify", input=file, classifier=folder, **flags).records
    stored = list(json.loads((folder / "classifier.json").read_text())["labels"])
    assert (list(records[0]["probabilities"]), list(loaded.classes_)) == (stored, sorted(stored))
    expected = [[each["probabilities"][name] for name in sorted(stored)] for each in records]
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=1e-3)


def test_a_folder_that_was_fitted_on_a_matrix_keeps_its_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tiny.MODELS.parent)
    file = shutil.copytree(tiny.FORMATS / "tagger_v2", tmp_path / "saved") / "classifier.json"
    manifest = json.loads(file.read_text().replace('"rest"', '"aside"'))  # Now it is unsorted.
    file.write_text(json.dumps(manifest | {"matrix": True}))
    lists = PromptClassifier.load(tiny.FORMATS / "tagger_v2").predict(TEXTS)
    marks = [[int(name in names) for name in ("film", "plot", "rest")] for names in lists]
    assert PromptClassifier.load(file.parent).predict(TEXTS).tolist() == marks


def test_integers_beside_unsorted_labels_are_stopped_and_each_upgrade_keeps_their_meaning():
    def fitted(labels, y):
        options = {"model": tiny.MODELS / "gpt2", "method": "direct", "demos": "ensemble"}
        return PromptClassifier(labels, **options).fit(TEXTS[:3], y)

    labels, y = ["good", "bad"], np.array([0, 1, 0])
    with pytest.raises(PromptjaxError, match="Give the labels as names; or sort `labels`"):
        fitted(labels, y)
    named = fitted(labels, np.array(labels)[y])
    as_released = named.predict_proba(TEXTS)[:, np.searchsorted(named.classes_, labels)]
    numbered = fitted(dict(enumerate(labels)), y)
    np.testing.assert_allclose(numbered.predict_proba(TEXTS), as_released, atol=1e-5)
    assert np.array(labels)[numbered.predict(TEXTS)].tolist() == named.predict(TEXTS).tolist()
