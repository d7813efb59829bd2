"""A model that was opened once opens from the cache, and is the same model."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from promptjax.models import prepared, weights
from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.tokenizer import Tokenizer
from promptjax.runtime.devices import Devices
from tests import tiny

FOLDER = Path("cache/models")


@pytest.fixture(autouse=True)
def _empty_cache(_own_folder, monkeypatch):
    monkeypatch.setenv("PROMPTJAX_CACHE", str(FOLDER.parent.absolute()))


def load(name="deberta", *, revision="a commit", **options):
    if Devices().platform != "cpu":
        pytest.skip("only a CPU maps its weights")
    checkpoint = dataclasses.replace(open_checkpoint(tiny.MODELS / name), revision=revision)
    model = weights.load_model(checkpoint, devices=Devices(), **options)
    return [np.asarray(each) for each in jax.tree.leaves(nnx.state(model))]


@pytest.mark.parametrize("name", ["deberta", "gpt2"])
def test_mapped_weights_are_those_that_were_read(name, monkeypatch):
    read = {dtype: load(name, dtype=dtype) for dtype in ("float32", "bfloat16")}
    monkeypatch.delattr(weights, "read")
    for dtype, expected in read.items():
        assert [(a.dtype, a.tobytes()) for a in load(name, dtype=dtype)] == [
            (a.dtype, a.tobytes()) for a in expected
        ]


def test_a_users_folder_is_never_kept_and_another_commit_is_read_anew():
    load(revision=None)
    assert not FOLDER.exists()
    load(revision="one"), load(revision="two")
    assert len(list(FOLDER.iterdir())) == 2


def test_a_file_that_was_cut_short_is_made_again():
    expected, [file] = load(), FOLDER.iterdir()
    size = file.stat().st_size
    os.truncate(file, size // 2)
    np.testing.assert_equal(load(), expected)
    assert file.stat().st_size == size


def test_the_files_that_were_used_longest_ago_go(monkeypatch):
    monkeypatch.setattr(prepared, "MOST_BYTES", 25)
    for number, name in enumerate("ab", 1):
        prepared.keep(name, [bytes(10)], size=10)
        os.utime(prepared.find(name), (number, number))
    prepared.find("a")
    prepared.keep("c", [bytes(10)], size=10)
    assert [name for name in "abc" if prepared.find(name)] == ["a", "c"]


def test_a_tokenizer_opens_without_transformers_until_its_files_change():
    folder = shutil.copytree(tiny.MODELS / "bert", Path("model"))
    words = (folder / "vocab.txt").read_text(encoding="utf-8").splitlines()
    assert Tokenizer(folder, vocabulary=1000).piece("good") == (words.index("good"),)
    code = (
        "import sys, pathlib; from promptjax.models.tokenizer import Tokenizer\n"
        "print(Tokenizer(pathlib.Path('model'), vocabulary=1000).piece('good'))\n"
        "assert 'transformers' not in sys.modules"
    )
    assert eval(subprocess.check_output([sys.executable, "-c", code])) == (words.index("good"),)

    swapped = [{"good": "bad", "bad": "good"}.get(word, word) for word in words]
    (folder / "vocab.txt").write_text("\n".join(swapped), encoding="utf-8")
    assert Tokenizer(folder, vocabulary=1000).piece("good") == (words.index("bad"),)
