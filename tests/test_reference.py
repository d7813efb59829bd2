"""Scores on real checkpoints, against other implementations' (`PROMPTJAX_SHARED/reference`)."""

import importlib.util
import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import promptjax
from promptjax.cli.main import main

pytestmark = pytest.mark.real

COUNTS = {
    ("scores", "causal"): 21,
    ("scores", "perplexity"): 7,
    ("scores", "cloze"): 3,
    ("scores", "nsp"): 1,
    ("modern", "perplexity"): 3,
    ("modern", "embedding"): 3,
    ("modern", "nli"): 2,
    ("bart", "nli"): 1,
}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def checker(shared):
    """The reference's own checker, made to call the command line in this process."""
    spec = importlib.util.spec_from_file_location("checker", shared / "tools/check_reference.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(("file", "kind"), COUNTS)
def test_reference_cases(file, kind, checker, shared, monkeypatch):
    def run(arguments, **_):
        if status := main(arguments):
            raise subprocess.CalledProcessError(status, arguments, stderr="")

    monkeypatch.setattr(checker, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": run}))
    cases = json.loads((shared / f"reference/{file}.json").read_text(encoding="utf-8"))[kind]
    assert len(cases) >= COUNTS[file, kind]
    results = [(case, *checker.check([], kind, case)) for case in cases]
    assert [(case, detail) for case, passed, detail in results if not passed] == []


def test_chat_scores_are_those_of_pytorch():
    """The numbers are from transformers 4.57, on conversations that its chat template rendered."""
    classifier = promptjax.PromptClassifier(
        ["billing", "late delivery"],
        descriptions={"billing": "Charges and refunds"},
        model=SMOL,
        method="chat",
    ).fit(["Where is my parcel?"], ["late delivery"])
    scores = classifier.raw_scores(["I was charged twice.", "Três semanas e nada 📦"])
    np.testing.assert_allclose(scores[0], [[-5.0246, -3.516], [-8.2728, -3.5231]], atol=2e-3)


def test_likelihoods_after_a_context_are_those_of_pytorch():
    found = promptjax.likelihoods(
        ["are on the table."], contexts="The keys to the cabinet", model=SMOL
    )
    expected = [-2.2562, -4.376, -0.327, -3.2923, -1.9639]
    np.testing.assert_allclose(found.token_log_probabilities[0], expected, atol=2e-3)


def test_cloze_accuracy_on_waimai_is_that_of_pytorch(cli, shared):
    run = cli(
        "classify",
        input=shared / "data/zh/waimai/test.csv",
        model="google-bert/bert-base-chinese",
        method="cloze",
        labels="0=不,1=很",
        template="{label}可以。{text}",
    )
    assert len(run.records) == 730
    assert "accuracy: 81.78" in run.err
