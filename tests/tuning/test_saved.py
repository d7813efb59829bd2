"""Tuning from Python, and the folders that it leaves."""

import copy
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from tests import tiny
from tests.naive import naive
from tests.tuning.cases import LABELS, TEMPLATE, TEXTS, WORDS

pytestmark = pytest.mark.filterwarnings("ignore:No training text has the class neutral")

NAMES = [list(WORDS)[label] for label in LABELS]
FIXTURES = tiny.MODELS.parent / "tuning"
KINDS = {
    "prompt": ("gpt2", "channel"),
    "head": ("gpt2", "direct"),
    "transform": ("gpt2", "direct"),
    "full": ("gpt2", "direct"),
    "conventional": ("roberta", "cloze"),  # This checkpoint has no pooler.
}


def classifier(model, method, **options):
    return PromptClassifier(WORDS, templates=TEMPLATE, model=model, method=method, **options)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, without_dropout):
    """Each mode's classifier and folder, made when first asked for."""
    root, made = tmp_path_factory.mktemp("tuned"), {}

    def get(mode):
        if mode not in made:
            model, method = KINDS[mode]
            made[mode] = classifier(without_dropout / model, method).tune(
                TEXTS, NAMES, mode=mode, steps=5, batch_size=5, save=root / mode
            )
        return made[mode], root / mode

    return get


ELSEWHERE = """
import json, sys
from promptjax import PromptClassifier
from tests.tuning.cases import LABELS, TEXTS, WORDS

loaded = [PromptClassifier.load(folder) for folder in sys.argv[1:]]
scores = [each.raw_scores(TEXTS).tolist() for each in loaded]
again = loaded[0].tune(TEXTS, [list(WORDS)[each] for each in LABELS], mode="prompt", steps=5)
print(json.dumps([scores, again.raw_scores(TEXTS).tolist(), again.summary_]))
"""


def test_a_new_process_with_four_devices_loads_every_kind_and_tunes_alike(tuned):
    classifiers, folders = zip(*map(tuned, KINDS), strict=True)
    process = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, *folders],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"},
        cwd=tiny.MODELS.parents[2],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    scores, again, summary = json.loads(process.stdout)
    assert "devices: 4" in summary
    expected = [each.raw_scores(TEXTS) for each in classifiers]
    np.testing.assert_allclose([*scores, again], [*expected, expected[0]], rtol=1e-5)


@pytest.mark.parametrize("case", ["gpt2-prompt-channel", "bert-conventional-cloze"])
def test_a_folder_of_version_1_still_gives_pytorchs_scores(case):
    model = tiny.MODELS / case.partition("-")[0]
    loaded = PromptClassifier.load(FIXTURES / "version_1" / case, model=model)
    [scores], columns = loaded.raw_scores(TEXTS), np.searchsorted(loaded.classes_, NAMES)
    expected = np.load(FIXTURES / f"{case}.npz")["scores"]
    np.testing.assert_allclose(scores[range(len(TEXTS)), columns], expected, rtol=2e-5)


def test_a_prompt_trains_and_runs_on_a_model_in_bfloat16(tuned, without_dropout):
    rounded = classifier(without_dropout / "gpt2", "channel", dtype="bfloat16")
    rounded.tune(TEXTS, NAMES, mode="prompt", steps=5)
    expected = tuned("prompt")[0].raw_scores(TEXTS)
    np.testing.assert_allclose(rounded.raw_scores(TEXTS), expected, atol=0.05)


def test_a_prompt_is_saved_without_the_model(tuned):
    _, folder = tuned("prompt")
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 8000


def test_another_base_model_is_refused(tuned):
    with pytest.raises(PromptjaxError, match="has other weights"):
        PromptClassifier.load(tuned("prompt")[1], model=tiny.MODELS / "gpt2_untied")


@pytest.mark.parametrize("damage", ["missing", "cut", "another mode's"])
def test_damaged_weights_are_named(damage, tuned, tmp_path):
    trained = shutil.copytree(tuned("prompt")[1], tmp_path / "copy") / "trained"
    if damage == "cut":
        for path in filter(os.path.isfile, trained.rglob("d/*")):
            path.write_bytes(path.read_bytes()[:20])
    else:
        shutil.rmtree(trained)
    if damage == "another mode's":
        shutil.copytree(tuned("head")[1] / "trained", trained)
    with pytest.raises(PromptjaxError, match="is damaged: trained/"):
        PromptClassifier.load(trained.parent)


def test_an_absent_class_is_never_predicted_by_a_head_and_is_by_the_channel(tuned):
    texts = tiny.texts(30)
    assert not tuned("head")[0].predict_proba(texts)[:, 1].any()
    assert "neutral" in tuned("prompt")[0].predict(texts)


def test_a_prompt_serves_another_task(tuned):
    original, folder = tuned("prompt")
    moved = PromptClassifier.load(folder, labels="fair=okay,other=film,fine=great")
    assert list(moved.classes_) == ["fair", "fine", "other"]
    # A channel score depends on no other class, so the words that both tasks have score alike.
    expected = original.raw_scores(TEXTS)[..., [1, 2]]
    np.testing.assert_allclose(moved.raw_scores(TEXTS)[..., :2], expected, rtol=1e-5)
    with pytest.raises(PromptjaxError, match="`task` was fixed"):
        PromptClassifier.load(tuned("head")[1], task="sst5")


def test_an_export_is_a_checkpoint_of_the_tuned_model(tuned, tmp_path):
    original, _ = tuned("full")
    original.export(tmp_path / "export")
    assert (tmp_path / "export/merges.txt").read_bytes() == (
        tiny.MODELS / "gpt2/merges.txt"
    ).read_bytes()
    exported = classifier(tmp_path / "export", "direct").fit()
    np.testing.assert_allclose(exported.raw_scores(TEXTS), original.raw_scores(TEXTS), rtol=1e-6)
    names = [
        set(safetensors.numpy.load_file(folder / "model.safetensors"))
        for folder in (tmp_path / "export", tiny.MODELS / "gpt2")
    ]
    assert names[0] == names[1]
    with pytest.raises(PromptjaxError, match="replaces nothing"):
        original.export(tmp_path / "export")
    with pytest.raises(PromptjaxError, match="`mode=full`"):
        tuned("head")[0].export(tmp_path / "head")


def test_an_export_of_a_llama_keeps_its_two_tables(tmp_path):
    folder = shutil.copytree(tiny.MODELS / "llama_biased", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    # A step so small leaves every weight as PyTorch wrote it.
    original = classifier(folder, "direct").tune(
        TEXTS, NAMES, mode="full", steps=1, learning_rate=1e-9
    )
    original.export(tmp_path / "export")
    exported = json.loads((tmp_path / "export" / "config.json").read_text())
    assert exported["architectures"] == ["LlamaForCausalLM"]
    assert not exported["tie_word_embeddings"]
    got, expected = (
        safetensors.numpy.load_file(each / "model.safetensors")
        for each in (tmp_path / "export", folder)
    )
    assert set(got) == set(expected)
    for name, weight in expected.items():
        np.testing.assert_allclose(got[name], weight, atol=1e-6)


def test_an_exported_classifier_has_the_layers_that_transformers_gives_roberta(tuned, tmp_path):
    original, _ = tuned("conventional")
    original.export(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["architectures"] == ["RobertaForSequenceClassification"]
    assert config["id2label"] == {"0": "negative", "1": "positive", "2": "neutral"}

    weights = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    body = copy.copy(naive("roberta"))
    body.model = tiny.model(tmp_path).runner().model
    first = body.states(body.tokenizer.encode(TEXTS[0]))[0]
    pooled = np.tanh(weights["classifier.dense.weight"] @ first + weights["classifier.dense.bias"])
    logits = weights["classifier.out_proj.weight"] @ pooled + weights["classifier.out_proj.bias"]
    expected = special.log_softmax(logits)[[0, 2, 1]]
    np.testing.assert_allclose(original.raw_scores(TEXTS[:1])[0, 0], expected, rtol=1e-5)
