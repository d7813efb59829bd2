"""Four devices, and two hosts of two, against one device."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import promptjax
from promptjax.saved import classifier as storage
from tests import tiny
from tests.runtime import jobs
from tests.runtime.processes import finish, start

LAYOUTS = {"one": (1, 1), "four": (1, 4), "hosts": (2, 2)}
spread = pytest.mark.parametrize("layout", ["four", "hosts"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    jobs.write_inputs(folder)
    for name, (hosts, devices) in LAYOUTS.items():
        (folder / name).mkdir()
        arguments = [jobs.__file__, name, *["--inspect"] * (name == "four")]
        leader, *others = finish(start(arguments, cwd=folder, hosts=hosts, devices=devices))
        assert leader[:2] == (0, ""), [leader, *others]
        assert others == [(0, "", "")] * (hosts - 1)
        (folder / name / "log").write_text(leader[2])
    return folder


@pytest.mark.parametrize(
    ("layout", "line"),
    [("four", "devices: 4 (cpu); model"), ("hosts", "devices: 4 (cpu) on 2 hosts; model")],
)
def test_each_run_names_its_devices(folder, layout, line):
    assert (folder / layout / "log").read_text().count(line) == len(list(jobs.commands("")))


@spread
@pytest.mark.parametrize("source", jobs.INPUTS)
@pytest.mark.parametrize("name", jobs.SCORING)
def test_scores_are_those_of_one_device(folder, layout, name, source):
    got, expected = (
        list(map(json.loads, (folder / each / f"{name}-{source}.jsonl").read_text().splitlines()))
        for each in (layout, "one")
    )
    assert len(got) == {"many.csv": 37, "one.csv": 1}[source]
    for key in ("text", "prediction", "template", "tokens"):
        assert [row.get(key) for row in got] == [row.get(key) for row in expected]
    key = "scores" if "scores" in expected[0] else "log_likelihood"
    np.testing.assert_allclose([r[key] for r in got], [r[key] for r in expected], atol=1e-4, rtol=0)


@spread
@pytest.mark.parametrize("mode", jobs.TUNING)
def test_tuned_weights_are_those_of_one_device(folder, layout, mode):
    got, expected = (storage.load(folder / each / mode).source.model for each in (layout, "one"))
    assert got.record == expected.record
    for name, weight in expected.named().items():
        # A key's bias has no gradient but rounding noise, which Adam scales up to whole steps.
        compared = np.ones(weight.shape, bool) & ("key.bias" not in name)
        if "c_attn.bias" in name:
            compared[len(weight) // 3 : -len(weight) // 3] = False
        np.testing.assert_allclose(
            np.asarray(got.named()[name])[compared], np.asarray(weight)[compared], atol=1e-4
        )


@spread
def test_a_tuned_model_reloaded_in_slices_scores_as_on_one_device(folder, layout):
    got, expected = (
        json.loads((folder / each / "reloaded.jsonl").read_text()) for each in (layout, "one")
    )
    np.testing.assert_allclose(got["scores"], expected["scores"], atol=1e-3, rtol=0)


@spread
def test_sharding_leaves_each_device_a_quarter_of_the_weights(folder, layout):
    stored = safetensors.numpy.load_file(tiny.MODELS / "qwen3" / "model.safetensors")
    size = sum(weight.nbytes for weight in stored.values()) / 1e6
    line = f"weights: sharded, {size / 4:.3f} of {size:.3f} MB on each device"
    assert (folder / layout / "log").read_text().count(line) == len(jobs.INPUTS)


@spread
def test_generated_templates_are_those_of_one_device(folder, layout):
    assert (folder / layout / "task.toml").read_text() == (folder / "one/task.toml").read_text()


def test_every_compiled_function_lowers_for_a_tpu_and_a_gpu(folder):
    findings = json.loads((folder / "four/findings.json").read_text())
    # In the source, a compiled function is one that takes a model or a program first.
    pattern = r"^ *def (\w+)\(\s*(?:model: (?:Backbone|EncoderDecoder|Tuned)|program: Program),"
    sources = Path(promptjax.__file__).parent.rglob("*.py")
    written = {name for file in sources for name in re.findall(pattern, file.read_text(), re.M)}
    parts_of_the_others = {"read_states", "pooled_states", "_example_scores"}
    assert {name.removeprefix("sharded ") for name in findings} == written - parts_of_the_others
    assert all(each["platforms"] == ["tpu", "cuda"] for each in findings.values())


def test_scoring_has_no_collectives_unless_sharded(folder):
    findings = json.loads((folder / "four/findings.json").read_text())
    exchanging = {name for name, each in findings.items() if each["collectives"]}
    # Beam search goes on until every device is done, and tuning adds up over the devices.
    sharded = {"sharded encode_prefix", "sharded score_trees"}
    assert exchanging == {"_search", "train_step", "score_batch"} | sharded


def test_every_product_asks_for_full_precision(folder):
    findings = json.loads((folder / "four/findings.json").read_text())
    assert [product for each in findings.values() for product in each["rounded"]] == []
