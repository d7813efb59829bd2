"""`promptjax templates generate`, with the tiny T5s of tests/fixtures/make_t5.py."""

import tomllib
from pathlib import Path

import pytest

from promptjax.cli.main import main
from promptjax.prompts import defaults
from promptjax.prompts.task import load_task

FIXTURES = Path(__file__).parents[1] / "fixtures"
LABELS = "--labels=negative=terrible|bad,positive=great"
T5 = f"--generator={FIXTURES / 't5'}"
FILM, FOOD = "{text} It was {label}.", "A {label} meal: {text}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_texts("this film", "", "the food", "good film")


def write_texts(*texts):
    rows = (f"{number},{text}\n" for number, text in enumerate(texts))
    Path("in.csv").write_text("id,text\n" + "".join(rows), encoding="utf-8")


def generate(*flags):
    return main(["templates", "generate", "--input=in.csv", "--beams=3", *flags])


def test_writes_a_task_file_and_a_summary(capsys):
    assert generate(LABELS, T5, "--output=task.toml") == 0
    prompts = load_task("task.toml").default
    assert list(map(str, prompts.templates)) == [FILM, FOOD]
    assert prompts.verbalizer.as_mapping() == {
        "negative": ["terrible", "bad"],
        "positive": ["great"],
    }
    out, err = capsys.readouterr()
    assert not out
    assert "devices: " in err
    assert "fillings: 12 (0 unusable)\ntemplates: 2 (of 6 before dropping duplicates)" in err


def test_draws_from_the_whole_file_and_prints_without_an_output(capsys):
    write_texts(*["this film"] * 3, *["the food"] * 3000)
    assert generate("--task=sst2", T5, "--sample=3") == 0
    task = tomllib.loads(capsys.readouterr().out)
    assert (task["version"], task["language"], task["templates"]) == (1, "en", [FOOD])


def test_chinese_texts_get_the_chinese_generator(monkeypatch):
    generators = defaults._GENERATORS
    monkeypatch.setitem(generators, "zh", str(FIXTURES / "t5_chinese"))
    write_texts("这电影", "这电影好", "好电影")
    assert generate("--labels=负面=不，正面=很", "--output=task.toml") == 0
    task = load_task("task.toml")
    assert (task.language, task.classes) == ("zh", ("负面", "正面"))
    assert list(map(str, task.default.templates)) == ["{text}真是{label}满意。"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "The classes are needed"),
        ([LABELS, "--task=sst2"], "--task replaces --labels"),
        ([LABELS, "--beams=0"], "--beams"),
        ([LABELS, "--output=in.csv"], "would replace in.csv"),
        (["--task=own.toml", "--output=./own.toml"], "would replace own.toml"),
        ([LABELS, "--output=absent/task.toml"], "there is no folder"),
        ([LABELS, "--output=own.toml"], "give --generator the folder"),
    ],
)
def test_a_mistake_is_named_and_no_file_changes(flags, message, capsys):
    Path("own.toml").write_text('labels = ["bad", "good"]')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert generate("--generator=in.csv", *flags) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("texts", "message"),
    [(["", " "], "has no texts"), (["Это был очень хороший фильм"], "give --generator")],
)
def test_texts_that_give_no_start_are_refused(texts, message, capsys):
    write_texts(*texts)
    assert generate(LABELS) == 2
    assert message in capsys.readouterr().err


def test_the_generator_must_be_a_t5(capsys):
    assert generate(LABELS, f"--generator={FIXTURES / 'models/gpt2'}") == 2
    assert "--generator must be a T5" in capsys.readouterr().err
