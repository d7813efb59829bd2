"""Python names the classes as the command line does, and raises the warnings that it prints."""

import dataclasses
import re
import warnings
from pathlib import Path

import pytest

from promptjax import PromptClassifier, perplexity
from promptjax.cli.common import with_flags
from promptjax.workflows import fitting
from tests import tiny
from tests.api.cases import NAMES, TEXTS, estimator

MODEL = tiny.MODELS / "mpnet"


def printed(run):
    return set(re.findall(r"(?m)^warning: (.*)", run.err.replace("train.csv", "this call")))


def raised(caught):
    own = [each for each in caught if each.category is UserWarning]
    assert {each.filename for each in own} == {__file__}
    return {with_flags(str(each.message)) for each in own}


@pytest.mark.parametrize(
    ("cells", "given", "classes"),
    [
        (["Billing", "billing", "login", "NA", "billing", "login"], None, ["billing", "login"]),
        (
            ["Billing;login", "billing", "login", "NA", "billing", "none"],
            [["Billing", "login"], {"billing"}, "login", "NA", {"billing": True}, []],
            ["billing", "login"],
        ),
    ],
)
def test_the_labels_name_the_same_classes(cli, recwarn, cells, given, classes):
    multi_label = given is not None
    file = tiny.write_csv(Path("train.csv"), text=TEXTS[:6], label=cells)
    run = cli("classify", input=file, train=file, model=MODEL, multi_label=multi_label)
    recwarn.clear()
    fitted = estimator(multi_label=multi_label).fit(TEXTS[:6], given or cells)
    assert fitted.classes_.tolist() == list(run.records[0]["probabilities"]) == classes
    assert "5 labelled texts" in fitted.summary_
    about_labels = {each for each in printed(run) if "took" in each}
    assert len(about_labels) == 2
    assert about_labels <= raised(recwarn)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "report"])
def test_the_same_job_has_the_same_warnings(cli, recwarn, method):
    texts, labels = ["fun"] * 6, ["1", "2", "3"]  # Names that say nothing, and only one answer.
    file = tiny.write_csv(Path("in.csv"), text=texts)
    expected = printed(cli("classify", input=file, labels=",".join(labels), model=MODEL))
    assert {"the class names", "never predicted"} <= {each[:15] for each in expected}
    recwarn.clear()
    getattr(estimator(labels).fit(texts), method)(texts)
    assert raised(recwarn) == expected


def test_a_refit_and_a_load_warn_as_a_fit_does(recwarn):
    warnings.simplefilter("always")
    classifier = estimator(["A", "B", "C"]).fit(TEXTS)
    for call in (lambda: classifier.refit(TEXTS, NAMES), lambda: PromptClassifier.load("saved")):
        recwarn.clear()
        call().save("saved", overwrite=True)
        assert any(each.startswith("no labelled text has the class C") for each in raised(recwarn))


def test_any_warning_among_the_notes_is_raised(monkeypatch, recwarn):
    def noted(*arguments, fit=fitting.fit, **options):
        notes = ["warning: mind this.", "not this warning: no."]
        return dataclasses.replace(fit(*arguments, **options), notes=notes)

    monkeypatch.setattr(fitting, "fit", noted)
    estimator(["A", "B"], method="embedding").fit()
    assert raised(recwarn) == {"mind this."}


def test_every_warning_blames_the_caller(recwarn):
    options = {"model": tiny.MODELS / "bert", "max_length": 2}
    estimator(["bad", "good"], method="cloze", **options).fit(["fun"], ["bad"]).predict(TEXTS[:1])
    estimator(["bad", "good"], **options).tune(["fun"], ["bad"], mode="conventional", steps=1)
    perplexity(TEXTS[:2], **options)
    assert {each[:25] for each in raised(recwarn)} == {
        "These options learn nothi",
        "1 of the texts were short",
        "1 training texts were sho",
        "No training text has the ",
        "2 of the texts were short",
    }
