"""A cell is what `classify` gives, and nothing is computed twice."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from promptjax import PromptClassifier
from promptjax.methods.cloze import Cloze
from promptjax.models.language_model import LanguageModel
from promptjax.saved.sweep import SweepFolder
from tests import tiny
from tests.experiments.conftest import TEXTS, read_csv, write_config
from tests.runtime import processes

BERT, GPT2 = str(tiny.MODELS / "bert"), str(tiny.MODELS / "gpt2")
GRID = dict(
    model=GPT2, method=["direct", "channel"], template=[0, 1], k=3, seed=[1, 2], max_length=20
)
KILLED = """
import os, signal, sys
from promptjax.cli.main import main
from promptjax.saved.sweep import SweepFolder

write, calls = SweepFolder.write_result, []

def dying(*args):
    calls.append(1)
    if len(calls) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    write(*args)

SweepFolder.write_result = dying
main(sys.argv[1:])
"""


def results(folder="work"):
    store = SweepFolder(folder)
    return [store.result(each["key"]) for study in store.studies() for each in study["cells"]]


def probabilities(run):
    return [list(each["probabilities"].values()) for each in run.records]


@pytest.mark.parametrize(
    "settings",
    [
        dict(method="cloze"),
        dict(method="cloze", select="ppl", special_tokens=False),
        dict(method="cloze", select="ppl_global", calibration="content_free"),
        dict(method="cloze", select="mi", calibration="batch"),
        dict(method="cloze", select="random", seed=3, prior="bad=0.2,good=0.8"),
        dict(method="nsp"),
        dict(
            method="embedding", model=str(tiny.MODELS / "mpnet"), select="mi", calibration="batch"
        ),
        dict(method="nli", model=str(tiny.MODELS / "deberta"), calibration="content_free"),
        dict(method="auto"),
        dict(method="direct++", model=GPT2, reduction="sum", end_token=False),
        dict(method="direct++", model=GPT2, demos="ensemble", max_length=20),
        dict(method="channel", model=GPT2, demos="ensemble", max_length=20),
        dict(method="channel", model=str(tiny.MODELS / "llama"), shard=True),
    ],
    ids=lambda settings: "-".join(str(v) for k, v in settings.items() if k != "model"),
)
def test_a_cell_is_what_classify_gives(cli, sweep, settings):
    trains = settings["method"] == "auto" or "demos" in settings
    assert sweep(**settings, k="all" if trains else 0).status == 0
    flags = {"model": BERT, **settings} | ({"train": "train.csv"} if trains else {})
    expected = cli("classify", "--scores", input="test.csv", task="task.toml", **flags)
    [(arrays, _)] = results()
    scores = np.swapaxes([each["scores"] for each in expected.records], 0, 1)
    np.testing.assert_allclose(arrays["scores"], scores, atol=2e-4)
    if settings["method"] != "auto":  # Its folds go by the order of the labelled texts.
        np.testing.assert_allclose(arrays["probabilities"], probabilities(expected), atol=2e-4)
        assert f"accuracy: {float(read_csv('work/cells.csv')[0]['accuracy']):.2f} " in expected.err


def test_a_chat_cell_is_what_classify_gives_and_follows_the_descriptions(cli, sweep):
    settings = dict(model=str(tiny.chat_model(Path("chat"))), method="chat", calibration="batch")
    found = []
    for description in ("dull", "okay"):
        Path("task.toml").write_text(f'labels = "bad,good"\ndescriptions.bad = "{description}"')
        assert sweep(**settings).status == 0
        [(arrays, _)] = results()
        expected = cli("classify", input="test.csv", task="task.toml", **settings)
        np.testing.assert_allclose(arrays["probabilities"], probabilities(expected), atol=2e-4)
        found.append(arrays["scores"])
    assert np.abs(found[0] - found[1]).max() > 0.01


def test_an_auto_cell_follows_the_settings_that_tell_a_chat_model_from_a_base_one(sweep):
    folder, found = tiny.chat_model(Path("chat")), []
    for _ in range(2):
        assert sweep(model=str(folder), method="auto").status == 0
        [(arrays, _)] = results()
        found.append(arrays["scores"])
        (folder / "generation_config.json").unlink(missing_ok=True)
    assert not np.array_equal(*found)


def test_a_model_without_a_tokenizer_fails_only_its_own_cells(sweep):
    shutil.copytree(GPT2, "broken", ignore=shutil.ignore_patterns("vocab.json", "merges.txt"))
    run = sweep(model=["broken", GPT2], method="direct", template=0)
    assert "has no tokenizer" in run.err
    assert "cells: 2 (1 run, 0 found, 1 failed)" in run.err


@pytest.mark.parametrize(
    "settings",
    [dict(model=BERT, method="cloze", select="ppl"), dict(model=GPT2, method="direct++")],
    ids=["cloze", "direct++"],
)
def test_a_long_text_is_cut_for_the_longest_template_as_classify_cuts_it(cli, sweep, settings):
    templates = ["{text} {label}", "{text} It is a very very very {label} one."]
    Path("task.toml").write_text(f'labels = ["bad", "good"]\ntemplates = {templates}')
    tiny.write_csv(Path("test.csv"), text=[" ".join(TEXTS * 2), "fun"], label=["bad", "good"])
    assert sweep(**settings).status == 0
    expected = cli("classify", "--scores", input="test.csv", task="task.toml", **settings)
    [(arrays, _)] = results()
    scores = np.swapaxes([each["scores"] for each in expected.records], 0, 1)
    np.testing.assert_allclose(arrays["scores"], scores, atol=2e-4)
    np.testing.assert_allclose(arrays["probabilities"], probabilities(expected), atol=2e-4)


def test_a_tuned_cell_is_what_tune_gives_and_its_prompt_transfers(cli, sweep):
    Path("other.toml").write_text('labels = ["dull", "fun"]\ntemplates = ["{text} is {label}"]')
    tiny.write_csv(Path("other.csv"), text=TEXTS[15:21], label=["dull", "fun"] * 3)
    data = [
        dict(name="films", task="task.toml", train="train.csv", test="test.csv"),
        dict(name="other", task="other.toml", test="other.csv"),
    ]
    settings = dict(model=GPT2, method="channel", mode="prompt", steps=2)
    assert sweep(data=data, k="all", source="films", **settings).status == 0
    settings["dropout"] = False  # As in a sweep, unless it is asked for.
    assert cli("tune", train="train.csv", task="task.toml", save="kept", **settings).status == 0
    assert results()[1].arrays["labels"].tolist() == [0, 1, 0, 1, 0, -1]  # The last was tuned on.
    own = cli("classify", input="test.csv", classifier="kept")
    other = cli("classify", input="other.csv", classifier="kept", task="other.toml")
    for (arrays, _), expected in zip(results(), [own, other], strict=True):
        np.testing.assert_allclose(arrays["probabilities"], probabilities(expected), atol=1e-4)


def test_plain_perplexity_is_that_of_the_command(cli, sweep):
    assert sweep(method="perplexity", prefix="a one , ").status == 0
    tiny.write_csv(Path("longer.csv"), text=[f"a one , {text}" for text in TEXTS[:20]])
    expected = [r["perplexity"] for r in cli("perplexity", input="longer.csv", model=BERT).records]
    np.testing.assert_allclose(results()[0].arrays["perplexity"], expected, rtol=1e-4)


def test_a_killed_sweep_resumes_to_the_same_tables(cli, sweep, calls):
    write_config(**GRID)
    command = [sys.executable, "-c", KILLED, "sweep", "--config=grid.py", "--workdir=work"]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    finished = {file: file.stat().st_mtime_ns for file in Path("work/cells").iterdir()}
    assert "† Some runs are missing" in cli("report", workdir="work").out

    assert "cells: 8 (5 run, 3 found, 0 failed)\nmodels loaded: 1\n" in sweep(**GRID).err
    assert len(calls) == 4  # The scores of the fourth cell had been kept.
    assert {file: file.stat().st_mtime_ns for file in finished} == finished
    assert sweep(**GRID, workdir="whole").status == 0
    for name in ("tables.md", "tables.csv", "differences.csv", "cells.csv", "report.html"):
        assert Path("work", name).read_bytes() == Path("whole", name).read_bytes()


def test_a_finished_sweep_and_new_rules_load_no_model(sweep, monkeypatch):
    assert sweep(select="ppl").status == 0
    assert sweep(**GRID).status == 0
    monkeypatch.delattr(LanguageModel, "__init__")
    assert "(0 run, 8 found, 0 failed)" in sweep(**GRID).err
    assert "(4 run, 0 found, 0 failed)" in sweep(**GRID | {"method": "direct++"}).err
    rules = dict(
        select=["ensemble", "ppl", "ppl_global", "mi", "random"],
        calibration=["content_free", "batch", "prior"],
    )
    assert "(15 run, 0 found, 0 failed)\nmodels loaded: 0" in sweep(**rules).err
    assert "(2 run, 0 found, 0 failed)" in sweep(template=[0, 1]).err


def test_a_change_recomputes_only_what_it_touches(sweep, calls):
    def after(**values):
        calls.clear()
        assert sweep(**values).status == 0
        return len(calls)

    assert after() == 2
    Path("task.toml").write_text(Path("task.toml").read_text().replace("A {", "The {"))
    assert after() == 1
    shutil.copytree(BERT, "renamed")
    assert after(model="renamed", batch_tokens=256, seed=5, k=4) == 0
    Path("renamed/vocab.txt").write_text(
        Path(BERT, "vocab.txt").read_text().replace("film", "firm")
    )
    assert after(model="renamed") == 2
    tiny.write_csv(Path("test.csv"), text=TEXTS[:20], label=["good"] * 10 + ["bad"] * 10)
    assert after() == 0
    assert results()[0].arrays["labels"].tolist() == [1] * 10 + [0] * 10
    assert after(max_length=2) == after(max_rows=7) == 2
    assert len(results()[0].arrays["rows"]) == 7


def test_auto_goes_by_the_tasks_language(sweep):
    for language, word in (("en", "It was"), ("zh", "。")):
        Path("task.toml").write_text(f'labels = "bad,good"\nlanguage = "{language}"')
        assert "(1 run" in sweep(method="auto", model=str(tiny.MODELS / "roberta"), max_rows=3).err
        assert word in "".join(results()[0].record["templates"])


def test_what_tuning_found_is_kept_and_serves_other_test_texts(sweep):
    grid = dict(model=GPT2, method="direct", mode="head", steps=2, k=4, unseen=1, seed=2**40)
    assert sweep(**grid).status == 0
    assert sweep("--dry_run", **grid, max_rows=5).out.endswith("work: 6 scores\n")
    assert sweep(**grid, max_rows=5).status == 0
    for expected in ("No training text has the class", "2 steps at the rate 0.001", "mode=head"):
        assert expected in Path("work/report.html").read_text(encoding="utf-8")


def test_rows_and_pairs_are_told_apart(sweep):
    models = [str(shutil.copytree(GPT2, f"{run}/export/final")) for run in "ab"]
    variants = [dict(name="demo"), dict(name="none", demos="none")]
    published = [dict(source="S", tasks="films", figures={"demo": 63.0, "none": [None]})]
    grid = GRID | dict(model=models, method="direct", k=[2, 3], template=[[0, 1]], seed=1)
    run = sweep(**grid, variants=variants, compare=[("demo", "none")], published=published)
    assert "*63.00*" in run.out
    assert [(each["first"], each["second"]) for each in read_csv("work/differences.csv")] == [
        (f"demo, k={k} ({model})", f"none ({model})") for model in models for k in (2, 3)
    ]


def test_a_run_that_cannot_start_leaves_the_last_one_in_place(sweep):
    sweep()
    index = Path("work/sweep.json").read_bytes()
    assert "No cell can run" in sweep(model="./absent/model").err
    assert Path("work/sweep.json").read_bytes() == index


def test_a_damaged_cell_is_made_anew(sweep):
    first = sweep().out
    [file] = Path("work/cells").iterdir()
    file.write_bytes(file.read_bytes()[:50])
    again = sweep()
    assert (again.out, "(1 run, 0 found" in again.err) == (first, True)


def test_failing_cells_are_recorded_and_the_rest_go_on(sweep, monkeypatch):
    variants = [
        dict(name="wrong kind", method="channel"),
        dict(name="no template", template=7),
        dict(name="crash"),
        dict(name="fine", method="nsp"),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(Cloze, "__call__", lambda *_: 1 / 0)
        run = sweep(variants=variants)
    assert run.status == 2
    assert "3 of 4 cells failed" in run.err
    assert [each["row"] for each in read_csv("work/cells.csv")] == ["fine"]
    for cause in ("needs a causal language model", "no template 7", "ZeroDivisionError"):
        assert cause in Path("work/report.html").read_text()
    assert "(1 run, 1 found, 2 failed)" in sweep(variants=variants).err


def test_a_dry_run_lists_the_work_and_does_none(sweep, calls):
    grid = GRID | dict(method=["direct", "direct++"], demos="ensemble", template=0)
    lines = sweep("--dry_run", **grid).out.splitlines()
    # 20 texts and the content-free one, after each of 3 demonstrations.
    work = [line.rpartition("; ")[2] for line in lines[:4]]
    assert work == ["63 scores", "63 scores", "no model call", "no model call"]
    assert lines[4:] == ["cells: 4 (4 to run)", "work: 126 scores"]
    assert (calls, Path("work").exists()) == ([], False)
    sweep("--config.seed=1", "--config.method=direct", **grid)
    totals = sweep("--dry_run", **grid).out.splitlines()[4:]
    assert totals == ["cells: 4 (1 finished, 3 to run)", "work: 63 scores"]


def test_a_folder_with_someone_elses_report_is_refused(sweep):
    Path("report.html").write_text("mine")
    run = sweep(workdir=".")
    assert (run.status, Path("report.html").read_text()) == (2, "mine")
    assert "has a report.html and no sweep" in run.err


def test_two_hosts_under_the_launcher_give_the_same_results(sweep):
    assert sweep(**GRID | {"seed": 1}, workdir="alone").status == 0
    words = [
        "launch",
        "local",
        "--processes=2",
        "--",
        "sweep",
        "--config=grid.py",
        "--workdir=work",
    ]
    started = processes.start(["-m", "promptjax", *words, "--config.k=3"], cwd=".")
    [(status, out, err)] = processes.finish(started)
    assert (status, out.count("## Accuracy")) == (0, 1), err
    assert "on 2 hosts" in err
    for ours, expected in zip(results(), results("alone"), strict=True):
        np.testing.assert_allclose(ours.arrays["scores"], expected.arrays["scores"], atol=1e-4)


def test_a_folder_of_version_1_is_reported_and_resumed(cli, monkeypatch):
    shutil.copytree(tiny.MODELS.parent / "formats/sweep_v1", "old")
    monkeypatch.delattr(LanguageModel, "__init__")
    assert cli("report", workdir="old").status == 0
    for row in read_csv("old/cells.csv"):
        stored = safetensors.numpy.load_file(f"old/cells/{row['key']}.safetensors")
        right = stored["probabilities"].argmax(1) == [1, 0, 1]
        assert float(row["accuracy"]) == pytest.approx(100 * right.mean())
    assert len(read_csv("old/cells.csv")) == 3
    flags = {"config": "old/grid.py", "workdir": "old", "config.model": GPT2}
    assert "(0 run, 3 found, 0 failed)" in cli("sweep", **flags).err
    assert "(3 run, 0 found, 0 failed)" in cli("sweep", "--config.calibration=batch", **flags).err
    Path("old/sweep.json").write_text('{"format": "promptjax sweep", "version": 2}')
    assert "Upgrade promptjax" in cli("report", workdir="old").err


def test_a_sweep_takes_columns_and_pairs(sweep):
    columns = {"a": TEXTS[:20], "b": TEXTS[1:21], "c": TEXTS[2:22]}
    tiny.write_csv(Path("pairs.csv"), **columns, label=["bad", "good"] * 10)
    Path("bare.toml").write_text('labels = ["bad", "good"]')
    read = {"text_column": ["a", "b"], "pair_column": "c"}
    template = "{text} ? {label} , {pair}"
    run = sweep(
        data=[dict(name="p", task="bare.toml", test="pairs.csv", **read)], template=template
    )
    assert run.status == 0, run.err
    own = PromptClassifier(
        ["bad", "good"], templates=template, method="cloze", model=tiny.MODELS / "bert", **read
    )
    [cell] = read_csv("work/cells.csv")
    expected = 100 * own.fit(columns).score(columns, ["bad", "good"] * 10)
    assert float(cell["accuracy"]) == pytest.approx(expected)


def test_predictions_are_exported_with_their_texts(sweep, cli):
    texts = ["=1+1 is bad", "", *TEXTS[:4]]
    tiny.write_csv(Path("test.csv"), text=texts, label=["bad", "good", "", "good", "bad", "good"])
    assert sweep("--predictions=all.csv", template=[0, 1]).status == 0
    rows = read_csv("all.csv")
    assert [row["text"] for row in rows] == ["'=1+1 is bad", *texts[1:]] * 2
    flags = dict(labels="bad,good", template="{text} A {label} one.", method="cloze")
    alone = cli("classify", input="test.csv", model=tiny.MODELS / "bert", **flags).records
    assert [row["prediction"] or None for row in rows[6:]] == [e["prediction"] for e in alone]
    assert [row["label"] for row in rows[:3]] == ["bad", "good", ""]
    assert sweep("--predictions=all.csv", template=[0, 1]).status == 0
    before, refused = Path("test.csv").read_bytes(), sweep("--predictions=test.csv")
    assert "holds no earlier predictions" in refused.err
    assert Path("test.csv").read_bytes() == before
    assert "there is no folder" in sweep("--dry_run", "--predictions=absent/all.csv").err
    assert float(rows[6]["p_bad"]) == pytest.approx(alone[0]["probabilities"]["bad"], abs=1e-5)
