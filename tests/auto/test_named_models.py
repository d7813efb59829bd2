"""`auto` on exactly the models that a user names."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny

TEXTS = list(dict.fromkeys(tiny.texts(24)))
CLASSES = ["good", "film", "plot", "dull", "fun"]
LABELS = CLASSES[:4] + [None] * (len(TEXTS) - 4)
EMBEDDER, T5, MASKED, NLI = (str(tiny.MODELS / name) for name in tiny.SOURCES.values())
OTHER_NLI = str(tiny.MODELS / "bert_nli")


def fitted(model, labels=None, **options):
    return PromptClassifier(CLASSES, model=model, **options).fit(TEXTS, labels)


def sources(classifier):
    return classifier.summary_.partition("method: auto, on ")[2].splitlines()[0]


@pytest.mark.usefixtures("tiny_plan")
def test_naming_the_default_models_in_any_order_gives_the_default():
    named = fitted([NLI, T5, Path(EMBEDDER), NLI])
    np.testing.assert_allclose(named.predict_proba(TEXTS), fitted(None).predict_proba(TEXTS))


def test_an_encoder_decoder_alone_is_asked_the_question_and_learns_from_its_states():
    classifier = fitted(T5)
    assert sources(classifier) == "chat"
    # It scores the start of each name, which is at least as likely as the whole.
    assert (classifier.raw_scores(TEXTS) > fitted(T5, method="chat").raw_scores(TEXTS)).all()
    # Names that say nothing leave only the states to tell two texts apart.
    texts, codes = ["good fun", "a dull plot"] * 2, ["c1", "c2"] * 2
    taught = PromptClassifier(model=T5).fit(texts, codes)
    assert taught.predict(texts).tolist() == codes


def test_an_encoder_decoder_gets_names_in_lower_case_unless_two_would_be_the_same():
    summary = PromptClassifier(["Very_Good", "IT", "it"], model=T5).fit().summary_
    assert "words: Very_Good=very good, IT, it" in summary


def test_a_refit_of_a_saved_classifier_keeps_to_the_named_models(cli):
    moved = [shutil.copytree(each, f"old/{n}") for n, each in enumerate([T5, EMBEDDER])]
    before = fitted(moved)
    before.save("saved")
    Path("old").rename("new")
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    flags = dict(classifier="saved", input="in.csv", model=["new/1", "new/0"])
    found = [list(each["probabilities"].values()) for each in cli("classify", **flags).records]
    order = np.searchsorted(before.classes_, CLASSES)
    np.testing.assert_allclose(found, before.predict_proba(TEXTS)[:, order], atol=1e-4)

    tiny.write_csv(Path("train.csv"), text=TEXTS[:4], label=CLASSES[:4])
    assert (
        "auto, on embedding, chat\n"
        in cli("classify", "--verbose", train="train.csv", save="more", **flags).err
    )
    again = cli("classify", "--verbose", classifier="more", input="in.csv", train="train.csv")
    assert "auto, on embedding, chat\n" in again.err
    with pytest.raises(PromptjaxError, match="has other weights"):
        PromptClassifier.load("more", model=["new/0", NLI])
    with pytest.raises(PromptjaxError, match="names 3 models, and more has 2"):
        PromptClassifier.load("more", model=["new/0", "new/1", NLI])


@pytest.mark.parametrize("shape", [{}, {"other": "none"}, {"multi_label": True}])
def test_two_models_of_one_method_are_two_sources(shape):
    copy = shutil.copytree(EMBEDDER, "copy")
    labels = [each and [each] for each in LABELS] if "multi_label" in shape else LABELS
    classifier = fitted([NLI, EMBEDDER, OTHER_NLI, copy], labels, **shape)
    assert sources(classifier) == "embedding, embedding 2, nli, nli 2"
    classifier.save("saved")
    expected = classifier.predict_proba(TEXTS)
    assert np.isfinite(expected).all()
    loaded = PromptClassifier.load("saved", cache=False)
    np.testing.assert_allclose(loaded.predict_proba(TEXTS[::-2]), expected[::-2], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(model=[MASKED, NLI], method="cloze"), "names 2 models. Only `method=auto`"),
        (dict(model=[MASKED, NLI], calibration="batch"), "names 2 models. Only `method=auto`"),
        (dict(model=[MASKED, NLI], revision="main"), "the one `model`"),
        (dict(model=[]), "`model` is empty"),
        (dict(model=[NLI, 3]), "must be a name, a folder or a list"),
        (dict(model=[NLI, T5], multi_label=True), "t5_flan is neither"),
        (
            dict(
                model=T5,
                method="direct",
                select="ppl_global",
                templates=["{text} {label}", "{label} {text}"],
            ),
            "is an encoder-decoder",
        ),
    ],
)
def test_models_that_cannot_serve_are_refused(options, message):
    with pytest.raises(PromptjaxError, match=message):
        fitted(**options)


def test_a_named_model_that_cannot_spell_a_class_is_not_left_out():
    with pytest.raises(PromptjaxError, match="cannot spell"):
        PromptClassifier(["good", "好"], model=[EMBEDDER, T5]).fit(TEXTS)


@pytest.mark.parametrize(
    ("models", "message"), [([T5], "is an encoder-decoder"), ([MASKED, NLI], "tuning takes one")]
)
def test_tuning_takes_one_model_that_it_can_train(cli, models, message):
    tiny.write_csv(Path("train.csv"), text=TEXTS[:2], label=CLASSES[:2])
    run = cli("tune", train="train.csv", labels="good,film", mode="full", save="out", model=models)
    assert run.status == 2
    assert message in run.err


def test_the_command_line_replaces_the_models_of_a_flag_file(cli):
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    Path("flags").write_text(f"--model={NLI}\n--model={EMBEDDER}\n--labels=good,film\n")
    run = dict(flagfile="flags", input="in.csv", verbose=True)
    assert "auto, on embedding, nli\n" in cli("classify", **run).err
    assert "auto, on embedding, chat\n" in cli("classify", model=[T5, EMBEDDER], **run).err
