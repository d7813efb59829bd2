import csv
import json

import numpy as np
import pytest
from scipy import special

from promptjax.data.reading import open_table
from promptjax.models import language_model
from tests import tiny
from tests.naive import naive

BERT, GPT2 = tiny.MODELS / "bert", tiny.MODELS / "gpt2"
TEMPLATES = ["{text} It was {label}.", "{label}: {text}", "A {label} film. {text}"]
WORDS = {"z": "bad", "a": "good"}
CLOZE = dict(model=BERT, method="cloze", labels="z=bad,a=good", template=TEMPLATES)
TEXTS = ["a dull film", "great fun", "the plot is {label} {text}", "okay"]


@pytest.fixture
def source(tmp_path):
    return tiny.write_csv(tmp_path / "in.csv", id=["007", "2", "3", "4"], text=TEXTS)


def cloze_scores(texts):
    cloze = naive("bert").cloze
    return np.array([[[cloze(t, x, w) for w in WORDS.values()] for x in texts] for t in TEMPLATES])


def probabilities(records):
    return [[record["probabilities"][name] for name in WORDS] for record in records]


def test_json_lines_hold_the_input_the_prediction_and_the_scores(cli, source):
    run = cli("classify", "--scores", input=source, **CLOZE)
    raw = cloze_scores(TEXTS)
    expected = special.softmax(special.log_softmax(raw, axis=-1).mean(0), axis=-1)
    assert list(run.records[0]) == [
        "id",
        "text",
        "prediction",
        "probabilities",
        "scores",
        "confidence",
    ]
    assert [record["id"] for record in run.records] == ["007", "2", "3", "4"]
    np.testing.assert_allclose([r["scores"] for r in run.records], raw.swapaxes(0, 1), atol=1e-4)
    np.testing.assert_allclose(probabilities(run.records), expected, atol=1e-4)
    assert [r["prediction"] for r in run.records] == ["za"[i] for i in expected.argmax(1)]
    assert "devices: 1 (cpu)" in run.err


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_a_table_names_each_column_by_its_class(cli, source, tmp_path, name, delimiter):
    records = cli("classify", input=source, **CLOZE).records
    assert cli("classify", "--scores", input=source, output=tmp_path / name, **CLOZE).out == ""
    with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    assert list(rows[0]) == ["id", "text", "prediction", "p_z", "p_a", "scores", "confidence"]
    np.testing.assert_allclose(
        [[float(r["p_z"]), float(r["p_a"])] for r in rows], np.round(probabilities(records), 4)
    )
    assert np.shape(json.loads(rows[0]["scores"])) == (3, 2)


def test_only_json_has_the_probabilities_in_one_column(cli, source):
    nested, flat = ["probabilities"], ["p_z", "p_a"]
    outputs = {"a.json": nested, "a.JSONL": nested, "a.txt": flat, "a.xlsx": flat}
    for name, columns in (outputs | {"a.parquet": flat}).items():
        assert cli("classify", input=source, output=name, **CLOZE).status == 0
        assert open_table(name).columns == ["id", "text", "prediction", *columns, "confidence"]
    assert "probabilities" in cli("classify", input=source, output="-", **CLOZE).records[0]


def test_chunks_empty_texts_and_long_ones(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(language_model, "_CPU_CHUNK", 2)
    texts = ["good", "", " ", "", "a bad film is a bad film", "good"]
    source = tiny.write_csv(tmp_path / "in.csv", text=texts, row=range(6))
    run = cli("classify", input=source, max_length=3, **CLOZE)
    assert [record["row"] for record in run.records] == list("012345")
    assert [record["prediction"] is None for record in run.records] == [0, 1, 1, 1, 0, 0]
    assert run.records[1]["probabilities"] is None
    assert "rows: 6 (3 empty, 1 shortened to 3 tokens)" in run.err


@pytest.mark.parametrize("method", ["cloze", "auto"])
def test_labels_are_trimmed_and_never_used(cli, source, tmp_path, method):
    flags = CLOZE | {"method": method}
    plain = cli("classify", input=source, **flags).records
    said = [record["prediction"] for record in plain]
    labels = [said[0], str("za".index(said[1])), "za"[said[2] == "z"], ""]
    run = cli(
        "classify", input=tiny.write_csv(tmp_path / "l.csv", text=TEXTS, label=labels), **flags
    )
    assert probabilities(run.records) == probabilities(plain)
    assert "accuracy: 66.67 (3 labelled rows)" in run.err
    assert "macro F1" in run.err
    assert "confusion matrix" in run.err


def test_demonstrations_come_from_the_training_file(cli, source, tmp_path):
    train = tiny.write_csv(
        tmp_path / "t.csv", text=["great fun", "?", "dull"], label=["a", "", "z"]
    )
    flags = CLOZE | dict(model=GPT2, method="channel", template=TEMPLATES[0])
    run = cli("classify", "--scores", input=source, train=train, **flags)
    demos = [("great fun", "good"), ("dull", "bad")]
    expected = naive("gpt2").causal_scores(TEMPLATES[0], TEXTS[0], WORDS.values(), "channel", demos)
    np.testing.assert_allclose(run.records[0]["scores"][0], expected, atol=1e-4)
    assert "demonstrations: 2 of 2 used (concat)" in run.err
    assert "1 of 3 rows have no label" in run.err
    assert "1 of the input's texts are in --train too" in run.err


def perplexities(texts, **options):
    measure = naive("bert").template_perplexity
    return np.array([[measure(t, x, WORDS.values(), **options) for x in texts] for t in TEMPLATES])


def information(raw):
    p = special.softmax(raw, axis=-1)
    return special.entr(p.mean(1)).sum(-1) - special.entr(p).sum(-1).mean(-1)


@pytest.mark.parametrize("select", ["ppl", "ppl_global", "mi", "random"])
def test_a_selected_template_is_named_and_decides(cli, source, select):
    records = cli("classify", "--nospecial_tokens", input=source, select=select, **CLOZE).records
    chosen, raw = [TEMPLATES.index(record["template"]) for record in records], cloze_scores(TEXTS)
    expected = special.softmax(raw[chosen, range(4)], axis=-1)
    np.testing.assert_allclose(probabilities(records), expected, atol=1e-4)
    if select == "mi":
        assert set(chosen) == {information(raw).argmax()}
    elif select != "random":
        table = perplexities(TEXTS, special_tokens=False)
        assert np.all(chosen == (table.argmin(0) if select == "ppl" else table.mean(1).argmin()))


@pytest.mark.parametrize("select", ["ppl", "mi"])
def test_templates_rank(cli, source, select):
    flags = {name: value for name, value in CLOZE.items() if name != "method"}
    run = cli("templates", "rank", input=source, select=select, **flags)
    merits = perplexities(TEXTS).mean(1) if select == "ppl" else -information(cloze_scores(TEXTS))
    values, templates = zip(*(line.split("\t") for line in run.out.splitlines()), strict=True)
    assert list(templates) == [TEMPLATES[index] for index in merits.argsort()]
    np.testing.assert_allclose(np.array(values, float), abs(np.sort(merits)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("calibration", "basis"), [("batch", TEXTS), ("content_free", ["N/A"])])
def test_calibration(cli, source, calibration, basis):
    records = cli("classify", input=source, calibration=calibration, **CLOZE).records
    calibrated = cloze_scores(TEXTS) - cloze_scores(basis).mean(1, keepdims=True)
    expected = special.softmax(calibrated.mean(0), axis=-1)
    np.testing.assert_allclose(probabilities(records), expected, atol=1e-4)


def test_a_prior_alone_asks_for_prior_matching(cli, source):
    flags = CLOZE | dict(template=TEMPLATES[0], prior="a=0.9,z=0.1")
    records = cli("classify", input=source, **flags).records
    np.testing.assert_allclose(np.mean(probabilities(records), axis=0), [0.1, 0.9], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "method"),
    [("bert", "nsp"), ("roberta", "auto"), ("gpt2", "auto"), ("gpt2", "channel")],
)
def test_built_in_templates_and_tasks(cli, source, model, method):
    for task in (dict(labels="film,food"), dict(task="sst2")):
        run = cli(
            "classify", "--verbose", input=source, model=tiny.MODELS / model, method=method, **task
        )
        totals = [sum(record["probabilities"].values()) for record in run.records]
        np.testing.assert_allclose(totals, [1] * 4)
        assert "template: " in run.err


def test_a_file_without_rows(cli, tmp_path):
    run = cli(
        "classify", input=tiny.write_csv(tmp_path / "in.csv", text=[]), model=BERT, task="sst2"
    )
    assert run.records == []
    assert "rows: 0" in run.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (dict(labels=[]), "The classes are needed"),
        (dict(task="sst2"), "--task replaces --labels"),
        (dict(template="{text}"), "holds {label} 0 times"),
        (dict(labels="a=☃,b=good"), "cannot spell"),
        (dict(method="direct"), "needs a causal language model"),
        (dict(method="direct", model=GPT2, demos="concat"), "give them as --train"),
        (dict(demos="concat"), "--demos is for"),
        (dict(reduction="sum"), "--reduction is for"),
        (dict(train="labelled.csv"), "learns nothing from --train"),
        (dict(train="in.csv", method="auto"), "has no labelled rows"),
        (dict(input="labelled.csv"), "labelled.csv, line 3: the label 'q'"),
        (dict(input="absent.csv"), "There is no file absent.csv"),
        (dict(prior="z=0.5"), "--prior must name each"),
        (dict(prior="z=0.5,a=0.5", calibration="batch"), "--prior has no part"),
        (dict(output="in.csv"), "which is an input"),
        (dict(output="no/out.csv"), "there is no folder"),
        (dict(model="in.csv"), "is a file"),
        (dict(revision="v1"), "--revision is for models on the hub"),
        (dict(save=".", output="-"), "holds something other than a classifier"),
        (dict(classifier="."), "is not a saved classifier"),
    ],
)
def test_a_mistake_exits_with_2_before_weights_load(cli, source, monkeypatch, flags, message):
    monkeypatch.chdir(source.parent)
    monkeypatch.setattr(language_model.LanguageModel, "runner", None)
    tiny.write_csv(source.with_name("labelled.csv"), text=["a", "b"], label=["z", "q"])
    run = cli("classify", **(CLOZE | dict(input="in.csv", output="out.csv") | flags))
    assert run.status == 2
    assert message in run.err
    assert sorted(path.name for path in source.parent.iterdir()) == ["in.csv", "labelled.csv"]
