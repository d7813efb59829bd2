"""TFDS, with local builders that have the real ones' features. Nothing is downloaded."""

import importlib.util
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils
from tensorflow_datasets.core.utils.lazy_imports_utils import tensorflow as tf

from promptjax.data.reading import open_table
from promptjax.errors import PromptjaxError
from promptjax.experiments.datasets import Dataset
from tests import tiny

gcs_utils._is_gcs_disabled = True


class PromptjaxNotes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"note": tfds.features.Text(), "stars": tfds.features.Scalar(np.int64)}
        features["label"] = tfds.features.ClassLabel(names=["good", "bad"])
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        return {"test": self._generate_examples()}

    def _generate_examples(self):
        yield 0, {"note": "a very good film, 好", "stars": 5, "label": 0}
        yield 1, {"note": "the plot is dull", "stars": 1, "label": 1}
        yield 2, {"note": "it was about okay", "stars": 3, "label": -1}


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))


def stand_in(monkeypatch, name, split, examples):
    """Gives TFDS's own builder, with its own features, these examples in place of a download."""
    builder = tfds.builder_cls(name)
    monkeypatch.setattr(
        builder, "_split_generators", lambda self, manager: {split: enumerate(examples)}
    )


def test_any_text_data_set_is_an_input(cli):
    flags = dict(labels="bad,good", method="cloze", model=tiny.MODELS / "bert")
    for _ in ("prepares", "finds"):
        run = cli("classify", input="tfds:promptjax_notes/test", **flags)
        assert {(r["note"], r["stars"], r["label"]) for r in run.records} == {
            ("a very good film, 好", 5, "good"),
            ("the plot is dull", 1, "bad"),
            ("it was about okay", 3, None),
        }
        assert "(2 labelled rows)" in run.err
    [chunk] = open_table("tfds:promptjax_notes/test[:2]").chunks(10)
    assert len(chunk.rows) == 2


def test_trecs_last_two_classes_change_places(monkeypatch):
    rows = [{"text": f"q{n}", "label-coarse": n, "label-fine": 0} for n in range(6)]
    stand_in(monkeypatch, "trec", "test", rows)
    examples = sorted(Dataset("trec", {}, None).split("test").examples)
    assert [label for _, label in examples] == [0, 1, 2, 3, 5, 4]


def test_ag_news_has_its_titles(monkeypatch):
    rows = [{"title": f"t{n}", "description": "d", "label": n} for n in range(4)]
    stand_in(monkeypatch, "ag_news_subset", "test", rows)
    examples = sorted(Dataset("agnews", {}, None).split("test").examples)
    assert examples == [(f"t{n} d", n) for n in range(4)]


def test_sst2_is_tested_on_glues_validation_split(monkeypatch):
    importlib.import_module("tensorflow_datasets.text.glue")
    rows = [{"sentence": f"it is film {n}", "label": n, "idx": n} for n in range(2)]
    stand_in(monkeypatch, "glue", "validation", rows)
    examples = sorted(Dataset("sst2", {}, None).split("test").examples)
    assert examples == [("it is film 0", 0), ("it is film 1", 1)]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("tfds:trec", "needs a name and a split"),
        ("tfds:no_such_set/test", "not found"),
        ("tfds:promptjax_notes/dev", "dev"),
    ],
)
def test_a_mistake_is_named(address, cause):
    with pytest.raises(PromptjaxError, match=cause):
        open_table(address)


def test_without_array_record_tensorflows_own_format_serves(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "array_record", None)  # As on macOS and Windows.
    if importlib.util.find_spec("tensorflow"):
        [chunk] = open_table("tfds:promptjax_notes/test[:2]").chunks(10)
        assert len(chunk.rows) == 2
        assert list(tmp_path.rglob("*.tfrecord*"))
    else:
        with pytest.raises(PromptjaxError, match="the extra tfds"):
            open_table("tfds:promptjax_notes/test")


def test_without_tensorflow_the_extra_is_named(monkeypatch):
    if importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow is installed")
    monkeypatch.setattr(PromptjaxNotes, "_split_generators", lambda self, _: tf.io)
    with pytest.raises(PromptjaxError, match="the extra tfds"):
        open_table("tfds:promptjax_notes/test")
