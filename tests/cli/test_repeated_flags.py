"""A second value of a flag must never discard the first in silence."""

from pathlib import Path

import pytest

from promptjax.cli.commands import read_flags
from promptjax.cli.launch.command import read_command
from promptjax.errors import PromptjaxError


def classify(*words):
    return read_flags("classify", ["classify", "--input=in.csv", *words])


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["classify", "--input=a", "--labels=a,b", "--labels=c,d"], "labels"),
        (["classify", "--input=a", "--labels", "a,b", "-labels", "a,b"], "labels"),
        (["classify", "--input=a", "--input", "b"], "input"),
        (["classify", "--input=a", "--cache", "--nocache"], "cache"),
        (["perplexity", "--input=a", "--model=a", "--model=b"], "model"),
        (["tune", "--train=a", "--dev=a", "--dev=b"], "dev"),
        (["sweep", "--config=a", "--config.seed=1", "--config.seed=2"], "config.seed"),
        (["launch", "local", "--processes=1", "--processes=2", "--", "report"], "processes"),
        (["launch", "local", "--", "report", "--workdir=a", "--workdir=b"], "workdir"),
    ],
)
def test_a_flag_of_one_value_is_refused_the_second_time(cli, words, name):
    run = cli(*words)
    assert (run.status, f"--{name} is given twice" in run.err) == (2, True)


def test_repeatable_flags_and_values_that_look_like_flags():
    values = classify("--train=a", "--other", "--other", "--train", "b", "--template", "--other=c")
    assert (values.train, values.other, values.template) == (["a", "b"], "--other", ["--other=c"])


@pytest.mark.parametrize("order", [1, -1])
def test_the_command_line_overrides_a_flag_file_on_either_side_of_it(order):
    Path("base").write_text("--seed=1\n--effort=low\n--labels=x,y\n--train=a\n")
    Path("flags").write_text("--flagfile=base\n--seed=2\n--labels=a,b\n--nocache\n")
    words = ["--flagfile=flags", "--labels=c,d", "--cache", "--train=b"][::order]
    values = classify(*words)
    assert (values.labels, values.seed, values.effort, values.cache) == ("c,d", 2, "low", True)
    assert values.train == ["a", "b"][::order]

    launched = read_command(["classify", "--input=in.csv", *words]).words
    assert [word for word in launched if "labels" in word] == ["--labels=c,d"]


def test_a_flag_file_that_repeats_a_flag_is_refused():
    Path("flags").write_text("--labels=a,b\n--labels=c,d\n")
    with pytest.raises(PromptjaxError, match="--labels is given twice in the flag file flags"):
        classify("--flagfile", "flags")
