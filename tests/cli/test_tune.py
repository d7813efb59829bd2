"""`promptjax tune`, on the tiny models."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from promptjax.saved import classifier as storage
from promptjax.tuning.trainer import Trainer
from promptjax.tuning.tuner import Tuner
from tests import tiny
from tests.tuning.conftest import quick_compilation  # noqa: F401

TEXTS = tiny.texts(7, longest=6)
TASK = {"labels": "bad,good", "template": "{text} It was {label}."}
HEAD = TASK | {"train": "train.csv", "model": tiny.MODELS / "gpt2", "mode": "head", "save": "out"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.write_csv(Path("train.csv"), text=TEXTS, label=[0, 0, 1, 0, 0, 1, 0])
    tiny.write_csv(Path("dev.csv"), text=tiny.texts(6, seed=1), label=["bad", "good"] * 3)


def scores(cli, classifier, file="train.csv", **flags):
    records = cli("classify", "--scores", input=file, classifier=classifier, **flags).records
    return np.array([record["scores"][0] for record in records])


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def files(root="."):
    return {path: path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def test_tunes_saves_and_reports(cli):
    tiny.write_csv(Path("train.csv"), text=[*TEXTS, " ", "fun"], label=[0, 0, 1, 0, 0, 1, 0, 1, ""])
    run = cli("tune", "--upsample", **HEAD, learning_rate=0.1)
    assert (run.status, run.out) == (0, "")
    for line in [
        "1 of 9 rows have no label",
        "1 of the labelled texts are empty",
        "\ndevices: ",
        "100 steps at the rate 0.1, batches of 10, upsampled to 10 texts",
        "labels used: 7 (7 training, 0 development)",
        "unchecked: tuning on a few texts can make a classifier worse",
    ]:
        assert line in run.err
    assert names(".") == ["dev.csv", "out", "train.csv"]
    run = cli("classify", input="train.csv", classifier="out")
    assert "7 of the input's texts are in --train" in run.err
    assert all(e["prediction"] == ["bad", "good"][int(e["label"])] for e in run.records[:7])


def test_a_development_file_picks_the_best_rate_and_step(cli, monkeypatch):
    seen, step = [], Trainer.step

    def watched(self, state, **when):
        state, loss = step(self, state, **when)
        seen.append((when["rate"], when["step"] + 1, np.array(state.trained["rows"][...])))
        return state, loss

    monkeypatch.setattr(Trainer, "step", watched)
    monkeypatch.setattr(Tuner, "checked", lambda self, tuned: tuned)  # The untuned one is better.
    run = cli("tune", **HEAD, dev="dev.csv", steps=4)
    assert "labels used: 13 (7 training, 6 development)" in run.err
    assert [each[:2] for each in seen] == [(r, s) for r in (0.1, 0.01, 0.001) for s in (1, 2, 3, 4)]

    source, truth = storage.load("out").source, np.array([0, 1] * 3)

    def merit(candidate):
        model = source.model.with_weights({"rows": candidate[2]})
        [raw] = (
            type(source)(source.options, model, source.prompts).scorer(tiny.texts(6, seed=1)).raw
        )
        margins = raw[range(6), truth] - raw[range(6), 1 - truth]
        return (margins > 0).mean(), -np.logaddexp(0, -margins).mean()

    rate, steps, rows = max(seen, key=merit)
    assert f"{steps} steps at the rate {rate}," in run.err
    np.testing.assert_array_equal(source.model.named()["rows"], rows)


@pytest.mark.parametrize("mode", ["prompt", "head", "transform", "full"])
def test_the_untuned_model_is_kept_if_tuning_does_harm(cli, mode):
    """The development labels are the untuned model's answers, and training has the opposite."""
    plain = TASK | {"model": HEAD["model"], "method": "direct"}
    untuned = cli("classify", "--scores", input="train.csv", **plain).records
    answers = [each["prediction"] for each in untuned]
    tiny.write_csv(Path("dev.csv"), text=TEXTS, label=answers)
    tiny.write_csv(Path("train.csv"), text=TEXTS, label=[int(each == "bad") for each in answers])
    flags = HEAD | {"mode": mode, "dev": "dev.csv", "steps": 3, "learning_rate": 0.01}
    run = cli("tune", **flags, **{"export": "exported"} if mode == "full" else {})
    assert run.status == 0, run.err
    assert "accuracy of 100.00, so the untuned model is the one that is kept" in run.err
    assert "unchecked" not in run.err
    expected = [each["scores"][0] for each in untuned]
    np.testing.assert_allclose(scores(cli, "out"), expected, atol=1e-5)
    assert scores(cli, "out", labels="fun,dull,okay").shape == (len(TEXTS), 3)


def test_tuning_that_helps_is_kept(cli):
    """The development texts are the training texts, which a head learns by heart."""
    run = cli("tune", **HEAD, dev="train.csv", learning_rate=0.1)
    assert "\ndevelopment accuracy: 100.00" in run.err
    assert "untuned development accuracy: " in run.err
    assert storage.load("out").source.model.mode == "head"


def test_a_new_classifier_layer_that_loses_to_cloze_gets_a_warning(cli):
    bert = tiny.MODELS / "bert"
    untuned = cli("classify", input="train.csv", model=bert, method="cloze", **TASK).records
    tiny.write_csv(Path("dev.csv"), text=TEXTS, label=[each["prediction"] for each in untuned])
    wrong = [int(each["prediction"] == "bad") for each in untuned]
    tiny.write_csv(Path("train.csv"), text=TEXTS, label=wrong)
    flags = HEAD | {"mode": "conventional", "model": bert, "dev": "dev.csv", "learning_rate": 0.1}
    run = cli("tune", **flags, steps=10, batch_size=7)
    assert "Consider --method=cloze without tuning" in run.err
    assert storage.load("out").source.model.mode == "conventional"


KILLED = """
import os, signal, sys
from promptjax.cli.main import main
from promptjax.tuning.trainer import Trainer

def step(self, state, *, rate, step, take=Trainer.step):
    if (rate, step) == (0.001, 5):
        os.kill(os.getpid(), signal.SIGKILL)
    return take(self, state, rate=rate, step=step)

Trainer.step = step
main(sys.argv[1:])
"""


def test_a_killed_run_resumes_to_the_same_result(cli):
    """With dropout, shuffled batches, and a best state from the rate before."""
    flags = HEAD | {"mode": "full", "dev": "train.csv", "learning_rate": "0.0001,0.001"}
    flags |= {"batch_size": 3, "epochs": 3, "checkpoint_every": 4}
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, "tune", *(f"--{k}={v}" for k, v in flags.items())],
        env=os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"},
        capture_output=True,
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not Path("out").exists()

    before, other = files("out.unfinished"), cli("tune", **flags, seed=1)
    assert (other.status, files("out.unfinished")) == (2, before)
    assert "an unfinished run with other texts, settings or weights" in other.err

    resumed, whole = cli("tune", **flags), cli("tune", **flags | {"save": "whole"})
    assert "resuming after step 12 of 18" in resumed.err
    assert "9 steps at the rate 0.001," in whole.err  # So the result is from after the kill.
    np.testing.assert_array_equal(scores(cli, "out"), scores(cli, "whole"))
    got, expected = (json.loads(Path(f, "classifier.json").read_text()) for f in ("out", "whole"))
    assert got | {"checksums": {}} == expected | {"checksums": {}}  # Orbax's files hold the time.
    assert not Path("out.unfinished").exists()


def stop_at(last, cli, monkeypatch, then=lambda: None, **flags):
    take = Trainer.step

    def step(self, state, *, rate, step):
        if step == last:
            then()
            raise KeyboardInterrupt
        return take(self, state, rate=rate, step=step)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", step)
        assert cli("tune", **flags).status == 130


def test_a_second_run_into_one_folder_is_refused(cli, monkeypatch):
    flags, second = HEAD | {"steps": 3, "checkpoint_every": 1}, []
    stop_at(1, cli, monkeypatch, lambda: second.append(cli("tune", **flags)), **flags)
    assert second[0].status == 2
    assert "Another run is tuning into out" in second[0].err
    assert "resuming after step 1 of 3" in cli("tune", **flags).err


def test_a_damaged_checkpoint_gives_way_to_the_one_before(cli, monkeypatch):
    flags = HEAD | {"steps": 7, "checkpoint_every": 2}
    assert cli("tune", **flags | {"save": "whole"}).status == 0
    stop_at(5, cli, monkeypatch, **flags)
    kept = Path("out.unfinished/checkpoints")
    assert names(kept) == ["2", "4"]
    shutil.copytree(kept.parent, "lost.unfinished")

    for path, content in files(kept / "4").items():
        path.write_bytes(content[:20])
    run = cli("tune", **flags)
    assert "warning: The checkpoint of step 4" in run.err
    assert "resuming after step 2 of 7" in run.err
    np.testing.assert_array_equal(scores(cli, "out"), scores(cli, "whole"))

    for path in Path("lost.unfinished").rglob("_CHECKPOINT_METADATA"):
        path.unlink()
    before, run = files(), cli("tune", **flags | {"save": "lost"})
    assert (run.status, files()) == (2, before)
    assert "No earlier one is whole" in run.err


@pytest.mark.parametrize("checkpoint_every", [1, 100])
def test_a_loss_that_is_not_finite_keeps_the_last_good_state(checkpoint_every, cli, monkeypatch):
    assert cli("tune", **HEAD, steps=2).status == 0
    before, entering, take = files("out"), {}, Trainer.step

    def step(self, state, *, rate, step):
        entering.setdefault(step, np.array(state.trained["rows"][...]))
        return take(self, state, rate=np.inf if step == 3 else rate, step=step)

    monkeypatch.setattr(Trainer, "step", step)
    run = cli("tune", "--overwrite", **HEAD, steps=9, checkpoint_every=checkpoint_every)
    assert run.status == 2
    assert "The loss at step 5 is not finite. Lower --learning_rate" in run.err
    assert files("out") == before
    kept = storage.load("out.unfinished/last_good").source.model.named()["rows"]
    np.testing.assert_array_equal(kept, entering[3])


def test_with_a_development_file_the_other_rates_go_on(cli):
    run = cli("tune", **HEAD, steps=3, dev="dev.csv", learning_rate="3e38,0.01")
    assert run.status == 0
    assert "the rate 3e+38 was stopped at step 2" in run.err
    assert "at the rate 0.01," in run.err


def test_a_classifier_is_replaced_only_when_asked(cli):
    assert cli("tune", **HEAD, steps=1).status == 0
    Path("out/notes.txt").write_text("mine")
    before = files()
    assert "--overwrite replaces it" in cli("tune", **HEAD, steps=2).err
    assert files() == before
    assert cli("tune", "--overwrite", **HEAD, steps=2).status == 0
    assert json.loads(Path("out/classifier.json").read_text())["tuning"]["step"] == 2

    untuned = TASK | {"model": HEAD["model"], "method": "direct"}
    assert cli("classify", "--overwrite", input="dev.csv", save="out", **untuned).status == 0
    assert names("out") == ["classifier.json", "decision.safetensors", "notes.txt"]


def test_classify_gives_a_tuned_prompt_another_task(cli):
    saved = tiny.MODELS.parent / "tuning" / "version_1" / "gpt2-prompt-channel"
    Path("in.txt").write_text("a film\n")
    run = cli(
        "classify",
        "--verbose",
        input="in.txt",
        classifier=saved,
        model=HEAD["model"],
        task="agnews",
    )
    assert len(run.records[0]["probabilities"]) == 4
    assert run.err.count("template: ") == 1
    assert "template: {text} Topic: {label}." in run.err
    assert "transfer: from the classes negative, positive, neutral" in run.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"method": "channel"}, "--mode=head takes --method=cloze or direct, not channel"),
        ({"steps": 1, "epochs": 1}, "give one"),
        ({"learning_rate": "fast"}, "Cannot read --learning_rate"),
        ({"learning_rate": "nan"}, "must be a number above 0"),
        ({"learning_rate": "0.1,0.01"}, "needs a --dev file"),
        ({"mode": "full", "dtype": "bfloat16"}, "use --dtype=float32"),
        ({"export": "hub"}, "--mode=full or --mode=conventional"),
        ({"mode": "full", "export": "taken.unfinished"}, "replaces nothing"),
        ({"mode": "full", "export": "out"}, "a folder of its own"),
        ({"save": "taken"}, "is where checkpoints would go"),
        ({"save": "taken.unfinished"}, "never replaced"),
        ({"labels": "yes,no", "dev": "dev.csv"}, "is not one of the classes"),
        ({"train": "blank.csv"}, "No training text has both a label and some words"),
        ({"mode": "conventional", "model": HEAD["model"]}, "conventional needs a masked"),
        ({"mode": "transform", "model": tiny.MODELS / "bert"}, "transform needs a causal"),
    ],
)
def test_a_mistake_is_named_and_no_file_changes(flags, message, cli):
    tiny.write_csv(Path("blank.csv"), text=[" ", ""], label=[0, 1])
    Path("taken.unfinished").mkdir()
    Path("taken.unfinished/mine.txt").write_text("mine")
    before = files()
    run = cli("tune", **HEAD | {"model": "blank.csv"} | flags)  # That model would not load.
    assert run.status == 2
    assert message in run.err
    assert files() == before
