"""Every built-in config runs to its end, on tiny models and made-up texts."""

import json
import shutil
from pathlib import Path

import pytest

from promptjax.experiments.config import built_in_configs, read_configs
from promptjax.experiments.grid import make_grids
from promptjax.methods import generation
from promptjax.prompts.task import built_in_tasks, load_task
from tests import tiny
from tests.experiments.conftest import read_csv

WORDS = "不很少极绿黄红满意可以好行喜欢高兴开心黑"
MODERN_CAUSAL = [
    f"{method}-{form}"
    for method in ("direct", "direct++", "channel", "chat")
    for form in ("none", "concat")
]
BRIEF = {"config.steps": 1, "config.batch_size": 1, "config.seed": 13}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Laid out as --data_dir expects."""
    root = tmp_path_factory.mktemp("data")
    for name in built_in_tasks():
        task = load_task(name)
        (folder := root / task.language / name).mkdir(parents=True)
        splits = ["test", *(["train"] if task.language == "en" else ["train_0", "train_1"])]
        for seed, split in enumerate(splits):
            count = 40 if split == "train" else 4
            texts = [f"{text} {seed}{n}" for n, text in enumerate(tiny.texts(count, longest=2))]
            if task.language == "zh":
                texts = [f"{WORDS[n : n + 13]}{seed}" for n in range(count)]
            labels = [n % len(task.classes) for n in range(count)]
            tiny.write_csv(folder / f"{split}.csv", text=texts, label=labels)
    return root


def rows_of(run):
    assert run.status == 0, run.err
    return {(each["study"], each["row"].partition(",")[0]) for each in read_csv("work/cells.csv")}


def variants_of(name):
    return {
        (config["title"], variant["name"])
        for config in read_configs(name)
        for variant in config.get("variants", ())
    }


def test_the_two_papers_hold_every_config():
    titles = {name: [c["title"] for c in read_configs(name)] for name in built_in_configs()}
    del titles["smoke"], titles["modern"]
    whole = [*titles.pop("lu2022"), *titles.pop("min2021")]
    assert sorted(whole) == sorted(title for [title] in titles.values())


def test_the_grid_of_demonstrations_is_the_papers():
    [grid] = make_grids(read_configs("configs/min2021_demonstrations.py"), {})
    # Eleven tasks and four templates; six of the nine settings have five seeds.
    assert len(grid.slots) == 11 * 4 * (3 + 6 * 5)
    assert {slot.cell.model for slot in grid.slots} == {"openai-community/gpt2-large"}


def test_lu2022(cli, data, monkeypatch):
    # A random T5 fills no gap with words, and the tiny BERT knows few characters.
    monkeypatch.setattr(generation, "read_spans", lambda ids, _: ("", WORDS[ids[1] % 9 + 7]))
    model = shutil.copytree(tiny.MODELS / "bert", Path("bert"))
    vocabulary = (model / "vocab.txt").read_text(encoding="utf-8").splitlines()
    new = [char for char in WORDS if char not in vocabulary]
    spare = [n for n, token in enumerate(vocabulary) if token.startswith("##")]
    for n, char in zip(spare, new, strict=False):
        vocabulary[n] = char
    (model / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    flags = {
        "config.model": model,
        "config.generator": tiny.MODELS.parent / "t5_chinese",
        "config.Zero-shotG.model": tiny.MODELS / "gpt2",
        "config.split": "0",
        "config.Zero-shotG.split": "None",
        "config.task": "waimai,douban",
    }
    run = cli("sweep", config="configs/lu2022.py", workdir="work", data_dir=data, **BRIEF | flags)
    assert rows_of(run) >= variants_of("lu2022")
    assert "models loaded: 3" in run.err
    page = Path("work/report.html").read_text(encoding="utf-8")
    for expected in ("How often perplexity chose", "against length", "75.49", "-0.76", "79.15 ±"):
        assert expected in page


def test_the_example_of_table_8_needs_no_data(cli):
    flags = {"config.model": tiny.MODELS / "gpt2", "config.task": "example"}
    run = cli("sweep", config="lu2022_nonsense", workdir="work", **flags)
    assert rows_of(run) == variants_of("lu2022_nonsense")
    assert "*5.85*" in run.out


def test_min2021(cli, data):
    flags = {
        "config.model": tiny.MODELS / "gpt2",
        "config.task": "sst2",
        "config.template": 1,
        "config.max_length": 2,  # All texts are then of one length, so cells share compilations.
        "config.k": 4,
    }
    run = cli("sweep", config="configs/min2021.py", workdir="work", data_dir=data, **BRIEF | flags)
    assert rows_of(run) == variants_of("min2021")
    assert "channel-none" in {
        each["second"] for each in read_csv("work/differences.csv") if "transfer" in each["study"]
    }
    assert "Mean accuracy by imbalance" in Path("work/report.html").read_text(encoding="utf-8")


def test_min2021_finds_data_and_prompts_for_all_its_cells(cli, data):
    flags = {"config.model": tiny.MODELS / "gpt2", "config.seed": 13}
    run = cli("sweep", "--dry_run", config="min2021_tuning", data_dir=data, **flags)
    assert f"cells: {11 * 4 * 9} ({11 * 4 * 9} to run)" in run.out


def test_modern(cli, data):
    chatting = tiny.chat_model(Path("chatting").absolute())
    causal = {f"config.{name}.model": chatting for name in MODERN_CAUSAL}
    flags = causal | {"config.model": tiny.MODELS / "modernbert", "config.task": "sst2"}
    flags |= {"config.max_length": 2, "config.k": 2, "config.seed": 13}
    run = cli("sweep", config="configs/modern.py", workdir="work", data_dir=data, **flags)
    assert rows_of(run) == variants_of("modern")


def test_smoke(cli):
    flags = {f"config.{name}.model": tiny.MODELS / "gpt2" for name in ("direct", "direct++")}
    flags |= {f"config.{name}.model": tiny.MODELS / "gpt2" for name in ("channel", "head")}
    flags |= {"config.model": tiny.MODELS / "roberta", "config.max_length": 12}
    run = cli("sweep", config="configs/smoke.py", workdir="work", **flags)
    assert rows_of(run) == variants_of("smoke")
    assert json.loads(Path("work/sweep.json").read_text())["version"] == 1
