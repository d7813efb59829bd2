import pytest

from promptjax import PromptjaxError
from promptjax.prompts.task import built_in_tasks, load_task
from tests import tiny

VERSION_1 = tiny.MODELS.parent / "formats" / "task_v1.toml"
CLASS_COUNTS = {
    **dict(sst2=2, mr=2, cr=2, subj=2, sst5=5, amazon=5, yelp_full=5, agnews=4, trec=6),
    **dict(yahoo=10, dbpedia=14, douban=2, weibo=2, waimai=2, ecommerce=2),
}


def test_the_fifteen_tasks_of_the_papers_are_built_in():
    assert {name: len(load_task(name).classes) for name in built_in_tasks()} == CLASS_COUNTS


@pytest.mark.parametrize("name", CLASS_COUNTS)
def test_a_built_in_task_suits_every_method(name):
    task = load_task(name)
    chinese = task.language == "zh"
    assert len(task.prompts("cloze").templates) == (7 if chinese else 4)
    assert len(task.prompts("channel").templates) == (1 if chinese else 4)
    for method in ("nsp", "channel"):
        for template in task.prompts(method).templates:
            template.require_one_side(method)


def test_causal_prompts_are_those_of_min_et_al():
    prompts = load_task("trec").prompts("direct")
    statements = [t.statement(prompts.verbalizer.words[2][0]) for t in prompts.templates]
    assert statements == [
        "Expression :",
        "Q: Expression :",
        "Why Expression ?",
        "Answer: Expression .",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_version_1(tmp_path, encoding):
    path = tmp_path / "task.toml"
    path.write_text(VERSION_1.read_text(), encoding=encoding, newline="\r\n")
    task = load_task(path)
    assert task.prompts("cloze").as_table() == {
        "templates": ["{text} It was {label}."],
        "labels": {"negative": ["terrible", "bad"], "positive": ["great"]},
    }
    assert task.prompts("channel").verbalizer.words == (("bad",), ("good",))
    assert str(task.prompts("direct++").templates[0]) == "{text} A {label} one ."
    assert task.prompts("auto").templates == ()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("labels = [a, b]", "not valid TOML.*line 1"),
        ('templates = ["{text} {label}"]', "no labels"),
        ('labels = ["a", "b"]\ntemplate = "{text} {label}"', "Did you mean 'templates'"),
        ('labels = ["a", "b"]\ntemplates = ["{text}"]', r"holds \{label\} 0 times"),
        ('labels = ["a", "b"]\ntemplates = [1]', "list of strings"),
        ("labels = [0, 1]", "list of names"),
        ('version = 2\nlabels = ["a", "b"]', "Upgrade promptjax"),
        ('labels = ["a", "b"]\n[causal]\nlabels = ["a", "c"]', "the same classes"),
        ('[labels]\na = "x"\nb = "y"\ntemplates = ["{text} {label}"]', "move it above"),
    ],
)
def test_a_bad_task_file_is_named_with_its_fault(tmp_path, content, message):
    (tmp_path / "task.toml").write_text(content)
    with pytest.raises(PromptjaxError, match=rf"task\.toml.*{message}"):
        load_task(tmp_path / "task.toml")


def test_an_unknown_task():
    with pytest.raises(PromptjaxError, match="Did you mean 'agnews'"):
        load_task("ag_news")
