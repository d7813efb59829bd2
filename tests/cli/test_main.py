import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from promptjax.cli.commands import COMMANDS
from tests import tiny
from tests.naive import naive


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help(cli, command):
    run = cli(*command.split(), "--help")
    assert run.status == 0
    assert run.out.startswith(f"Usage: promptjax {command}")


def test_help_and_flag_mistakes_import_nothing_heavy():
    program = (
        "import sys; from promptjax.cli.main import main\n"
        "from promptjax.cli.commands import COMMANDS\n"
        "for command in COMMANDS:\n"
        "    assert [main([*command.split(), flag]) for flag in ('--help', '--x')] == [0, 2]\n"
        "assert not {'jax', 'transformers', 'sklearn'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "A command is needed"),
        (["clasify"], "Did you mean 'classify'"),
        (["classify"], "--input is required"),
        (["classify", "--input=a", "--lables=a,b"], "Did you mean '--labels'"),
        (["classify", "--input=a", "--scores", "false"], "'false' belongs to no flag"),
        (["classify", "--input=a", "--method=best"], "should be one of"),
        (["classify", "--input=a", "--max_length=0"], "--max_length"),
        (["classify", "--flagfile=absent"], "flag file absent"),
        (["perplexity", "--input=a"], "--model is required"),
    ],
)
def test_a_mistake_exits_with_2(cli, arguments, message):
    run = cli(*arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_a_flag_file_drops_quotation_marks_as_a_shell_would(cli, tmp_path):
    source = tiny.write_csv(tmp_path / "in.csv", text=["fun"])
    flags = "# A comment\n--template='{text} It was {label}.'\n\n--labels \"bad,good\"\n--scores\n"
    (tmp_path / "flags").write_text(flags, encoding="utf-8-sig", newline="\r\n")
    model = tiny.MODELS / "bert"
    run = cli("classify", flagfile=tmp_path / "flags", input=source, model=model, method="cloze")
    expected = [naive("bert").cloze("{text} It was {label}.", "fun", w) for w in ("bad", "good")]
    np.testing.assert_allclose(run.records[0]["scores"], [expected], atol=1e-4)


def test_perplexity(cli, tmp_path):
    (tmp_path / "in.txt").write_text("a good film\n\nfun\n")
    run = cli("perplexity", input=tmp_path / "in.txt", model=tiny.MODELS / "gpt2")
    scores = naive("gpt2").token_scores(naive("gpt2").encode("a good film"))
    assert run.records[0] == {
        "text": "a good film",
        "log_likelihood": pytest.approx(sum(scores), abs=1e-4),
        "tokens": 3,
        "perplexity": pytest.approx(np.exp(-np.mean(scores)), rel=1e-4),
    }
    assert run.records[1] == dict(text="", log_likelihood=None, tokens=None, perplexity=None)
    assert "rows: 3 (1 empty" in run.err
    assert "with special tokens" in run.err


def test_within_word_is_refused_for_a_causal_model(cli, tmp_path):
    source = tiny.write_csv(tmp_path / "in.csv", text=["fun"])
    run = cli("perplexity", input=source, model=tiny.MODELS / "gpt2", variant="within_word")
    assert run.status == 2
    assert "needs a masked language model" in run.err


def test_the_help_has_the_usual_flags_and_helpfull_all(cli):
    usual, full = (cli("classify", flag).out for flag in ("--help", "--helpfull"))
    assert usual.count("\n  --") == 12
    assert "promptjax classify --input=" in usual
    assert ("--calibration" in usual, "--calibration" in full) == (False, True)


def test_a_summary_has_its_details_only_with_verbose(cli, tiny_plan):
    flags = {"input": tiny.write_csv(Path("in.csv"), text=tiny.texts(8)), "output": "out.csv"}
    runs = [cli("classify", **flags, labels="a,b=film,plot", save="my first")]
    runs += [
        cli("classify", *words, **flags, classifier="my first") for words in ([], ["--verbose"])
    ]
    for run in runs[:2]:
        lines = [line for line in run.err.splitlines() if not line.startswith("warning: ")]
        assert [line.split(":")[0] for line in lines if "saved" not in line] == [
            *["devices", "rows", "predicted", "class shares", "confidence", "results", "next"]
        ]
        assert "promptjax suggest --input=in.csv --classifier='my first'" in lines[-1]
    assert "template: " in runs[2].err
    assert "fitted on: 8 unlabelled" in runs[2].err
