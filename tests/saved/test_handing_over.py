"""Folders that need nothing else: bundles, students and exports."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEXTS = [*list(dict.fromkeys(tiny.texts(40)))[:30], "fun " * 200, "a [SEP] </s> one"]
NAMES = ("mpnet", "deberta", "bert")


@pytest.fixture
def teacher(cli):
    """Its models are copies, which a test deletes."""
    for name in NAMES:
        shutil.copytree(tiny.MODELS / name, f"models/{name}")
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    tiny.write_csv(
        Path("train.csv"), text=["a secret film", "a secret plot"], label=["film", "plot"]
    )
    flags = {
        "labels": "film,plot",
        "train": "train.csv",
        "model": ["models/mpnet", "models/deberta"],
    }
    return cli("classify", input="in.csv", **flags, save="teacher")


def probabilities(records):
    return [
        [each["probabilities"][name] for name in sorted(each["probabilities"])] for each in records
    ]


def elsewhere(folder):
    """In a new process, with empty caches and no network."""
    empty = {"HF_HOME": "empty", "HF_HUB_CACHE": "empty", "PROMPTJAX_CACHE": "empty"}
    command = [
        sys.executable,
        "-m",
        "promptjax",
        "classify",
        "--input=in.csv",
        f"--classifier={folder}",
    ]
    environment = os.environ | empty | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def test_a_bundle_has_its_models_and_no_labelled_text(cli, teacher):
    cli("classify", "--bundle", input="in.csv", classifier="teacher", save="bundle")
    shutil.rmtree("models")
    Path("bundle").rename("moved")
    assert not any(b"a secret" in f.read_bytes() for f in Path("moved").rglob("*") if f.is_file())
    np.testing.assert_allclose(
        probabilities(elsewhere("moved")), probabilities(teacher.records), atol=1e-5
    )

    cli(
        "classify",
        "--overwrite",
        input="in.csv",
        classifier="moved",
        rename="film=cinema",
        save="moved",
    )
    unpickled = pickle.loads(pickle.dumps(PromptClassifier.load("moved")))
    np.testing.assert_allclose(
        unpickled.predict_proba(TEXTS), probabilities(teacher.records), atol=1e-5
    )


def test_a_bundle_never_takes_the_place_of_labels(cli, teacher):
    flags = {"input": "in.csv", "classifier": "teacher", "save": "teacher"}
    assert "would lose those in teacher" in cli("classify", "--bundle", "--overwrite", **flags).err
    assert "--bundle needs --save" in cli("classify", "--bundle", input="in.csv", labels="a,b").err


def test_a_folder_without_its_models_says_how_to_get_one_with_them(cli, teacher, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    manifest = json.loads((file := Path("teacher/classifier.json")).read_text())
    manifest["sources"][0]["model"]["name"] = "nobody/nothing"
    file.write_text(json.dumps(manifest))
    assert "Save it with --bundle" in cli("classify", input="in.csv", classifier="teacher").err


def test_a_student_and_its_export_are_complete(cli, teacher):
    flags = {"input": "in.csv", "model": "models/bert", "epochs": 1, "threshold": "plot=0.4"}
    cli("distill", **flags, classifier="teacher", save="student", export="exported")
    expected = cli("classify", input="in.csv", classifier="student").records
    shutil.rmtree("models")
    for folder in ("student", "exported"):
        np.testing.assert_allclose(
            probabilities(got := elsewhere(folder)), probabilities(expected), atol=1e-5
        )
        assert [each["prediction"] for each in got] == [each["prediction"] for each in expected]


@pytest.mark.parametrize("model", ["mpnet", "modernbert"])
def test_an_export_with_several_classes_opens_also_as_earlier_releases_wrote_it(cli, model):
    options = {"multi_label": True, "model": tiny.MODELS / "mpnet", "threshold": {"plot": 0.3}}
    teacher = PromptClassifier(["film", "other", "plot"], **options).fit(TEXTS)
    (student := teacher.distill(TEXTS, model=tiny.MODELS / model, epochs=1)).export("exported")
    config = json.loads((file := Path("exported/config.json")).read_text())
    for settings in (config, {k: v for k, v in config.items() if k != "promptjax"}):
        file.write_text(json.dumps(settings))
        opened = PromptClassifier.load("exported")
        np.testing.assert_allclose(
            opened.predict_proba(TEXTS), student.predict_proba(TEXTS), atol=1e-5
        )
        assert opened.predict(TEXTS).tolist() == student.predict(TEXTS).tolist()


@pytest.mark.parametrize(
    ("model", "mode"), [("roberta", "conventional"), ("bert", "full"), ("gpt2", "full")]
)
def test_the_export_of_a_tuned_model_opens(model, mode):
    options = {"templates": "{text} It was {label}.", "model": tiny.MODELS / model}
    tuned = PromptClassifier(["bad", "good"], **options)
    tuned.tune(TEXTS[:4], ["bad", "good"] * 2, mode=mode, steps=2, learning_rate=0.01).export("out")
    (opened := PromptClassifier.load("out")).save("saved")
    for each in (opened, PromptClassifier.load("saved")):
        np.testing.assert_allclose(each.predict_proba(TEXTS), tuned.predict_proba(TEXTS), atol=1e-5)
