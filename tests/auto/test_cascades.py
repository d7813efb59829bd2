"""Long files on tiny models. Each model has a made-up speed, and only the models move the clock."""

import dataclasses
import re

import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.auto import plan, timing
from promptjax.decisions.weighing import Weighing
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of
from promptjax.pipeline.workload import Workload
from promptjax.runtime import journal
from promptjax.tuning import student_time
from tests import tiny

TEXTS = list(dict.fromkeys(tiny.texts(1500)))[:1200]
CLASSES = ["film", "plot"]
SECONDS_A_SOURCE = 0.2
pytestmark = [pytest.mark.usefixtures("tiny_plan"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def machine(monkeypatch, asked):
    """Each source takes `SECONDS_A_SOURCE` for a text, times the factor in the list returned."""
    effort, factor = dataclasses.replace(plan.EFFORTS["medium"], sample=300), [1.0]

    def pace(source, texts, *, asked):
        return factor[0] * SECONDS_A_SOURCE / work_of(source, tokens_in(texts), asked=asked).mean()

    monkeypatch.setitem(plan.EFFORTS, "medium", effort)
    monkeypatch.setattr(timing, "pace_of", pace)
    monkeypatch.setattr(student_time, "pace_of", lambda *a, **k: pace(*a, **k) / 100)
    monkeypatch.setattr(timing, "_BY_READING", 0.0)  # It goes by the real clock.
    monkeypatch.setattr(timing, "seconds_for", lambda work: 0.01)
    monkeypatch.setattr(
        Workload, "elapsed", property(lambda _: len(asked) * SECONDS_A_SOURCE * factor[0])
    )
    monkeypatch.setattr("promptjax.pipeline.work._A_LOOKUP", 10.0)  # Tiny models cost less still.
    return factor


@pytest.fixture
def asked(monkeypatch):
    """Every text that a model reads, with its method."""
    found, score = [], Source.score

    def spy(self, texts, *rest, **more):
        found.extend((self.method.name, text) for text in texts if text)
        return score(self, texts, *rest, **more)

    monkeypatch.setattr(Source, "score", spy)
    return found


def fitted(**options):
    return PromptClassifier(options.pop("labels", CLASSES), cache=False, **options).fit(TEXTS)


def test_by_default_most_texts_skip_the_last_source_and_keep_their_answers(asked):
    classifier = fitted()
    found = re.search(
        r"on (\S+)% of 150 held-out texts \(95% interval: (\S+) to", classifier.summary_
    )
    assert float(found[1]) > float(found[2]) >= 95
    later = list({*tiny.texts(900, seed=7)} - {*TEXTS})
    asked.clear()
    answers = classifier.predict(later)
    assert sum(method == "nli" for method, _ in asked) < 0.7 * len(later)
    full = classifier._pipeline.full.run(later).answers.argmax(1)
    assert np.mean(answers == np.array(CLASSES)[full]) >= 0.95


@pytest.mark.parametrize(
    "shape", [{}, {"other": "none"}, {"multi_label": True, "other": "none"}, {"effort": "high"}]
)
def test_a_saved_cascade_answers_alike_whatever_the_other_rows(shape):
    classifier = fitted(minutes=5, **shape)
    assert "cascade:" in classifier.summary_
    classifier.save("saved")
    loaded, expected = PromptClassifier.load("saved"), classifier.predict_proba([*TEXTS, ""])
    assert loaded.summary_.split("cascade:")[1] == classifier.summary_.split("cascade:")[1]
    assert np.isnan(expected[-1]).all()
    found = np.r_[loaded.predict_proba(TEXTS[::-7]), loaded.predict_proba(TEXTS[:1])]
    # A text that sits on a threshold may fall to either side.
    assert np.mean(np.abs(found - np.r_[expected[-2::-7], expected[:1]]).max(1) < 1e-3) > 0.98


def test_pairs_get_a_cascade_too():
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    classifier = PromptClassifier(["duplicate", "different"], minutes=4).fit(pairs)
    assert "cascade:" in classifier.summary_
    np.testing.assert_allclose(classifier.predict_proba(pairs).sum(1), 1)
    assert 0 < np.isnan(classifier.raw_scores(pairs)).any((0, 2)).mean() < 1  # Some stop early.


@pytest.mark.parametrize("minutes", [3, 6])
def test_a_job_takes_most_of_its_budget_and_no_more(asked, minutes):
    fitted(minutes=minutes).predict(TEXTS)
    assert 0.55 * minutes < len(asked) * SECONDS_A_SOURCE / 60 < minutes


@pytest.mark.parametrize("copies", [5000, 200_000])
def test_copies_of_one_text_do_not_upset_a_budget(asked, copies):
    texts = TEXTS + TEXTS[:1] * copies
    PromptClassifier(CLASSES, cache=False, minutes=4).fit(texts).predict(texts[:2000])
    assert len(asked) * SECONDS_A_SOURCE < 4 * 60


def test_labelled_texts_count_in_a_budget():
    with pytest.raises(PromptjaxError, match="too little"):
        PromptClassifier(CLASSES, minutes=1).fit(TEXTS, CLASSES * 600)


def test_texts_in_other_languages_are_the_first_to_be_passed_on(monkeypatch):
    monkeypatch.setattr(
        Weighing, "are_foreign", lambda _, texts: np.array([t[:3] == "fun" for t in texts], bool)
    )
    is_foreign = np.array([text[:3] == "fun" for text in TEXTS])
    skipped_last = np.isnan(fitted(minutes=5).raw_scores(TEXTS)[-1]).any(1)
    assert not skipped_last[is_foreign].any()
    assert skipped_last[~is_foreign].any()


def test_another_threshold_sends_every_text_to_the_full_classifier():
    classifier = fitted(minutes=4, other="none")
    assert np.isnan(classifier.raw_scores(TEXTS)[0]).any()
    classifier.save("saved")
    changed = PromptClassifier.load("saved", threshold=0.9)
    assert "cascade: not used" in changed.summary_
    assert not np.isnan(changed.raw_scores(TEXTS[:100])[0]).any()


@pytest.mark.parametrize("change", [{"max_length": 4}, {"windows": 2}])
def test_another_length_read_sends_every_text_to_the_full_classifier(cli, tmp_path, asked, change):
    def read_by_last_source(**flags):
        asked.clear()
        run = cli("classify", "--nocache", classifier="saved", input=file, **flags)
        return {text for method, text in asked if method == "nli"}, run.err

    classifier, file = fitted(minutes=4), tiny.write_csv(tmp_path / "in.csv", text=TEXTS[:100])
    classifier.save("saved")
    as_fitted = {name: getattr(classifier._pipeline.source.options, name) for name in change}
    texts, summary = read_by_last_source(**as_fitted)
    assert len(texts) < 100
    assert "held-out texts" in summary

    texts, summary = read_by_last_source(**change)
    assert texts == {*TEXTS[:100]}
    assert "cascade: not used" in summary
    assert "held-out texts" not in summary

    classifier.set_params(**change).save("changed")
    for each in (classifier, PromptClassifier.load("changed")):
        assert not np.isnan(each.raw_scores(TEXTS[:100])).any()


def test_a_target_keeps_the_cascade_that_its_audit_went_through():
    classifier = fitted(minutes=4)
    before, audited = classifier.predict_proba(TEXTS), [*CLASSES * 60, *[None] * 1080]
    classifier.set_target(TEXTS, audited=audited, recall={"film": 0.9}).save("saved", bundle=True)
    loaded = PromptClassifier.load("saved")
    assert np.isnan(loaded.raw_scores(TEXTS)[0]).any()
    assert np.mean(np.abs(loaded.predict_proba(TEXTS) - before).max(1) < 1e-3) > 0.98
    assert np.mean(loaded.predict(TEXTS[:120:2]) == "film") >= 0.9


def test_a_saved_cascade_that_is_fast_enough_for_a_budget_answers_as_without_one(
    cli, tmp_path, asked
):
    fitted(minutes=3).save("saved")
    flags = {"classifier": "saved", "input": tiny.write_csv(tmp_path / "in.csv", text=TEXTS)}
    plain = cli("classify", "--nocache", **flags)
    asked.clear()
    assert cli("classify", "--nocache", **flags, minutes=2).records == plain.records


def test_a_budget_for_everything_gives_the_full_classifier():
    classifier = fitted(minutes=60)
    assert "cascade:" not in classifier.summary_
    assert not np.isnan(classifier.raw_scores(TEXTS)).any()


def test_too_small_a_budget_is_refused_with_one_that_will_do(cli, tmp_path, asked):
    texts = tiny.write_csv(tmp_path / "in.csv", text=TEXTS)
    flags = {"input": texts, "labels": ",".join(CLASSES), "output": "out.csv"}
    run = cli("classify", **flags, minutes=0.5)
    assert run.status == 2
    assert not asked
    assert [each.name for each in tmp_path.iterdir()] == ["in.csv"]
    least = re.search(r"The least that would do is --minutes=(\S+)\.", run.err)[1]
    assert cli("classify", **flags, minutes=least).status == 0
    asked.clear()
    assert cli("classify", **flags, minutes=float(least) * 0.7).status == 2


@pytest.mark.parametrize("minutes", [0, -1, float("nan"), "ten", True])
def test_a_budget_is_a_number_above_zero(minutes):
    with pytest.raises(PromptjaxError, match="`minutes` must be a number above 0"):
        fitted(minutes=minutes)


def test_a_named_method_takes_no_budget():
    with pytest.raises(PromptjaxError, match="`minutes` is for `method=auto`"):
        fitted(minutes=5, method="cloze", model=tiny.MODELS / "bert")


def test_a_saved_classifier_gets_a_cascade_for_a_budget_and_stays_as_it_is(cli, tmp_path, asked):
    PromptClassifier(CLASSES).fit(TEXTS[:40], CLASSES * 3 + [None] * 34).save("saved")
    before = {file: file.read_bytes() for file in (tmp_path / "saved").iterdir()}
    texts = tiny.write_csv(tmp_path / "in.csv", text=TEXTS)
    asked.clear()
    run = cli("classify", "--nocache", classifier="saved", input=texts, minutes=4)
    assert "cascade:" in run.err
    assert len(run.records) == len(TEXTS)
    assert len(asked) * SECONDS_A_SOURCE < 4 * 60
    assert before == {file: file.read_bytes() for file in (tmp_path / "saved").iterdir()}


@pytest.mark.parametrize("entries", [1, 6, 13])
def test_a_stopped_job_resumes_to_the_same_bytes_on_a_slower_machine(
    cli, tmp_path, monkeypatch, machine, entries
):
    monkeypatch.setattr("promptjax.pipeline.fitted._LARGEST_CHUNK", 512)
    monkeypatch.setattr(Workload, "elapsed", 60.0)  # Both runs then decide by the same clock.
    texts = tiny.write_csv(tmp_path / "in.csv", text=["", *TEXTS, "", *TEXTS[:600]])
    flags = {"input": texts, "labels": ",".join(CLASSES), "minutes": 4}
    assert cli("classify", "--nocache", **flags, output="whole.csv").status == 0
    written, write = [], journal.write_arrays

    def write_then_fail(*args, **more):
        if len(written) == entries:
            raise PromptjaxError("The disk is full.") from OSError()
        written.append(1)
        return write(*args, **more)

    with monkeypatch.context() as patch:
        patch.setattr(journal, "write_arrays", write_then_fail)
        assert cli("classify", "--nocache", **flags, output="resumed.csv").status == 2
    machine[0] = 3.0
    assert "resuming" in cli("classify", "--nocache", **flags, output="resumed.csv").err
    assert (tmp_path / "resumed.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_a_long_job_says_how_long_it_will_take(cli, tmp_path, machine, asked, monkeypatch):
    monkeypatch.setattr("promptjax.pipeline.workload._LONG_CHARACTERS", 1000)
    texts = tiny.write_csv(tmp_path / "in.csv", text=TEXTS[:500])
    flags = {"input": texts, "labels": ",".join(CLASSES)}
    assert "time: about 5 minutes for 500 rows\n" in cli("classify", **flags).err
    machine[0] = 10.0
    asked.clear()
    assert "about 50 minutes for 500 rows. --minutes=10 would" in cli("classify", **flags).err


def test_an_estimate_changes_no_result(cli, tmp_path, machine, asked, monkeypatch):
    flags = {"input": tiny.write_csv(tmp_path / "in.csv", text=TEXTS), "labels": ",".join(CLASSES)}
    quiet = cli("classify", "--nocache", **flags)
    monkeypatch.setattr("promptjax.pipeline.workload._LONG_CHARACTERS", 1000)
    asked.clear()
    machine[0] = 0.1  # So there is time to rehearse.
    run = cli("classify", "--nocache", **flags)
    assert "time:" not in quiet.err
    assert run.err.count("time: about") == 2
    assert run.out == quiet.out


def test_a_repeated_text_is_asked_once_in_a_whole_file(asked):
    classifier = PromptClassifier(CLASSES, cache=False).fit(TEXTS[:20] * 100)
    assert "cascade:" not in classifier.summary_
    asked.clear()
    found = classifier.predict_proba(TEXTS[100:130] * 60)
    assert sum(method == "nli" for method, _ in asked) == 30
    np.testing.assert_array_equal(found, np.tile(found[:30], (60, 1)))


def test_a_student_learns_from_as_many_texts_as_its_budget_allows(asked):
    teacher = PromptClassifier(CLASSES, cache=False).fit(TEXTS[:20])
    asked.clear()
    settings = {"model": tiny.MODELS / "bert", "epochs": 1}
    with pytest.raises(PromptjaxError, match="The least that would do"):
        teacher.distill(TEXTS, minutes=1, **settings)
    asked.clear()
    teacher.distill(TEXTS, minutes=4, **settings)
    assert 2 * 60 < sum(method == "nli" for method, _ in asked) * 3 * SECONDS_A_SOURCE < 4 * 60
