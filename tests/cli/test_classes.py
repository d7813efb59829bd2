"""Where the classes come from, if not from `labels`, and how their descriptions travel."""

import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.data.classes import classes_of_labels, read_classes
from promptjax.data.reading import open_table
from promptjax.pipeline.options import Options
from promptjax.pipeline.source import Source
from promptjax.prompts.task import Prompts, load_task
from tests import tiny

BERT = tiny.MODELS / "bert"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", 'name,description\n"b,=|",Wide\n\n a ,\n,\n'),
        ("c.csv", "Our classes\n\nid;Description;NAME\n1;Wide;b,=|\n2;;a\n"),
        ("c.csv", '```csv\nname,description\n"b,=|",Wide\na,\n```\n'),
        ("c.txt", "name\tdescription\nb,=|\tWide\na\t\n"),
        ("c.jsonl", '{"name": "b,=|", "description": "Wide"}\n{"name": "a"}\n'),
    ],
)
def test_a_table_of_classes(saved, name, content):
    descriptions = read_classes(saved(content, name)).descriptions
    assert list(descriptions.items()) == [("b,=|", "Wide"), ("a", "")]


def test_a_misspelled_column_is_reported(saved):
    descriptions, notes = read_classes(saved("name,desc\na,first\nb,second\n"))
    assert descriptions == {"a": "", "b": ""}
    assert "no column 'description'; ignored 'desc'" in notes[0]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("billing\ndelivery\nother\n", {}, "no column 'name'. --classes takes a table"),
        ("name\na\nb\na\n", {}, "line 4: the class 'a' is in line 2 too"),
        ("name,description\na,x\n,y\n", {}, "line 3: the description 'y' has no name"),
        ("name\na\n", {}, "it lists 1"),
        ("name\na\nb\n", {"labels": "a,b"}, "--classes and --labels both"),
        ("name\na\nb\n", {"task": "sst2"}, "--classes and --task both"),
    ],
)
def test_a_bad_table_of_classes(cli, saved, content, flags, message):
    run = cli("classify", input="-", classes=saved(content), **flags)
    assert run.status == 2
    assert message in run.err


@pytest.mark.parametrize(
    ("labels", "classes", "merged"),
    [
        (["b", " a", "", "B", "b", "a "], ["a", "b"], 1),
        (["10", "9", "9.0", "9", "-1"], ["-1", "9", "10"], 1),
        (["10", "9", "x"], ["10", "9", "x"], 0),
    ],
)
def test_labels_name_the_classes(saved, labels, classes, merged):
    table = open_table(saved("text,label\n" + "".join(f"so,{each}\n" for each in labels)))
    found, notes = classes_of_labels([table])
    assert (list(found), len(notes)) == (classes, merged)


def test_classify_takes_its_classes_from_either_file(cli, saved):
    train = saved("text,label\nit was fun,great\na dull film,bad\n")
    classes = saved("name,description\ngreat,Liked it\nbad,\n", "classes.csv")
    common = dict(input=train, model=tiny.MODELS / "gpt2", method="direct", train=train)
    assert list(cli("classify", **common).records[0]["probabilities"]) == ["bad", "great"]
    record = cli("classify", **common, classes=classes).records[0]
    assert list(record["probabilities"]) == ["great", "bad"]
    assert cli("classify", **common, classes=classes, output=classes).status == 2
    run = cli("classify", input=train, train=saved("text,label\nso,a\n", "one.csv"))
    assert "one.csv name 1 of the two classes" in run.err


def test_a_task_file_describes_the_classes_of_every_section(saved):
    content = 'labels = ["a", "b"]\n[descriptions]\nb = """Two\n  lines"""\n'
    path = saved(content + '[causal.labels]\nb = "y"\na = ["x", "z"]', "task.toml")
    task = load_task(path)
    verbalizer = task.prompts("causal").verbalizer
    copies = (verbalizer.first_words(), verbalizer.with_words({"b": "p", "a": "q"}))
    for each in (task.default.verbalizer, verbalizer, *copies):
        assert each.descriptions == ("", "Two lines")
    assert task.default.as_table()["descriptions"] == {"b": "Two lines"}
    assert (task.default.version, Prompts.of("a,b").version) == (2, 1)
    prompts = Options(task=path, descriptions={"a": "One"}).read_prompts()
    assert prompts.verbalizer.descriptions == ("One", "Two lines")


@pytest.mark.parametrize(
    ("descriptions", "message"),
    [
        ({"god": "x"}, "'god', which is not one of the classes .* Did you mean 'good'"),
        ({"good": "x", "good ": "y"}, "'good' is described twice"),
        ({"good": 3}, "must be a string"),
        ({"good": "x" * 10_001}, "over the limit"),
        (["x", "y"], "must map class names to texts"),
    ],
)
def test_bad_descriptions(descriptions, message):
    with pytest.raises(PromptjaxError, match=message):
        PromptClassifier(["bad", "good"], descriptions=descriptions, model=BERT).fit(["so"])


def test_only_a_description_that_is_set_changes_the_identity():
    def identity(descriptions):
        options = Options(labels="bad,good", descriptions=descriptions, method="cloze", model=BERT)
        return Source.choose(options, ["so"]).identity()

    assert identity(None) == identity({"good": " "}) != identity({"good": "Liked it"})


def test_labels_that_differ_only_in_a_full_stop_are_pointed_out(cli, saved):
    train = saved("text,label\na fun film,good\ndull,bad\na good one,good.\n")
    run = cli("classify", input=train, train=train, model=tiny.MODELS / "bert")
    assert "the labels 'good.' and 'good' are two classes" in run.err
