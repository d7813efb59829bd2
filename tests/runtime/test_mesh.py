"""Scoring on four CPU devices. JAX fixes its devices at start-up, so this needs a new process."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests import tiny

TASK = ["--labels=bad,very good", "--template={text} It was {label}.", "--scores"]


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (["perplexity", f"--model={tiny.MODELS / 'bert'}"], "log_likelihood"),
        (["classify", f"--model={tiny.MODELS / 'gpt2'}", "--method=channel", *TASK], "scores"),
    ],
)
def test_four_devices_score_as_one_does(cli, tmp_path, arguments, key):
    arguments = [*arguments, f"--input={tiny.write_csv(tmp_path / 'in.csv', text=tiny.texts(37))}"]
    spread = subprocess.run(
        [sys.executable, "-m", "promptjax", *arguments],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "devices: 4 (cpu)" in spread.stderr
    expected = [record[key] for record in cli(*arguments).records]
    got = [json.loads(line)[key] for line in spread.stdout.splitlines()]
    np.testing.assert_allclose(got, expected, atol=1e-4)
