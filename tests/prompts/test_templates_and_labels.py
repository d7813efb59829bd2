import numpy as np
import pytest

from promptjax import PromptjaxError
from promptjax.prompts.task import Prompts
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer


@pytest.mark.parametrize(
    ("source", "lead", "statement"),
    [
        ("{text} It was {label}.", "", "It was good."),
        ("{label}满意。{text}", "", "good满意。"),
        ("Review: {text} Sentiment: {label}", "Review: ", "Sentiment: good"),
        ("A {label} one: {text} The end", "", "A good one: The end"),
        ("{text} {{{label}}}", "", "{good}"),
    ],
)
def test_a_template_splits_into_lead_and_statement(source, lead, statement):
    template = Template.parse(source)
    assert (template.lead, template.statement("good")) == (lead, statement)


def test_braces_in_a_label_word_mean_nothing():
    assert Template.parse("{text} is {label}").statement("{text}") == "is {text}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("It was {label}.", r"holds \{text\} 0 times"),
        ("{text} {label} {label}", r"holds \{label\} 2 times"),
        ("{title} {text} {label}", "a slot other than"),
        ("{text!r} {label}", "a slot other than"),
        ("{} {text} {label}", "a slot other than"),
        ("{text} {label", "unmatched brace"),
    ],
)
def test_a_bad_template(source, message):
    with pytest.raises(PromptjaxError, match=message):
        Template.parse(source)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("negative, positive", {"negative": ["negative"], "positive": ["positive"]}),
        ("0=terrible|bad,1=great", {"0": ["terrible", "bad"], "1": ["great"]}),
        ("负面，正面", {"负面": ["负面"], "正面": ["正面"]}),
        (r"a\,b=x\=y|\|,c\d", {"a,b": ["x=y", "|"], r"c\d": [r"c\d"]}),
        (["a=b", "c,d"], {"a=b": ["a=b"], "c,d": ["c,d"]}),
        ({0: "bad", 1: ["good", "fine"]}, {"0": ["bad"], "1": ["good", "fine"]}),
    ],
)
def test_labels(labels, expected):
    assert Verbalizer.of(labels).as_mapping() == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("good", "At least two classes"),
        ("good,bad,", "Class 3 of the labels has no name"),
        ("good,good", "twice"),
        ("a=,b=x", "'a' has an empty label word"),
        ("a=x,b=y|x", r"'x' \(class 'a'\) and 'x' \(class 'b'\)"),
        ("a=x=y,b", "Cannot read 'a=x=y'"),
        ("a|b,c", r"Cannot read 'a\|b'"),
        ({"a": 1, "b": "x"}, "needs a word or a list of words"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(PromptjaxError, match=message):
        Verbalizer.of(labels)


def test_a_class_scores_the_log_of_its_words_mean_probability():
    pooled = Verbalizer.of("a=x|y,b=z").pool(np.log([0.1, 0.3, 0.05]))
    np.testing.assert_allclose(np.exp(pooled), [0.2, 0.05])


@pytest.mark.parametrize(("classes", "templates"), [(1001, 1), (2, 1001), (1000, 51)])
def test_tasks_past_the_limits_are_refused(classes, templates):
    names = [f"class {number}" for number in range(classes)]
    with pytest.raises(PromptjaxError, match="limits are"):
        Prompts.of(names, ["{text} {label}"] * templates)
    assert Prompts.of(names[:1000], ["{text} {label}"] * min(templates, 50)).templates
