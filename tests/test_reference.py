"""Scores on real checkpoints, against other implementations' (`PROMPTJAX_SHARED/reference`)."""

import importlib.util
import json
import subprocess
from types import SimpleNamespace

import pytest

from promptjax.cli.main import main

pytestmark = pytest.mark.real

COUNTS = {"causal": 21, "perplexity": 7, "cloze": 3, "nsp": 1}


@pytest.fixture(scope="module")
def checker(shared):
    """The reference's own checker, made to call the command line in this process."""
    spec = importlib.util.spec_from_file_location("checker", shared / "tools/check_reference.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("kind", COUNTS)
def test_reference_cases(kind, checker, shared, monkeypatch):
    def run(arguments, **_):
        if status := main(arguments):
            raise subprocess.CalledProcessError(status, arguments, stderr="")

    monkeypatch.setattr(checker, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": run}))
    cases = json.loads((shared / "reference/scores.json").read_text(encoding="utf-8"))[kind]
    assert len(cases) >= COUNTS[kind]
    results = [(case, *checker.check([], kind, case)) for case in cases]
    assert [(case, detail) for case, passed, detail in results if not passed] == []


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
