"""A tiny student of a tiny teacher."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny

BERT = tiny.MODELS / "bert"
TEXTS = list(
    dict.fromkeys(f"{w * 5}{t}" for t in tiny.texts(99, longest=3) for w in ("fun ", "! "))
)
TRUTH = ["B" if text.startswith("fun") else "A" for text in TEXTS]


def teacher(labels, **options):
    given = [*labels[:12], *[None] * (len(TEXTS) - 12)]
    return PromptClassifier(model=tiny.MODELS / "mpnet", **options).fit(TEXTS, given)


def test_a_student_answers_as_its_teacher_and_is_a_classifier_like_any_other(cli):
    teacher(TRUTH).save("teacher")
    tiny.write_csv(Path("in.csv"), text=TEXTS, label=TRUTH)
    flags = {"classifier": "teacher", "input": "in.csv", "model": BERT, "epochs": 2}
    flags["learning_rate"] = 5e-5  # A random model is easily thrown off.
    run = cli("distill", **flags, save="student", export="exported")
    found = re.search(r"agreement with the teacher: (\S+) on (\d+) held-out", run.err)
    assert (float(found[1]) > 65, int(found[2])) == (True, (len(TEXTS) - 12) // 4)
    assert (
        "12 of the input's texts are in --train"
        in cli("classify", input="in.csv", classifier="student").err
    )
    assert TEXTS[0] not in Path("student/classifier.json").read_text("utf-8")
    assert (
        "cannot be refitted"
        in cli("classify", input="in.csv", classifier="student", train="in.csv").err
    )

    student, said = (PromptClassifier.load(name) for name in ("student", "teacher"))
    assert np.mean(student.predict(TEXTS) == said.predict(TEXTS)) > 0.7  # Chance is a half.
    assert json.loads(Path("exported/config.json").read_bytes())["id2label"] == {"0": "A", "1": "B"}
    name = "bert.embeddings.word_embeddings.weight"
    original, exported = (
        safetensors.numpy.load_file(folder / "model.safetensors")
        for folder in (BERT, Path("exported"))
    )
    np.testing.assert_array_equal(exported[name], original[name])

    compiled = []

    def listener(event, *_, **__):
        compiled.extend([event] * ("compile" in event))

    student.predict(["fun"])
    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        with pytest.warns(UserWarning, match="shortened"):
            answers = [student.predict(["fun " * words])[0] for words in (3, 40, 100, 900)]
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert (len(answers), compiled) == (4, [])

    # A lone text is read at a width that suits it, and gets what it would among others.
    texts = ["! " * tokens for tokens in (1, 14, 15, 30, 31, 60)]
    alone = [student.predict_proba([text])[0] for text in texts]
    np.testing.assert_allclose(alone, student.predict_proba(texts), atol=1e-5)


def test_several_classes_and_none():
    lists = [["A", "B"] if name == "A" else [] for name in TRUTH]
    taught = teacher(lists, multi_label=True, other="rest")
    student = taught.distill(TEXTS, model=BERT, epochs=2, learning_rate=5e-5, save="student")
    assert student.score(TEXTS, lists) > 0.7
    assert ["rest"] in student.predict(TEXTS).tolist()
    loaded = PromptClassifier.load("student")
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), student.predict_proba(TEXTS), atol=1e-5)
    loaded.export("exported")
    config = json.loads(Path("exported/config.json").read_bytes())
    assert config["problem_type"] == "multi_label_classification"
    assert list(config["thresholds"]) == list(config["id2label"].values()) == ["A", "B"]
    assert safetensors.numpy.load_file("exported/model.safetensors")["classifier.bias"].shape == (
        2,
    )


@pytest.mark.parametrize(
    ("texts", "model", "message"),
    [(TEXTS[:15], BERT, "at least 10 distinct"), (TEXTS, tiny.MODELS / "gpt2", "needs a masked")],
)
def test_refusals(texts, model, message):
    with pytest.raises(PromptjaxError, match=message):
        teacher(TRUTH).distill(texts, model=model)
