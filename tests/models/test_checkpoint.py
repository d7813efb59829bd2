import dataclasses
import json
import os
import pickle
import random
import shutil
import tracemalloc
import zipfile

import jax
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from promptjax import PromptjaxError
from promptjax.methods.registry import METHODS
from promptjax.models import tensors
from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.language_model import LanguageModel
from promptjax.models.torch_file import index_torch_file
from promptjax.models.weights import load_model
from promptjax.prompts.defaults import default_generator
from tests import tiny
from tests.models import fuzz

PICKLES = tiny.MODELS / "pickles"


@pytest.fixture
def folder(tmp_path):
    """The tiny BERT without its weights."""
    ignore = shutil.ignore_patterns("*.safetensors")
    return shutil.copytree(tiny.MODELS / "bert", tmp_path / "bert", ignore=ignore)


@pytest.fixture
def weights():
    return load_file(tiny.MODELS / "bert" / "model.safetensors")


def load(folder, **options):
    return load_model(open_checkpoint(folder), **options)


def assert_same(model, name="bert"):
    expected = jax.tree.leaves(load(tiny.MODELS / name))
    for ours, theirs in zip(jax.tree.leaves(model), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("layout", ["zip.bin", "legacy.bin"])
def test_both_layouts_of_pytorch_model_bin(folder, layout):
    shutil.copy(PICKLES / layout, folder / "pytorch_model.bin")
    assert_same(load(folder))


def test_half_precision_and_parameters_in_a_pickle():
    arrays = [read() for read in index_torch_file(PICKLES / "types.bin").values()]
    assert [array.dtype.name for array in arrays] == ["float16", "bfloat16", "float32"]
    assert all(array.tolist() == [1.5, -2.0, 0.25] for array in arrays)


def test_sharded_safetensors(folder, weights):
    shard_of = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        save_file({k: v for k, v in weights.items() if shard_of[k] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    assert_same(load(folder))
    (folder / "model-1.safetensors").unlink()
    with pytest.raises(PromptjaxError, match=r"lacks model-1\.safetensors"):
        load(folder)


def test_bfloat16_safetensors(folder, weights):
    rounded = {name: weight.astype(ml_dtypes.bfloat16) for name, weight in weights.items()}
    save_file(rounded, folder / "model.safetensors")
    expected = rounded["bert.pooler.dense.bias"].astype(np.float32)
    np.testing.assert_array_equal(load(folder).pooler.bias[...], expected)


def test_names_without_the_body_prefix(tmp_path):
    folder = shutil.copytree(tiny.MODELS / "gpt2", tmp_path / "gpt2")
    weights = load_file(tiny.MODELS / "gpt2" / "model.safetensors")
    bare = {name.removeprefix("transformer."): weight for name, weight in weights.items()}
    save_file(bare, folder / "model.safetensors")
    assert_same(load(folder), "gpt2")


@pytest.mark.parametrize("name", ["bert_untied", "gpt2_untied", "qwen3"])
def test_two_different_tables_overrule_a_config_that_ties_them(tmp_path, name):
    folder = shutil.copytree(tiny.MODELS / name, tmp_path / name)
    edit_config(folder, tie_word_embeddings=True)
    assert_same(load(folder), name)


def test_one_table_serves_twice_only_if_the_config_ties_them(tmp_path):
    folder = shutil.copytree(tiny.MODELS / "llama", tmp_path / "llama")
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    save_file(weights, folder / "model.safetensors")
    assert_same(load(folder), "llama")
    del weights["model.embed_tokens.weight"]
    save_file(weights, folder / "model.safetensors")
    assert_same(load(folder), "llama")
    edit_config(folder, tie_word_embeddings=False)
    with pytest.raises(PromptjaxError, match=r"lacks weights.*model\.embed_tokens"):
        load(folder)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("index", [np.s_[250:500, :], np.s_[:, 750:]])
def test_a_slice_is_read_without_the_rest(tmp_path, index, transpose):
    table = np.random.default_rng(0).normal(size=(2000, 2000)).astype(ml_dtypes.bfloat16)
    save_file({"table": table}, tmp_path / "model.safetensors")
    tensor = tensors.index_tensors(tmp_path / "model.safetensors")["table"]()
    tracemalloc.start()
    got = tensors.read(tensor, index, dtype=np.float32, transpose=transpose)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(got, (table.T if transpose else table)[index].astype(np.float32))
    assert peak < got.nbytes + table.nbytes / 4


@pytest.mark.parametrize("archived", [False, True])
def test_a_pickle_cannot_run_code(folder, archived):
    marker = folder / "ran"

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    payload = pickle.dumps(MakesFolder())
    if archived:
        with zipfile.ZipFile(folder / "pytorch_model.bin", "w") as archive:
            archive.writestr("archive/data.pkl", payload)
    else:
        (folder / "pytorch_model.bin").write_bytes(payload)
    with pytest.raises(PromptjaxError, match=r"asks to run \w+\.mkdir"):
        load(folder)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (PICKLES / "zip.bin", "pytorch_model.bin"),
        (PICKLES / "legacy.bin", "pytorch_model.bin"),
        (tiny.MODELS / "bert" / "model.safetensors", "model.safetensors"),
    ],
)
def test_a_truncated_file_is_named(folder, source, name):
    content = source.read_bytes()
    for length in [0, *random.Random(0).sample(range(len(content) - 100), 5)]:
        (folder / name).write_bytes(content[:length])
        with pytest.raises(PromptjaxError, match=f"Cannot read .*{name}"):
            load(folder)


def test_a_missing_weight_is_never_made_up(folder, weights):
    del weights["bert.encoder.layer.1.output.dense.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(PromptjaxError, match=r"bert\.encoder\.layer\.1\.output\.dense\.bias"):
        load(folder)


def test_a_missing_head_is_refused_only_when_needed(folder, weights):
    save_file(
        {k: v for k, v in weights.items() if "transform" not in k}, folder / "model.safetensors"
    )
    assert load(folder, head="next_sentence").word_head is None
    with pytest.raises(PromptjaxError, match="has no masked-word head"):
        load(folder, head="words")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "'mamba', is not supported"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ({"hidden_act": "mish"}, "activation 'mish'"),
        (
            {"intermediate_size": 32},
            r"has the shape \(16, 24\), but config.json implies \(16, 32\)",
        ),
        ({"num_hidden_layers": 3}, "lacks weights"),
        ({"num_hidden_layers": 0}, "size of layers"),
    ],
)
def test_a_config_that_does_not_fit(folder, weights, changes, message):
    save_file(weights, folder / "model.safetensors")
    edit_config(folder, **changes)
    with pytest.raises(PromptjaxError, match=message):
        load(folder)


def test_missing_files_are_named(folder):
    with pytest.raises(PromptjaxError, match="has no weights"):
        load(folder)
    (folder / "vocab.txt").unlink()
    with pytest.raises(PromptjaxError, match="has no tokenizer"):
        open_checkpoint(folder).tokenizer_folder()
    with pytest.raises(PromptjaxError, match=r"has no config\.json"):
        open_checkpoint(folder.parent)
    with pytest.raises(PromptjaxError, match="neither a folder nor a model"):
        open_checkpoint(folder / "no" / "such")


@pytest.mark.parametrize(
    "content",
    [b"\x80\x02Nr\xff\xff\xff\x7f.", b"\x80\x05\x96\0\0\0\0\x08\0\0\0"],
    ids=["memo", "bytearray"],
)
def test_a_pickle_that_claims_gigabytes_takes_none(tmp_path, content):
    (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(ValueError, match=r"did not write it|only plain tensors"):
        index_torch_file(tmp_path / "weights.bin")


def test_random_damage_gives_only_clear_errors():
    assert set(map(fuzz.outcome, range(100))) == {"refused", "loaded"}


def test_a_default_that_was_never_run_says_so():
    model = LanguageModel(tiny.MODELS / "gpt2")
    assert "never been tested" not in "".join(model.describe())
    for name in (METHODS["direct"].default_model("zh", ["好"]), default_generator("zh")):
        model.checkpoint = dataclasses.replace(model.checkpoint, name=name)
        assert f"promptjax has never been tested on {name}." in model.describe()
